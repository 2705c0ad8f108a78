"""Fitting, personalizing and saving a spotter."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.base import clone

import gesturezoo
from gesturezoo import Spotter
from gesturezoo.data import rates
from gesturezoo.errors import DataError, UsageError
from tests import toys, worn
from tests.streams import CHANNELS, CLASSIFIER, RATE, fitted, person, quick, scored, table, together

ANN = person("ann", 60, take=1)


def swapped(one):
    other = {"circle": "shake", "shake": "circle", "tap": "tap"}
    return replace(one, events=[(start, stop, other[label]) for start, stop, label in one.events])


@cache
def personal():
    own = swapped(person("ann", 120))
    return fitted().personalize([own.frames], [own.events], "ann")


@pytest.mark.slow
def test_it_finds_a_new_persons_gestures():
    result = scored(fitted().spot(ANN.frames, "ann"), ANN)
    assert result["f1"] >= 0.9 and result["overlap"] > 0.65 and 0 < result["delay"] < 1.3
    assert fitted().classes_.tolist() == ["circle", "shake", "tap"]
    assert fitted().operating_point_.person is None and 0.5 / 3 <= fitted().expected_false_alarms_ < 2


@pytest.mark.slow
def test_personalizing_changes_that_person_alone():
    assert scored(personal().spot(ANN.frames, "ann"), swapped(ANN))["f1"] > 0.6
    assert scored(fitted().spot(ANN.frames, "ann"), swapped(ANN))["f1"] < 0.5
    assert personal().spot(ANN.frames) == personal().forget("ann").spot(ANN.frames, "ann") == fitted().spot(ANN.frames)
    with pytest.raises(DataError, match="has the subject ann, not Ann"):
        personal().stream("Ann")


def test_a_recording_is_learned_once_and_with_one_set_of_events():
    own = person("ann", 120)
    again = personal().personalize([own.frames], [swapped(own).events], "ann")
    assert again.spot(ANN.frames, "ann") == personal().spot(ANN.frames, "ann")
    with pytest.raises(DataError, match="given before with other events"):
        personal().personalize([own.frames], [own.events], "ann")
    with pytest.raises(DataError, match="unknown label 'wave'"):
        fitted().personalize([own.frames], [[(5, 30, "wave")]], "ann")


def test_some_classes_or_none_do_not_cost_the_others():
    early = person("ann", 10)
    for own in (early, early.between(0, 45)):
        assert len(own.events) < 3
        assert scored(fitted().personalize([own.frames], [own.events], "ann").spot(ANN.frames, "ann"), ANN)["f1"] > 0.85


@pytest.mark.slow
def test_cut_gestures_and_one_persons_idle_recordings_are_enough(caplog):
    frames, events, subjects = [], [], []
    for one in (person(name, 90) for name in ("bo", "cy", "di")):
        for start, stop, label in one.events:
            frames.append(one.frames[start:stop])
            events.append([(0, stop - start, len(label))])
            subjects.append(one.subject)
    with pytest.raises(DataError, match="Add recordings of people doing other things"):
        quick().fit(frames, events, subjects, rate=RATE)
    rows = table("bo", 120, take=2)
    idle = rows.loc[rows["label"] == "", CHANNELS].to_numpy()
    spotter = quick().fit([*frames, idle], [*events, []], [*subjects, "bo"], rate=RATE)
    truth = replace(ANN, events=[(start, stop, len(label)) for start, stop, label in ANN.events])
    assert scored(found := spotter.spot(ANN.frames), truth)["f1"] >= 0.8 and type(found[0].label) is int
    point = spotter.operating_point_
    assert (point.minutes, point.events) == pytest.approx((sum(map(len, [*frames, idle])) / RATE / 60, len(frames)))
    assert f"{len(frames)} held-out gestures" in caplog.text and point.found_low < point.found <= point.found_high
    assert point.person == "bo" and "holds for that person only" in caplog.text


@pytest.mark.slow
def test_any_classifier_spots_at_a_stated_rate():
    people = together([person(name) for name in ("bo", "cy")])
    spotter = quick(toys.QUICK | {"inference": toys.QUICK["inference"] | {"epochs": 4}}, false_alarms=0.3).fit(people)
    assert spotter.expected_false_alarms_ == 0.25  # half an alarm in two minutes
    assert "elbo" in spotter.classifier_.diagnostics() and scored(spotter.spot(ANN.frames), ANN)["f1"] > 0.5
    with pytest.raises(UsageError, match="takes 50 minutes or more"):
        quick(false_alarms=0.01).fit(people)


@pytest.mark.slow
def test_a_turned_sensor_is_undone_in_both_stages():
    people = together([person(name) for name in ("bo", "cy", "di")])
    spotter, own = quick(CLASSIFIER | {"sensor": "imu"}).fit(people), person("ann", 40)
    mine = spotter.personalize([worn.turned(own.frames, "x", 90)], [own.events], "ann")
    assert "90° about x" in mine.placement("ann").description and not spotter.placement("ann").inferred
    assert scored(spotter.spot(worn.turned(ANN.frames, "x", 90), "ann"), ANN)["f1"] >= 0.7
    assert scored(mine.spot(worn.turned(ANN.frames, "x", 90), "ann"), ANN)["f1"] >= 0.9


def test_data_frames_recordings_and_other_rates():
    found = fitted().spot(ANN.frames)
    assert fitted().spot(table("ann", 60, take=1).iloc[:, ::-1]) == fitted().spot(together([ANN])) == found
    doubled = fitted().spot(rates.resample(ANN.frames, RATE, 2 * RATE), rate=2 * RATE)
    assert [event.label for event in doubled] == [event.label for event in found]
    np.testing.assert_allclose(
        [event[:2] for event in doubled], [np.multiply(event[:2], 2) for event in found], atol=RATE
    )
    assert fitted().spot(ANN.frames[:1]) == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rate": None}, "needs the frames a second"),
        ({"events": None}, "events must hold"),
        ({"events": [[]]}, "no recording has an event"),
        ({"events": [[(10, 40, "a")]]}, "too few gestures"),
        ({"events": [[(10, 9999, "a")]]}, "recording 0, event 0: frames 10 to 9999 lie outside"),
        ({"events": [[(10, 40, "a"), (30, 50, "b")]]}, "event 1: 'b' overlaps 'a'"),
    ],
)
def test_what_cannot_be_fitted_is_refused(changes, message):
    with pytest.raises(DataError, match=message):
        quick().fit([ANN.frames], **{"events": [ANN.events], "subjects": "ann", "rate": RATE} | changes)


def test_other_units_and_settings_are_refused():
    with pytest.raises(DataError, match="other units"):
        fitted().spot(1000 * ANN.frames)
    for spotter, message in (
        (Spotter(settings={"gates": 1}), "unknown key spotter.gates"),
        (Spotter(false_alarms=-1), "false_alarms must be greater than 0"),
        (Spotter("hridge"), "must be a gesturezoo.Classifier"),
    ):
        with pytest.raises(UsageError, match=message):
            clone(spotter).assemble()


@pytest.mark.slow
def test_a_saved_spotter_is_the_same_and_no_label_is_lost(tmp_path):
    personal().save(path := tmp_path / "model.h5")
    loaded = Spotter.load(path)
    assert (
        loaded.spot(ANN.frames, "ann") == personal().spot(ANN.frames, "ann")
        and loaded.operating_point_ == fitted().operating_point_
    )
    assert clone(loaded).assemble()[1] == fitted().assemble()[1]
    with pytest.raises(DataError, match=r"open it with Spotter\.load"):
        gesturezoo.load(path)
    for poorer in (fitted(), fitted().classifier_):
        with pytest.raises(UsageError, match=f"holds {len(person('ann', 120).events)} personal labels"):
            poorer.save(path)
    loaded.save(path)
    loaded.forget("ann").save(path)
    with pytest.raises(UsageError, match="has forgotten someone"):
        loaded.save(path)
    path.unlink()
    personal().classifier_.save(path)
    with pytest.raises(UsageError, match="personal labels"):
        fitted().save(path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(DataError, match="not replaced"):
        fitted().save(path)
