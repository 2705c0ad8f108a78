"""The decision rule, which turns scored candidates into events as they arrive.

A candidate counts if its score reaches `threshold`, and at most the share `overlap` of it lies before the end of the
last event. The best that counts is reported once `wait` more frames have brought no better one.
"""

from typing import NamedTuple

from scipy.special import expit

from gesturezoo.validation.names import Name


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
