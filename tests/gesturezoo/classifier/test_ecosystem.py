"""The Classifier among threads and under scikit-learn's own checks."""

import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.utils import estimator_checks, get_tags

from gesturezoo import Classifier
from gesturezoo.models.hbnn import hbnn
from tests import toys

DATA = toys.gestures()


@pytest.mark.parametrize("classifier", [Classifier(), toys.quick()], ids=["default", "hbnn"])
@pytest.mark.slow
def test_threads_get_the_answers_that_one_would(classifier):
    fitted = classifier.fit(DATA)
    asked = [([DATA.sequences[row]], ["a", "stranger", None][row % 3]) for row in range(24)]
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda given: fitted.predict_proba(*given), asked))
    assert np.array_equal(together, [fitted.predict_proba(*given) for given in asked])


def test_the_tags_tell_the_truth():
    tags = get_tags(Classifier())
    assert (tags.input_tags.two_d_array, tags.input_tags.three_d_array, tags.input_tags.allow_nan) == (
        False,
        True,
        False,
    )
    assert tags.estimator_type == "classifier" and tags.target_tags.required


@pytest.mark.parametrize(
    "name",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_mixin_order",
        "check_no_attributes_set_in_init",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_estimators_unfitted",
    ],
)
def test_scikit_learns_checks_that_need_no_table_of_features(name):
    assert getattr(estimator_checks, name)("Classifier", Classifier()) is None


def test_a_bare_function_says_what_it_borrows(caplog):
    def mine(batch, hidden, weight_scale, gamma_scale, fan_in=True):
        hbnn(batch, hidden, weight_scale, gamma_scale, fan_in)

    with caplog.at_level(logging.WARNING):
        Classifier(model=mine, inference=toys.QUICK["inference"] | {"epochs": 1}).fit(DATA)
    [line] = [message for message in caplog.messages if "borrows" in message]
    assert all(part in line for part in ("hidden=[", "gamma_scale=", "features=", "conf/model/hbnn.yaml"))
    assert "fan_in" not in line and "inference=" not in line


@pytest.mark.slow
def test_the_log_likelihood_averages_to_the_prediction():
    fitted, subjects = toys.quick().fit(DATA), ["a", None, "stranger"] * 3
    few = DATA.take(range(9))
    draws = fitted.log_likelihood(few.sequences, few.labels, subjects)
    given = fitted.predict_proba(few.sequences, subjects)[few.labels[:, None] == fitted.classes_]
    assert draws.shape == (1, 16, 9)
    np.testing.assert_allclose(np.exp(draws).mean((0, 1)), given, rtol=1e-6)
