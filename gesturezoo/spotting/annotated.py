"""Continuous recordings with their events, from whatever a caller passes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from gesturezoo.data import events as marks
from gesturezoo.data import rates
from gesturezoo.data.recordings import UNNAMED, Recordings, caseless
from gesturezoo.errors import DataError
from gesturezoo.runs import options
from gesturezoo.validation import names
from gesturezoo.validation.inputs import Sequences


@dataclass(frozen=True, eq=False)
class AnnotatedRecording:
    frames: np.ndarray
    events: list[marks.Event]
    excused: list[marks.Event]  # stretches in which finding that label is neither right nor wrong
    subject: str
    session: str = ""
    padding: int = 0  # frames at each end that `spliced` added

    @property
    def is_cut(self) -> bool:
        """Whether it is one gesture, with nothing around it."""
        return len(self.events) == 1 and self.events[0][:2] == (0, len(self.frames))

    def between(self, first: int, last: int) -> "AnnotatedRecording":
        def moved(events: list[marks.Event]) -> list[marks.Event]:
            inside = [event for event in events if first <= (event[0] + event[1]) // 2 < last]
            return [(max(start, first) - first, min(stop, last) - first, label) for start, stop, label in inside]

        return replace(self, frames=self.frames[first:last], events=moved(self.events), excused=moved(self.excused))

    def parts(self, shares: Sequence[float] | np.ndarray) -> list["AnnotatedRecording"]:
        """Divided near these shares of its length. No event is divided, so a part may be empty."""
        length = len(self.frames)
        ends = [0, *accumulate((stop for _, stop, _ in self.events), max)]
        starts = [*(start for start, _, _ in self.events), length]
        low, high = np.array([(end, start) for end, start in zip(ends, starts, strict=True) if end <= start]).T
        room = np.minimum((high - low) // 2, max((stop - start for start, stop, _ in self.events), default=0))
        places = [np.clip(round(share * length), low + room, high - room) for share in shares]
        cuts = [int(near[np.abs(near - share * length).argmin()]) for near, share in zip(places, shares, strict=True)]
        return [self.between(first, last) for first, last in pairwise([0, *cuts, length])]


def with_events(recordings: Recordings, idle: Sequence[str] | None = None) -> Recordings:
    """With a sequence that has a label of its own as one event, unless that label is among `idle`."""
    idle = options.packaged("data", "file").settings["idle"] if idle is None else idle
    resting = {"", *(caseless(str(name)) for name in idle)}
    rows = zip(recordings.sequences, recordings.labels, recordings.events or [[]] * len(recordings), strict=True)
    events = [own or [(0, len(x), label)] * (caseless(label) not in resting) for x, label, own in rows]
    if recordings.events is None and not recordings.labels.any():
        raise DataError(
            "the recordings mark no gestures: give them a label column, or a table of events with data.events"
        )
    return replace(recordings, events=events, labels=np.full(len(recordings), "", dtype=object))


def read(
    X: Any, given: Sequences, events: Any, subjects: Any, sessions: Any, rate: float | None = None
) -> list[AnnotatedRecording]:
    """`given` is `X` as checked sequences. Frames and events come back at `rate`, and labels keep their type."""
    lengths, excused = [len(x) for x in given.arrays], None
    if isinstance(X, Recordings):
        events, excused = with_events(X).events if events is None else events, X.ignore
        subjects, sessions = X.subjects if subjects is None else subjects, X.sessions if sessions is None else sessions
    if events is None:
        raise DataError("events must hold a list of (start, stop, label) for each recording, empty for an idle one")
    arrays, scale = given.at_rate(rate).arrays, rates.factor(given.rate, rate)
    tables = (marks.checked(events, lengths), excused or [[]] * len(lengths))
    events, excused = (marks.scaled(table, scale, [len(x) for x in arrays]) or [] for table in tables)
    owners = names.keys(names.column(UNNAMED if subjects is None else subjects, len(arrays), "subject"), "subject")
    rows = zip(arrays, events, excused, owners, names.sessions(sessions, len(arrays)), strict=True)
    return [AnnotatedRecording(*row) for row in rows]


def minutes(recordings: Sequence[AnnotatedRecording], rate: float) -> float:
    """As recorded: padding repeats frames that count elsewhere, or is made up."""
    return sum(len(one.frames) - 2 * one.padding for one in recordings) / rate / 60


def iou(start: Any, stop: Any, other_start: Any, other_stop: Any) -> np.ndarray:
    """The intersection over union of spans that overlap."""
    union = np.maximum(stop, other_stop) - np.minimum(start, other_start)
    return (np.minimum(stop, other_stop) - np.maximum(start, other_start)) / union


def spliced(recordings: Sequence[AnnotatedRecording], room: int, rng: np.random.Generator) -> list[AnnotatedRecording]:
    """With each cut gesture set between two stretches of `room` idle frames, or still ones where there are none.

    A stretch is shifted so that it meets the gesture, since a jump would give the gesture away.
    """
    quiet = [
        one.frames[first:last]
        for one in recordings
        for (_, first, _), (last, _, _) in pairwise([(0, 0, ""), *one.events, (len(one.frames), 0, "")])
        if last - first > 1
    ]
    sizes = np.array([len(x) for x in quiet])

    def leaving(frame: np.ndarray) -> np.ndarray:
        if not quiet:
            return np.tile(frame, (room, 1))
        source = quiet[rng.choice(len(quiet), p=sizes / sizes.sum())]
        stretch = source[rng.integers(max(len(source) - room, 1)) :][: room + 1]
        stretch = np.pad(stretch, ((0, room + 1 - len(stretch)), (0, 0)), "reflect")
        return stretch[1:] + np.linspace(1, 0, room)[:, None] * (frame - stretch[0])

    def set_in(one: AnnotatedRecording) -> AnnotatedRecording:
        frames = np.concatenate([leaving(one.frames[0])[::-1], one.frames, leaving(one.frames[-1])])
        event = (room, room + len(one.frames), one.events[0][2])
        return replace(one, frames=frames, events=[event], excused=[], padding=room)

    return [set_in(one) if one.is_cut else one for one in recordings]
