"""Delimited text: finds the separator and the header, and yields the rows with their numbers."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from statistics import mode

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.numbers import GAPS
from gesturezoo.data.readers.text import decoded, lines, tidy
from gesturezoo.data.recordings import fold, listed

_DELIMITERS = "\t;,| "
_SAMPLE = 200  # lines searched for the header
_CHUNK = 512  # rows held as Python strings at a time; more would keep the garbage collector busy
_NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")

Rows = list[tuple[int, list[str]]]  # each with the number of its last line


class Grid:
    """A table below any title. `known` tells the column names that the caller expects, which mark the header."""

    def __init__(self, path: Path, encoding: str | None, known: Callable[[str], bool]) -> None:
        self.path = path
        self.notes: list[str] = []
        self._known = known
        self._below: Rows = []
        self._text = decoded(path, encoding)
        head = list(islice(lines(self._text), _SAMPLE))
        samples = {mark: _sample(head, mark) for mark in _DELIMITERS if mark == "," or any(mark in s for s in head)}
        self.delimiter = max(samples, key=lambda mark: self._evidence(samples[mark], mark))
        sample = samples[self.delimiter]
        if not sample:
            raise DataError(f"{path} is empty")

        place = self._find_header(sample)
        self.named = place is not None
        if place is None:
            self._skip, self.header = 0, [""] * max(_width(row) for _, row in sample[:3])
            return
        self._skip, header = sample[place]
        if self.delimiter == " " and header[0] == "#":  # as numpy.savetxt writes it
            header = header[1:]
        self.header = [tidy(re.sub(r"^#\s+(?=\S)", "", name)) for name in header]
        if place:
            self.notes.append("skipped the lines above the header")
        self._below = sample[place + 1 : place + 3]

    def skip_units(self) -> None:
        """Leave out the row below the header if it holds units."""
        if len(self._below) == 2 and _holds_units(self._below[0][1], self._below[1][1]):
            self._skip = self._below[0][0]
            self.notes.append("skipped a row of units below the header")

    def chunks(self, width: int | None = None, pad: bool = False) -> Iterator[tuple[list[int], list[list[str]]]]:
        """Yield row numbers and rows of the header's width, or this one. With `pad`, short rows end in empty cells."""
        source = islice(lines(self._text), self._skip, None)
        reader = csv.reader(source, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        header, skip = self.header, self._skip
        least = 0 if pad else width or _width(header) or len(header)
        width = width or len(header)
        numbers: list[int] = []
        rows: list[list[str]] = []
        number = skip
        try:
            for row in reader:
                number = skip + reader.line_num
                if not (row and row[0].strip()) and not _width(row):
                    continue
                if len(row) != width:
                    if row[0].startswith(("# ", "```")):  # a comment
                        continue
                    if len(row) < least or _width(row) > width:
                        raise DataError(f"{self.path}, row {number}: {len(row)} fields, but {width} columns")
                    row = (row + [""] * width)[:width]
                if row == header:  # files joined end to end
                    continue
                numbers.append(number)
                rows.append(row)
                if len(rows) == _CHUNK:
                    yield numbers, rows
                    numbers, rows = [], []
        except csv.Error as error:
            raise DataError(f"{self.path}, row {number + 1}: a quote is misplaced or never closed ({error})") from None
        if rows:
            yield numbers, rows

    def _hits(self, row: list[str]) -> int:
        return len({cell for cell in row if not _NUMBER.fullmatch(cell) and self._known(cell)})

    def _evidence(self, sample: Rows, mark: str) -> tuple[int, int]:
        """How well a separator explains the file: by the names that it uncovers, or else by the numbers."""
        tail = [row for _, row in sample[-10:]]
        width = mode(map(_width, tail or [[]]))
        headers = [row for _, row in sample[: self._top(sample) + 1] if mark != " " or 0 <= _width(row) - width <= 1]
        hits = max(map(self._hits, headers), default=0)
        return hits if hits > 1 else 0, sum(map(_numbers, tail)) + (mark == "," and width == 1)

    def _top(self, sample: Rows) -> int:
        """The first row that is surely data, or the last."""
        width = mode([_width(row) for _, row in sample[-10:]] or [0])
        full = (place for place, (_, row) in enumerate(sample) if _width(row) >= width and 2 * _numbers(row) > width)
        return next(full, len(sample) - 1)

    def _find_header(self, sample: Rows) -> int | None:
        width = mode(_width(row) for _, row in sample[::-1][:10])
        top = self._top(sample)

        def merit(place: int) -> tuple[int, ...]:
            row = sample[place][1]
            hits = self._hits(row)
            return hits if hits > 1 else 0, _width(row) >= width, hits, not _numbers(row), len(set(row) - {""})

        def plausible(place: int) -> bool:
            cells = [cell for cell in sample[place][1] if cell]
            counts = len(cells) > 1 and cells == [str(number) for number in range(len(cells))]  # pandas' own names
            return bool(self._hits(cells)) or not _numbers(cells) or (counts and place == 0)

        return max(filter(plausible, range(top + 1)), key=merit, default=None)


def pairs(path: Path, encoding: str | None, first: str, second: str) -> Iterator[tuple[int, str, str]]:
    """Yield each row's number and its text in the two columns with these names."""
    wanted = [fold(first), fold(second)]
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise DataError(f"{path} is a workbook: save it as CSV")
    grid = Grid(path, encoding, lambda name: fold(name) in wanted)
    header = [fold(name) for name in grid.header]
    if any(header.count(name) != 1 for name in wanted):
        found = listed(filter(None, grid.header)) or "no header"
        raise DataError(f"{path} needs one column named {first} and one named {second}; it has {found[:200]}")
    left, right = map(header.index, wanted)
    for numbers, rows in grid.chunks(pad=True):
        yield from ((number, tidy(row[left]), tidy(row[right])) for number, row in zip(numbers, rows, strict=True))


def _sample(head: list[str], mark: str) -> Rows:
    reader = csv.reader(head, delimiter=mark, skipinitialspace=True)
    try:
        return [(reader.line_num, row) for row in reader if _width(row)]
    except csv.Error:  # a field of enormous length: this is not the separator
        return []


def _width(row: list[str]) -> int:
    """The number of cells up to the last that holds anything."""
    width = len(row)
    while width and not row[width - 1].strip():
        width -= 1
    return width


def _numbers(row: list[str]) -> int:
    return sum(map(bool, map(_NUMBER.fullmatch, row)))


def _holds_units(row: list[str], below: list[str]) -> bool:
    """Whether a row has words above numbers, and nothing that data would have: a number, or a name that repeats."""
    cells = [(cell.strip(), under.strip()) for cell, under in zip(row, below, strict=False) if cell.strip()]
    units = any(_NUMBER.fullmatch(under) and cell.casefold() not in GAPS - {"-"} for cell, under in cells)
    return units and not any(cell == under or re.match(r"[-+(]?\d(?!/[a-z])", cell) for cell, under in cells)
