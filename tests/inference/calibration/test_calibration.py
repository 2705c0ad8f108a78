"""Calibration as one stage: each option on invented predictions whose right answer is known, and on any model."""

import numpy as np
import pytest
import torch
from pyro.distributions import Categorical, MultivariateStudentT

from gesturezoo import Classifier, load
from gesturezoo.inference.calibration.base import HeldOut
from gesturezoo.inference.effects.predictive import Predictive
from gesturezoo.inference.terms import ClassTerms
from tests import toys
from tests.toys import further

LONG = toys.QUICK["inference"] | {"epochs": 60, "personalize_epochs": 5}


def overconfident(factor, n=3000):
    """Predictions whose logits are `factor` times those that the labels were drawn from."""
    logits = 2 * torch.randn(n, 3)
    return [HeldOut(ClassTerms.of_probs((factor * logits).softmax(-1)[None]), Categorical(logits=logits).sample())]


@pytest.mark.parametrize("factor", [0.5, 4.0])
def test_temperature_scaling_undoes_a_known_factor(factor):
    state = toys.part("calibration", "temperature").fit(overconfident(factor), people=30)
    assert float(state["inverse_temperature"]) == pytest.approx(1 / factor, rel=0.1)


def test_predictions_in_sample_leave_the_prior_as_it_is():
    state = toys.part("calibration", "temperature", inverse_temperature=[0.3, 1.0]).fit(overconfident(0.5), people=0)
    assert float(state["inverse_temperature"]) == pytest.approx(0.3, rel=0.02)


def test_stacking_is_the_rule_that_its_docstring_states():
    mean, variance, x = 3 * torch.eye(3, 5).double(), 0.5 + torch.rand(3, 5).double(), 2 * torch.randn(4, 5).double()
    shares, novelty = torch.tensor([0.8, 0.1, 0.1]), torch.tensor(0.5)
    terms = Predictive(mean, 0 * variance, variance, shares, novelty, torch.zeros(1, 3), 3).terms(x)
    state = {"score_weight": 0.6, "component_weight": 0.2, "margin_weight": 2.0, "odds_df": 4.0}
    state |= {"path_weight": 1.5, "vigour_weight": 3.0}
    terms = terms._replace(similarity=-torch.rand(4, 3, 2), offsets=torch.tensor([0.0, 2.0, 0.0]))

    def t(block):
        return MultivariateStudentT(10.0, mean[:, block], variance[:, block].sqrt().diag_embed()).log_prob(
            x[:, None, block]
        )

    margin = (x[:, :3] - x[:, :3].amax(1, keepdim=True)) / 3
    logits = 0.6 * t(slice(3)) + 0.2 * t(slice(3, 5)) + 2.0 * 0.5 * margin
    logits += 1.5 * terms.similarity[..., 0] + 3.0 * terms.similarity[..., 1] + terms.offsets
    odds = (1 + (logits.amax(1, keepdim=True) - logits) / 4) ** -4
    found = toys.part("calibration", "stacking").probs({name: torch.tensor(v) for name, v in state.items()}, terms)
    torch.testing.assert_close(found[0], (odds / odds.sum(1, keepdim=True)).float())


def test_the_predictive_of_draws_is_a_ratio_of_expectations():
    joint = torch.rand(5, 4, 3).double() ** 4
    probs = ClassTerms.of_densities(torch.zeros(5, 1, 3), joint.log()).posterior_predictive()
    torch.testing.assert_close(probs, (joint / joint.mean(0).sum(-1, keepdim=True)).float())


@pytest.mark.slow
def test_labels_that_are_noise_get_flat_odds():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(360, 1, 30)), rng.integers(3, size=360)
    fitted = toys.vector_classifier().fit(x[:240], y[:240], np.arange(240) % 6)
    assert fitted.predict_proba(x[240:], "new").max(1).mean() < 0.45


@pytest.mark.slow
@pytest.mark.parametrize("calibration", ["temperature", further("stacking")])
def test_it_mends_an_overconfident_network_and_is_saved_with_it(calibration, tmp_path):
    train, new = toys.gestures("abcdefgh", noise=2.0), toys.gestures("wxyz", noise=2.0, seed=1)
    plain, mended = (
        toys.quick(guide="map", calibration=name, inference=LONG).fit(train) for name in ("none", calibration)
    )

    def loss(classifier):
        return -np.log(classifier.predict_proba(new)[new.labels[:, None] == classifier.classes_]).mean()

    assert loss(mended) < 0.9 * loss(plain)
    assert mended.metrics_["inverse_temperature"] < 1
    assert np.array_equal(mended.posterior(1)["shared_0"], plain.posterior(1)["shared_0"])
    mended.save(tmp_path / "model.h5")
    assert np.array_equal(load(tmp_path / "model.h5").predict_proba(new), mended.predict_proba(new))


@pytest.mark.slow
def test_a_narrow_prior_fixes_a_parameter():
    fitted = Classifier(features="resample", calibration={"name": "stacking", "margin_weight": [0.01, 0.001]})
    assert fitted.fit(toys.gestures()).metrics_["margin_weight"] == pytest.approx(0.01, rel=0.01)


def test_a_density_in_one_block_is_stacked_without_templates():
    [(terms, y)] = overconfident(2.0, n=100)
    state = toys.part("calibration", "stacking").fit([HeldOut(terms._replace(similarity=-torch.rand(100, 3, 2)), y)], 3)
    assert set(state) == {"inverse_temperature", "odds_df"}
