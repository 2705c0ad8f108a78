"""Data frames passed from Python, read by a file's rules."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import pandas as pd

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.tables.assemble import assemble
from gesturezoo.data.readers.tables.cells import build
from gesturezoo.data.readers.tables.channels import settled
from gesturezoo.data.readers.tables.columns import Options, lay_out
from gesturezoo.data.readers.text import tidy
from gesturezoo.data.recordings import Recordings, fold, listed
from gesturezoo.data.timing import paced


def read(frames: Sequence[pd.DataFrame], channels: Sequence[str] | None = None) -> Recordings:
    """One unlabelled sequence for each data frame. Given a model's `channels`, those are read and no others."""
    options, tables = Options(channels=tuple(channels or ())), []
    timed = (x.rename_axis("time") if x.index.dtype.kind in "Mm" else x for x in frames)
    timed = (x.reset_index(allow_duplicates=True) if x.index.name else x for x in timed)
    for columns, alike in groupby(enumerate(timed), lambda item: list(item[1].columns)):
        numbers, parts = zip(*alike, strict=True)
        header, source, sizes = [tidy(str(name)) for name in columns], f"sequence {numbers[0]}", [*map(len, parts)]
        if 0 in sizes:
            raise DataError(f"sequence {numbers[sizes.index(0)]} has no frames")
        if missing := [name for name in options.channels if fold(name) not in map(fold, header)]:
            raise DataError(f"{source} lacks the channels {listed(missing)}; it has {listed(header, 30)}")
        layout = lay_out(source, header, options)
        layout = layout._replace(roles={"time": layout.roles.get("time", [])})
        cells = pd.concat([part.reset_index(drop=True) for part in parts]).set_axis(range(len(header)), axis=1)
        sources = np.array([f"sequence {number}" for number in numbers], dtype=object).repeat(sizes)
        tables.append(build(sources, header, cells, layout, options))
        tables[-1].divide(np.repeat(numbers, sizes))
    recordings = paced(assemble(settled(tables, options)), None, None)
    return recordings.with_channels(channels or recordings.channels)
