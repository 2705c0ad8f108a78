"""Rows of frames from one or more files: putting them in order, and making recordings of them."""

from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gesturezoo.data import events
from gesturezoo.data.errors import DataError
from gesturezoo.data.rates import interpolate_gaps
from gesturezoo.data.readers.options import Options
from gesturezoo.data.readers.text import without_ending
from gesturezoo.data.recordings import UNNAMED, Recordings, caseless, listed
from gesturezoo.data.sensors import points
from gesturezoo.data.sensors.names import are_unnamed, is_coordinate
from gesturezoo.data.timing import Timed, chronology

NAMES = ("subject", "session", "sequence", "label")
_MOST_COVERED = 0.8  # of a recording by events; a label on more of its rows is its own, with gaps


@dataclass
class Table:
    """The frames of one or more files, a row each, with what is known of each. Every array has an entry per row."""

    rows: dict[str, np.ndarray]  # "file", "row", "id" of the sequence, NAMES, and "time" and "seconds" or NaN
    channels: dict[str, np.ndarray] = field(default_factory=dict)  # NaN in the gaps
    titles: dict[str, str] = field(default_factory=dict)  # what the file calls those of `rows` that it has
    faults: dict[str, str] = field(default_factory=dict)  # by folded name: the refusal that using a channel brings
    notes: list[str] = field(default_factory=list)
    header: list[str] = field(default_factory=list)  # of a single file
    period: int = 0  # after which a clock without a date starts again
    offsets: dict[str, tuple[float, float]] = field(default_factory=dict)  # seconds: each other clock's lead and tick

    @classmethod
    def of(cls, numbers: np.ndarray, **known: str | np.ndarray) -> "Table":
        """One sequence of rows with these numbers, and no channels yet."""
        table = cls({"row": numbers, "id": np.zeros(len(numbers), np.int64)})
        unknown: dict[str, Any] = {"time": np.nan, "seconds": np.nan, **dict.fromkeys(NAMES, "")}
        for key, value in (unknown | known).items():
            table.put(key, value)
        return table

    @property
    def file(self) -> str:
        return self.rows["file"][0]

    def keep(self, rows: np.ndarray) -> None:
        """Keep only these rows, in this order."""
        self.rows, self.channels = ({key: x[rows] for key, x in part.items()} for part in (self.rows, self.channels))

    def put(self, key: str, value: str | float | np.ndarray) -> None:
        """Set a column of `rows`, repeating a single value."""
        self.rows[key] = np.broadcast_to(np.array(value, object if isinstance(value, str) else None), len(self))

    def note(self, wording: str, count: int | np.integer) -> None:
        """Add a note such as "dropped {} frames", unless its count is zero."""
        if count:
            self.notes.append(wording.format(count))

    def divide(self, codes: np.ndarray) -> None:
        """Split the sequences further, wherever their rows' codes differ. Ids follow the order of appearance."""
        self.rows["id"] = pd.factorize(self.rows["id"] * (codes.max() + 1) + codes)[0]

    def __len__(self) -> int:
        return len(self.rows["row"])

    def place(self, row: int) -> str:
        """The file and the row, for a message."""
        return f"{self.rows['file'][row]}, row {self.rows['row'][row]}"

    def edges(self) -> np.ndarray:
        """The first row of each sequence of a table that `concatenate` has ordered, and the number of rows."""
        return np.flatnonzero(np.diff(self.rows["id"], prepend=-1, append=-1))


def concatenate(tables: list[Table]) -> Table:
    """Join tables by their channels' names, and order the rows by sequence and then by time."""
    table = tables[0]
    if len(tables) > 1:
        table = Table({key: np.concatenate([each.rows[key] for each in tables]) for key in tables[0].rows})
        table.period = min(each.period for each in tables)
        table.divide(np.repeat(np.arange(len(tables)), [*map(len, tables)]))
        names: dict[str, str] = {}
        for each, stop in zip(tables, np.cumsum([*map(len, tables)]), strict=True):
            for name, values in each.channels.items():
                if (name := names.setdefault(caseless(name), name)) not in table.channels:
                    table.channels[name] = np.full(len(table), np.nan)
                table.channels[name][stop - len(each) : stop] = values
            table.titles, table.faults = each.titles | table.titles, each.faults | table.faults
            table.notes += each.notes
    if (np.diff(ids := table.rows["id"]) < 0).any():
        order = np.argsort(ids, kind="stable")
        table.keep(order)
        if "time" not in table.titles:
            rejoined = (np.diff(order) != 1) & (np.diff(ids[order]) == 0)
            table.note("joined the scattered rows of {} sequences in file order", len(set(ids[order][1:][rejoined])))
    if table.period:
        table.rows["time"] = table.rows["seconds"] = np.unwrap(table.rows["time"], period=table.period)
    sort_by_time(table)
    return table


def sort_by_time(table: Table) -> None:
    """Sort each sequence by time, and drop the rows that repeat another."""
    ids, steps = table.rows["id"], np.diff(table.rows["time"])
    inside = ids[1:] == ids[:-1]
    if not (inside & (steps <= 0)).any():
        return
    table.note("sorted the rows of {} sequences by time", len(np.unique(ids[1:][inside & (steps < 0)])))
    order = np.lexsort((table.rows["time"], ids))
    table.keep(order)
    tied = np.flatnonzero(inside & (np.diff(table.rows["time"]) == 0)) + 1
    copies = np.all([np.isclose(x[tied], x[tied - 1], 0, 0, equal_nan=True) for x in table.channels.values()], axis=0)
    if len(apart := tied[~copies & (order[tied] != order[tied - 1] + 1)]):
        raise DataError(
            f"{table.place(apart[0])}, column {table.titles['time']}: row {table.rows['row'][apart[0] - 1]} has the "
            "same time in the same sequence, but other values. If they are different recordings, name the column that "
            "tells them apart, with data.columns.sequence or data.columns.session"
        )
    # Under a clock that is coarser than the frames, equal rows are frames too.
    mostly_tied = 2 * np.bincount(ids[tied], minlength=ids[-1] + 1) > np.bincount(ids)
    coarse = np.isin(ids[tied], ids[tied[~copies]]) | mostly_tied[ids[tied]]
    table.note("dropped {} rows that repeat another, time and all", (~coarse).sum())
    table.note("kept {} rows in file order that have the time of the row before", coarse.sum())
    table.keep(np.delete(np.arange(len(ids)), tied[~coarse]))


def assemble(table: Table, options: Options) -> Timed:
    """Make recordings of an ordered table. Runs of a label become events if labels change, or if windows are wanted."""
    rows, edges, channels = table.rows, table.edges(), tuple(table.channels)
    frames, starts = np.stack(list(table.channels.values())).T, edges[:-1]
    if options.has_points:
        _mark_absent(table, frames, edges)
    _fill(table, frames, edges)
    if options.window or options.events:
        labels = [""] * len(starts)
        marked: events.Events | None = events.runs(rows["label"], edges)
    else:
        labels, marked = _labels(table, edges, options)
    still = (frames[: edges[1]] == frames[0]).all(0)
    still[still] = (frames[:, still] == frames[starts][:, still].repeat(np.diff(edges), axis=0)).all(0)
    fixed = listed(np.array(channels)[still & (np.ptp(frames[starts], axis=0) > 0)])
    if fixed and not still.all():
        table.notes.append(f"kept channels that change only between sequences: {fixed}; data.ignore drops them")
    subjects, sessions, names, files = (rows[key][starts] for key in ("subject", "session", "sequence", "file"))
    if marked is None and not names.any() and len(set(files)) == 1:
        table.notes.append("found no sequence column, so took each recording whole; data.window cuts it into windows")
    subjects = np.where(subjects == "", UNNAMED, subjects)
    names = np.where(names == "", without_ending(Path(files[0]).name), names)
    spans = rows["time"][[starts, edges[1:] - 1]].T * (np.nan if table.period else 1)
    recordings = Recordings(
        [frames[start:stop] for start, stop in pairwise(edges.tolist())],
        np.array(labels), subjects, sessions, names, channels, tuple(dict.fromkeys(table.notes)),
        order=chronology(subjects, sessions, names, spans.tolist()), files=files, events=marked,
    )  # fmt: skip
    return Timed(recordings, rows["time"], rows["seconds"], table.titles.get("seconds", ""))


def _mark_absent(table: Table, frames: np.ndarray, edges: np.ndarray) -> None:
    """Make a gap of a point that is all zero, unless it is absent all but throughout a sequence: that one is zero."""
    channels = list(table.channels)
    missing = np.isnan(frames) | points.gaps(frames, channels)
    throughout = np.add.reduceat(~missing, edges[:-1], dtype=int) <= points.STRAY * np.diff(edges)[:, None]
    throughout &= [are_unnamed([name]) or is_coordinate(name) for name in channels]
    absent = (throughout & np.logical_or.reduceat(np.isnan(frames), edges[:-1])).any(1) | (throughout.sum(1) > 1)
    frames[missing] = np.nan
    frames[throughout.repeat(np.diff(edges), axis=0)] = 0
    table.note("found points that are absent throughout {} sequences", absent.sum())


def _fill(table: Table, frames: np.ndarray, edges: np.ndarray) -> None:
    """Interpolate over the gaps in place, holding the nearest value at a sequence's ends, and say so."""
    if not (missing := np.isnan(frames)).any():
        return
    channels = list(table.channels)
    gapped = np.logical_or.reduceat(missing.any(1), edges[:-1])
    for start, stop in zip(edges[:-1][gapped], edges[1:][gapped], strict=True):
        if (empty := missing[start:stop].all(0)).any():
            file, name = table.rows["file"][start], channels[empty.argmax()]
            cause = f"{table.place(start)}, column {name}: the channel has no values in the sequence that starts here"
            if missing[table.rows["file"] == file, empty.argmax()].all():
                cause = f"{file} has no numbers for the channel {name} (data.pattern joins the files of sensors)"
            raise DataError(f"{cause}; remove it, or list the column in data.ignore")
        time = table.rows["time"][start:stop]
        time = time if (np.diff(time) > 0).all() else np.arange(stop - start)
        interpolate_gaps(frames[start:stop], missing[start:stop], time)
    each = listed(f"{name} ({count})" for name, count in zip(channels, missing.sum(0), strict=True) if count)
    row, column = divmod(missing.argmax(), len(channels))
    first = f"{table.place(row)}, column {channels[column]}"
    table.notes.append(f"filled {missing.sum()} missing values by interpolation: {each}; the first is in {first}")


def _labels(table: Table, edges: np.ndarray, options: Options) -> tuple[list[str], events.Events | None]:
    """A label for each sequence, and events if labels come and go within some. Where labels change, only events."""
    runs = events.runs(table.rows["label"], edges)
    lengths, named = np.diff(edges), "sequence" in table.titles
    counts, kinds = np.array([(len(own), len({label for *_, label in own})) for own in runs]).T
    covered = np.array([sum(stop - start for start, stop, _ in own) for own in runs])
    streams = (counts > 1) & ((covered < lengths) | (kinds < counts))
    changes = (kinds > 1).any()
    if changes and named and 2 * streams.sum() < (counts > 0).sum():  # most are cut gestures, so this is a slip
        first = (kinds > 1).argmax()
        own, start, title = runs[first], edges[first], table.titles["label"]
        second = next(event for event in own if event[2] != own[0][2])
        raise DataError(
            f"{table.place(start + second[0])}, column {title}: {second[2]!r} is a second label in a sequence that row "
            f"{table.rows['row'][start + own[0][0]]} labels {own[0][2]!r}. Cut a continuous recording with "
            "data.window, name the sequences' column with data.columns.sequence, or, if their numbers restart for "
            f"each label, set data.columns.session={title}"
        )
    if not changes:
        partly = (covered > 0) & (covered < lengths)
        table.note("gave {} sequences the label that only some of their rows have", partly.sum())
    recurs = not named and (streams & (2 * counts <= covered) & (covered <= _MOST_COVERED * lengths)).any()
    labels = [own[0][2] if own and not changes else "" for own in runs]
    if not changes and not recurs:
        return labels, None
    return labels, [[event for event in own if not options.is_idle(event[2])] for own in runs]
