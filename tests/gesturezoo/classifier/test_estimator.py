import pickle
import random
from functools import partial

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, cross_val_score

from gesturezoo import Classifier, load
from gesturezoo.errors import UsageError
from gesturezoo.models.hbnn import hbnn
from gesturezoo.models.hridge import hridge
from gesturezoo.runs import options
from tests.toys import CLASSES, QUICK, further, gestures, quick

TRAIN, TEST = gestures(), gestures(seed=1)
ODD, ODD_TEST = (gestures(["new"], seed=seed, swapped=["new"]) for seed in (2, 3))
GUIDES = ["local_reparam", "mean_field", "auto_normal", "map"]
KINDS = {guide: quick(guide=guide) for guide in GUIDES} | {"hridge": Classifier(model="hridge")}


@pytest.fixture(scope="module", params=[further(kind) if kind == "mean_field" else kind for kind in KINDS])
def each(request):
    return clone(KINDS[request.param]).fit(TRAIN.sequences, TRAIN.labels, TRAIN.subjects)


@pytest.fixture(scope="module")
def fitted():
    return quick().fit(TRAIN.sequences, TRAIN.labels, TRAIN.subjects)


@pytest.mark.slow
def test_it_classifies_known_unseen_and_unknown_subjects(each):
    assert list(each.classes_) == CLASSES
    for subjects in (TEST.subjects, "stranger", None):
        assert each.score(TEST.sequences, TEST.labels, subjects) > 0.85


@pytest.mark.slow
def test_personalizing_learns_one_subject_and_leaves_the_rest_bit_identical(each):
    state = {name: tensor.clone() for name, tensor in each.fitted_.posterior.state().items()}
    before = [each.predict_proba(TEST.sequences, subjects) for subjects in (TEST.subjects, "stranger")]
    mine = each.personalize(ODD.sequences, ODD.labels, "new")
    assert each.score(ODD_TEST.sequences, ODD_TEST.labels, "new") < 0.5
    assert mine.score(ODD_TEST.sequences, ODD_TEST.labels, "new") > 0.7
    assert (each.subjects_, mine.subjects_) == (["a", "b", "c"], ["a", "b", "c", "new"])
    for classifier in (each, mine):
        for subjects, probs in zip((TEST.subjects, "stranger"), before, strict=True):
            assert np.array_equal(classifier.predict_proba(TEST.sequences, subjects), probs)
    assert all(torch.equal(tensor, each.fitted_.posterior.state()[name]) for name, tensor in state.items())


@pytest.mark.slow
def test_personalizing_again_adds_to_what_it_has(each):
    steps = each.personalize([], [], "new")
    assert np.array_equal(*(one.predict_proba(TEST.sequences, "new") for one in (each, steps)))
    for rows in (slice(0, 1), slice(1, 6)):
        steps = steps.personalize(ODD.sequences[rows], ODD.labels[rows], "new")
    once = each.personalize(ODD.sequences[:6], ODD.labels[:6], "new")
    np.testing.assert_allclose(*(one.predict_proba(TEST.sequences, "new") for one in (once, steps)), atol=1e-3)


@pytest.mark.slow
def test_a_training_subject_keeps_what_training_taught():
    data = gestures("abcd", swapped="d", each=10)
    trained = quick(model=QUICK["model"] | {"gamma_scale": 1.0}, inference=QUICK["inference"] | {"epochs": 40}).fit(
        data
    )
    test = gestures("d", swapped="d", seed=5)
    more = test.take(test.labels == "wave")
    updated = trained.personalize(more, more.labels, "d")
    assert updated.score(test, test.labels, "d") > 0.9 > 0.7 > trained.score(test, test.labels, "stranger")
    assert not np.array_equal(*(one.predict_proba(test, "d") for one in (trained, updated)))


@pytest.mark.slow
def test_wbma_finds_the_subject_whom_nbma_outvotes(fitted):
    mine = fitted.personalize(ODD.sequences, ODD.labels, "new")
    assert mine.score(ODD_TEST.sequences, ODD_TEST.labels) > 0.7
    assert mine.score(TEST.sequences, TEST.labels) > 0.85
    equal = mine.set_params(averaging="nbma").predict_proba(ODD_TEST.sequences)
    np.testing.assert_allclose(equal, np.mean([mine.predict_proba(ODD_TEST.sequences, g) for g in mine.subjects_], 0))
    assert mine.score(ODD_TEST.sequences, ODD_TEST.labels) < 0.5


@pytest.mark.slow
def test_a_prediction_does_not_depend_on_its_batch(each):
    subjects = ["a", None, "stranger", "b", None, "a"]
    together = each.predict_proba(TEST.sequences[:6], subjects)
    alone = [each.predict_proba([x], [subject])[0] for x, subject in zip(TEST.sequences, subjects, strict=False)]
    np.testing.assert_allclose(together, alone, atol=1e-5)


@pytest.mark.slow
def test_fits_are_independent_repeatable_and_leave_the_caller_alone(each):
    before = each.predict_proba(TEST.sequences)
    with pyro.get_param_store().scope():
        mine = pyro.param("mine", torch.ones(1))
        states = torch.get_rng_state(), np.random.get_state()[1].copy(), random.getstate()
        other = clone(each).set_params(seed=1).fit(TRAIN)
        other.personalize(ODD, ODD.labels, "new").suggest(ODD_TEST, 2, "new")
        same = clone(each).fit(TRAIN)
        assert list(pyro.get_param_store().items()) == [("mine", mine)]
    assert torch.equal(states[0], torch.get_rng_state()) and states[2] == random.getstate()
    assert np.array_equal(states[1], np.random.get_state()[1])
    assert np.array_equal(each.predict_proba(TEST.sequences), before)
    assert np.array_equal(same.predict_proba(TEST.sequences), before)
    assert not np.array_equal(other.predict_proba(TEST.sequences), before)


@pytest.mark.slow
def test_labels_remove_epistemic_uncertainty_and_bald_picks_the_most(fitted):
    fresh = fitted.uncertainty(TEST.sequences[:18], "stranger")
    assert fitted.uncertainty(TEST.sequences[:18], "a").epistemic.mean() < fresh.epistemic.mean()
    assert fitted.suggest(TEST.sequences[:18], 3, "stranger")[0] == fresh.epistemic.argmax()


@pytest.mark.parametrize("strategy", ["active", "random"])
@pytest.mark.slow
def test_suggestions_are_distinct_and_skip_what_is_labelled(each, strategy):
    mine = each.personalize(ODD.take([0, 1]), ODD.labels[:2], "new")
    assert sorted(mine.suggest(ODD, 100, "new", strategy)) == list(range(2, len(ODD)))
    assert len(mine.suggest([], 3, "new", strategy)) == 0


@pytest.mark.slow
def test_a_corrected_label_replaces_the_first(fitted):
    one = ODD.take([0])
    corrected = fitted.personalize(one, ["wave"], "new").personalize(one, ["circle"], "new")
    direct = fitted.personalize(one, ["circle"], "new")
    assert np.array_equal(*(mine.predict_proba(TEST, "new") for mine in (corrected, direct)))


@pytest.mark.slow
def test_it_is_a_scikit_learn_estimator(each):
    X, fit = TRAIN.sequences, {"subjects": TRAIN.subjects}
    assert cross_val_score(each, X, TRAIN.labels, groups=TRAIN.subjects, cv=GroupKFold(3), params=fit).mean() > 0.7
    assert np.array_equal(pickle.loads(pickle.dumps(each)).predict_proba(X), each.predict_proba(X))
    with pytest.raises(NotFittedError):
        clone(each).predict(X)


def test_integers_a_3d_array_and_no_subjects():
    X, y = np.stack([x[:12] for x in TRAIN.sequences]), np.array([CLASSES.index(label) * 5 for label in TRAIN.labels])
    with pytest.warns(UserWarning, match="one subject"):
        classifier = quick().fit(X, y)
    assert classifier.classes_.tolist() == [0, 5, 10] and np.mean(classifier.predict(X) == y) > 0.85


@pytest.mark.slow
def test_data_frames_are_matched_by_column_name():
    frames = [pd.DataFrame(x, columns=["x", "y"]).assign(label=1) for x in TRAIN.sequences]
    classifier = quick().fit(frames, pd.DataFrame(TRAIN.labels), TRAIN.subjects)
    assert np.array_equal(
        classifier.predict_proba([frame[["y", "x"]] for frame in frames]), classifier.predict_proba(frames)
    )


@pytest.mark.slow
def test_a_bare_function_borrows_the_settings_of_the_model_it_copies():
    def copied(batch, hidden, weight_scale, gamma_scale, fan_in):
        hbnn(batch, hidden, weight_scale, gamma_scale, fan_in)

    assert np.array_equal(*(quick(model=model).fit(TRAIN).predict_proba(TEST) for model in (copied, "hbnn")))


def test_a_partial_keeps_the_company_of_its_model():
    assert options.resolve(model=partial(hridge, intercept=0.3, noise_scale=0.1))["inference"].name == "exact"


def test_a_grid_reaches_settings():
    assert quick().set_params(model__hidden=[5], seed=2).assemble()[0]["model"].settings["hidden"] == [5]


@pytest.mark.slow
def test_recordings_bring_their_subjects(fitted):
    assert np.array_equal(fitted.predict_proba(TEST), fitted.predict_proba(TEST.sequences, TEST.subjects))
    assert np.array_equal(fitted.predict_proba(TEST, None), fitted.predict_proba(TEST.sequences))


def test_a_pooled_model_refuses_to_personalize():
    pooled = quick(model="bnn").fit(TRAIN)
    assert pooled.score(TEST, TEST.labels, TEST.subjects) > 0.85
    with pytest.raises(UsageError, match="model=bnn has no subject plate"):
        pooled.personalize(ODD, ODD.labels, "new")


def spoiled(value):
    X = [x.copy() for x in TRAIN.sequences]
    X[4][2, 1] = value
    return X


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (spoiled(np.nan), TRAIN.labels, "sequence 4 has NaN at frame 2, channel 1"),
        (spoiled(np.inf), TRAIN.labels, "sequence 4 has an infinite value"),
        ([np.ones((3, 2)), np.ones((3, 5))], ["a", "b"], "sequence 1 has 5 channels, but sequence 0 has 2"),
        ([np.ones((3, 2)), np.ones((0, 2))], ["a", "b"], "sequence 1 has no frames"),
        ([np.ones((3, 2)), [["x", "y"]]], ["a", "b"], "sequence 1 is not an array of real numbers"),
        (np.ones((2, 3)), ["a", "b"], r"sequence 0 has shape \[3\]"),
        (np.ones((2, 3, 2)), ["a", None], "sequence 1 has no label"),
        (np.ones((2, 3, 2)), ["a", "a"], "two classes or more"),
        (np.ones((2, 3, 2)), ["a"], "2 sequences but 1 labels"),
        (np.ones((2, 3, 2)), [0.5, 1.5], "strings or integers"),
        ([], [], "no sequences"),
    ],
)
def test_bad_training_data_is_named(X, y, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(X, y, "someone")


def test_bad_data_for_a_fitted_model_is_named(fitted):
    with pytest.raises(ValueError, match="sequence 0 has 3 channels, but the model was fitted on 2"):
        fitted.predict([np.ones((5, 3))])
    with pytest.raises(ValueError, match="sequence 1 has the unknown label 'clap'"):
        fitted.personalize(ODD.sequences[:2], ["wave", "clap"], "new")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("kind", KINDS)
def test_a_model_fitted_on_a_gpu_loads_on_a_cpu(kind, tmp_path):
    mine = clone(KINDS[kind]).set_params(device="cuda").fit(TRAIN).personalize(ODD, ODD.labels, "new")
    mine.save(tmp_path / "model.h5")
    probs = [one.predict_proba(TEST) for one in (mine, load(tmp_path / "model.h5"))]
    assert np.abs(probs[0] - probs[1]).mean() < 0.05  # the devices draw different random numbers
