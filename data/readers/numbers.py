"""Columns of numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from gesturezoo.data.errors import DataError

GAPS = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-"])

_AS_NAN = {form: "nan" for gap in GAPS for form in (gap, gap.upper(), gap.title())}
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}\s']\d{{3}})+(?:[^\d{mark}]\d*)?") for mark in ".,"}
_THOUSAND = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_DATE = re.compile(r"\d{1,2}\.\d{1,2}\.\d{4}")
# A number that cannot be read: "1.5 g", "$3", "(2.5)", "1,234,567"
_NUMBER_LIKE = re.compile(
    r"[-+($€£]{0,2}\d[\d.,\s']{0,30}(?:(?<=[\s.,])\d{0,20}[^\W\d][\w/^]{0,5}|[-)%°]|[a-zµ]{1,3})?"
)

Cell = tuple[int, str]  # row and text


class Column:
    """Gathers a column chunk by chunk. Gaps become NaN; whether it is numeric is known only at the end."""

    def __init__(self, name: str, decimal: str | None) -> None:
        self.name = name
        self.numbers = 0  # cells that are, or look like, numbers
        self.words = 0
        self.fault: Cell | None = None  # the first cell that is neither a finite number nor a gap
        self.marks: dict[str, Cell] = {}  # the first cell with each decimal mark
        self.surely_decimal = False  # some comma cannot be a thousands separator
        self._decimal = decimal
        self._parts: list[np.ndarray] = []

    def add(self, rows: Sequence[int], cells: Sequence[str]) -> None:
        """Take the next cells, from the rows with these numbers."""
        joined = "\0".join(cells)
        foreign = {",": ".", ".": ",", None: "_"}[self._decimal]
        try:
            if "_" in joined or foreign in joined:  # float() would read 1_2 as 12
                raise ValueError
            pointed = joined.replace(",", ".").split("\0") if "," in joined else cells
            values = np.fromiter(map(float, map(_AS_NAN.get, pointed, pointed)), np.float64, len(cells))
            if np.isinf(values).any() or len(pointed) != len(cells):
                raise ValueError
            self.numbers += int(np.isfinite(values).sum())
        except ValueError:
            values = np.fromiter(map(self._read, rows, cells), np.float64, len(cells))
        for mark in ".,":
            if mark in joined and mark not in self.marks:
                marked = (at for at in np.flatnonzero(~np.isnan(values)).tolist() if _last_mark(cells[at]) == mark)
                if (place := next(marked, None)) is not None:
                    self.marks[mark] = rows[place], cells[place]
        if "," in joined and not self.surely_decimal:
            self.surely_decimal = any("," in cell and not _THOUSAND.fullmatch(cell.strip()) for cell in cells)
        self._parts.append(values)

    @property
    def is_text(self) -> bool:
        """Whether this is a column of remarks, in which the odd number means nothing."""
        return self.words > 9 * self.numbers

    def values(self, path: Path, mend: str) -> np.ndarray:
        """The numbers, which can be taken once. `mend` is the advice to give if a cell is not one."""
        if self.fault:
            row, cell = self.fault
            if not self._decimal and any(pattern.fullmatch(cell) for pattern in _GROUPED.values()):
                mend = "to allow thousands separators, set data.decimal=point or data.decimal=comma"
            raise DataError(f"{path}, row {row}, column {self.name}: {cell!r} is not a number; {mend}")
        parts, self._parts = self._parts, []
        return np.concatenate(parts)

    def _read(self, row: int, cell: str) -> float:
        text = cell.strip().replace("−", "-")
        if text.casefold() in GAPS:
            return math.nan
        value = _number(text, self._decimal)
        if value is None and (not _NUMBER_LIKE.fullmatch(text) or _DATE.match(text)):
            self.words += 1
        else:
            self.numbers += 1
        if value is None or math.isinf(value):
            self.fault = self.fault or (row, text)
            return math.nan
        return value


@lru_cache(maxsize=4096)
def _number(text: str, decimal: str | None) -> float | None:
    """Read a number that may have thousands separators. Without `decimal`, a lone comma or point is decimal."""
    mark = decimal or _last_mark(text) or "."
    separator = "," if mark == "." else "."
    if _GROUPED[separator].fullmatch(text):
        text = re.sub(rf"[{separator}\s']", "", text)
    try:
        return None if separator in text or "_" in text else float(text.replace(",", "."))
    except ValueError:
        return None


def _last_mark(text: str) -> str:
    return max(("", ".", ","), key=lambda mark: text.rfind(mark) if mark else -1)


def check_marks(path: Path, columns: Sequence[Column], delimiter: str) -> None:
    """Refuse a file in which a comma or a point could be a thousands separator."""
    first = {mark: column for column in reversed(columns) for mark in column.marks}
    if "," not in first:
        return
    if "." in first:
        row, cell = first["."].marks["."]
        doubt = f"but row {row} has {cell!r}"
    elif delimiter != ";" and not any(column.surely_decimal for column in columns):
        doubt = "which may separate thousands"
    else:
        return
    row, cell = first[","].marks[","]
    raise DataError(
        f"{path}, row {row}, column {first[','].name}: {cell!r} has a comma, {doubt}; "
        "set data.decimal=point or data.decimal=comma"
    )
