"""From the tables of a file or a folder to sequences with the same channels."""

from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.counters import counts_time, is_shuffled_clock
from gesturezoo.data.readers.gaps import counted_notes, fill, filled_note
from gesturezoo.data.readers.grouping import Group, follow, group
from gesturezoo.data.readers.table import Table
from gesturezoo.data.recordings import UNNAMED, Recordings, fold, listed, natural


def assemble(tables: list[Table], windowed: bool, vouched: bool) -> tuple[Recordings, list[np.ndarray] | None]:
    """The recordings and, if they are to be `windowed`, a label for each frame. `vouched` channels are all kept."""
    notes = list(dict.fromkeys(note for table in tables for note in table.notes))
    counts: Counter[str] = Counter()
    channels = _shared_channels(tables, notes)
    groups = [sequence for table in tables for sequence in group(table, counts)]
    if not vouched:
        channels = _without_clocks(channels, groups, counts, notes)

    sequences, labels, frame_labels = [], [], []
    filled = np.zeros(len(channels), dtype=np.int64)
    for sequence in groups:
        frames = np.stack([sequence.table.channels[name][sequence.rows] for name in channels], axis=1)
        if (empty := np.isnan(frames).all(0)).any():
            raise DataError(
                f"{sequence.place(0, channels[empty.argmax()])}: the channel has no values in the sequence that "
                "starts here; remove the sequence, or list the column in data.ignore"
            )
        filled += fill(frames, sequence.time)
        sequences.append(frames)
        column = sequence.table.names.get("label")
        marks = np.full(len(frames), "", dtype=object) if column is None else column[sequence.rows]
        labels.append("" if windowed else _only_label(sequence, marks, counts))
        if windowed:
            frame_labels.append(marks)

    if fixed := _fixed_per_sequence(sequences, channels):
        notes.append(f"kept channels that change only between sequences: {listed(fixed)}; data.ignore drops them")
    if not windowed and len(tables) == 1 and "sequence" not in tables[0].names:
        notes.append("found no sequence column, so took each recording whole; data.window cuts it into windows")
    recordings = Recordings(
        sequences,
        labels=np.array(labels, dtype=object),
        subjects=np.array([sequence.subject or UNNAMED for sequence in groups], dtype=object),
        sessions=np.array([sequence.session for sequence in groups], dtype=object),
        names=np.array([sequence.name or sequence.table.path.stem for sequence in groups], dtype=object),
        channels=tuple(channels),
        notes=(*notes, *counted_notes(counts), *filled_note(channels, filled)),
        order=_chronology(groups),
    )
    return recordings, frame_labels if windowed else None


def _shared_channels(tables: list[Table], notes: list[str]) -> list[str]:
    """Name every table's channels as the first does. A column of text in one file may be empty in another."""
    remarks = {fold(name): name for table in tables for name in table.remarks}
    owners: dict[str, tuple[str, Table]] = {}
    for table in tables:
        for name, values in table.channels.items():
            if fold(name) not in remarks or not np.isnan(values).all():
                owners.setdefault(fold(name), (name, table))
    for table in tables:
        own = {fold(name): values for name, values in table.channels.items()}
        for key, (name, owner) in owners.items():
            if key not in own:
                raise DataError(
                    f"{table.path} has no numbers for the channel {name}, which {owner.path} has; "
                    "to do without it, list it in data.ignore"
                )
        table.channels = {name: own[key] for key, (name, _) in owners.items()}
    if remarks:
        notes.append(f"dropped columns of text: {listed(remarks.values())}")
    return [name for name, _ in owners.values()]


def _without_clocks(channels: list[str], groups: list[Group], counts: Counter[str], notes: list[str]) -> list[str]:
    def parts(name: str) -> list[np.ndarray]:
        return [sequence.table.channels[name][sequence.rows] for sequence in groups]

    clocks = [name for name in channels if counts_time(name, parts(name))]
    if not clocks or len(clocks) == len(channels):
        return channels
    notes.append(f"dropped columns that count time or rows: {listed(clocks)}; data.channels keeps what it lists")
    if all(sequence.time is None for sequence in groups) and is_shuffled_clock(clocks[0], parts(clocks[0])):
        notes.append(f"took the time from column {clocks[0]}")
        counts.clear()
        for sequence in groups:
            follow(sequence, sequence.table.channels[clocks[0]], clocks[0], counts)
    return [name for name in channels if name not in clocks]


def _fixed_per_sequence(sequences: list[np.ndarray], channels: list[str]) -> list[str]:
    still = np.logical_and.reduce([(x == x[0]).all(0) for x in sequences])
    differs = np.ptp([x[0] for x in sequences], axis=0) > 0
    return [] if still.all() else [name for name, fixed in zip(channels, still & differs, strict=True) if fixed]


def _only_label(sequence: Group, marks: np.ndarray, counts: Counter[str]) -> str:
    given = np.flatnonzero(marks != "")
    if not len(given):
        return ""
    label, table = marks[given[0]], sequence.table
    if len(others := given[marks[given] != label]):
        title = table.titles["label"]
        raise DataError(
            f"{sequence.place(others[0], title)}: {marks[others[0]]!r} is a second label in a sequence that row "
            f"{table.rows[sequence.rows[given[0]]]} labels {label!r}. Cut a continuous recording with data.window, "
            f"name the sequences' column with data.columns.sequence, or, if their numbers restart for each label, "
            f"set data.columns.session={title}"
        )
    counts["gave {} sequences the label that only some of their rows have"] += len(given) < len(marks)
    return label


def _chronology(groups: list[Group]) -> np.ndarray:
    """Rank each subject's sequences by time, where it runs on; or else by number, or else as they come."""
    members = defaultdict(list)
    for row, sequence in enumerate(groups):
        members[sequence.subject].append(row)

    def by_time(rows: list[int]) -> list[int] | None:
        spans = [(time[0], time[-1], row) for row in rows if (time := groups[row].time) is not None]
        spans.sort()
        dated = len(spans) == len(rows) and not groups[rows[0]].table.period
        in_turn = dated and all(before[1] < after[0] for before, after in pairwise(spans))
        return [row for *_, row in spans] if in_turn else None

    def by_name(rows: list[int], names: list[str]) -> list[int]:
        keys = dict(zip(rows, map(natural, names), strict=True))
        numbered = len({tuple(key[0][::2]) for key in keys.values()}) == 1
        return sorted(rows, key=keys.__getitem__) if numbered else rows

    def by_session(rows: list[int]) -> list[int]:
        sessions = defaultdict(list)
        for row in by_name(rows, [groups[row].session for row in rows]):
            sessions[groups[row].session].append(row)
        ranked = (by_time(own) or by_name(own, [groups[row].name for row in own]) for own in sessions.values())
        return [row for own in ranked for row in own]

    return np.argsort([row for rows in members.values() for row in by_time(rows) or by_session(rows)])
