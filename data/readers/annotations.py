"""A table of events: a plain one, or what ELAN and Audacity export."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from gesturezoo.data import events
from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.tables.columns import Options, synonym, words
from gesturezoo.data.readers.tables.grid import Grid
from gesturezoo.data.readers.tables.numbers import check_marks, number
from gesturezoo.data.readers.tables.times import CENTURY, clock, unit
from gesturezoo.data.readers.text import decoded, lines, spelling, tidy
from gesturezoo.data.recordings import UNNAMED, Recordings, fold, listed
from gesturezoo.data.timing import Timed, measured

_COLUMNS = {
    "start": r"(start|begin|onset|from)\b.*",
    "end": r"(end|stop|offset|to)\b.*",
    "duration": r"duration\b.*",
    "label": r"annotation|event|text|value",
    "sequence": r"file( ?name)?",
    "": r"tier.*|file path|annotator",
}


class Row(NamedTuple):
    number: int
    start: float
    end: float
    label: str
    owner: dict[str, str]  # what it says of its recording: subject, session or sequence


def added(
    timed: Timed, path: Path, stated: str | None, rate: float | None, options: Options, idle: Collection[str]
) -> Timed:
    """The recordings with the events of a table, in place of their labels. `stated` is `data.events_unit`."""
    recordings = timed.recordings
    rows, written = _rows(path, options)
    if stated and written and stated != written:
        raise DataError(f"{path} gives its events in {written}, but data.events_unit is {stated}")
    if not (stated or written) and all(row.start.is_integer() and row.end.is_integer() for row in rows):
        raise DataError(f"{path} may count seconds or frames: set data.events_unit=seconds or data.events_unit=frames")
    spelled: dict[str, Row] = {}
    owned: list[list[Row]] = [[] for _ in range(len(recordings))]
    owners: dict[tuple[tuple[str, str], ...], int] = {}
    for row in rows:
        first = spelled.setdefault(spelling(row.label) if len(row.label) > 2 else row.label, row)
        if first.label != row.label:
            raise DataError(f"{path}, row {row.number}: {row.label!r} is spelled {first.label!r} in row {first.number}")
        if (key := tuple(row.owner.items())) not in owners:
            owners[key] = _recording(recordings, row.owner, f"{path}, row {row.number}")
        if row.label and fold(row.label) not in idle:
            owned[owners[key]].append(row)

    lengths = [len(x) for x in recordings.sequences]
    marked = [[(row.start, row.end, row.label) for row in own] for own in owned]
    if (stated or written) != "frames":
        pace, ends = measured(timed, rate), np.cumsum(lengths)
        for place, own in enumerate(owned):
            span = slice(ends[place] - lengths[place], ends[place])
            seconds = np.full(1, np.nan) if timed.seconds is None or rate else timed.seconds[span]
            if np.isnan(seconds).any() or np.isnan(pace.rates[place]):
                seconds = np.arange(lengths[place]) / (pace.usual or np.nan)
            marked[place] = [*_in_frames(path, own, seconds)]  # type: ignore[list-item]
    found = events.checked(marked, lengths, lambda place, event: f"{path}, row {owned[place][event].number}")
    notes = (*recordings.notes, f"took {sum(map(len, found))} events from {path.name}")
    return timed._replace(recordings=replace(recordings, events=found, labels=np.full(len(found), ""), notes=notes))


def _in_frames(path: Path, rows: list[Row], seconds: np.ndarray) -> Iterator[events.Event]:
    """Times are on the recording's clock if they all lie on it, and otherwise count from its first frame."""
    if not rows:
        return
    if np.isnan(seconds).any():
        raise DataError(f"{path} counts seconds, but the recordings have no known rate: set data.rate")
    step = (seconds[-1] - seconds[0]) / max(len(seconds) - 1, 1)
    edges = np.append(np.maximum.accumulate(seconds), seconds.max() + step)  # of each frame, and the end of the last
    on_clock = all(row.start >= edges[0] - step for row in rows) or (edges[0] < CENTURY[0] and edges[0] <= 1)
    edges = edges if on_clock else edges - edges[0]
    for row in rows:
        if (
            row.end < row.start
            or row.start < min(edges[0] - step, 0 if edges[0] <= 1 else np.inf)
            or row.end > edges[-1] + step
            or row.start >= edges[-1]
        ):
            cause = "ends before it starts" if row.end < row.start else "lies outside the recording"
            raise DataError(
                f"{path}, row {row.number}: the event from {row.start:.10g} to {row.end:.10g} s {cause}, "
                f"which runs from {edges[0]:.10g} to {edges[-1]:.10g} s"
            )
        if row.end == row.start:
            raise DataError(f"{path}, row {row.number}: the event is a point in time; give it a start and an end")
        start, stop = np.round(np.interp([row.start, row.end], edges, np.arange(len(edges))))
        start = min(start, len(seconds) - 1)
        yield int(start), int(max(stop, start + 1)), row.label


def _recording(recordings: Recordings, owner: dict[str, str], where: str) -> int:
    """The one recording that fits a row's subject, session and sequence. A file's name stands for its sequence."""
    fits = np.ones(len(recordings), dtype=bool)
    for role, given in owner.items():
        names = {"subject": recordings.subjects, "session": recordings.sessions, "sequence": recordings.names}[role]
        forms = {
            spelling(given),
            spelling(
                str(PurePosixPath("/" + given.replace("\\", "/")).with_name(PurePosixPath(given).stem or "_"))[1:]
            ),
        }
        if role == "sequence" and len(recordings) > 1:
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
    found = (role for role, pattern in _COLUMNS.items() if re.fullmatch(pattern, words(name)))
    return next(found, synonym(name)[0])


def _rows(path: Path, options: Options) -> tuple[list[Row], str | None]:
    """The rows, and the unit if the file shows it."""
    grid = Grid(path, options.encoding, lambda name: _role(name) in ("start", "end", "label"))
    places: dict[str | None, list[int]] = defaultdict(list)
    for place, name in enumerate(grid.header):
        places[_role(name)].append(place)
    if not places["start"]:
        return _headerless(path, grid.delimiter, options)
    if not (closing := places["end"] or places["duration"]) or not (labels := places["label"][:1] or places[None]):
        raise DataError(f"{path} needs the columns start, end and label; it has {listed(filter(None, grid.header))}")
    edges = places["start"][0], closing[0]
    title = words(grid.header[edges[0]])
    if re.search(r"\b(pal|ntsc|ff)\b", title):
        raise DataError(f"{path} has time codes in column {grid.header[edges[0]]}; export its times in seconds")
    size = 1 if re.search(r"\bss\b", title) else unit(title, np.zeros(1))
    grid.skip_units()
    table = list(grid.rows(pad=True))
    if not options.decimal:
        check_marks(path, ((n, grid.header[at], row[at]) for n, row in table for at in edges), grid.delimiter)
    rows = []
    for line, cells in table:
        start, end = (_time(cells[at], f"{path}, row {line}, column {grid.header[at]}", size, options) for at in edges)
        owner = {role: tidy(cells[places[role][0]]) for role in ("subject", "session", "sequence") if places[role]}
        owner = {role: name for role, name in owner.items() if name}
        end += 0 if places["end"] else start
        rows += [Row(line, start, end, tidy(cells[place]), owner) for place in labels]  # ELAN: a column for each tier
    clocks = any(":" in cells[edges[0]] for _, cells in table)
    return rows, "seconds" if size or clocks else "frames" if re.search(r"frame|sample", title) else None


def _headerless(path: Path, delimiter: str, options: Options) -> tuple[list[Row], str | None]:
    """Audacity writes start, end and label. ELAN writes tier, participant, start, end, duration and label, with each
    time in one or several forms, and may add the file."""
    text = decoded(path, options.encoding)
    delimiter = "\t" if "\t" in text else delimiter
    rows, shown = list[Row](), None
    for line, content in enumerate(lines(text), 1):
        cells = [tidy(cell).strip('"') for cell in content.split(delimiter)]
        if not any(cells) or cells[0].startswith(("\\", "#", "file:")):  # Audacity's frequencies; ELAN's media
            continue
        values = [_time(cell, None, 1, options) for cell in cells]
        first, label, owner = 0, 2, {}
        if len(cells) > 3 and (np.isnan(values[0]) or np.isnan(values[1])):
            first = 1 if len(cells) == 4 or ((":" in cells[1] or "." in cells[1]) and not np.isnan(values[1])) else 2
            label = len(cells) - 1 - 2 * (len(cells) > 5 and cells[-2].endswith(".eaf"))
            owner = {"sequence": cells[-2]} if label < len(cells) - 1 else {}
            shown = "seconds"
        times = values[first:label]
        forms = [re.sub(r"\d+", "", cell) for cell in cells[first:label]]
        alike = [value for value, form in zip(times, forms, strict=True) if form == forms[0] or not first]
        if len(alike) < 2 or np.isnan(alike[:2]).any():
            if not rows and np.isnan(values).all():  # a title
                continue
            raise DataError(f"{path}, row {line}: {content.strip()[:60]!r} is not a start, an end and a label")
        size = 1e-3 if first and not forms[0] else 1  # ELAN's whole numbers are milliseconds
        shown = shown or ("seconds" if delimiter == "\t" and forms[0] else None)
        rows.append(Row(line, alike[0] * size, alike[1] * size, cells[label] if label < len(cells) else "", owner))
        if not rows[-1].label and not first:
            raise DataError(f"{path}, row {line}: the event has no label")
    if not rows:
        raise DataError(f"{path} holds no events; it needs the columns start, end and label")
    return rows, shown


def _time(cell: str, where: str | None, size: float | None, options: Options) -> float:
    """Seconds or frames. What is neither is refused if its place is given, and otherwise NaN."""
    value = clock(cell) if ":" in cell else number(cell, options.decimal) * (size or 1)
    if not np.isfinite(value) and where:
        raise DataError(f"{where}: {cell!r} is not a time like 12.5 or 0:01:02.5")
    return value if np.isfinite(value) else np.nan
