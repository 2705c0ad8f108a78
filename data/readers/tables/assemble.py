"""From an arranged table to recordings."""

from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

import numpy as np

from gesturezoo.data import events
from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.gaps import counted_notes, fill, filled_note
from gesturezoo.data.readers.tables.table import Table
from gesturezoo.data.recordings import UNNAMED, Recordings, fold, listed
from gesturezoo.data.timing import Timed, chronology


def assemble(table: Table, runs: bool = False, idle: Collection[str] = ()) -> Timed:
    """The recordings. If they are continuous, or the `runs` of their label column are asked for, those are events."""
    rows, edges, channels, notes = table.rows, table.edges(), tuple(table.channels), [*dict.fromkeys(table.notes)]
    frames, starts = np.stack(list(table.channels.values())).T, edges[:-1]
    gaps = _fill(table, frames, edges)
    labels, marked = ([""] * len(starts), events.runs(rows["label"], edges)) if runs else _labels(table, edges, idle)
    still = (frames[: edges[1]] == frames[0]).all(0)
    still[still] = (frames[:, still] == frames[starts][:, still].repeat(np.diff(edges), axis=0)).all(0)
    if not still.all() and (fixed := np.array(channels)[still & (np.ptp(frames[starts], axis=0) > 0)].tolist()):
        notes.append(f"kept channels that change only between sequences: {listed(fixed)}; data.ignore drops them")
    subjects, sessions, names, files = (rows[key][starts] for key in ("subject", "session", "sequence", "file"))
    if marked is None and not names.any() and len(set(files)) == 1:
        notes.append("found no sequence column, so took each recording whole; data.window cuts it into windows")
    subjects, names = np.where(subjects == "", UNNAMED, subjects), np.where(names == "", Path(files[0]).stem, names)
    spans = rows["time"][[starts, edges[1:] - 1]].T * (np.nan if table.period else 1)
    recordings = Recordings(
        [frames[start:stop] for start, stop in pairwise(edges.tolist())],
        np.array(labels), subjects, sessions, names, channels, (*notes, *counted_notes(table.counts), *gaps),
        order=chronology(subjects, sessions, names, spans.tolist()), files=files, events=marked,
    )  # fmt: skip
    return Timed(recordings, rows["time"], rows["seconds"], table.titles.get("seconds", ""))


def _fill(table: Table, frames: np.ndarray, edges: np.ndarray) -> list[str]:
    """Fill the gaps in place, and say so."""
    if not (missing := np.isnan(frames)).any():
        return []
    channels, filled = list(table.channels), np.zeros(frames.shape[1], dtype=np.int64)
    for start, stop in np.stack([edges[:-1], edges[1:]], 1)[np.logical_or.reduceat(missing.any(1), edges[:-1])]:
        if (empty := missing[start:stop].all(0)).any():
            file, name = table.rows["file"][start], channels[empty.argmax()]
            cause = f"{table.place(start)}, column {name}: the channel has no values in the sequence that starts here"
            if missing[table.rows["file"] == file, empty.argmax()].all():
                cause = f"{file} has no numbers for the channel {name} (data.pattern joins the files of sensors)"
            raise DataError(f"{cause}; remove it, or list the column in data.ignore")
        filled += fill(frames[start:stop], table.rows["time"][start:stop])
    row, column = divmod(missing.argmax(), len(channels))
    return filled_note(channels, filled, f"{table.place(row)}, column {channels[column]}")


def _labels(table: Table, edges: np.ndarray, idle: Collection[str]) -> tuple[list[str], events.Events | None]:
    """A label for each sequence, and events if labels come and go within some. Where labels change, only events."""
    runs, lengths, named = events.runs(table.rows["label"], edges), np.diff(edges), "sequence" in table.titles
    counts, kinds = np.array([(len(own), len({label for *_, label in own})) for own in runs]).T
    covered = np.array([sum(stop - start for start, stop, _ in own) for own in runs])
    streams = (counts > 1) & ((covered < lengths) | (kinds < counts))
    if (changes := (kinds > 1).any()) and named and 2 * streams.sum() < (counts > 0).sum():
        own, start, title = runs[(kinds > 1).argmax()], edges[(kinds > 1).argmax()], table.titles["label"]
        second = next(event for event in own if event[2] != own[0][2])
        raise DataError(
            f"{table.place(start + second[0])}, column {title}: {second[2]!r} is a second label in a sequence that row "
            f"{table.rows['row'][start + own[0][0]]} labels {own[0][2]!r}. Cut a continuous recording with "
            "data.window, name the sequences' column with data.columns.sequence, or, if their numbers restart for "
            f"each label, set data.columns.session={title}"
        )
    partly = int(((covered > 0) & (covered < lengths)).sum())
    table.counts["gave {} sequences the label that only some of their rows have"] = 0 if changes else partly
    recurs = not named and (streams & (2 * counts <= covered) & (covered <= 0.8 * lengths)).any()
    marked = [[event for event in own if fold(event[2]) not in idle] for own in runs] if changes or recurs else None
    return [own[0][2] if own and not changes else "" for own in runs], marked
