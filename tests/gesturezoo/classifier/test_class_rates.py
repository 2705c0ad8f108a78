import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtri

from gesturezoo import Classifier, load
from gesturezoo.errors import UsageError
from tests import toys

DATA, NEW = toys.gestures(noise=1.0), toys.gestures(["new"], noise=1.0, seed=1)
SMALL = {"name": "resample", "size": 8}


@pytest.fixture(scope="module")
def fitted():
    return Classifier(features=SMALL).fit(DATA)


def with_rates(fitted, rates):
    return Classifier(class_rates=rates)._with(fitted.fitted_)


@pytest.mark.parametrize(
    "rates, expected",
    [({"wave": 0.9}, [0.05, 0.05, 0.9]), ({"circle": 2, "swipe": 1, "wave": 7}, [2, 1, 7]), ("equal", [1, 1, 1])],
)
@pytest.mark.parametrize("subject", ["a", "new"])
@pytest.mark.slow
def test_the_default_follows_bayes_rule(fitted, rates, expected, subject):
    joint = fitted.predict_proba(NEW, subject) * expected
    found = with_rates(fitted, rates).predict_proba(NEW, subject)
    np.testing.assert_allclose(found, joint / joint.sum(1, keepdims=True), atol=1e-6)


@pytest.mark.slow
def test_a_model_of_the_labels_is_freed_of_its_training_rates():
    """Classes of Normal(±1, 1), trained at nine to one. At equal rates the log odds are 2x."""
    y, noise = np.repeat([0, 1], [2700, 300]), np.concatenate([ndtri((np.arange(n) + 0.5) / n) for n in (2700, 300)])
    inference = {"name": "laplace", "epochs": 15, "batch_size": 500, "learning_rate": 0.1}
    fitted = toys.vector_classifier(model={"name": "bnn", "hidden": []}, projection="none", inference=inference)
    fitted.fit((2 * y - 1 + noise)[:, None, None], y, "one")
    x = np.linspace(-1, 1, 5)
    for rates, shift in (("equal", 0), ("training", -np.log(9)), ({1: 0.75}, np.log(3))):
        found = fitted.set_params(class_rates=rates).predict_proba(x[:, None, None])[:, 1]
        np.testing.assert_allclose(found, expit(2 * x + shift), atol=0.05)


@pytest.mark.slow
def test_a_file_keeps_the_rates_and_the_command_may_change_them(fitted, command, toy_file, tmp_path):
    (common := with_rates(fitted, {"wave": 0.9})).save(tmp_path / "model.h5")
    np.testing.assert_array_equal(load(tmp_path / "model.h5").predict_proba(NEW), common.predict_proba(NEW))
    kept, changed = (
        pd.read_csv(command("task=predict", "checkpoint=model.h5", *toy_file, *more).folder / "predictions.csv")
        for more in ([], ["class_rates={circle:0.9}"])
    )
    assert (changed["p_circle"] > kept["p_circle"]).all() and (changed["p_wave"] < kept["p_wave"]).all()


@pytest.mark.parametrize(
    "rates, message",
    [
        ({"rest": 0.9}, "unknown label 'rest'"),
        ({"wave": 90}, "leaves nothing"),
        ({"wave": 0}, "greater than 0"),
        ("uniform", "'equal' or 'training'"),
        ([0.1, 0.1, 0.8], "some labels' rates"),
    ],
)
def test_rates_that_cannot_be_meant_are_refused(fitted, rates, message):
    with pytest.raises(UsageError, match=message):
        with_rates(fitted, rates).predict(NEW)


@pytest.mark.slow
def test_a_model_with_rates_of_its_own_is_not_given_others():
    with pytest.raises(UsageError, match="calibration=stacking"):
        Classifier(features=SMALL, calibration="none", class_rates="equal").fit(DATA)
