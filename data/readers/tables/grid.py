"""Delimited text: finds the separator and the header, and has pandas parse the rows."""

import csv
import io
import re
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path
from statistics import mode

import numpy as np
import pandas as pd

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.tables.formats import workbook_text
from gesturezoo.data.readers.tables.numbers import GAPS, NUMBER
from gesturezoo.data.readers.text import decoded, ending, lines, tidy
from gesturezoo.data.recordings import caseless, listed

_COMMENT = re.compile(r"#(?!DIV/0!|N/A|(VALUE|REF|NUM)!)|%|//|```")  # but not a spreadsheet's error
_MARKED = re.compile(r"^(#+|%+|//) +(?![\s,;|])")  # words after a comment's mark
_MONITOR = re.compile(r"(?m)^\d\d:\d\d:\d\d\.\d{3} -> ")  # when Arduino's serial monitor was sent a line
_DATE_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T][\d:.]+")
_HEADER_ROWS = 5  # beside the main one; motion capture has up to a type, a name, an id and a quantity

Rows = list[tuple[int, list[str]]]  # each with the number of its last line


class NoData(DataError):
    """A file holds no frames."""


class Grid:
    """A table below any title. `known` tells the column names that the caller expects, which mark the header."""

    def __init__(self, path: Path, encoding: str | None, known: Callable[[str], bool], key: str | None = None) -> None:
        self.path, self._known = path, known
        self.text = workbook_text(path, key) if ending(path) == ".xlsx" else decoded(path, encoding)
        self.text = _MONITOR.sub("", self.text) if _MONITOR.match(self.text) else self.text
        self.blanks: list[int] = []  # the numbers of the empty rows, once the rows are read
        self._comments = sum(1 for _ in takewhile(lambda s: s == "\n" or _COMMENT.match(s), lines(self.text)))
        head = [line.rstrip(" \n") for line in islice(lines(self.text), self._comments + 200)]
        last = mode([line[-1] for line in head if line][-10:] or " ")
        self._ending = last if last in ";|\\" else ""
        marks = [mark for mark in "\t;,| " if mark == "," or any(mark in line for line in head)]
        samples = {mark: self._sample(head, mark) for mark in marks}
        self.delimiter = max(samples, key=lambda mark: self._evidence(samples[mark], mark))
        if not (sample := samples[self.delimiter]):
            raise NoData(f"{path} is empty")
        place = self._header(sample)
        self.named = place is not None
        self.notes = ["skipped the lines above the header"] if place else []
        self._skip, self._titles = (self._comments, []) if place is None else sample[place]
        _, width, top = self._shape(sample)
        if _width(self._titles) == 1 and width > 2:  # a title above rows that have no header
            self.named, self._titles = False, []
            self._skip = max(number for number, row in sample[: top + 1] if _width(row) == 1)
        self._heading = head[self._skip - 1]
        self.sample = [(number, row) for number, row in sample if number > self._skip]
        widest = max((_width(row) for _, row in self.sample[:3]), default=0)
        self.header = [*map(tidy, self._titles)] or [""] * widest
        self._above = [row for _, row in sample[: place or 0] if _width(row) > 1 and not _numbers(row)]

    def join_header(self) -> None:
        """If the header repeats names, qualify them with the rows next to it, as in `thumb` above `x`."""
        below = [*takewhile(lambda item: not _numbers(item[1]), self.sample)]
        if not self.named or len(below) > _HEADER_ROWS:
            return
        for upper in ([], self._above[-_HEADER_ROWS:]):
            rows = [*upper, self.header, *(row for _, row in below)]
            if names := _qualified(rows, len(upper), self._known):
                if names != self.header[: len(names)]:
                    self.header = names + self.header[len(names) :]
                    self._skip = below[-1][0] if below else self._skip
                    self.sample = self.sample[len(below) :]
                    self.notes = ["named the columns from a header of several rows"]
                return

    def skip_units(self) -> None:
        """Leave out the row below the header if it has words above numbers, and nothing that data would have."""
        if self.named and len(self.sample) > 1:
            (number, row), (_, below) = self.sample[:2]
            cells = [(cell.strip(), under.strip()) for cell, under in zip(row, below, strict=False) if cell.strip()]
            units = any(NUMBER.fullmatch(under) and cell.casefold() not in GAPS - {"-"} for cell, under in cells)
            if units and not any(cell == under or re.match(r"[-+(]?\d(?!/[a-z])", cell) for cell, under in cells):
                self._skip = number
                self.notes.append("skipped a row of units below the header")

    def cells(self, texts: Collection[int], decimal: str) -> pd.DataFrame:
        """Parse the data, indexed by row number and column position. The columns in `texts` stay as they are written.

        A tidy file goes to pandas as it is. Any other is first rewritten without its comments and empty rows.
        """
        places, text, mark = range(len(self.header)), self.text, self.delimiter

        def parsed(content: io.BytesIO, separator: str) -> pd.DataFrame:
            gaps = [form for gap in GAPS - {"-"} for form in (gap, gap.upper(), gap.title())] + ["NaN"]
            with warnings.catch_warnings(action="ignore"):
                return pd.read_csv(
                    content, sep=separator, names=places, index_col=False, skipinitialspace=True, decimal=decimal,
                    dtype=dict.fromkeys(texts, object), float_precision="round_trip" if len(text) < 1e7 else None,
                    keep_default_na=False, na_values={place: gaps for place in places if place not in texts},
                )  # fmt: skip

        start = sum(map(len, islice(lines(text), self._skip)))
        odd = re.compile(rf'\n(?=[\s"#%/`{mark}])(?:[\s"{mark}]*(?:\n|\Z)|[#%/`])')  # an empty row or a comment
        plain = self._ending in ("", mark) and self.sample and len(self.sample[0][1]) == len(places)
        again = self.named and text.find(self._heading, start) >= 0
        if plain and mark != decimal and not again and not odd.search(text, max(start - 1, 0)):
            with suppress(pd.errors.ParserError):  # pandas fills short rows, which only the separators' count reveals
                encoded, offset = text.encode(), len(text[:start].encode())
                content = io.BytesIO(encoded)
                content.seek(offset)
                cells = parsed(content, mark)
                blocks = np.array_split(np.frombuffer(encoded, "u1", offset=offset), 1 + len(text) // 2**19)
                separators = sum(np.count_nonzero(block == ord(mark)) for block in blocks)  # faster than str.count
                whole = '"' not in text or len(cells) == text.count("\n", start) + (text[-1] != "\n")
                if whole and separators == len(cells) * places[-1]:
                    return cells.set_axis(np.arange(len(cells)) + self._skip + 1)
        numbers, content = [], io.BytesIO()
        clean = io.TextIOWrapper(content, "utf-8", newline="", write_through=True)
        writer = csv.writer(clean, delimiter="\x1f", lineterminator="\n")
        for number, row in self.rows():
            numbers.append(number)
            writer.writerow(row)
        if not numbers:
            raise NoData(f"{self.path} has no rows of data")
        content.seek(0)
        return parsed(content, "\x1f").set_axis(numbers)

    def rows(self, pad: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Yield each row of data with its number. With `pad`, short rows end in empty cells."""
        width, number, done = len(self.header), self._skip, self._skip
        least = 0 if pad else _width(self.header) or width

        def source() -> Iterator[str]:
            nonlocal number
            for number, line in enumerate(islice(lines(self.text), self._skip, None), self._skip + 1):
                if not line.strip(f" \t\n{self.delimiter}"):  # a spreadsheet saves an empty row as separators
                    self.blanks.append(number)
                elif number == done + 1 and _COMMENT.match(line):
                    is_row = width > 1 and line.count(self.delimiter) >= max(least - 1, 1) and not _MARKED.match(line)
                    line = line if is_row and (pad or re.search(rf"[{self.delimiter}] *[-+]?\d", line)) else "\n"
                yield from line.split(self._ending) if self._ending not in ("", self.delimiter) else [line]

        try:
            for row in csv.reader(source(), delimiter=self.delimiter, skipinitialspace=True, strict=True):
                done = number
                if (filled := _width(row)) and row[:filled] != self._titles[: max(least, filled)]:  # joined files
                    if len(row) < least or filled > width:
                        raise DataError(f"{self.path}, row {number}: {len(row)} fields, but {width} columns")
                    yield number, row if len(row) == width else (row + [""] * width)[:width]
        except csv.Error as error:
            raise DataError(f"{self.path}, row {done + 1}: a quote is misplaced or never closed ({error})") from None

    def _sample(self, head: list[str], mark: str) -> Rows:
        """Split the first lines at a separator that is on trial. A comment may be the header, so it loses its mark."""
        head = [_MARKED.sub("", line) if place < self._comments else line for place, line in enumerate(head)]
        suffix = "" if mark == self._ending else self._ending
        reader = csv.reader((line.removesuffix(suffix) + "\n" for line in head), delimiter=mark, skipinitialspace=True)
        try:
            return [(reader.line_num, row) for row in reader if _width(row) and not _MARKED.match(row[0])]
        except csv.Error:  # a field of enormous length: this is not the separator
            return []

    def _hits(self, row: list[str]) -> int:
        """How many known column names a row has."""
        return len({cell for cell in row if not NUMBER.fullmatch(cell) and self._known(cell)})

    def _shape(self, sample: Rows) -> tuple[list[list[str]], int, int]:
        """The last rows, their width, and the position of the first row that is surely data, or of the last."""
        data = [place for place, (number, _) in enumerate(sample) if number > self._comments] or range(len(sample))
        tail = [sample[place][1] for place in data[:-11:-1]]
        width = mode(map(_width, tail or [[]]))
        full = (at for at in data if _width(sample[at][1]) >= width and 2 * _numbers(sample[at][1]) > width)
        top = next(full, len(sample) - 1)
        if top + 1 < len(sample) and self._hits(sample[top + 1][1]) > 1:
            top = next(full, len(sample) - 1)  # that was the recording's description, as in a .trc file
        return tail, width, top

    def _evidence(self, sample: Rows, mark: str) -> tuple[int, bool, int]:
        """How well a separator explains the file: by known names, a header as wide as the rows, and the numbers."""
        tail, width, top = self._shape(sample)
        headers = [row for _, row in sample[: top + 1] if mark != " " or _width(row) == width]
        hits = max(map(self._hits, headers), default=0)
        numbers = sum(map(_numbers, tail))
        titled = mark != " " and width > 1 and any(_width(row) == width and not _numbers(row) for row in headers[:top])
        return hits if hits > 1 else 0, titled and numbers > 0, numbers + (mark == "," and width == 1)

    def _header(self, sample: Rows) -> int | None:
        """The position of the row above the data that looks most like column names, if any does."""
        _, width, top = self._shape(sample)
        merits = {}
        for place, (number, row) in enumerate(sample[: top + 1]):
            cells = [cell for cell in row if cell]
            hits, comment = self._hits(row), number <= self._comments
            counts = len(cells) > 1 and cells == [str(each) for each in range(len(cells))]  # pandas' own names
            has_names = hits or not _numbers(cells) or (counts and not place)
            if _width(row) == width and all(map(_DATE_TIME.fullmatch, cells)):  # Empatica's start time
                continue
            if has_names and (_width(row) == width or not comment or hits > 1):
                wide, distinct = _width(row) >= width, len(set(cells))
                merits[place] = (hits * (hits > 1), wide, hits, not _numbers(row), distinct, not comment)
        return max(merits, key=merits.__getitem__, default=None)


def pairs(path: Path, encoding: str | None, first: str, second: str) -> Iterator[tuple[int, str, str]]:
    """Yield each row's number and its text in the two columns with these names."""
    wanted = [caseless(first), caseless(second)]
    if ending(path) in (".xls", ".ods", ".numbers"):
        raise DataError(f"cannot read a workbook like {path}: save it as CSV or .xlsx")
    grid = Grid(path, encoding, lambda name: caseless(name) in wanted)
    header = [caseless(name) for name in grid.header]
    if any(header.count(name) != 1 for name in wanted):
        found = listed(filter(None, grid.header)) or "no header"
        raise DataError(f"{path} needs one column named {first} and one named {second}; it has {found[:200]}")
    left, right = map(header.index, wanted)
    return ((number, tidy(row[left]), tidy(row[right])) for number, row in grid.rows(pad=True))


def _qualified(rows: list[list[str]], main: int, known: Callable[[str], bool]) -> list[str] | None:
    """Distinct names from the `main` row of a header and as few others as it takes, or None if there are none."""
    width = max(map(_width, rows[main:]))
    levels = [[*map(tidy, row), *[""] * width][:width] for row in rows]
    titled = [at for at in range(width) if any(level[at] for level in levels[main:])]
    for level in levels[:-1]:
        if len({cell.rpartition(":")[0] for cell in level if cell}) == 1:  # Vicon's Ann:wrist is anyone's wrist
            level[:] = [cell.rpartition(":")[2] for cell in level]
        for at in titled:
            if at and not level[at] and levels[-1][at] and levels[-1][at - 1]:  # a name spans up to the next
                level[at] = level[at - 1]
    if len(levels) > main + 1:
        levels[-1] = [re.sub(r"^([XYZ])\d+$", r"\1", cell) for cell in levels[-1]]  # .trc numbers its markers too

    def names(used: Collection[int]) -> list[str]:
        joined = ["_".join(filter(None, (levels[level][at] for level in sorted(used)))) for at in range(width)]
        return [last if known(last) else name for last, name in zip(levels[-1], joined, strict=True)]

    def distinct(used: Collection[int]) -> bool:
        found = names(used)
        return len({caseless(found[at]) for at in titled}) == len(titled)

    used = set(range(len(levels)))
    if not distinct(used):
        return None
    for spare in sorted(used - {main}, reverse=True):
        if distinct(used - {spare}):
            used.remove(spare)
    return names(used) if len(used) > 1 else rows[main][:width]


def _width(row: list[str]) -> int:
    """The number of cells up to the last that holds anything."""
    width = len(row)
    while width and not row[width - 1].strip():
        width -= 1
    return width


def _numbers(row: list[str]) -> int:
    return sum(map(bool, map(NUMBER.fullmatch, row)))
