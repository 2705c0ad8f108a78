"""Marked stretches of continuous recordings."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gesturezoo.data.errors import DataError

Event = tuple[int, int, Any]  # first frame, one past the last, and label
Events = list[list[Event]]  # for each recording


def checked(events: Any, lengths: Sequence[int], place: Callable[[int, int], str] | None = None) -> Events:
    """Events for recordings of these lengths, each recording's in order of their start. Labels keep their type.

    An event must lie within its recording, and may overlap only those of its own label. `place` names an event, given
    its recording and its position there.
    """
    place = place or "recording {}, event {}".format
    if isinstance(events, str | Mapping) or not isinstance(events, Iterable):
        raise DataError(f"events must hold a list of (start, stop, label) for each recording, not {events!r}")
    events = list(events)
    if len(events) != len(lengths):
        raise DataError(
            f"there are {len(lengths)} recordings but {len(events)} lists of events; "
            "give each recording a list of (start, stop, label), which is empty if nothing happens in it"
        )
    result = []
    for recording, (own, length) in enumerate(zip(events, lengths, strict=True)):
        rows = own.itertuples(index=False) if isinstance(own, pd.DataFrame) else own
        if isinstance(rows, str) or not isinstance(rows, Iterable):
            raise DataError(f"the events of recording {recording} must be a list of (start, stop, label), not {own!r}")
        found = [_event(row, length, place(recording, number)) for number, row in enumerate(rows)]
        order = sorted(range(len(found)), key=lambda number: found[number][:2])
        last = None  # of the events so far, the one that ends last
        for number in order:
            start, stop, label = found[number]
            if last is not None and start < found[last][1] and str(label) != str(found[last][2]):
                raise DataError(
                    f"{place(recording, number)}: {label!r} overlaps {found[last][2]!r} ({place(recording, last)}); "
                    "only events of one label may overlap"
                )
            last = number if last is None or stop > found[last][1] else last
        result.append([found[number] for number in order])
    return result


def _event(row: Any, length: int, where: str) -> Event:
    if isinstance(row, str | Mapping) or not isinstance(row, Iterable) or len(parts := list(row)) != 3:
        raise DataError(f"{where}: an event is (start, stop, label), not {row!r}")
    start, stop, label = (part.item() if isinstance(part, np.generic) else part for part in parts)
    if not all(isinstance(edge, Real) and float(edge).is_integer() for edge in (start, stop)):
        raise DataError(f"{where}: start and stop must be whole numbers of frames, not {start!r} and {stop!r}")
    if not isinstance(label, str | Real) or label == "" or label != label:
        raise DataError(f"{where}: the event needs a string or an integer as its label, not {label!r}")
    if stop <= start:
        raise DataError(f"{where}: the event ends at frame {stop:.0f}, which is not after its start at {start:.0f}")
    if start < 0 or stop > length:
        raise DataError(f"{where}: frames {start:.0f} to {stop:.0f} lie outside the recording, which has {length}")
    return int(start), int(stop), label


def runs(labels: np.ndarray, edges: np.ndarray) -> Events:
    """The runs of one label in a column that has a label or "" for each frame. Recordings lie between the `edges`."""
    bounds = np.union1d(np.flatnonzero(labels[1:] != labels[:-1]) + 1, edges)
    owners = np.searchsorted(edges, bounds[:-1], side="right") - 1
    starts, stops = (bounds[:-1] - edges[owners]).tolist(), (bounds[1:] - edges[owners]).tolist()
    found: Events = [[] for _ in edges[1:]]
    for owner, start, stop, label in zip(owners.tolist(), starts, stops, labels[bounds[:-1]], strict=True):
        if label:
            found[owner].append((start, stop, label))
    return found


def per_frame(events: Sequence[Event], length: int) -> np.ndarray:
    """The label of each frame of one recording, or ""."""
    labels = np.full(length, "", dtype=object)
    for start, stop, label in events:
        labels[start:stop] = str(label)
    return labels


def scaled(events: Events | None, factor: ArrayLike, lengths: Sequence[int]) -> Events | None:
    """The events of recordings resampled by one `factor`, or one each, to these `lengths`. None grows empty."""
    if events is None:
        return None
    result: Events = []
    for own, scale, length in zip(events, np.broadcast_to(factor, len(events)).tolist(), lengths, strict=True):
        result.append([])
        ends: dict[Any, int] = {}
        for start, stop, label in own:
            first = max([round(start * scale), *(end for other, end in ends.items() if other != label)])
            first = min(first, length - 1)
            last = min(max(round(stop * scale), first + 1), length)
            if all(end <= first for other, end in ends.items() if other != label):
                ends[label] = max(ends.get(label, 0), last)
                result[-1].append((first, last, label))
    return result
