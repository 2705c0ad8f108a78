"""Edited hierarchies: each scheme has the posterior that stock Pyro gives, or refuses by the name of a site."""

from dataclasses import fields, replace

import pyro
import pytest
import torch
from pyro import poutine
from pyro.ops.stats import effective_sample_size

from gesturezoo.inference.base import Who
from tests import toys
from tests.inference.any_edit.grammar import (
    DATA,
    GRAMMAR,
    GUIDES,
    PLAIN,
    SHIFT,
    Particles,
    drawn,
    edit_names,
    fit_or_refuse,
    one_edit_each,
    ridge,
)
from tests.toys import further


def importance_sampled(model, particles=60_000):
    """The mean and deviation of the weights of both subjects and a fresh one, weighting stock Pyro's prior draws."""
    batch = DATA.batch()
    three = {name: getattr(batch, name)[[0, 1, 1]] for name in ("x", "y", "mask", "session")}
    batch = replace(batch, subjects=torch.arange(3), n_subjects=3, names=tuple(SHIFT), **three)
    batch.mask[2] = False
    with pyro.plate("particles", particles, dim=-3):
        trace = poutine.trace(model).get_trace(Particles(*(getattr(batch, field.name) for field in fields(batch))))
    trace.compute_log_prob()
    terms = [trace.nodes[name]["log_prob"] * (batch.mask if name == "label" else 1) for name in trace.observation_nodes]
    shares = sum(term.sum((1, 2)) for term in terms).softmax(0)[:, None, None]
    weight = trace.nodes["weight"]["value"].reshape(particles, 3, 2)
    mean = (shares * weight).sum(0)
    return mean, (shares * (weight - mean).square()).sum(0).sqrt()


def check_ridge(edits, name, guide):
    model = ridge(edits)
    gaussian = edits["shared"] == edits["own"] == "normal" and edits["spread"] != "own"
    taken = name != "exact" or (gaussian and edits["extra"] in ("none", "statistic", "no mask"))
    if (posterior := fit_or_refuse(name, model, DATA, taken, guide)) is None:
        return
    draws = posterior.personalize(toys.support(DATA.x[:0], DATA.y[:0]), Who(2, name="new")).draws(110)
    if name == "exact" and "gamma" in draws:  # which takes one value of each scale
        model = poutine.do(model, {"gamma": draws["gamma"][0, 0]})
    (mean, deviation), weight = importance_sampled(model), draws["weight"].reshape(-1, 3, 2)
    slowest = min(effective_sample_size(draws[site]).min() for site in ("shared", "weight"))
    error = 4 / slowest.clamp(25, 110).sqrt()  # in deviations
    allowed = error + (0.15 if name == "svi" else 0)  # for a Gaussian in place of the posterior
    assert ((weight.mean(0) - mean).abs() < allowed * deviation).all()
    assert 0.65 < (weight.std(0) / deviation)[2].mean() < 1.35


@pytest.mark.slow
@pytest.mark.parametrize("name", ["svi", "nuts"])
@pytest.mark.parametrize("seed", [0, further(1), further(2)])
def test_a_hierarchy_has_the_posterior_that_pyro_gives_it(seed, name):
    check_ridge(drawn(seed), name, GUIDES[seed % 3])


@pytest.mark.parametrize("edits", [*one_edit_each(GRAMMAR), {"spread": "shared", "extra": "statistic"}], ids=edit_names)
def test_exact_has_that_posterior_after_a_gaussian_edit_and_refuses_any_other(edits):
    check_ridge(PLAIN | edits, "exact", None)
