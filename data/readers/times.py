"""The time column, whether it holds numbers, clock times or dates."""

import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.numbers import Column

_CLOCK = re.compile(r"(?:(\d+) days? )?(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)(?:\s*([ap])m)?", re.IGNORECASE)
_FRACTION = re.compile(r"(:\d\d:\d\d)(?:[.,:](\d+))?")


class Times:
    """Gathers the column chunk by chunk, as numbers if its first value is one."""

    def __init__(self, name: str, decimal: str | None) -> None:
        self.name = name
        self.period = 0.0  # after which a clock without a date starts again
        self._numbers = Column(name, decimal)
        self._first = ""
        self._chunks: list[str] = []

    def add(self, rows: Sequence[int], cells: Sequence[str]) -> None:
        """Take the next cells, from the rows with these numbers."""
        self._first = self._first or next(filter(None, map(str.strip, cells)), "")
        self._chunks.append("\r".join(map(str.strip, cells)))  # decoded text holds no \r
        if not self._stamped:
            self._numbers.add(rows, cells)

    @property
    def _stamped(self) -> bool:
        return bool(re.search(r"\d:\d|\d[-/ ]\w+[-/ ,]+\d|\d\.\d\d?\.\d\d|\dT\d", self._first))

    def values(self, path: Path, rows: np.ndarray) -> np.ndarray | None:
        """Seconds, or the column's own numbers; None if it is empty."""
        if not self._first:
            return None
        if not self._stamped:
            readings = [self._numbers.values(path, "mend it, or name the right column with data.columns.time")]
        elif clock := _CLOCK.fullmatch(self._first):
            readings = [np.concatenate([[_clock(cell) for cell in cells] for cells in self._cells()])]
            period = 86400 if clock[2] else 3600
            self.period = period if np.nanmax(readings[0]) < period else 0
        else:
            readings = [self._dates(form) for form in self._formats()]
        whole = [seconds for seconds in readings if not np.isnan(seconds).any()]
        if not whole:
            place = max((int(np.isnan(seconds).argmax()) for seconds in readings), default=0)
            cell = "\r".join(self._chunks).split("\r")[place]
            cause = f"{cell!r} is not a time like 12.5 or 2024-01-31 09:30:00.25" if cell else "the time is missing"
            raise DataError(f"{path}, row {rows[place]}, column {self.name}: {cause}")
        if len(whole) > 1 and (np.diff(whole[1][np.argsort(whole[0], kind="stable")]) < 0).any():
            whole = [seconds for seconds in whole if (np.diff(seconds) >= 0).all()]
            if not whole:
                raise DataError(
                    f"{path}, row {rows[0]}, column {self.name}: the order of dates like {self._first!r} depends on "
                    "whether the day or the month comes first; write them as 2024-01-31"
                )
        return min(whole, key=np.ptp)

    def _cells(self) -> Iterator[list[str]]:
        return (chunk.split("\r") for chunk in self._chunks)

    def _formats(self) -> list[str]:
        if re.match(r"\d{4}-\d\d-\d\d(?!.*([a-y]|:\d\d:\d\d:))", self._first.replace("T", " "), re.IGNORECASE):
            return ["ISO8601"]
        first = re.sub(r"\d\d?(:\d\d.*)[AP]M", r"11\1AM", _fractional(self._first))  # pandas guesses only mornings
        short = re.match(r"\d\d?[-/.]\d\d?[-/.](?=\d\d\b)", first)  # pandas guesses only four-digit years
        first = f"{short[0]}20{first[short.end() :]}" if short else first
        with warnings.catch_warnings(action="ignore"):
            orders = [False] if re.match(r"\d{4}", first) else [False, True]
            forms = {guess_datetime_format(first, dayfirst=dayfirst) for dayfirst in orders}
        return sorted(form.replace("%Y", "%y") if short else form for form in forms if form)

    def _dates(self, form: str) -> np.ndarray:
        parts = []
        for cells in self._cells():
            texts = [cell.replace(",", ".") if form == "ISO8601" else _fractional(cell) for cell in cells]
            stamps = pd.to_datetime(texts, format=form, errors="coerce", utc=True)
            parts.append((stamps.tz_convert(None).to_numpy() - np.datetime64("2020-01-01")) / np.timedelta64(1, "s"))
        return np.concatenate(parts)


def _fractional(stamp: str) -> str:
    """Give the seconds a fraction after a point, since writers leave it out on the full second."""
    return _FRACTION.sub(lambda match: f"{match[1]}.{match[2] or 0}", stamp, count=1)


def _clock(cell: str) -> float:
    if not (match := _CLOCK.fullmatch(cell)):
        return np.nan
    days, hours, minutes, seconds, half = match.groups("0")
    hour = int(hours) if half == "0" else int(hours) % 12 + 12 * (half in "pP")
    return int(days) * 86400 + hour * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))
