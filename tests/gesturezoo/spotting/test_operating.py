"""The threshold, and the evidence that is stated for it."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gesturezoo import Event
from gesturezoo.spotting import operating
from gesturezoo.spotting.annotated import AnnotatedRecording, spliced
from gesturezoo.spotting.rule import Outcome, match
from tests.streams import person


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
    outcome = Outcome(None, [(event, None) for event in events[right]], list(events[~right]), [])
    assert operating.platt_scaling([outcome]) == pytest.approx({"slope": 0.5, "shift": -1}, abs=0.12)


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


def outcome(subject, hits, events, alarms, minutes):
    """Of a recording at one frame a minute."""
    recording = AnnotatedRecording(np.zeros((minutes, 1)), [(0, 1, "a")] * events, [], subject)
    event = Event(0, 1, "a", 0.5, 1)
    return Outcome(recording, [(event, (0, 1, "a"))] * hits, [event] * alarms, [])


def test_seven_events_give_a_wide_interval():
    point = operating.OperatingPoint.of([outcome("a", 6, 7, 3, 9)], rate=1 / 60, person="a")
    assert (point.events, point.minutes, point.found, point.false_alarms) == pytest.approx((7, 9, 6 / 7, 3.5 / 9))
    assert (point.found_low, point.found_high) == pytest.approx(stats.binomtest(6, 7).proportion_ci())
    assert (point.false_alarms_low, point.false_alarms_high) == pytest.approx(stats.chi2.ppf([0.025, 0.975], 7) / 18)
    assert "7 held-out gestures and 9 recorded minutes; 95% intervals are 42% to 100%" in str(point)


@pytest.mark.slow
def test_the_intervals_cover_the_mean_of_people_who_differ():
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        hits, alarms = rng.binomial(60, rng.beta(8, 2, 6)), rng.poisson(10 * rng.gamma(3, 2 / 3, 6))
        point = operating.OperatingPoint.of([outcome(g, hits[g], 60, alarms[g], 10) for g in range(6)], rate=1 / 60)
        covered.append([point.found_low < 0.8 < point.found_high, point.false_alarms_low < 2 < point.false_alarms_high])
    assert np.mean(covered, 0).min() >= 0.85


def test_padding_adds_neither_minutes_nor_false_alarms():
    gesture = AnnotatedRecording(np.zeros((30, 1)), [(0, 30, "a")], [], "s")
    [padded] = spliced([gesture], 100, np.random.default_rng(0))
    found = [Event(start, start + 20, "b", 0.5, start + 25) for start in (10, 85, 135)]
    result = match(found, padded, rate=1)
    assert result.false == [found[1]]
    point = operating.OperatingPoint.of([result], rate=1, person="s")
    assert (point.minutes, point.false_alarms) == (0.5, 3.0)
