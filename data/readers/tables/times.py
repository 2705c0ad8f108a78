"""A column of times, whether it holds numbers, clock times or dates."""

import re
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.tables import numbers
from gesturezoo.data.readers.tables.columns import words

CENTURY = (946_684_800, 4_102_444_800)  # the Unix times of 2000 and 2100

_CLOCK = re.compile(r"(?:(\d+) days? )?(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)(?:\s*([ap])m)?", re.IGNORECASE)
_STAMP = re.compile(r"\d:\d|\d[-/ ]\w+[-/ ,]+\d|\d\.\d\d?\.\d\d|\dT\d")
_UNITS = {1e-3: "ms|msecs?|milli\\w*", 1e-6: "[uµμ]s|usecs?|micro\\w*", 1e-9: "ns|nano\\w*", 1: "s|secs?|seconds"}
_ORIGIN = pd.Timestamp("2020-01-01", tz="UTC")  # near enough to keep microseconds apart

Times = tuple[np.ndarray | None, np.ndarray | None, int]  # in its own unit; in seconds; when it starts again, or 0


def read(name: str, cells: pd.Series, decimal: str | None, place: Callable[[int], str], bare: bool) -> Times:
    """Dates become Unix time. Numbers that state no unit are seconds if `bare`."""
    if (start := cells.reset_index(drop=True).first_valid_index()) is None:
        return None, None, 0
    first, period, offset = str(cells.iloc[start]).strip(), 0, _ORIGIN.timestamp()
    if cells.dtype.kind in "iuf" or not _STAMP.search(first):
        values, fault, _ = numbers.column(cells, decimal)
        if fault or np.isnan(values).any():
            row, cause = fault or (int(np.isnan(values).argmax()), "the time is missing")
            raise DataError(f"{place(row)}, column {name}: {cause}")
        return values, None if (size := unit(name, values, bare)) is None else values * size, 0
    if cells.dtype.kind == "M":
        readings = [_since(pd.to_datetime(cells, utc=True))]
    elif match := _CLOCK.fullmatch(first):
        readings, offset = [np.array([clock(str(cell)) for cell in cells])], 0
        period = 86400 if match[2] else 3600
    else:
        readings = _dates(cells.astype(str).str.strip(), first)
    if not (whole := [seconds for seconds in readings if not np.isnan(seconds).any()]):
        row = max((int(np.isnan(seconds).argmax()) for seconds in readings), default=0)
        cause = f"{cells.iloc[row]!r} is not a time like 12.5 or 2024-01-31 09:30:00.25"
        raise DataError(f"{place(row)}, column {name}: {'the time is missing' if pd.isna(cells.iloc[row]) else cause}")
    differ = len(whole) > 1 and (np.diff(whole[1][np.argsort(whole[0], kind="stable")]) < 0).any()
    if differ and not (whole := [seconds for seconds in whole if (np.diff(seconds) >= 0).all()]):
        raise DataError(
            f"{place(0)}, column {name}: the order of dates like {first!r} depends on whether the day or the month "
            "comes first; write them as 2024-01-31"
        )
    return (values := min(whole, key=np.ptp)), values + offset, period * bool(values.max() < period)


def unit(name: str, values: np.ndarray, bare: bool = False) -> float | None:
    """The seconds in one step of a column: by its header, or else by the unit that puts it in this century."""
    plain, head = words(name), values[:1000]
    stated = (size for size, pattern in _UNITS.items() if re.search(rf"\b({pattern})\b", plain))
    unix = (size for size in _UNITS if CENTURY[0] <= np.median(head) * size < CENTURY[1])
    steps = np.diff(np.unique(head))  # whole steps count frames or milliseconds
    counts = re.search(r"frame|step", plain) or not len(steps) or np.median(steps) >= 1
    return next(stated, None) or next(unix, 1 if bare and not counts else None)


def clock(cell: str) -> float:
    """The seconds in a time like 1:02:03.5, or NaN."""
    if not (match := _CLOCK.fullmatch(cell.strip())):
        return np.nan
    days, hours, minutes, seconds, half = match.groups("0")
    hour = int(hours) if half == "0" else int(hours) % 12 + 12 * (half in "pP")
    return int(days) * 86400 + hour * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))


def _dates(texts: pd.Series, first: str) -> list[np.ndarray]:
    """The column in each format that its first cell may have."""
    if re.match(r"\d{4}-\d\d-\d\d(?!.*([a-y]|:\d\d:\d\d:))", first.replace("T", " "), re.IGNORECASE):
        return [_since(pd.to_datetime(texts.str.replace(",", "."), format="ISO8601", errors="coerce", utc=True))]
    # Writers leave out the fraction on the full second. pandas guesses only mornings, and years of four digits.
    texts = texts.str.replace(r"(:\d\d:\d\d)(?:[.,:](\d+))?", lambda m: f"{m[1]}.{m[2] or 0}", n=1, regex=True)
    first = re.sub(r"\d\d?(:\d\d.*)[AP]M", r"11\1AM", texts.dropna().iloc[0])
    first, short = re.subn(r"^(\d\d?[-/.]\d\d?[-/.])(?=\d\d\b)", r"\g<1>20", first)
    with warnings.catch_warnings(action="ignore"):
        found = {guess_datetime_format(first, dayfirst=day and not first[:4].isdigit()) for day in (False, True)}
    forms = sorted(form.replace("%Y", "%y") if short else form for form in found if form)
    return [_since(pd.to_datetime(texts, format=form, errors="coerce", utc=True)) for form in forms]


def _since(stamps: pd.Series) -> np.ndarray:
    return ((stamps - _ORIGIN) / pd.Timedelta(seconds=1)).to_numpy(np.float64)
