"""Edited chain models have the posterior that stock Pyro gives them."""

from functools import partial

import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.ops.stats import effective_sample_size

from gesturezoo.models import ihcrf
from gesturezoo.models.sticks import GEM
from tests import toys
from tests.inference.any_edit.grammar import FRAMES, chain, drawn, scheme
from tests.toys import further


@pytest.mark.parametrize("seed", range(5))
def test_a_chain_is_at_the_mode_that_pyro_gives_it(seed):
    model = chain(drawn(seed))
    sites = {name: v[0, 0].requires_grad_() for name, v in scheme("lbfgs").fit(model, None, FRAMES).draws(1).items()}
    log_joint = poutine.trace(poutine.condition(model, sites)).get_trace(FRAMES.pooled().batch()).log_prob_sum()
    assert max(gradient.abs().max() for gradient in torch.autograd.grad(log_joint, list(sites.values()))) < 0.02


@pytest.mark.slow
@pytest.mark.parametrize(
    "prior", [dist.Gamma(2.0, 2.0), further(dist.LogNormal(0.5, 0.5))], ids=["gamma", "log-normal"]
)
def test_beam_has_the_concentrations_that_pyro_gives_a_chain_of_one_state(prior):
    """Every path is then known: all of a class's frames have drawn the same state, whichever of the sticks that is."""
    model = toys.edited(ihcrf, ("dist.Gamma(2.0, 2.0)", "prior"))
    model.func.__globals__["prior"] = prior
    beam = toys.part("inference", "beam", chains=1, warmup=5, samples=600, initial_states=1, progress=False)
    draws = beam.fit(partial(model, max_states=1), None, FRAMES).draws(600)
    gamma, alpha = prior.sample((2, 40_000)).double()
    pi = dist.Dirichlet(alpha[:, None] * GEM(gamma, 40).sample()).sample((2,))[..., :-1]
    weight = (pi ** (2 * FRAMES.y.bincount())[:, None, None]).prod(0).sum(-1)
    for name, values in (("gamma_y", gamma), ("alpha_y", alpha)):
        expected, found = (weight * values).sum() / weight.sum(), draws[name]
        assert abs(found.mean() - expected) < 4 * found.std() / effective_sample_size(found).sqrt()
    assert draws["gamma_y"].mean() < 0.8 * prior.mean
