"""Other units are refused where that is sure, and are otherwise answered and unfamiliar."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from gesturezoo import Classifier, load
from gesturezoo.data import store
from gesturezoo.data.errors import DataError
from gesturezoo.validation import inputs
from gesturezoo.validation.units import Profile, Units
from tests import toys
from tests.shoulder import FEW, NEW, small

SETS = ["shoulder", "natops6", "msrc12", "pendigits", "myodisco", "ciil_shift", "arm_gesture"]


@pytest.mark.parametrize(
    ("factors", "channel", "direction", "times"),
    [
        ([1000] * 3 + [1] * 3, "ax", "larger", 1000),
        ([9.81] * 3 + [1] * 3, "ax", "larger", 9.81),
        ([1] * 3 + [57.3] * 3, "wx", "larger", 57.3),
        ([1] * 3 + [1 / 57.3] * 3, "wx", "smaller", 57.3),
        ([0.001] * 3 + [1 / 57.3] * 3, "ax", "smaller", 1000),
        ([1] * 5 + [1000], "wz", "larger", 1000),
    ],
)
def test_other_units_are_refused_by_channel_and_factor(watch, factors, channel, direction, times):
    X = [x * factors for x in NEW.sequences]
    for call in (watch.predict, watch.suggest, lambda X: watch.personalize(X, NEW.labels, "s01")):
        with pytest.raises(DataError, match=rf"channel {channel} .*times {direction}") as refusal:
            call(X)
        assert 1 / 3 < float(str(refusal.value).split("about ")[1].split()[0]) / times < 3


def test_one_subjects_device_is_noticed_among_others(watch):
    X = [*FEW.sequences, *(1000 * x for x in NEW.sequences[:3])]
    with pytest.raises(DataError, match="of subject s01"):
        watch.predict(X, [*FEW.subjects, *NEW.subjects[:3]])


@pytest.mark.slow
@pytest.mark.parametrize("name", SETS)
def test_no_held_out_subject_class_or_quiet_recording_is_refused(shared_data, name):
    data, rng = store.read(shared_data / f"{name}.h5"), np.random.default_rng(0)
    inputs.require_time_first(inputs.sequences([x[: min(map(len, data.sequences[:99]))] for x in data.sequences[:99]]))
    people = np.unique(data.subjects, return_inverse=True)[1] if name != "arm_gesture" else np.arange(len(data)) % 3
    for fold in range(3):
        units = Units.of([data.sequences[row] for row in np.flatnonzero(people % 3 != fold)])
        for person in set(people[people % 3 == fold]):
            own = data.take(people == person)
            x = own.sequences[0]
            still = x.mean(0) + 0.01 * units.movement * rng.normal(size=x.shape)
            quiet = [[0 * x], [0 * x + x[0]], [x.mean(0) + 0.02 * (x - x.mean(0))], [still]]
            classes = [own.take(own.labels == label).sequences for label in set(own.labels)]
            for batch in (own.sequences, *classes, *(each[:1] for each in classes), *quiet):
                assert units.factors(batch) == {}


def muscles(subject, gain):
    one = toys.gestures([subject], each=8)
    return replace(one, sequences=[gain * np.abs(x) for x in one.sequences])


@pytest.mark.parametrize("gain", [8.5, 40])
@pytest.mark.slow
def test_one_training_person_cannot_rule_out_a_stronger_one(gain, tmp_path):
    ann, bob = muscles("ann", 1), muscles("bob", gain)
    fitted = Classifier(features={"name": "rocket", "size": 168}).fit(ann)
    assert fitted.predict_proba(bob).shape == (24, 3)
    assert np.median(fitted.familiarity(bob)) < 0.05 < np.median(fitted.familiarity(ann))
    with pytest.raises(DataError, match="times larger"):
        fitted.predict(muscles("bob", 1000))

    fitted.personalize(bob, bob.labels, "bob").save(tmp_path / "model.h5")
    mine = load(tmp_path / "model.h5")
    assert mine.familiarity(bob).min() > 0
    assert mine.forget("bob").expects_.personal_sizes == {}


def signer(subject, visible):
    """Two coordinates and a landmark's visibility."""
    one, rng = toys.gestures([subject], each=8), np.random.default_rng(0)
    sequences = [np.c_[x, visible * rng.uniform(0.5, 1, len(x))] for x in one.sequences]
    return replace(one, sequences=sequences, channels=("x", "y", "visibility"))


@pytest.mark.parametrize("people", [1, 6])
@pytest.mark.slow
def test_a_landmark_that_no_training_signer_showed_is_answered_and_unfamiliar(people):
    signers, bob = [signer(f"s{index}", 1e-4) for index in range(people)], signer("bob", 1)
    X, y, subjects = (
        [x for one in signers for x in getattr(one, name)] for name in ("sequences", "labels", "subjects")
    )
    fitted = Classifier(features={"name": "rocket", "size": 168}).fit(X, y, subjects)
    assert len(fitted.predict(bob.sequences, "bob")) == 24 and fitted.familiarity(bob.sequences, "bob").max() == 0
    mine = fitted.personalize(bob.sequences[:12], bob.labels[:12], "bob")
    assert mine.familiarity(bob.sequences[12:], "bob").min() > 0
    assert mine.familiarity(bob.sequences[12:], "eve").max() == 0


def test_what_a_person_has_personalized_with_is_never_refused_later():
    fitted, strong = small().fit(muscles("ann", 1)), muscles("bob", 1000)
    X = [*muscles("bob", 1).sequences[:14], *strong.sequences[:2]]
    mine = fitted.personalize(X, [*strong.labels[:14], *strong.labels[:2]], "bob")
    assert len(mine.predict(strong)) == 24
    with pytest.raises(DataError, match="of subject eve"):
        mine.predict(strong.sequences, "eve")


def test_a_wide_set_is_profiled_as_each_sequence_alone_is_in_less_memory_than_it_takes():
    X = [*np.random.default_rng(0).normal(size=(400, 60, 300)).astype("f4")]
    tracemalloc.start()
    whole, (_, peak) = Profile.of(X), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < sum(x.nbytes for x in X) / 2
    for row in (0, 201, 399):
        np.testing.assert_array_equal(np.array(whole)[:, [row]], Profile.of([X[row]]))
