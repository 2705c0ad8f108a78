"""A sensor worn another way, from recordings to answers and files."""

import logging
import pickle
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch

from gesturezoo import Classifier, load
from gesturezoo.classifier.placement import of_subject, pooled
from gesturezoo.data import store
from gesturezoo.data.sensors.base import Sensor, Symmetry
from gesturezoo.errors import DataError, UsageError
from tests import toys, worn

every_kind = pytest.mark.parametrize("sensor", worn.CHANNELS)


@cache
def fitted(sensor):
    return worn.small(sensor).fit(worn.movements(sensor))


def newcomer(sensor, seed=1):
    new = worn.movements(sensor, "n", seed=seed)
    return [*map(worn.MOVED[sensor][0], new.sequences)], new.labels


@every_kind
@pytest.mark.slow
@pytest.mark.parametrize("labelled", [True, False])
def test_a_sessions_placement_is_found_named_and_undone(sensor, labelled):
    (X, y), (later, _) = newcomer(sensor), newcomer(sensor, 2)
    mine = fitted(sensor).personalize(X[:4], y[:4] if labelled else None, "new", "tuesday")
    found = mine.placement(subject="new", session="tuesday")
    assert found.description == worn.MOVED[sensor][1] and found.probability > 0.9
    assert mine.score(later, y, "new", sessions="tuesday") == 1
    assert 0.5 < mine.placement("new", "friday").probability < found.probability
    if sensor != "landmarks":
        np.testing.assert_allclose(worn.MOVED[sensor][0](np.eye(6)) @ found.matrix.T, np.eye(6), atol=0.15)


@every_kind
@pytest.mark.slow
def test_with_nothing_given_each_sequence_is_placed_alone(sensor):
    X, y = newcomer(sensor)
    together = fitted(sensor).predict_proba(X, "new")
    assert np.mean(fitted(sensor).classes_[together.argmax(1)] == y) > 0.9
    assert np.mean(fitted(sensor).familiarity(X, "new") < 0.05) < 0.2
    np.testing.assert_allclose([fitted(sensor).predict_proba([x], "new")[0] for x in X[:4]], together[:4], atol=1e-4)
    assert sensor == "landmarks" or worn.small("any").fit(worn.movements(sensor)).score(X, y, "new") < 0.8


@pytest.mark.slow
def test_sessions_keep_their_own_placements_and_their_order_does_not_matter():
    (X, y), usual = newcomer("imu"), worn.movements("imu", "n", seed=3).sequences
    steps = fitted("imu")
    for rows in (slice(1), slice(1, 8)):
        steps = steps.personalize(X[rows], y[rows], "new", "turned").personalize(usual[rows], y[rows], "new", "plain")
    once = fitted("imu").personalize([*X[:8], *usual[:8]], [*y[:8]] * 2, "new", ["turned"] * 8 + ["plain"] * 8)
    assert [steps.placement("new", day).description for day in ("plain", "turned")] == [
        "as usual",
        worn.MOVED["imu"][1],
    ]
    np.testing.assert_allclose(*(one.predict_proba(X, "new", "turned") for one in (steps, once)), atol=1e-4)


@pytest.mark.slow
def test_a_long_session_is_encoded_again_only_if_its_placement_moves():
    own = worn.movements("imu", "n", each=45, seed=1)
    X, y = [*map(worn.MOVED["imu"][0], own.sequences)], own.labels
    first = fitted("imu").personalize(own.sequences[:52], y[:52], "new")
    more = first.personalize(own.sequences[52:62], y[52:62], "new")
    moved = more.personalize(X[62:], y[62:], "new")

    def kept(later):
        before, after = (model.fitted_.people[-1].given for model in (first, later))
        return {after[name].x is one.x for name, one in before.items()}

    assert kept(more) == {True} and kept(moved) == {False}
    assert [model.placement("new").description for model in (more, moved)] == ["as usual", worn.MOVED["imu"][1]]
    elsewhere = first.personalize(X[54:58], y[54:58], "new", "later").personalize(own.sequences[52:53], y[52:53], "new")
    person = elsewhere.fitted_.people[-1]
    assert [one.session for one in person.given.values()] == ["later"] * 4 + [""] * 53
    assert [*person.placements] == ["later", ""]
    once = fitted("imu").personalize(own.sequences[:62], y[:62], "new")
    np.testing.assert_allclose(more.predict_proba(own, "new"), once.predict_proba(own, "new"), atol=0.01)


@pytest.mark.slow
def test_a_long_session_is_encoded_again_if_it_is_unsure_or_gets_its_first_labels(monkeypatch):
    own = worn.movements("imu", "n", each=14, seed=1)
    X, y = own.sequences, own.labels

    def kept(first, label):
        later = first.personalize(X[52:53], label, "new")
        before, after = (model.fitted_.people[-1].given for model in (first, later))
        return {after[name].x is one.x for name, one in before.items()}

    unlabelled = fitted("imu").personalize(X[:52], None, "new")
    assert kept(unlabelled, None) == {True} and kept(unlabelled, y[52:53]) == {False}
    placements = unlabelled.fitted_.people[-1].placements
    monkeypatch.setitem(placements, "", tuple(belief.mixed(0.9) for belief in placements[""]))
    assert kept(unlabelled, None) == {False}


@pytest.mark.slow
def test_a_session_of_one_class_has_its_own_placement_and_one_without_evidence_keeps_the_latest():
    (X, y), usual = newcomer("imu"), worn.movements("imu", "n", seed=3).sequences
    mine = (
        fitted("imu").personalize(usual[:12:4], y[:12:4], "new", "monday").personalize(X[1:2], y[1:2], "new", "tuesday")
    )
    mine = mine.add_class([X[5][::-1]], "back", "new", "friday")
    found = [mine.placement("new", day).description.split(",")[0] for day in ("monday", "tuesday", "friday")]
    assert found == ["as usual", "mirrored", "mirrored"]
    assert [*of_subject(mine.fitted_, "new").values()] == [["monday"], ["tuesday", "friday"]]


@pytest.mark.slow
def test_the_only_training_person_is_surely_placed_as_usual():
    found = worn.small("imu").fit(worn.movements("imu", "a", each=1)).placement("a")
    assert found.description == "as usual" and found.probability > 0.9


@pytest.mark.slow
def test_training_people_need_not_agree():
    data = worn.movements("imu", "abcd")
    X = [worn.turned(x) if who == "a" else x for x, who in zip(data.sequences, data.subjects, strict=True)]
    model = worn.small("imu").fit(X, data.labels, data.subjects)
    assert [model.placement(who).description for who in "ab"] == ["turned by about 90° about z", "as usual"]
    assert model.score(X, data.labels, data.subjects) == 1


@every_kind
@pytest.mark.slow
def test_a_file_goes_on_as_the_model_does_and_forgets_the_frames(sensor, tmp_path):
    X, y = newcomer(sensor)
    mine = fitted(sensor).personalize(X[:4], [*y[:2], None, None], "new").add_class([X[5][::-1]], "back", "new")
    mine.save(tmp_path / "model.h5")
    expected = mine.personalize(X[8:], y[8:], "new").predict_proba(X, "new")
    for same in (load(tmp_path / "model.h5"), pickle.loads(pickle.dumps(mine))):
        np.testing.assert_allclose(same.personalize(X[8:], y[8:], "new").predict_proba(X, "new"), expected, atol=1e-6)
    taught = fitted(sensor).personalize(X, y, "new")
    np.testing.assert_array_equal(taught.predict_proba(X, "a"), fitted(sensor).predict_proba(X, "a"))
    assert taught.forget("new").contents().arrays.keys() == fitted(sensor).contents().arrays.keys()


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"model": "hridge"},
        {"model": "hbmr", "inference": toys.QUICK["inference"] | {"personalize_epochs": 3}},
        {
            "model": "ihcrf",
            "features": None,
            "inference": {"name": "beam", "chains": 2, "warmup": 4, "initial_states": 12},
        },
    ],
    ids=lambda settings: settings["model"],
)
def test_a_model_of_the_labels_learns_a_placement_from_unlabelled_sequences(settings):
    X, y = newcomer("imu")
    mine = worn.small("imu", **settings).fit(worn.movements("imu")).personalize(X[:8], None, "new")
    assert mine.placement("new").description == worn.MOVED["imu"][1] and mine.score(X, y, "new") > 0.9
    assert len(mine.suggest(X, 3, "new")) == 3


def test_doubt_about_a_placement_moves_an_answer_to_the_invariants_and_flattens_it():
    draws, invariant = torch.tensor([[[0.98, 0.02]], [[0.82, 0.18]]]), torch.tensor([[0.2, 0.8]])
    model = replace(fitted("armband").fitted_, invariant_share=0.5)
    sure, unsure = (pooled(model, draws, invariant, torch.tensor([p])).mean(0)[0] for p in (1.0, 0.05))
    assert float(sure[0] / sure[1]) == pytest.approx((9 / 4) ** 0.5, rel=1e-4) and 0.4 < unsure[0] < 0.5


def test_other_units_are_refused_in_any_placement():
    X, _ = newcomer("imu")
    with pytest.raises(DataError, match="other units"):
        fitted("imu").predict([1000 * x for x in X])


@pytest.mark.slow
def test_landmarks_may_have_an_axis_of_points_with_nan_for_an_absent_one_at_any_rate():
    data, model = worn.movements("landmarks"), worn.small("landmarks")
    model.fit([x.reshape(-1, 6, 3) for x in data.sequences], data.labels, data.subjects, rate=30)
    new = worn.movements("landmarks", "n", seed=1)
    lost = [100 * x.reshape(-1, 6, 3).repeat(2, 0) for x in new.sequences]
    for x in lost:
        x[::5, 5] = np.nan
    np.testing.assert_allclose(
        model.predict_proba(lost, "n", rate=60), model.predict_proba(new.sequences, "n"), atol=0.1
    )
    with pytest.raises(DataError, match="needs sensor=landmarks"):
        Classifier().fit(lost, new.labels, "n")


def swipes(people, side, seed):
    """A whole hand that travels left, right, up or down."""
    rng, hand = np.random.default_rng(seed), np.random.default_rng(0).normal(0, 0.05, (21, 3)) * [side, 1, 1]
    paths = np.linspace(0, 0.5, 20)[:, None, None, None] * np.array([[-1, 0, 0], [1, 0, 0], [0, 1, 0], [0, -1, 0]])
    y = np.arange(16 * people) % 4
    return (
        [hand + paths[:, :, label] + rng.normal(0, 0.004, (20, 21, 3)) + 1 for label in y],
        y,
        np.arange(len(y)) // 16,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "labels, found", [([0, 1, 2, 3], "mirrored in shape, but not in direction"), ([1, 0, 2, 3], "mirrored")]
)
def test_a_left_hands_labels_tell_whether_its_swipes_keep_their_direction(labels, found):
    model, (X, y, _) = worn.small({"name": "landmarks", "layout": "hand"}).fit(*swipes(3, 1, 1)), swipes(1, -1, 2)
    mine = model.personalize(X[:4], labels, "left")
    assert mine.placement("left").description == found and mine.score(X, np.array(labels)[y], "left") == 1


@dataclass(frozen=True)
class Reversible(Sensor):
    """A user's own kind: a lead that may be plugged in the other way round."""

    def symmetries(self, state):
        signs = torch.tensor([1.0, -1.0]).double()[:, None, None] * torch.eye(6)
        return [Symmetry(torch.arange(6), signs, lambda matrix: "as usual" if matrix[0, 0] > 0 else "reversed")]

    def invariants(self, state, frames):
        return frames.abs()


@pytest.mark.slow
def test_a_user_can_add_a_kind(tmp_path):
    new = worn.movements("imu", "n", seed=1)
    X = [-x for x in new.sequences]
    worn.small(Reversible()).fit(worn.movements("imu")).personalize(X[:2], None, "n").save(tmp_path / "model.h5")
    mine = load(tmp_path / "model.h5", sensor=Reversible())
    assert mine.placement("n").description == "reversed" and mine.score(X, new.labels, "n") == 1


@pytest.mark.slow
def test_names_that_look_like_a_sensor_are_pointed_out(caplog):
    with caplog.at_level(logging.INFO):
        plain = worn.small(None).fit(worn.movements("armband", "a"))
    assert "sensor=armband" in caplog.text
    with pytest.raises(UsageError, match="sensor=any infers no placement"):
        plain.placement("a")


@pytest.mark.slow
def test_the_command_line_says_what_it_found(command, tmp_path):
    store.write(tmp_path / "train.h5", worn.movements("armband", "abcd"))
    X, y = newcomer("armband")
    store.write(tmp_path / "new.h5", replace(worn.movements("armband", "n"), sequences=X, labels=[""] * 16, keys=[]))
    given = ["sensor=armband", "features=resample", "data=file", "data.path=train.h5"]
    page = command(*given, "label_folds=0", "protocol.labels_per_class=1").folder / "report.html"
    assert "<h2>Placements</h2>" in page.read_text() and "as usual" in page.read_text()
    command("task=fit", *given, folder="fit")
    run = command("task=personalize", "checkpoint=fit/model.h5", "data=file", "data.path=new.h5", folder="mine")
    assert worn.MOVED["armband"][1] in run.out
    run = command("task=predict", "checkpoint=mine/model.h5", "data=file", "data.path=new.h5")
    assert pd.read_csv(run.folder / "predictions.csv")["prediction"].tolist() == y.tolist()
