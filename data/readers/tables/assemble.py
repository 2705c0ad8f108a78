"""From arranged tables with the same channels to recordings."""

from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

import numpy as np

from gesturezoo.data import events
from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.gaps import counted_notes, fill, filled_note
from gesturezoo.data.readers.tables.table import Table
from gesturezoo.data.recordings import UNNAMED, Recordings, listed, natural
from gesturezoo.data.timing import Timed


def assemble(tables: list[Table], windowed: bool = False, idle: Collection[str] = ()) -> Timed:
    """The recordings. If they are continuous, or to be `windowed`, the runs of their label column are events."""
    if not (channels := tuple(tables[0].channels)):
        raise DataError(f"{tables[0].path} has no column of numbers to use as a channel")
    sequences, described, runs, spans = [], [], [], []
    filled, first_gap = np.zeros(len(channels), dtype=np.int64), ""
    for table in tables:
        rows, edges, frames = table.rows, table.edges(), np.stack(list(table.channels.values())).T
        if (missing := np.isnan(frames)).any():
            row, column = np.unravel_index(missing.argmax(), missing.shape)
            first_gap = first_gap or f"{table.place(row)}, column {channels[column]}"
            for start, stop in np.stack([edges[:-1], edges[1:]], 1)[np.logical_or.reduceat(missing.any(1), edges[:-1])]:
                if (empty := missing[start:stop].all(0)).any():
                    raise DataError(
                        f"{table.place(start)}, column {channels[empty.argmax()]}: the channel has no values in the "
                        "sequence that starts here; remove the sequence, or list the column in data.ignore"
                    )
                filled += fill(frames[start:stop], rows["time"][start:stop])
        sequences += [frames[start:stop] for start, stop in pairwise(edges.tolist())]
        owners = (rows[role][edges[:-1]] for role in ("subject", "session", "sequence"))
        described += [
            (who or UNNAMED, when, name or Path(table.path).stem, str(table.path))
            for who, when, name in zip(*owners, strict=True)
        ]
        runs += [(table, start, own) for start, own in zip(edges, events.runs(rows["label"], edges), strict=False)]
        spans.append(rows["time"][[edges[:-1], edges[1:] - 1]].T * (np.nan if table.period else 1))

    counts = sum((table.counts for table in tables), Counter[str]())
    notes = list(dict.fromkeys(note for table in tables for note in table.notes))
    labels, marked = (
        ([""] * len(runs), [own for *_, own in runs]) if windowed else _labels(runs, sequences, idle, counts)
    )
    if fixed := _fixed_per_sequence(sequences, channels):
        notes.append(f"kept channels that change only between sequences: {listed(fixed)}; data.ignore drops them")
    if marked is None and len(tables) == 1 and "sequence" not in tables[0].titles:
        notes.append("found no sequence column, so took each recording whole; data.window cuts it into windows")
    subjects, sessions, names, files = np.array(described, dtype=object).T
    notes += counted_notes(counts) + filled_note(channels, filled, first_gap)
    order = _chronology(subjects, sessions, names, np.concatenate(spans).tolist())
    recordings = Recordings(
        sequences,
        np.array(labels),
        subjects,
        sessions,
        names,
        channels,
        tuple(notes),
        order,
        files=files,
        events=marked,
    )
    time, seconds = (np.concatenate([table.rows[key] for table in tables]) for key in ("time", "seconds"))
    return Timed(recordings, time, seconds, tables[0].titles.get("seconds", ""))


def _labels(
    runs: list[tuple[Table, int, list[events.Event]]],
    sequences: list[np.ndarray],
    idle: Collection[str],
    counts: Counter[str],
) -> tuple[list[str], events.Events | None]:
    """A label for each sequence, and events if labels come and go within some."""
    labels, changes, recurs = [], False, False
    for (table, start, own), x in zip(runs, sequences, strict=True):
        labels.append(own[0][2] if own else "")
        covered, kinds = sum(stop - first for first, stop, _ in own), {label for *_, label in own}
        others = [(first, label) for first, _, label in own if label != labels[-1]]
        resting = covered < len(x) or len(kinds) < len(own) or any(kind.casefold() in idle for kind in kinds)
        if others and "sequence" in table.titles and not resting:
            title = table.titles["label"]
            raise DataError(
                f"{table.place(start + others[0][0])}, column {title}: {others[0][1]!r} is a second label in a "
                f"sequence that row {table.rows['row'][start]} labels {labels[-1]!r}. Cut a continuous recording with "
                "data.window, name the sequences' column with data.columns.sequence, or, if their numbers restart "
                f"for each label, set data.columns.session={title}"
            )
        changes |= bool(others)
        recurs |= len(own) > 1 and 2 * len(own) <= covered <= 0.8 * len(x) and "sequence" not in table.titles
        counts["gave {} sequences the label that only some of their rows have"] += 0 < covered < len(x)
    marked = (
        [[event for event in own if event[2].casefold() not in idle] for *_, own in runs] if changes or recurs else None
    )
    counts["gave {} sequences the label that only some of their rows have"] *= not changes
    return [""] * len(runs) if changes else labels, marked


def _fixed_per_sequence(sequences: list[np.ndarray], channels: tuple[str, ...]) -> list[str]:
    still = np.ones(len(channels), dtype=bool)
    for x in sequences:
        if not (still := still & (x == x[0]).all(0)).any():
            return []
    differs = np.ptp([x[0] for x in sequences], axis=0) > 0
    return [] if still.all() else [name for name, fixed in zip(channels, still & differs, strict=True) if fixed]


def _chronology(subjects: np.ndarray, sessions: np.ndarray, names: np.ndarray, spans: list[list[float]]) -> np.ndarray:
    """Rank each subject's sequences by time, where it runs on; or else by number, or else as they come."""

    def grouped(rows: list[int], keys: np.ndarray) -> list[list[int]]:
        groups = defaultdict(list)
        for row in rows:
            groups[keys[row]].append(row)
        return list(groups.values())

    def by_time(rows: list[int]) -> list[int]:
        rows = sorted(rows, key=spans.__getitem__)
        return rows if all(spans[before][1] < spans[after][0] for before, after in pairwise(rows)) else []

    def by_name(rows: list[int], texts: np.ndarray) -> list[int]:
        keys = {text: natural(text) for text in set(texts[rows])}
        numbered = len({tuple(key[0][::2]) for key in keys.values()}) == 1
        return sorted(rows, key=lambda row: keys[texts[row]]) if numbered else rows

    def by_session(rows: list[int]) -> list[int]:
        return [
            row for own in grouped(by_name(rows, sessions), sessions) for row in by_time(own) or by_name(own, names)
        ]

    return np.argsort(
        [row for own in grouped(list(range(len(spans))), subjects) for row in by_time(own) or by_session(own)]
    )
