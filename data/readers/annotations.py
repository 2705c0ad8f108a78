"""A table of events: a plain one, or what ELAN, BORIS and Audacity export."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from gesturezoo.data import events
from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.options import Options
from gesturezoo.data.readers.tables.cells import TEXT
from gesturezoo.data.readers.tables.columns import find, generated, same_classes, synonym, words
from gesturezoo.data.readers.tables.folder import members
from gesturezoo.data.readers.tables.grid import Grid, Rows
from gesturezoo.data.readers.tables.numbers import check_marks, number
from gesturezoo.data.readers.tables.times import CENTURY, clock, unit
from gesturezoo.data.readers.text import ending, lines, respelled, spelling, tidy, without_ending
from gesturezoo.data.recordings import UNNAMED, Recordings, listed
from gesturezoo.data.timing import Timed, estimate_rates

_COLUMNS = {
    "start": r"(start|begin|onset|from)\b.*",
    "end": r"(end|stop|offset|to)\b.*",
    "duration": r"duration\b.*",
    "label": r"annotation|event|text|value|behaviou?r",
    "sequence": r"file( ?name)?|observation id",
    "": r"tier.*|file path|annotator",
}
_SAME_RATE = 0.1  # the share by which data.rate may differ from the times' own, and leave them in force
_TIME = re.compile(r"[-+]?\d[\d.,:eE+-]*$")


class Row(NamedTuple):
    """One event as its table gives it, in seconds or frames."""

    where: str  # the file and the row
    start: float
    end: float
    label: str
    owner: dict[str, str]  # what it says of its recording: subject, session or sequence


def tables(path: Path) -> list[Path]:
    """The files that `data.events` names. In a folder with text files, any CSV files are recordings."""
    found = [file for file in members(path) if ending(file) in TEXT] if path.is_dir() else [path]
    return [file for file in found if ending(file) == ".txt"] or found


def add_events(timed: Timed, path: Path, options: Options) -> Timed:
    """The recordings with events in place of their labels. In a folder, each table is named after its recording."""
    recordings, rate = timed.recordings, options.rate
    rows: list[Row] = []
    counted_in: str | None = options.events_unit
    for file in tables(path):
        found_in, written = _rows(file, options) if file.stat().st_size else ([], None)
        name = {"sequence": without_ending(file.relative_to(path).as_posix())} if path.is_dir() else {}
        rows += [row._replace(owner=name | row.owner) for row in found_in]
        counted_in = counted_in or written
        if written not in (None, counted_in):
            raise DataError(f"{file} gives its events in {written}, unlike data.events_unit or another table")
    if not any(row.label for row in rows):
        raise DataError(f"{path} holds no events: it needs rows with a start, an end and a label")
    if not counted_in and all(row.start.is_integer() and row.end.is_integer() for row in rows):
        raise DataError(f"{path} may count seconds or frames: set data.events_unit=seconds or data.events_unit=frames")
    owned = _by_recording(recordings, rows, options)
    lengths = [len(x) for x in recordings.sequences]
    marked = [[(row.start, row.end, row.label) for row in own] for own in owned]
    if counted_in != "frames":
        estimate, ends = estimate_rates(timed, None), np.cumsum(lengths)
        for place, own in enumerate(owned):
            span = slice(ends[place] - lengths[place], ends[place])
            seconds = np.full(1, np.nan) if timed.seconds is None else timed.seconds[span]
            if np.isnan(estimate.rates[place]) or (rate and abs(estimate.rates[place] / rate - 1) > _SAME_RATE):
                seconds = np.arange(lengths[place]) / (rate or estimate.usual or np.nan)
            marked[place] = [*_in_frames(path, own, seconds)]  # type: ignore[list-item]
    found = events.checked(marked, lengths, lambda place, event: owned[place][event].where)
    recordings = replace(recordings, events=found, labels=np.full(len(found), ""))
    return timed._replace(recordings=recordings.noting(f"took {sum(map(len, found))} events from {path.name}"))


def _by_recording(recordings: Recordings, rows: list[Row], options: Options) -> list[list[Row]]:
    """Sort the rows into their recordings, without the `idle` labels. Two spellings of a label are refused."""
    if pair := respelled((row.label for row in rows), are_labels=True):
        row, first = rows[pair[0]], rows[pair[1]]
        raise DataError(f"{row.where}: {row.label!r} is spelled {first.label!r} in {first.where}")
    owned: list[list[Row]] = [[] for _ in range(len(recordings))]
    owners: dict[str, int] = {}
    several = len({row.owner.get("sequence") for row in rows}) > 1
    for row in rows:
        if (key := str(row.owner)) not in owners:
            owners[key] = _recording(recordings, row.owner, row.where, several)
        if row.label and (options.window or not options.is_idle(row.label)):
            owned[owners[key]].append(row)
    return owned


def _in_frames(path: Path, rows: list[Row], seconds: np.ndarray) -> Iterator[events.Event]:
    """Convert seconds to frames. They are on the recording's clock if all lie on it, else from its first frame."""
    if not rows:
        return
    if np.isnan(seconds).any():
        raise DataError(f"{path} counts seconds, but the recordings have no known rate: set data.rate")
    step = (seconds[-1] - seconds[0]) / max(len(seconds) - 1, 1)
    edges = np.append(np.maximum.accumulate(seconds), seconds.max() + step)  # of each frame, and the end of the last
    early = edges[0] if 0 < edges[0] <= 1 else 0  # a clock that starts with the app, just before the first frame
    if any(row.start < edges[0] - early - step for row in rows) and max(row.end for row in rows) < CENTURY[0]:
        edges = edges - edges[0]
    for row in rows:
        if not edges[0] - early - step <= row.start < edges[-1] or not row.start <= row.end <= edges[-1] + step:
            cause = "ends before it starts" if row.end < row.start else "lies outside the recording"
            raise DataError(
                f"{row.where}: the event from {row.start:.12g} to {row.end:.12g} s {cause}; "
                f"the recording runs from {edges[0]:.12g} to {edges[-1]:.12g} s"
            )
        if row.end == row.start:
            raise DataError(f"{row.where}: the event is a point; give it an end, or list its label in data.idle")
        start, stop = np.round(np.interp([row.start, row.end], edges, np.arange(len(edges))))
        start = min(start, len(seconds) - 1)
        yield int(start), int(max(stop, start + 1)), row.label


def _recording(recordings: Recordings, owner: dict[str, str], where: str, several: bool) -> int:
    """The one recording that fits a row's subject, session and sequence. A file's name stands for its sequence.

    Unless the rows name `several`, a lone recording may go by another name, such as its video's.
    """
    fits = np.ones(len(recordings), dtype=bool)
    for role, given in owner.items():
        names = {"subject": recordings.subjects, "session": recordings.sessions, "sequence": recordings.names}[role]
        forms = {spelling(given), spelling(re.sub(r"\.[a-zA-Z]\w{1,4}$", "", given.replace("\\", "/")))}
        if role == "sequence" and (len(recordings) > 1 or several):
            paths = [f"/{spelling(name)}" for name in names]
            exact = np.array([path[1:] in forms for path in paths])
            fits &= exact if exact.any() else [path.endswith(tuple(f"/{form}" for form in forms)) for path in paths]
        elif role != "sequence" and set(names) - {UNNAMED, ""}:
            fits &= [spelling(name) == spelling(given) for name in names]
    if fits.sum() == 1:
        return int(fits.argmax())
    described = ", ".join(f"{role} {name}" for role, name in owner.items())
    if not fits.any():
        raise DataError(f"{where}: no recording has {described}; they are named {listed(recordings.names, 5)}")
    raise DataError(
        f"{where}: the event could belong to any of {fits.sum()} recordings; say which in a column named recording, "
        f"subject or session. They are named {listed(recordings.names[fits], 5)}"
    )


def _role(name: str) -> str | None:
    """What a column of events holds: "" for bookkeeping, None if its name is unknown."""
    found = (role for role, pattern in _COLUMNS.items() if re.fullmatch(pattern, words(name)))
    return next(found, synonym(name)[0])


def _rows(path: Path, options: Options) -> tuple[list[Row], str | None]:
    """The rows of one table, and their unit if the file shows it."""
    grid = Grid(path, options.encoding, lambda name: _role(name) in ("start", "end", "label"))
    places: dict[str | None, list[int]] = defaultdict(list)
    for place, name in enumerate(grid.header):
        places[_role(name)].append(place)
    if any(map(_TIME.match, grid.header)) or not (places["start"] or (places["label"] and places["time"])):
        return _headerless(grid, options)
    if not (places["start"] and (closing := places["end"] or places["duration"])):
        raise DataError(
            f"{path} needs the columns start, end and label, as BORIS's aggregated events have; "
            f"it has {listed(filter(None, grid.header))}"
        )
    edges = places["start"][0], closing[0]
    title = words(grid.header[edges[0]])
    if re.search(r"\b(pal|ntsc|ff)\b", title):
        raise DataError(f"{path} has time codes in column {grid.header[edges[0]]}; export its times in seconds")
    size = 1 if re.search(r"\bss\b", title) else unit(title, np.zeros(1))
    grid.skip_units()
    table = list(grid.rows(pad=True))
    if not options.decimal:
        check_marks(path, [(n, grid.header[at], row[at]) for n, row in table for at in edges], grid.delimiter)
    labels = find(path, grid.header, options.events_label, "data.events_label", options)
    labels = labels or _label_columns(grid, places, table)
    rows = []
    for line, cells in table:
        start, end = (_time(cells[at], f"{path}, row {line}, column {grid.header[at]}", size, options) for at in edges)
        owner = {role: tidy(cells[places[role][0]]) for role in ("subject", "session", "sequence") if places[role]}
        owner = {role: name for role, name in owner.items() if name and name != "No focal subject"}
        end += 0 if places["end"] else start
        rows += [Row(f"{path}, row {line}", start, end, tidy(cells[at]), owner) for at in labels]
    clocks = any(":" in cells[edges[0]] for _, cells in table)
    if size or clocks:
        return rows, "seconds"
    return rows, "frames" if re.search(r"frame|sample", title) else None


def _label_columns(grid: Grid, places: dict[str | None, list[int]], table: Rows) -> list[int]:
    """The column of labels, or several of which a row fills one, as when ELAN gives each tier a column."""
    if any(re.match(r"begin time (hh|ss|msec)", words(name)) for name in grid.header):
        found = sorted(places["label"] + places[None])
    else:
        found = [at for at in places["label"] if words(grid.header[at]) == "label"] or places["label"] or places[None]
    if not found:
        raise DataError(f"{grid.path} needs a column of labels; it has {listed(filter(None, grid.header))}")
    labels = [[tidy(cells[at]) for at in found] for _, cells in table]
    if all(len(set(row) - {""}) < 2 for row in labels):
        return found
    if found == places["label"] and same_classes(pd.DataFrame(labels)):
        return found[:1]
    names = listed(grid.header[at] for at in found)
    raise DataError(f"{grid.path}: the label could be any of the columns {names}; choose with data.events_label")


def _headerless(grid: Grid, options: Options) -> tuple[list[Row], str | None]:
    """Audacity's rows are start, end and label.

    ELAN's are tier, participant, start, end, duration, label, description, file and path. All but the start, the end
    and the label are optional, and each time comes in one or more forms, of which whole numbers are milliseconds.
    """
    path, tabs = grid.path, "\t" in grid.text
    reader = csv.reader(lines(grid.text), delimiter="\t" if tabs else grid.delimiter)
    try:
        table = [(reader.line_num, [*map(tidy, cells)]) for cells in reader]
    except csv.Error as error:
        raise DataError(f"{path}, row {reader.line_num}: {error}") from None
    # Audacity puts frequencies on a line of their own, and titles have no times.
    table = [(line, cells) for line, cells in table if any(map(_TIME.match, cells)) and cells[0] != "\\"]
    if not table:
        return [], None
    width = max(3, *(len(cells) for _, cells in table))
    columns = [*zip(*((cells + [""] * width)[:width] for _, cells in table), strict=True)]
    first, second = _time_columns(columns)
    elan = first > 0

    def times(place: int) -> np.ndarray:
        cells = zip(columns[place], (f"{path}, row {line}" for line, _ in table), strict=True)
        return np.array([_time(cell, where, 1e-3 if elan and cell.isdigit() else 1, options) for cell, where in cells])

    starts, ends, label = times(first), times(second), 2 * second - first
    if len(columns) > label + 1 and all(map(_TIME.match, columns[label])):
        if np.allclose(times(label), ends - starts, atol=0.002):  # durations
            label += second - first
        elif any(columns[label + 1]) and not options.events_label and not columns[label + 1][0].endswith(".eaf"):
            raise DataError(f"{path}: the label could be column {label} or {label + 1}; choose with data.events_label")
    (label, *_) = find(path, [*generated(width)], options.events_label, "data.events_label", options) or [label]
    rows = []
    for (line, cells), start, end in zip(table, starts, ends, strict=True):
        text, where = "".join(cells[label : label + 1]), f"{path}, row {line}"
        if not text and not elan:
            raise DataError(f"{where}: the event has no label; a row is a start, an end and a label")
        files = [cell for cell in cells[label + 1 :] if cell.endswith(".eaf")]
        rows.append(Row(where, start, end, text, {"sequence": files[0]} if files else {}))
    audacity = tabs and all(re.search(r"[.,]\d{6}$", cell) for cell in columns[0])
    return rows, "seconds" if elan or audacity or ":" in columns[0][0] else None


def _time_columns(columns: list[tuple[str, ...]]) -> tuple[int, int]:
    """The positions of the start, after any tier and participant, and of the end in the same form."""
    cells = [column[0] for column in columns]
    if all(any(map(_TIME.match, column)) for column in columns[:2]) or not any(map(any, columns[3:])):
        first = 0
    else:  # a participant may be a number too, but has one for each tier
        varies = len(set(columns[1])) > len(set(columns[0])) or not any(map(any, columns[4:]))
        first = 1 if re.match(r"\d+[:.]\d", cells[1]) or (cells[1].isdigit() and varies) else 2
    forms = [{re.sub(r"\d", "", cell) for cell in column} for column in columns]
    if first == 0 and ":" not in cells[0]:  # a spreadsheet writes 4.0 as 4, so forms cannot be told apart
        return 0, 1
    return first, next((at for at in range(first + 1, len(forms)) if forms[at] & forms[first]), first + 1)


def _time(cell: str, where: str, size: float | None, options: Options) -> float:
    value = clock(cell) if ":" in cell else number(cell, options.decimal_mark) * (size or 1)
    if not np.isfinite(value):
        raise DataError(f"{where}: {cell!r} is not a time like 12.5 or 0:01:02.5")
    return value
