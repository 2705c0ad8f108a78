"""Which found events are right.

One is a hit if it has the right label, its middle lies in a true event that no other has hit, and it is decided within
LATEST seconds of that event's end. Every other one is a false alarm, unless its recording excuses it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gesturezoo.data.events import Event as Mark
from gesturezoo.spotting.annotated import AnnotatedRecording, minutes
from gesturezoo.spotting.rule import Event
from gesturezoo.validation.names import key

LATEST = 2.0


@dataclass(frozen=True)
class Outcome:
    recording: AnnotatedRecording
    hits: list[tuple[Event, Mark]]
    false: list[Event]


def match(found: Sequence[Event], recording: AnnotatedRecording, rate: float) -> Outcome:
    waiting, outcome = list(recording.events), Outcome(recording, [], [])
    for event in found:
        if true := [mark for mark in _around(event, waiting) if event.decided <= mark[1] + LATEST * rate]:
            waiting.remove(true[0])
            outcome.hits.append((event, true[0]))
        elif not _around(event, recording.excused):
            outcome.false.append(event)
    return outcome


def _around(event: Event, marks: Sequence[Mark]) -> list[Mark]:
    middle = (event.start + event.stop) / 2
    return [mark for mark in marks if mark[0] <= middle <= mark[1] and key(mark[2]) == key(event.label)]


def scores(outcomes: Sequence[Outcome], rate: float) -> dict[str, float]:
    """Over all their events together. `false_alarms` is a minute, and `delay` the median in seconds."""
    hits = [(*event[:2], event.decided, *mark[:2]) for one in outcomes for event, mark in one.hits]
    start, stop, decided, first, last = np.array(hits).reshape(-1, 5).T
    false, true = sum(len(one.false) for one in outcomes), sum(len(one.recording.events) for one in outcomes)
    overlap = (np.minimum(stop, last) - np.maximum(start, first)) / (np.maximum(stop, last) - np.minimum(start, first))
    return {
        "f1": 2 * len(hits) / max(len(hits) + false + true, 1),
        "found": len(hits) / max(true, 1),
        "false_alarms": false / minutes([one.recording for one in outcomes], rate),
        "delay": float(np.median(decided - last)) / rate if hits else LATEST,
        "overlap": float(overlap.mean()) if hits else 0.0,
    }
