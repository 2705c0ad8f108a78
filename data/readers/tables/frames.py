"""Data frames passed from Python, read by a file's rules."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
import pandas as pd

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.options import Options
from gesturezoo.data.readers.tables.cells import build
from gesturezoo.data.readers.tables.channels import select_channels
from gesturezoo.data.readers.tables.columns import lay_out
from gesturezoo.data.readers.tables.formats import index_as_column
from gesturezoo.data.readers.tables.table import assemble
from gesturezoo.data.readers.text import tidy
from gesturezoo.data.recordings import Recordings, caseless, listed
from gesturezoo.data.timing import resample_all

_NO_WIDTH = "\u200b"  # a space that cannot be seen


def _told_apart(names: Iterable[object]) -> dict[str, str]:
    """A form of each name that differs from the others in more than case, which a file's rules ignore."""
    known = sorted({*map(str, names)})
    folded = [*map(caseless, known)]
    return {name: name + _NO_WIDTH * folded[:at].count(folded[at]) for at, name in enumerate(known)}


def read(frames: Sequence[pd.DataFrame], channels: Sequence[str] | None = None, has_points: bool = False) -> Recordings:
    """One unlabelled sequence for each data frame. Given a model's `channels`, those are read and no others."""
    apart = _told_apart(channels or frames[0].columns)
    options, tables = Options(channels=[apart[name] for name in channels or ()], has_points=has_points), []
    for columns, alike in groupby(enumerate(map(index_as_column, frames)), lambda item: list(item[1].columns)):
        numbers, parts = zip(*alike, strict=True)
        header = [tidy(apart.get(name, str(name))) for name in columns]
        source, sizes = f"sequence {numbers[0]}", [*map(len, parts)]
        if 0 in sizes:
            raise DataError(f"sequence {numbers[sizes.index(0)]} has no frames")
        if missing := [name for name in options.channels if caseless(name) not in map(caseless, header)]:
            raise DataError(f"{source} lacks the channels {listed(missing)}; it has {listed(header, 30)}")
        layout = lay_out(source, header, options)
        layout = layout._replace(roles={"time": layout.roles.get("time", [])}, other_labels=[])
        cells = pd.concat(parts, ignore_index=True).set_axis(range(len(header)), axis=1)
        cells.index = np.concatenate([*map(np.arange, sizes)])
        sources = np.array([f"sequence {number}" for number in numbers], dtype=object).repeat(sizes)
        tables.append(build(sources, header, cells, layout, options))
        tables[-1].divide(np.repeat(numbers, sizes))
    recordings = resample_all(assemble(select_channels(tables, options), options), None, None)
    recordings = recordings.with_channels(options.channels or recordings.channels)
    return replace(recordings, channels=tuple(name.rstrip(_NO_WIDTH) for name in recordings.channels))
