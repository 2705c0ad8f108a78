"""Which of a subject's sequences may be labelled, and which are kept for the test."""

from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from gesturezoo.data.errors import DataError
from gesturezoo.data.folds import codes, places
from gesturezoo.data.identity import copies
from gesturezoo.data.recordings import Recordings

Split = Literal["earlier", "random", "session"]
SPLITS = get_args(Split)
_BLOCK = 4  # window lengths in a stretch that `random` keeps on one side


def divide(
    recordings: Recordings,
    rows: ArrayLike,
    split: Split,
    rng: np.random.Generator,
    share: float,
    per_class: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Split one subject's rows into those that may be labelled and the test, each in ascending order.

    About `share` of each class, and at most `per_class`, may be labelled. Every class keeps a test example. On neither
    side are unlabelled sequences, windows that overlap the other side, and what `per_class` leaves of a session that
    is closed to the test. Exact copies of a sequence count as one, and are never on both sides.
    """
    index = np.asarray(rows, dtype=np.int64)
    index = index[recordings.labels[index] != ""]
    if not len(index):
        return index, index
    index = index[np.lexsort((index, recordings.order[index]))]
    own = recordings.take(index)  # in the order of recording, as are all positions below
    classes = [np.flatnonzero(own.labels == label) for label in sorted(set(own.labels))]
    closed = _closed_sessions(own, classes, rng, share) if split == "session" else np.zeros(len(own), dtype=bool)

    twins = copies(own.sequences)
    offered, reserved = [], []
    for members in classes:
        if split == "session":
            ranked = np.concatenate([members[closed[members]], members[~closed[members]]])
            count = int(closed[members].sum())
        else:
            members = members[places(twins[members]) == 0]
            ranked = _by_progress(own, members) if split == "earlier" else _shuffled(own, members, rng)
            count = min(max(round(share * len(members)), 1), len(members) - 1)
        offered.append(np.sort(ranked[:count]))
        reserved.append(ranked[-1])

    blocked = overlapping(own, np.array(reserved)) | np.isin(twins, twins[reserved])
    labelable = np.zeros(len(own), dtype=bool)
    for members in offered:
        members = members[~blocked[members]]
        turn = places(own.sessions[members]) if split == "earlier" else rng.permutation(len(members))
        labelable[members[np.argsort(turn, kind="stable")][:per_class]] = True
    copied = np.isin(twins, twins[labelable])
    if per_class is None and split != "session":
        labelable = copied & ~blocked
    test = ~(copied | closed | overlapping(own, np.flatnonzero(labelable)))
    return np.sort(index[labelable]), np.sort(index[test])


def _by_progress(own: Recordings, members: np.ndarray) -> np.ndarray:
    """Order by how far through its session each is, so that any prefix holds the start of every session."""
    session = codes(own.sessions[members])
    progress = (places(session) + 0.5) / np.bincount(session)[session]
    return members[np.argsort(progress, kind="stable")]


def _shuffled(own: Recordings, members: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shuffle, keeping stretches of overlapping windows together: scattered singly, they would overlap all others."""
    blocks: list[list[int]] = []
    previous = first = end = -1
    for member in members[np.lexsort(own.windows[members].T[::-1])]:
        (source, start), length = own.windows[member], len(own.sequences[member])
        if source < 0 or source != previous or start >= end or start >= first + _BLOCK * length:
            blocks.append([])
            first = start
        blocks[-1].append(member)
        previous, end = source, start + length
    direction = rng.choice([-1, 1])
    return np.concatenate([blocks[block][::direction] for block in rng.permutation(len(blocks))])


def _closed_sessions(own: Recordings, classes: list[np.ndarray], rng: np.random.Generator, share: float) -> np.ndarray:
    """Mark the sequences of the sessions that the test gives up."""
    session = codes(own.sessions)
    n_sessions = session.max() + 1
    refusal = f"protocol.split=session cannot work for subject {own.subjects[0]}"
    if n_sessions < 2:
        raise DataError(f"{refusal}, who has only one session; use earlier or random")
    counts = np.stack([np.bincount(session[members], minlength=n_sessions) for members in classes], axis=1)
    total = counts.sum(0)
    taken, closed = np.zeros_like(total), np.zeros(n_sessions, dtype=bool)
    for candidate in rng.permutation(n_sessions):
        after = taken + counts[candidate]
        adds_class = ((taken == 0) & (after > 0)).any()
        nearer = np.abs(after / total - share).sum() < np.abs(taken / total - share).sum()
        if (after < total).all() and (adds_class or nearer):
            taken, closed[candidate] = after, True
    if not closed.any():
        raise DataError(f"{refusal}: each session holds a class that no other has; use earlier or random")
    return closed[session]


def overlapping(own: Recordings, chosen: np.ndarray) -> np.ndarray:
    """Mark the windows that share a frame with a chosen one."""
    source, start = own.windows.T
    stop = start + [len(x) for x in own.sequences]
    chosen = chosen[source[chosen] >= 0]
    shift = source * (stop.max() + 1)  # lays the recordings end to end
    begun = np.searchsorted(np.sort((start + shift)[chosen]), stop + shift, side="left")
    ended = np.searchsorted(np.sort((stop + shift)[chosen]), start + shift, side="right")
    return begun > ended
