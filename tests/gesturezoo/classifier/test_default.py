"""The default, from recordings to answers: what stretching used to hide, and training sets at the edge."""

import numpy as np
import pytest

from gesturezoo import Classifier
from gesturezoo.data import store


def tap(rng, label):
    x = rng.normal(0, 0.3, (1000, 2)) + np.sin(np.arange(1000) / 80 + rng.uniform(0, 6))[:, None]
    x[(at := rng.integers(998)) : at + 2, label] += 3
    return x


def tremor(rng, label):
    t = np.arange(rng.integers(900, 1100))[:, None]
    return np.sin(2 * np.pi * t / (5, 6)[label] / rng.uniform(0.97, 1.03) + rng.uniform(0, 6, 2)) + rng.normal(
        0, 0.5, t.shape
    )


def duration(rng, label):
    t = np.linspace(0, np.pi, int((40, 60)[label] * rng.uniform(0.9, 1.1)))[:, None]
    return np.c_[np.sin(t), np.cos(t)] * rng.uniform(0.7, 1.3) + rng.normal(0, 0.3, (len(t), 2))


def amplitude(rng, label):
    return rng.normal(size=(300, 4)) * (1 + 0.5 * (np.arange(4) == label)) * rng.lognormal(0, 0.5)


@pytest.mark.parametrize("make", [tap, tremor, duration, amplitude])
@pytest.mark.slow
def test_what_stretching_loses_is_seen(make):
    rng, y = np.random.default_rng(0), np.arange(160) % 2
    X = [make(rng, label) for label in y]
    fitted = Classifier().fit(X[:80], y[:80], subjects=np.arange(80) // 20)
    assert (fitted.predict(X[80:], subjects="new") == y[80:]).mean() >= 0.95


@pytest.mark.parametrize(
    ("counts", "subjects", "frames"),
    [((1, 1), 1, 20), ((6, 6), 1, 1), ((9, 9, 9, 1), 3, 20), ((2, 2), 4, 20)],
    ids=["one of each", "one subject and one frame", "a class of one", "one example a subject"],
)
@pytest.mark.slow
def test_a_tiny_training_set_is_learned(counts, subjects, frames):
    rng, y = np.random.default_rng(0), np.repeat(np.arange(len(counts)), counts)

    def record():
        wave = np.cos(np.arange(frames) / 3)[:, None]
        return [np.c_[wave * np.eye(4)[label] + rng.normal(0, 0.05, (frames, 4)), np.ones(frames)] for label in y]

    fitted, X = Classifier().fit(record(), y, subjects=np.arange(len(y)) % subjects), record()
    for subject in ("new", np.arange(len(y)) % subjects):
        assert (fitted.predict(X, subjects=subject) == y).all()
        assert np.isfinite(fitted.familiarity(X, subjects=subject)).all()


@pytest.fixture(scope="module")
def shoulder():
    """Fitted to seven people, of whose first class all but a twentieth are left out; and the other three people."""
    data = store.shoulder()
    new = np.isin(data.subjects, list(dict.fromkeys(data.subjects))[1::3])
    rare = data.labels == data.labels[0]
    train = data.take(~new & (~rare | (np.cumsum(rare & ~new) % 20 == 10)))
    return Classifier().fit(train.sequences, train.labels, subjects=train.subjects), data.take(new), data.labels[0]


@pytest.mark.slow
def test_a_rare_class_is_recalled(shoulder):
    fitted, new, rare = shoulder
    assert (fitted.predict(new.take(new.labels == rare).sequences, subjects="new") == rare).mean() >= 0.75


@pytest.mark.slow
def test_new_people_are_familiar_and_noise_and_stillness_are_not(shoulder):
    fitted, new, rare = shoulder
    new = new.take(new.labels != rare)
    assert 0.02 <= (fitted.familiarity(new.sequences, subjects="new") < 0.05).mean() <= 0.1
    frames, rng = np.concatenate(new.sequences), np.random.default_rng(0)
    noise = [rng.normal(frames.mean(0), frames.std(0), (200, 6)) for _ in range(5)]
    still = [np.repeat(x[:1], 200, 0) for x in new.sequences[::80]]
    assert fitted.familiarity(noise + still, subjects="new").max() < 0.05
