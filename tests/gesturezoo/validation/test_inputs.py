"""Input that would get a wrong answer is brought into line or refused, and ordinary input is let through."""

from dataclasses import replace

import numpy as np
import pytest

from gesturezoo import Classifier, load
from gesturezoo.data.errors import DataError
from gesturezoo.evaluation.holdout import without
from tests import toys
from tests.shoulder import FEW, NEW, small


@pytest.mark.parametrize("step", [2, 0.5])
def test_another_rate_is_resampled_to_the_models(watch, step):
    places = np.arange(0, 200, step)
    X = [np.stack([np.interp(places, np.arange(200), column) for column in x.T], 1) for x in NEW.sequences[::4]]
    assert {len(x) for x in watch.check(X, rate=50 / step).arrays} == {200}
    assert (watch.predict(X, "s01", rate=50 / step) == watch.predict(NEW.sequences[::4], "s01")).mean() > 0.9
    with pytest.raises(DataError, match="20 times"):
        watch.predict(X, rate=2)


@pytest.mark.slow
def test_channels_first_is_taken_when_named_and_otherwise_refused(tmp_path):
    X = np.stack(FEW.sequences).transpose(0, 2, 1)
    with pytest.raises(DataError, match=r'6 frames of 200 channels.*layout="channels_first"'):
        small().fit(X, FEW.labels, FEW.subjects)
    swapped = small(layout="channels_first").fit(X, FEW.labels, FEW.subjects)
    swapped.save(tmp_path / "model.h5")
    usual = small().fit(FEW.sequences, FEW.labels, FEW.subjects).predict_proba(FEW.sequences[:9])
    for probs in (load(tmp_path / "model.h5").predict_proba(X[:9]), swapped.predict_proba(FEW.take(range(9)), None)):
        np.testing.assert_allclose(probs, usual, atol=1e-6)


@pytest.mark.parametrize("shape", [(30, 1, 50), (30, 4, 200), (30, 200, 4)])
def test_many_channels_or_noise_are_no_evidence_of_a_layout(shape):
    X = np.random.default_rng(0).normal(size=shape)
    X = X.cumsum(2) if shape[1] == 1 else X
    assert small().fit(X, np.arange(30) % 2, np.arange(30) % 3).expects_.n_channels == shape[2]


def test_trailing_nan_is_padding(watch):
    X = [x[:length] for x, length in zip(NEW.sequences, (150, 200, 90), strict=False)]
    padded = np.stack([np.pad(x, ((0, 200 - len(x)), (0, 0)), constant_values=np.nan) for x in X])
    assert np.array_equal(watch.predict_proba(padded), watch.predict_proba(X))
    padded[1, -1, 0] = np.nan
    with pytest.raises(DataError, match="sequence 1 has NaN at frame 199"):
        watch.predict(padded)


def test_an_uncut_recording_and_another_spelling_are_refused(watch):
    with pytest.raises(DataError, match="windows of 200 frames, and sequence 0 has 12,000"):
        watch.predict([np.concatenate(NEW.sequences[:60])])
    X = NEW.sequences[:2]
    for call in (watch.predict, lambda X, s: watch.suggest(X, 1, s), lambda X, s: watch.personalize(X, ["ER"] * 2, s)):
        with pytest.raises(DataError, match="has the subject s02, not S02"):
            call(X, "S02")
    with pytest.raises(DataError, match="also spelled"):
        small().fit(X, ["a", "b"], ["P1", "p1"])


def test_the_loop_on_plain_arrays_never_asks_twice_and_takes_corrections(watch):
    pool, mine, asked = [*NEW.sequences[::9], NEW.sequences[0].copy()], watch, []
    while len(rows := mine.suggest(pool, 3, "s01")):
        mine, asked = mine.personalize([pool[row] for row in rows], ["ER"] * len(rows), "s01"), [*asked, *rows]
    assert len(set(asked)) == len(asked) and len({pool[row].tobytes() for row in asked}) == len(pool) - 1
    corrected = watch.personalize(pool[:1], ["ER"], "s01").personalize(NEW.take([0]), ["IR"], "s01", None)
    direct = watch.personalize(pool[:1], ["IR"], "s01")
    assert np.array_equal(corrected.predict_proba(pool, "s01"), direct.predict_proba(pool, "s01"))


def test_a_training_sequence_is_not_counted_twice(watch):
    own = FEW.take(FEW.subjects == "s02")
    assert watch.personalize(own.sequences, own.labels, "s02").labelled_["s02"] == []
    assert len(watch.suggest(own.sequences, 3, "s02")) == 0
    with pytest.raises(DataError, match="training set with another label"):
        watch.personalize(own.sequences, np.roll(own.labels, 3), "s02")


@pytest.mark.parametrize("protocol", ["new_subjects", "known_subjects"])
def test_copies_of_noise_stay_on_one_side_of_a_protocol(protocol):
    data, rng = toys.gestures("abcd", each=16), np.random.default_rng(0)
    noise = rng.normal(size=(48, 12, 2))
    mixed = [noise[row % 48] if row % 96 < 24 else rng.normal(size=(12, 2)) for row in range(len(data))]
    if protocol == "known_subjects":  # a subject's last quarter copies the next one's first
        mixed = [mixed[(row + 12) % len(data)] if row % 48 >= 36 else x for row, x in enumerate(mixed)]
    else:
        mixed = [noise[row % 48] if row % 48 < 45 else rng.normal(size=(12, 2)) for row in range(len(data))]
    data = replace(data, sequences=mixed, keys=np.empty(0), sessions=[""] * len(data))
    assert toys.part("protocol", protocol).run(small(), data, 0).metrics["f1"] < 0.7


def test_a_test_made_only_of_copies_is_refused():
    data = toys.gestures("a")
    with pytest.raises(DataError, match="exact copy"):
        without(data.take([0, 1, 0, 1]), np.array([2, 3]), among=np.array([0, 1]))


@pytest.mark.parametrize("model", ["hgauss", "hridge"])
@pytest.mark.slow
def test_copies_of_noise_buy_no_confidence_inside_fit(model):
    noise = np.random.default_rng(0).normal(size=(120, 20, 2))
    X, y, subjects = np.tile(noise[:60], (4, 1, 1)), np.arange(240) % 3, np.arange(240) // 60
    fitted = Classifier(model=model, features={"name": "rocket", "size": 336}).fit(X, y, subjects)
    assert fitted.predict_proba(noise[60:], "new").max(1).mean() < 0.6
