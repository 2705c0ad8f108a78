"""`to_arviz`, whose groups must hold the same draws."""

import numpy as np
import pytest
from scipy.special import log_softmax

from gesturezoo import Classifier
from gesturezoo.errors import DataError
from tests import toys

arviz = pytest.importorskip("arviz")
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:arviz")
X, Y, SUBJECTS = np.random.default_rng(0).normal(size=(30, 1, 2)), ["no", "yes", "maybe"] * 10, [*"ab"] * 15


@pytest.mark.parametrize(
    "inference",
    [
        {"name": "svi", "epochs": 3, "chains": 2},
        {"name": "laplace", "epochs": 3, "chains": 2},
        {"name": "nuts", "warmup": 5, "samples": 12, "max_depth": 2},
    ],
    ids=lambda inference: inference["name"],
)
@pytest.mark.slow
def test_the_likelihood_is_that_of_the_posteriors_own_draws(inference):
    data = (
        toys.vector_classifier(model="hbmr", inference=inference).fit(X, Y, SUBJECTS).to_arviz(X, Y, SUBJECTS, draws=6)
    )
    weight = data["posterior"]["weight"]
    assert weight.dims == ("chain", "draw", "subject", "weight_dim_1", "class_name") and weight.shape[:2] == (2, 6)
    assert list(weight["class_name"].values) == ["maybe", "no", "yes"]
    own = weight.sel(subject=SUBJECTS).values
    logits = np.einsum("ni,cdnik->cdnk", np.c_[X[:, 0], np.ones(30)], own)
    y = data["observed_data"]["label"].values
    assert list(weight["class_name"].values[y]) == Y and list(data["constant_data"]["subject_of"].values) == SUBJECTS
    expected = log_softmax(logits, -1)[:, :, np.arange(30), y]
    np.testing.assert_allclose(data["log_likelihood"]["label"], expected, atol=1e-4)
    assert data["posterior_predictive"]["label"].dims == ("chain", "draw", "sequence")


def test_sequences_without_a_subject_are_refused_unless_the_model_has_only_one():
    classifier = toys.vector_classifier(model="hbmr", inference={"name": "svi", "epochs": 1})
    with pytest.raises(DataError, match="needs each sequence's subject"):
        classifier.fit(X, Y, SUBJECTS).to_arviz(X, Y)
    assert set(classifier.fit(X, Y, "ann").to_arviz(X, Y, draws=2)["constant_data"]["subject_of"].values) == {"ann"}


def test_an_axis_is_named_by_what_it_follows_and_not_by_its_size():
    model, inference = {"name": "bnn", "hidden": [3]}, {"name": "svi", "epochs": 1}
    fitted = toys.vector_classifier(model=model, inference=inference).fit(X, Y, SUBJECTS)
    posterior = fitted.to_arviz(X, Y, draws=2)["posterior"]
    assert "class_name" not in posterior["weight_0"].dims and posterior["weight_1"].dims[-1] == "class_name"
    with pytest.raises(DataError, match="needs the labels"):
        fitted.to_arviz(X)


@pytest.mark.slow
def test_the_default_predicts_by_bayes_rule_in_each_draw_for_known_and_fresh_people():
    train, new = toys.gestures(), toys.gestures(["a", "stranger"], each=2, seed=1)
    data = Classifier(features={"name": "resample", "size": 16}).fit(train).to_arviz(new, draws=20)
    assert data["posterior"]["session_style"].dims == ("chain", "draw", "subject", "session", "class_name", "feature")
    right = data["posterior_predictive"]["label"] == data["observed_data"]["label"]
    assert right[..., :6].mean() > 0.9 and right.mean() > 0.7
