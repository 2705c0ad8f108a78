"""The decision rule, an online non-maximum suppression of scored candidates, and the scoring of its events.

A candidate counts if its score reaches `threshold`, and at most the share `overlap` of it lies before the end of the
last event. The best that counts is reported once `wait` more frames have brought no better one.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from gesturezoo.data.events import Event as Mark
from gesturezoo.spotting.annotated import AnnotatedRecording, iou, minutes
from gesturezoo.validation.names import Name, key

LATEST = 2.0  # seconds after a gesture's end, by when a report of it is still of use


class Event(NamedTuple):
    start: int  # its first frame
    stop: int  # one past its last
    label: Name
    probability: float  # that it is right, going by held-out training subjects
    decided: int  # the number of frames seen when it was reported


class Candidate(NamedTuple):
    start: int
    stop: int
    label: Name
    score: float  # the log odds of that label
    seen: int  # frames, when it was scored


class Rule(NamedTuple):
    threshold: float
    wait: int
    overlap: float
    slope: float = 1.0  # an event's probability is sigmoid(slope × score + shift)
    shift: float = 0.0


class NonMaxSuppression:
    """The rule's memory: the candidate that is waiting, and where the last event ended."""

    def __init__(self, rule: Rule) -> None:
        self.rule, self.free = rule, 0
        self.best: Candidate | None = None

    def follow(self, candidates: list[Candidate], seen: float) -> list[Event]:
        """The events that are due by `seen` frames, given the candidates since the last call."""
        events = []
        for new in candidates:
            if new.score >= self.rule.threshold:
                events += self._due(new.seen - 1)
                clear = new.start + self.rule.overlap * (new.stop - new.start) >= self.free
                if clear and (self.best is None or new.score > self.best.score):
                    self.best = new
        return events + self._due(seen)

    def _due(self, seen: float) -> list[Event]:
        best, rule = self.best, self.rule
        if best is None or seen < best.seen + rule.wait:
            return []
        self.best, self.free = None, best.stop
        probability = float(expit(rule.slope * best.score + rule.shift))
        return [Event(best.start, best.stop, best.label, probability, best.seen + rule.wait)]


def decide(rule: Rule, candidates: list[Candidate], frames: int) -> list[Event]:
    """The events of a whole recording, whose end settles any candidate that is still waiting."""
    events = NonMaxSuppression(rule).follow(candidates, float("inf"))
    return [event._replace(decided=min(event.decided, frames)) for event in events]


class Outcome(NamedTuple):
    recording: AnnotatedRecording
    hits: list[tuple[Event, Mark]]
    false: list[Event]
    in_padding: list[Event]  # false too, but in frames that were spliced in, so they add nothing to a rate a minute


def match(found: Sequence[Event], recording: AnnotatedRecording, rate: float) -> Outcome:
    """Sort events into hits and false alarms, of which the recording may excuse some.

    A hit has the right label, its middle lies in a true event that no other has hit, and it is decided within LATEST.
    """
    marks, outcome = recording.events, Outcome(recording, [], [], [])
    waiting = set(range(len(marks)))
    for event, around, excuses in zip(found, _around(found, marks), _around(found, recording.excused), strict=True):
        if true := [at for at in around if at in waiting and event.decided <= marks[at][1] + LATEST * rate]:
            waiting.remove(true[0])
            outcome.hits.append((event, marks[true[0]]))
        elif not excuses:
            recorded = event.stop > recording.padding and event.start < len(recording.frames) - recording.padding
            (outcome.false if recorded else outcome.in_padding).append(event)
    return outcome


def _around(found: Sequence[Event], marks: Sequence[Mark]) -> list[list[int]]:
    """For each event, the positions of the marks that have its label and hold its middle, by binary search."""
    middles = [(event.start + event.stop) / 2 for event in found]
    order = sorted(range(len(found)), key=middles.__getitem__)
    middles.sort()
    around: list[list[int]] = [[] for _ in found]
    for at, (start, stop, label) in enumerate(marks):
        for row in order[bisect_left(middles, start) : bisect_right(middles, stop)]:
            if key(found[row].label) == key(label):
                around[row].append(at)
    return around


def scores(outcomes: Sequence[Outcome], rate: float) -> dict[str, float]:
    """Over all their events together. `false_alarms` is a minute, and `delay` the median in seconds."""
    hits = [(*event[:2], event.decided, *mark[:2]) for one in outcomes for event, mark in one.hits]
    start, stop, decided, first, last = np.array(hits).reshape(-1, 5).T
    false, true = sum(len(one.false) for one in outcomes), sum(len(one.recording.events) for one in outcomes)
    padded = sum(len(one.in_padding) for one in outcomes)
    return {
        "f1": 2 * len(hits) / max(len(hits) + false + padded + true, 1),
        "found": len(hits) / max(true, 1),
        "false_alarms": false / minutes([one.recording for one in outcomes], rate),
        "delay": float(np.median(decided - last)) / rate if hits else LATEST,
        "overlap": float(iou(start, stop, first, last).mean()) if hits else 0.0,
    }
