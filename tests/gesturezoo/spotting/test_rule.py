"""Non-maximum suppression, and the scoring of its events."""

import numpy as np
import pytest

from gesturezoo import Event
from gesturezoo.spotting.annotated import AnnotatedRecording
from gesturezoo.spotting.rule import Candidate, NonMaxSuppression, Rule, decide, match, scores

RULE = Rule(threshold=0.0, wait=4, overlap=0.2)


def candidate(seen, score, label="a", length=10):
    return Candidate(seen - 2 - length, seen - 2, label, score, seen)


def test_a_peak_is_reported_once_after_its_wait():
    rising = [candidate(20, 1), candidate(22, 2), candidate(26, 3, "b"), candidate(28, 3), candidate(32, 9)]
    later = [candidate(34, 0), candidate(60, -0.1), candidate(70, 1)]
    found = decide(RULE, rising + later, frames=72)
    assert [(*event[:3], event.decided) for event in found] == [(14, 24, "b", 30), (22, 32, "a", 38), (58, 68, "a", 72)]
    assert found[0].probability == pytest.approx(1 / (1 + np.exp(-3)))


def test_the_rule_gives_each_event_at_the_frame_that_it_names():
    rng = np.random.default_rng(0)
    every = [candidate(seen, rng.integers(-3, 3), length=rng.integers(3, 12)) for seen in range(14, 2000, 2)]
    suppression, live = NonMaxSuppression(RULE), []
    for seen in range(2010):
        events = suppression.follow([one for one in every if one.seen == seen], seen)
        assert all(event.decided == seen for event in events)
        live += events
    assert len(live) > 50 and live == decide(RULE, every, 2010)


def test_hits_false_alarms_and_excuses():
    truth = AnnotatedRecording(
        np.zeros((600, 1)), [(10, 20, "a"), (40, 50, "b"), (70, 80, "a")], [(100, 110, "a")], "s"
    )
    hit, again, wrong, late, excused = [
        Event(start, start + 10, "a", 0.5, decided)
        for start, decided in ((12, 25), (13, 26), (40, 55), (70, 101), (100, 115))
    ]
    outcome = match([hit, again, wrong, late, excused], truth, rate=10)
    assert outcome.false == [again, wrong, late]
    assert scores([outcome], 10) == {"f1": 2 / 7, "found": 1 / 3, "false_alarms": 3, "delay": 0.5, "overlap": 8 / 12}


@pytest.mark.parametrize("seed", range(5))
def test_matching_agrees_with_trying_every_pair_though_marks_overlap_and_come_in_any_order(seed):
    rng = np.random.default_rng(seed)

    def spans(n):
        return [(start, start + rng.integers(1, 9), rng.choice(["a", "b"])) for start in rng.integers(0, 80, n)]

    def holds(mark, event):
        return mark[0] <= (event.start + event.stop) / 2 <= mark[1] and mark[2] == event.label

    truth = AnnotatedRecording(np.zeros((90, 1)), spans(30), spans(6), "s")
    found = [Event(*span, 0.5, span[1] + rng.integers(6)) for span in spans(60)]
    waiting, hits, false = list(truth.events), [], []
    for event in found:
        if true := [mark for mark in waiting if holds(mark, event) and event.decided <= mark[1] + 2]:
            waiting.remove(true[0])
            hits.append((event, true[0]))
        elif not any(holds(mark, event) for mark in truth.excused):
            false.append(event)
    assert hits and false and match(found, truth, rate=1)[1:] == (hits, false, [])
