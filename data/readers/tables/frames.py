"""Data frames passed from Python, read by a file's rules."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import pandas as pd

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.tables.assemble import assemble
from gesturezoo.data.readers.tables.channels import settle
from gesturezoo.data.readers.tables.columns import Options, lay_out
from gesturezoo.data.readers.tables.grouping import arrange
from gesturezoo.data.readers.tables.table import Table, build
from gesturezoo.data.readers.text import tidy
from gesturezoo.data.recordings import Recordings, fold, listed
from gesturezoo.data.timing import paced


def read(frames: Sequence[pd.DataFrame], channels: Sequence[str] | None = None) -> Recordings:
    """One unlabelled sequence for each data frame. Given a model's `channels`, those are read and no others."""
    options, tables = Options(channels=tuple(channels or ())), list[Table]()
    timed = (x.reset_index(allow_duplicates=True) if x.index.name or x.index.dtype.kind in "Mm" else x for x in frames)
    for columns, alike in groupby(enumerate(timed), lambda item: list(item[1].columns)):
        numbers, parts = zip(*alike, strict=True)
        header, source, sizes = [tidy(str(name)) for name in columns], f"sequence {numbers[0]}", [*map(len, parts)]
        if 0 in sizes:
            raise DataError(f"sequence {numbers[sizes.index(0)]} has no frames")
        if missing := [name for name in options.channels if fold(name) not in map(fold, header)]:
            raise DataError(f"{source} lacks the channels {listed(missing)}; it has {listed(header, 30)}")
        layout = lay_out(source, header, options)
        cells = pd.concat(parts).set_axis(range(len(header)), axis=1)
        cells.index = [
            f"{row} of sequence {number}" for number, size in zip(numbers, sizes, strict=True) for row in range(size)
        ]
        roles = {role: places for role, places in layout.roles.items() if role == "time"}
        tables.append(build("X", header, cells, layout._replace(roles=roles), options))
        tables[-1].rows["id"], tables[-1].titles["sequence"] = np.repeat(np.arange(len(parts)), sizes), ""
        arrange(tables[-1])
    settle(tables, options)
    return paced(assemble(tables), None, None).with_channels(channels or list(tables[0].channels))
