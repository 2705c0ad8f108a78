import inspect
from dataclasses import replace
from functools import partial

import pyro
import pytest
import torch
from pyro import poutine

from gesturezoo.data.synthetic import two_hmms
from gesturezoo.inference.base import Who
from gesturezoo.models import hcrf
from gesturezoo.models.batch import Examples, Ragged
from gesturezoo.models.errors import ModelError
from tests.toys import part

SCHEME = part("inference", "lbfgs", iterations=60, restarts=1, progress=False)
LAST = "obs=batch.y)"


def edited(old="", new="", states=3, scale=1.0):
    source, namespace = inspect.getsource(hcrf), {}
    assert old in source
    exec(source.replace(old, new), namespace)
    return partial(namespace["hcrf"], states=states, scale=scale)


@pytest.fixture(scope="module")
def examples():
    x = Ragged.of([torch.tensor(frames).float() / 2 for frames in two_hmms(120, 30, 1, seed=0).sequences])
    return Examples(x, torch.arange(120) % 2, torch.zeros(120, dtype=torch.long), 1, 2)


@pytest.mark.slow
def test_the_mode_is_a_stationary_point_of_pyros_log_joint(examples):
    model = edited(scale=1.0)
    posterior = replace(SCHEME, iterations=500).fit(model, None, examples)
    sites = {name: value[0, 0].requires_grad_() for name, value in posterior.draws(1).items()}
    log_joint = poutine.trace(poutine.condition(model, sites)).get_trace(examples.batch()).log_prob_sum()
    assert -log_joint.item() == pytest.approx(posterior.diagnostics()["loss"][-1].item(), rel=1e-4)
    assert max(gradient.abs().max() for gradient in torch.autograd.grad(log_joint, list(sites.values()))) < 1
    assert sites["theta_e"].abs().max() > 0.3  # and not the saddle at zero


@pytest.mark.parametrize("states", [[1, 4], [4, 1]])
@pytest.mark.slow
def test_validation_chooses_the_states_that_can_see_order(examples, states):
    assert SCHEME.fit(edited(states=states), None, examples).metrics() == {"states": 4, "converged": 1}


@pytest.mark.slow
def test_a_constrained_prior_and_a_factor_take_effect(examples):
    positive = edited("dist.Normal(batch.x.frames.new_zeros(()), sigma)", "dist.LogNormal(0.0, sigma)")
    assert all((value > 0).all() for value in SCHEME.fit(positive, None, examples).draws(1).values())
    pulled = edited(LAST, LAST + '\n    pyro.factor("pull", -100 * (weights.y - 2).square().sum())')
    assert (SCHEME.fit(pulled, None, examples).draws(1)["theta_y"] - 2).abs().max() < 0.2


def test_an_edited_likelihood_makes_the_predictions(examples):
    doubting = edited("logits=log_z", "probs=0.2 + 0.6 * log_z.softmax(-1)")
    assert 0.7 < SCHEME.fit(doubting, None, examples).predict(examples.x, Who(None)).max() <= 0.8001


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("coin", 'pyro.sample("coin", dist.Bernoulli(0.5))'),
        ("gain", 'pyro.param("gain", log_z.new_ones(()))'),
        ("wall", 'pyro.factor("wall", (0 * weights.y.sum()).log())'),
    ],
)
def test_what_cannot_be_optimised_is_refused_by_name(examples, name, line):
    with pyro.get_param_store().scope(), pytest.raises(ModelError, match=f"'{name}'"):
        SCHEME.fit(edited(LAST, f"{LAST}\n    {line}"), None, examples)
