"""The default after one person's first takes, and where it should be unsure."""

import numpy as np
import pytest

from gesturezoo import Classifier, load
from gesturezoo.data import store
from tests import toys

SHOULDER = store.shoulder()
PEOPLE = list(dict.fromkeys(SHOULDER.subjects))
NEW = toys.gestures(["new"], each=6, seed=1)


def first_takes(data, takes):
    return np.concatenate([np.flatnonzero(data.labels == label)[:takes] for label in np.unique(data.labels)])


def of(*subjects):
    return SHOULDER.take(np.isin(SHOULDER.subjects, subjects))


def noise(data, n):
    frames, rng = np.concatenate(data.sequences), np.random.default_rng(0)
    return [frames[rng.integers(len(frames), size=len(x))] for x in data.sequences[:n]]


@pytest.fixture(scope="module")
def fitted():
    return Classifier().fit(toys.gestures("abc"))


@pytest.mark.parametrize("takes", [1, 8])
@pytest.mark.slow
def test_after_one_person_strangers_are_familiar_and_noise_is_not(takes):
    own, strangers = of(PEOPLE[1]), of(*PEOPLE[2:6]).take(np.arange(0, 400, 3))
    one = Classifier().fit(own.take(first_takes(own, takes)))
    probs = one.predict_proba(strangers)
    accuracy = np.mean(one.classes_[probs.argmax(1)] == strangers.labels)
    assert accuracy > 0.55 and abs(probs.max(1).mean() - accuracy) < 0.15
    assert np.mean(one.familiarity(strangers) < 0.05) < 0.15
    assert one.familiarity(noise(own, 8), "new").max() < 0.05


@pytest.mark.slow
def test_the_stranger_a_sequence_the_flatter_its_probabilities(fitted):
    x, rng = NEW.sequences[0], np.random.default_rng(0)
    worse = [x + size * rng.normal(size=x.shape) for size in (0, 0.5, 3)]
    highest = fitted.without_input_checks().predict_proba(worse, "new").max(1)
    known = np.minimum(fitted.without_input_checks().familiarity(worse, "new")[-1] / 0.05, 1) ** 0.12
    assert highest[0] > 0.9 and (np.diff(highest) < 0).all() and highest[-1] <= known + (1 - known) / 3 < 0.9


def test_suggestions_pass_over_junk_but_not_over_a_way_of_ones_own(fitted):
    junk = noise(NEW, 18)
    assert fitted.suggest([*junk, *NEW.sequences], 6, "new").min() >= len(junk)
    backward = [x[::-1] * [1, -2] for x in NEW.take(NEW.labels == "swipe").sequences]
    assert fitted.familiarity(backward, "new").max() < 0.05
    assert set(fitted.suggest([*backward, *junk], 2, "new")) <= set(range(len(backward)))


def test_a_wrong_label_is_named_and_not_learned_from(fitted, caplog, tmp_path):
    given = NEW.take(first_takes(NEW, 1))
    mine = fitted.personalize(given.sequences, given.labels[[1, 1, 2]], "new")
    assert mine.doubted(given.sequences).tolist() == [True, False, False]
    assert f"sequence 0 ({given.labels[1]})" in caplog.text
    without = fitted.personalize(given.sequences[1:], given.labels[1:], "new")
    mine.save(tmp_path / "model.h5")
    for same in (mine, load(tmp_path / "model.h5")):
        np.testing.assert_allclose(same.predict_proba(NEW), without.predict_proba(NEW), atol=1e-6)
        assert len(same.labelled_["new"]) == 3
    assert not mine.personalize(given.sequences[:1], given.labels[:1], "new").doubted(given.sequences).any()


@pytest.mark.parametrize("takes", [1, 2, 4])
def test_someone_who_swaps_two_gestures_throughout_is_believed(fitted, takes):
    theirs = toys.gestures(["odd"], swapped=["odd"], each=6, seed=2)
    given = theirs.take(first_takes(theirs, takes))
    mine = fitted.personalize(given, given.labels, "odd")
    assert not mine.doubted(given).any()
    assert takes < 4 or mine.score(theirs, theirs.labels) == 1


def test_templates_go_with_their_person(fitted, tmp_path):
    mine = fitted.personalize(NEW, NEW.labels, "new")
    theirs = [mine.fitted_.templates.trajectories[mine.fitted_.templates.subject == 1][0]]
    theirs += mine.fitted_.people[-1].measured("trajectory")[:1]

    def held(classifier):
        stacks = [x for x in classifier.contents().arrays.values() if x.shape[1:] == theirs[0].shape]
        return [any((x == one).flatten(1).all(1).any() for x in stacks) for one in theirs]

    assert [held(mine), held(mine.forget("b")), held(mine.forget("new"))] == [
        [True, True],
        [False, True],
        [True, False],
    ]
    mine.save(tmp_path / "model.h5")
    np.testing.assert_array_equal(load(tmp_path / "model.h5").predict_proba(NEW), mine.predict_proba(NEW))


@pytest.mark.slow
def test_alignment_counts_for_less_where_it_tells_little():
    """Shoulder's windows start anywhere in a repetition, so their paths do not line up."""
    assert Classifier().fit(of(*PEOPLE[1:7])).metrics_["path_weight"] < 1.2


@pytest.mark.slow
def test_a_class_that_one_of_many_recorded_is_found_more_often_in_others():
    train, strangers = of(*PEOPLE[1:7]), of(*PEOPLE[7:])
    train = train.take((train.labels != "ABD") | (train.subjects == PEOPLE[1]))
    without = Classifier(calibration={"name": "stacking", "lone_class_offset": 0})
    before, after = (each.fit(train).predict(strangers) == strangers.labels for each in (without, Classifier()))
    lone = strangers.labels == "ABD"
    assert after[lone].mean() > before[lone].mean() + 0.2 and after.mean() >= before.mean()


def test_a_doubted_sequence_can_teach_a_new_class(fitted):
    x = NEW.take(first_takes(NEW, 1))
    doubting = fitted.personalize(x.sequences, x.labels[[1, 1, 2]], "new")
    without = fitted.personalize(x.sequences[1:], x.labels[1:], "new")
    assert doubting.doubted(x.sequences[:1]).all()
    grown, plain = (each.add_class(x.sequences[:1], "other", "new") for each in (doubting, without))
    np.testing.assert_allclose(grown.predict_proba(NEW, "b"), plain.predict_proba(NEW, "b"), atol=1e-6)


@pytest.mark.slow
def test_a_class_whose_templates_are_forgotten_gains_nothing_by_it():
    data = toys.gestures("abc")
    lone = Classifier().fit(data.take((data.labels != "wave") | (data.subjects == "c")))
    others = NEW.take(NEW.labels != "wave")
    before, after = (each.predict_proba(others)[:, 2].mean() for each in (lone, lone.forget("c")))
    assert after < 1.5 * before
