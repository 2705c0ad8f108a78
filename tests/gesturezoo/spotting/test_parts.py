"""The pieces of a spotter, each against an answer worked out another way."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch

from gesturezoo import Event, Spotter
from gesturezoo.data import rates
from gesturezoo.spotting import operating, proposal
from gesturezoo.spotting.annotated import AnnotatedRecording, spliced
from gesturezoo.spotting.grid import CandidateGrid
from gesturezoo.spotting.matching import Outcome, match, scores
from gesturezoo.spotting.pool import overlaps
from gesturezoo.spotting.rule import Candidate, NonMaxSuppression, Rule, decide
from tests.streams import RATE, person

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


def test_the_threshold_keeps_to_a_wanted_rate_or_else_to_the_best_f1():
    levels = np.arange(-4.0, 12)
    alarms = [9, 8, 7, 6, 5, 4, 3, 0.9, 1.1, 0.8, 0.5, 0.4, 0.3, 0.2, 0.1, 0.1]
    curve = pd.DataFrame({"false_alarms": alarms, "found": 1 - levels / 20, "f1": 1.0 * (levels >= 2)}, index=levels)
    assert operating.threshold(curve, 1.0) == 5  # not 3, above which the rate rises again
    assert operating.threshold(curve.assign(found=1.0), 1.0) == 10  # alarms that find nothing more are not spent
    assert operating.threshold(curve, None) == 4  # clear of the cliff at 2


def test_calibration_recovers_the_line_that_made_the_hits():
    rng = np.random.default_rng(0)
    score = rng.uniform(-2, 8, 5000)
    right = rng.random(5000) < 1 / (1 + np.exp(1 - 0.5 * score))
    events = np.array([None, *(Event(0, 1, "a", 1 / (1 + np.exp(-x)), 1) for x in score)], dtype=object)[1:]
    outcome = Outcome(None, [(event, None) for event in events[right]], list(events[~right]))
    assert operating.calibration([outcome]) == pytest.approx((0.5, -1), abs=0.12)


def test_bins_are_the_means_of_their_frames():
    frames = torch.randn(40, 2).double()
    state = {"centre": torch.zeros(2), "gain": torch.ones(4)}
    means = proposal.bin_means(proposal.running_sums(state, frames), torch.tensor([[3, 7, 9.5, 40]]).double())[0]
    halves = torch.cat([frames, frames.diff(dim=0, prepend=frames[:1]).abs()], 1).repeat_interleave(2, 0)
    torch.testing.assert_close(means, torch.stack([halves[a:b].mean(0) for a, b in pairwise([6, 14, 19, 80])]))


def test_overlaps_count_frames():
    events, spans = [(5, 15, "a"), (12, 30, "a")], np.array([(0, 5), (4, 14), (10, 40)])
    shares = [
        [len({*range(a, b)} & {*range(c, d)}) / len({*range(a, b), *range(c, d)}) for c, d, _ in events]
        for a, b in spans
    ]
    np.testing.assert_allclose(overlaps(spans, events), [np.max(shares, 1), np.argmax(shares, 1)])


@pytest.mark.parametrize("source", [10.0, 25.2, 60.0, 333.0])
def test_resampling_as_frames_arrive_equals_resampling_them_all(source):
    rng, resampler, parts = np.random.default_rng(0), rates.Resampler(source, 25.0), []
    frames = rng.normal(size=(400, 2))
    for chunk in np.split(frames, np.sort(rng.integers(400, size=150))):
        parts.append(resampler.push(chunk))
        made = sum(map(len, parts))
        assert resampler.needed(made + 1) > resampler.seen and (not made or resampler.needed(made) <= resampler.seen)
    whole = np.concatenate([*parts, resampler.push(frames[:0], last=True)])
    np.testing.assert_allclose(whole, rates.resample(frames, source, 25.0), atol=1e-12)


def test_folds_hold_every_frame_and_event_once():
    people = [person(name, 30) for name in "abcd"]
    folds, only = operating.deal(people, 3)
    assert only is None and [[one.subject for one in fold] for fold in folds] == [["a", "d"], ["b"], ["c"]]
    folds, only = operating.deal(people[:1], 3)
    parts = [one for fold in folds for one in fold]
    assert only == "a" and all(folds) and sum(len(one.frames) for one in parts) == len(people[0].frames)
    gestures = [
        sorted(one.frames[a:b].sum() for one in group for a, b, _ in one.events) for group in (parts, people[:1])
    ]
    assert gestures[0] == gestures[1]


def test_a_cut_gesture_is_set_among_idle_frames_without_a_jump():
    idle = AnnotatedRecording(np.sin(np.arange(300) / 9)[:, None], [], [], "s")
    gesture = AnnotatedRecording(np.linspace(5, 6, 12)[:, None], [(0, 12, "up")], [], "s")
    same, stream = spliced([idle, gesture], 50, np.random.default_rng(0))
    assert same is idle and stream.events == [(50, 62, "up")] and (stream.frames[50:62] == gesture.frames).all()
    assert np.abs(np.diff(stream.frames[:, 0])).max() < 0.3 and np.abs(stream.frames[[0, -1]]).max() <= 1


def test_the_grid_suits_brief_events_and_rare_classes():
    events = [(start, start + 5, "tap") for start in range(0, 2000, 20)] + [(2100, 2150, "wave")]
    grid = CandidateGrid.of([AnnotatedRecording(np.zeros((2200, 1)), events, [], "s")], RATE, Spotter().assemble()[1])
    assert (grid.lengths[0], grid.lengths[-1], grid.step) == (5, 50, 1)
