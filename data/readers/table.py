"""One table with a row per frame, read into columns."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.columns import Options, generated, lay_out
from gesturezoo.data.readers.grid import Grid
from gesturezoo.data.readers.numbers import Column, check_marks
from gesturezoo.data.readers.text import tidy
from gesturezoo.data.readers.times import Times
from gesturezoo.data.recordings import listed

SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat")


@dataclass
class Table:
    """Every array has an entry per row."""

    path: Path
    rows: np.ndarray  # row numbers in the file
    names: dict[str, np.ndarray]  # text of the sequence, label, subject and session columns that hold any
    titles: dict[str, str]  # what the file calls each of those, and the time
    time: np.ndarray | None
    period: float  # after which the time starts again, or 0
    channels: dict[str, np.ndarray]  # NaN in the gaps
    remarks: list[str]  # the columns of text, which are dropped
    notes: list[str]


def read(path: Path, options: Options) -> Table:
    """Read a file, and refuse what is wrong with single cells or rows."""
    grid = Grid(path, options.encoding, options.knows)
    grid.skip_units()
    header = grid.header if grid.named else list(generated(len(grid.header)))
    layout = lay_out(path, header, options)
    roles = dict(layout.roles)
    titles = {role: " and ".join(header[place] for place in places) for role, places in roles.items()}
    clock = {place: Times(header[place], options.decimal) for place in roles.pop("time", ())}
    columns = {place: Column(header[place], options.decimal) for place in layout.channels}
    texts = {role: _Names() for role in roles}

    numbers = []
    for rows, chunk in grid.chunks():
        numbers.append(np.array(rows))
        cells = list(zip(*chunk, strict=True))
        for role, places in roles.items():
            parts = [cells[place] for place in places]
            texts[role].add(parts[0] if len(parts) == 1 else ["/".join(each) for each in zip(*parts, strict=True)])
        for place, times in clock.items():
            times.add(rows, cells[place])
        for place, column in columns.items():
            column.add(rows, cells[place])
    if not numbers:
        raise DataError(f"{path} has no rows of data")
    row_numbers = np.concatenate(numbers)

    remarks = [column.name for column in columns.values() if column.is_text and not options.channels]
    numeric = [column for column in columns.values() if column.name not in remarks]
    if not numeric:
        raise DataError(f"{path} has no column of numbers to use as a channel; its columns are {listed(header, 30)}")
    channels = {column.name: column.values(path, "mend it, or list the column in data.ignore") for column in numeric}
    if not options.decimal:
        check_marks(path, numeric, grid.delimiter)
    notes = grid.notes + layout.notes
    if not grid.named:
        notes.append("found no header, so named the columns by position")
    time, period = next(((times.values(path, row_numbers), times.period) for times in clock.values()), (None, 0.0))
    names = {role: values for role, text in texts.items() if (values := text.values(role)).any()}
    return Table(path, row_numbers, names, titles, time, period, channels, remarks, notes)


class _Names:
    """Gathers a column of text, holding each distinct value once."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = defaultdict(count().__next__)
        self._parts: list[np.ndarray] = []

    def add(self, cells: Sequence[str]) -> None:
        self._parts.append(np.fromiter(map(self._codes.__getitem__, cells), np.int32, len(cells)))

    def values(self, role: str) -> np.ndarray:
        names = [tidy(name) for name in self._codes]
        if role != "label" and all(re.fullmatch(r"|\d+(\.0)?", name) for name in names):  # integers saved as floats
            names = [name.removesuffix(".0") for name in names]
        return np.array(names, dtype=object)[np.concatenate(self._parts)]
