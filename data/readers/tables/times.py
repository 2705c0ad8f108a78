"""A table's clock: which column it is, and its seconds, whether it holds numbers, clock times or dates."""

import re
import warnings
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from gesturezoo.data import rates
from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.options import Options
from gesturezoo.data.readers.tables import numbers
from gesturezoo.data.readers.tables.columns import Layout, named_like_clock, words
from gesturezoo.data.readers.tables.table import Table

CENTURY = (946_684_800, 4_102_444_800)  # the Unix times of 2000 and 2100

_SERIAL_DAYS = (36_526, 73_051)  # the same years, as a spreadsheet counts days
_SERIAL_STEP = 1e-4  # below which such numbers are days: as seconds they would come at over 10 kHz
_CLOCK = re.compile(r"(?:(\d+) days? )?(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)(?:\s*([ap])m)?", re.IGNORECASE)
_STAMP = re.compile(r"\d:\d|\d[-/ ]\w+[-/ ,]+\d|\d\.\d\d?\.\d\d|\dT\d")
_UNITS = {1e-3: "ms|msecs?|milli\\w*", 1e-6: "[uµμ]s|usecs?|micro\\w*", 1e-9: "ns|nano\\w*", 1: "s|secs?|seconds"}
_ORIGIN = pd.Timestamp("2020-01-01", tz="UTC")  # near enough to keep microseconds apart
_COMPARED = 2000  # rows over which clocks are compared
_SAME_PACE = 0.1  # the share of the time elapsed by which two clocks may differ

Times = tuple[np.ndarray | None, np.ndarray | None, int]  # in its own unit; in seconds; when it starts again, or 0


def add_clock(
    table: Table, header: list[str], cells: pd.DataFrame, layout: Layout, options: Options
) -> dict[str, np.ndarray]:
    """Give the rows their time, and return the first seconds of every other clock, unless a setting chose one.

    If the time column gives no seconds, the clock with the most ticks does; among equals, one with a date.
    """
    own = layout.roles.get("time", [])
    for place in own:
        time, seconds, table.period = _read(header[place], cells[place], options, table.place, bare=True)
        for key, values in (("time", time), ("seconds", seconds)):
            if values is not None:
                table.rows[key], table.titles[key] = values, header[place]
    timed, clocks = "seconds" in table.titles, {}
    firsts = cells.iloc[0].astype(object).map(str).tolist()
    for place in layout.free:
        name, first = header[place], firsts[place]
        unix = name.startswith("channel_") and re.match(r"\s*(\d{9}|\d[.,]\d+[eE]\+?(09|1\d))", first)
        if place not in own and (named_like_clock(name) or ":" in first or unix):
            with suppress(DataError):
                seconds = _read(name, cells[place].iloc[: _COMPARED if timed else None], options, table.place)[1]
                if seconds is not None and (np.diff(seconds) > 0).sum() > 2 * (np.diff(seconds) < 0).sum():
                    clocks[name] = seconds
    if clocks and not timed:
        best = max(clocks, key=lambda name: ((np.diff(clocks[name]) > 0).sum(), clocks[name][0] > CENTURY[0]))
        table.rows["seconds"], table.titles["seconds"] = clocks.pop(best), best
    return {} if timed and "time" in options.columns else {name: x[:_COMPARED] for name, x in clocks.items()}


def compare_clocks(table: Table, others: dict[str, np.ndarray]) -> None:
    """Refuse a clock that runs at another pace than the table's, and keep the offsets of those that run alike."""
    for name, other in others.items():
        seconds, ids = table.rows["seconds"][: len(other)], table.rows["id"][: len(other)]
        steps = np.diff([seconds, other])
        steps = steps[:, (np.diff(ids) == 0) & (steps >= 0).all(0)]
        if (steps > 0).sum(1).min() < 3:
            continue
        elapsed = steps.sum(1)
        if np.ptp(elapsed) > _SAME_PACE * elapsed.max() + 2 * steps.max():
            raise disagreement(table, name, f"over the same rows they count {elapsed[0]:.4g} and {elapsed[1]:.4g} s")
        if abs(other[0]) >= 1:  # else it counts from the start of this file, and says nothing of another
            tick = max(np.median(each[each > 0]) for each in steps)
            table.offsets[name] = float(np.median(other - seconds)), float(tick)


def disagreement(table: Table, other: str, how: str) -> DataError:
    """The refusal of a table with two clocks."""
    return DataError(
        f"{table.file}: the clocks {table.titles['seconds']!r} and {other!r} disagree: {how}. "
        "Choose one with data.columns.time, by its name or its position from 0"
    )


def _read(name: str, cells: pd.Series, options: Options, place: Callable[[int], str], bare: bool = False) -> Times:
    """Parse a column of times. Dates become Unix time, and `unit` says what numbers are."""
    if (start := cells.reset_index(drop=True).first_valid_index()) is None:
        return None, None, 0
    first, period, offset = str(cells.iloc[start]).strip(), 0, _ORIGIN.timestamp()
    if cells.dtype.kind in "iuf" or not _STAMP.search(first):
        values, fault, _ = numbers.column(cells, options.decimal_mark)
        if fault or np.isnan(values).any():
            row, cause = fault or (int(np.isnan(values).argmax()), "the time is missing")
            raise DataError(f"{place(row)}, column {name}: {cause}")
        size = unit(name, values, bare, options.model_rate)
        return values, None if size is None else values * size, 0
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
    if differ:
        whole = [seconds for seconds in whole if (np.diff(seconds) >= 0).all()]
    if not whole:
        raise DataError(
            f"{place(0)}, column {name}: the order of dates like {first!r} depends on whether the day or the month "
            "comes first; write them as 2024-01-31"
        )
    values = min(whole, key=np.ptp)
    return values, values + offset, period if values.max() < period else 0


def unit(name: str, values: np.ndarray, bare: bool = False, model_rate: float | None = None) -> float | None:
    """The seconds in a column's unit: the one that its header states, or that makes it a Unix time of this century.

    Failing both, a `bare` time column is in seconds if its steps are fractions, unless it is a spreadsheet's days.
    Steps of one count frames. Larger ones are in the unit, if any, from whose rate the model's can be reached.
    """
    plain, head = words(name), values[:1000]
    stated = (size for size, pattern in _UNITS.items() if re.search(rf"\b({pattern})\b", plain))
    unix = (size for size in _UNITS if CENTURY[0] <= np.median(head) * size < CENTURY[1])
    if size := next(stated, None) or next(unix, None):
        return size
    steps = np.diff(np.unique(head))
    if not bare or re.search(r"frame|step", plain) or not len(steps):
        return None
    step = np.median(steps)
    if _SERIAL_DAYS[0] <= np.median(head) < _SERIAL_DAYS[1] and step < _SERIAL_STEP:
        return 86400
    if step < 1:
        return 1
    if step == 1 or model_rate is None:
        return None
    return next((size for size in _UNITS if 1 / rates.FARTHEST <= step * size * model_rate <= rates.FARTHEST), None)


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
