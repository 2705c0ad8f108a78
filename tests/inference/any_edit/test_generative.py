"""Edited models of the features: each scheme has the predictive that stock Pyro gives, or refuses."""

from dataclasses import replace
from functools import partial

import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine

from gesturezoo.inference.base import Who
from gesturezoo.models.batch import UNLABELLED, Examples
from tests import toys
from tests.inference.any_edit.grammar import DATA, Particles, edit_names, fit_or_refuse, one_edit_each
from tests.toys import further

GENERATIVE = {
    "likelihood": ["normal", "student"],
    "noise": ["fixed", "own"],
    "shift": ["full", "low rank"],
    "labels": ["even", "shares"],
    "days": ["alike", "sessions"],
}
POINTS = replace(
    DATA, x=torch.tensor([[-1.0, 0], [-0.6, -0.5], [-1.4, 0.3], [0.8, 1], [1.2, 0.2], [0.2, 0.9], [2, 1.5]])
)
OWN_X, OWN_Y = (
    torch.tensor([[0.4, 0.9], [2.2, 1.4], [2.6, 2.0], [0.0, 1.0]]),
    torch.tensor([0, 1, UNLABELLED, UNLABELLED]),
)
QUERIES = torch.tensor([[0.6, 0.8], [1.2, 1.0], [1.8, 1.4]])


def generative(edits, means):
    """Written to broadcast, so that stock Pyro can run it on many particles."""

    def vector(name, scale):
        return pyro.sample(name, dist.Normal(torch.zeros(2), scale).to_event(1))

    def model(batch):
        mean = pyro.sample("mean", means.to_event(2))
        with pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2):
            low_rank = edits["shift"] == "low rank"
            shift = (
                pyro.sample("shift", dist.Normal(0.0, 1.0))[..., None] * torch.ones(2)
                if low_rank
                else vector("shift", 1.0)
            )
            noise = pyro.sample("noise", dist.LogNormal(0.2, 0.3))[..., None] if edits["noise"] == "own" else 0.9
            shares = (
                pyro.sample("shares", dist.Dirichlet(torch.ones(2))) if edits["labels"] == "shares" else torch.ones(2)
            )
            if edits["days"] == "sessions":
                with pyro.plate("sessions", batch.n_sessions, dim=-1):
                    shift = shift + batch.by_session(vector("day", 0.5))
            with pyro.plate("examples", batch.n_examples, dim=-1), poutine.mask(mask=batch.mask):
                y = pyro.sample("label", dist.Categorical(shares), obs=batch.y)
                loc = torch.where(y[..., None] == 0, mean[..., 0, :], mean[..., 1, :]) + shift
                family = partial(dist.StudentT, 3.0) if edits["likelihood"] == "student" else dist.Normal
                pyro.sample("x", family(loc, noise).to_event(1), obs=batch.x)

    return model


def predictive_by_pyro(model, means, own_y, cut, outer=2000, inner=150):
    """p(class | query) for a third subject who gave `OWN_X`, by nested importance sampling from stock Pyro's prior.

    In the `cut` posterior, which is that of svi and nuts, those examples do not feed back into the shared means.
    """
    x = torch.cat([OWN_X, QUERIES])
    everyone = Examples(
        torch.cat([POINTS.x, x, x]),
        torch.cat([POINTS.y, torch.arange(2).repeat_interleave(len(x))]),
        torch.cat([POINTS.subject, torch.full((2 * len(x),), 2)]),
        3,
        2,
        torch.cat([POINTS.session, torch.zeros(2 * len(x), dtype=torch.long)]),
    ).batch()
    given = poutine.condition(model, {"mean": means.sample((outer, 1, 1, 1))})
    with pyro.plate("outer", outer, dim=-4), pyro.plate("inner", inner, dim=-3):
        trace = poutine.trace(given).get_trace(Particles(**vars(everyone)))
    trace.compute_log_prob()
    terms = trace.nodes["label"]["log_prob"] + trace.nodes["x"]["log_prob"]  # [outer, inner, subjects, examples]
    training = terms[:, :, :2].sum(3).logsumexp(1).sum(1)[:, None]
    own, queries = terms[:, :, 2].unflatten(2, (2, -1)).split([len(OWN_X), len(QUERIES)], 3)
    support = sum(own[..., row].logsumexp(2) if y == UNLABELLED else own[..., y, row] for row, y in enumerate(own_y))
    log_weight = training + (support.log_softmax(1) if cut else support)
    return (log_weight[..., None, None] + queries).logsumexp((0, 1)).softmax(0).T


def check_generative(edits, name, means, own_y, tolerance, **settings):
    model = generative(edits, means)
    taken = name != "effects" or (edits["likelihood"], edits["noise"], edits["shift"]) == ("normal", "fixed", "full")
    if (posterior := fit_or_refuse(name, model, POINTS, taken, **settings)) is None:
        return
    mine = posterior.personalize(toys.support(OWN_X[: len(own_y)], own_y), Who(2))
    expected = predictive_by_pyro(model, means, own_y, cut=name != "effects")
    error, unadapted = ((one.predict(QUERIES, Who(2)).mean(0) - expected).abs().max() for one in (mine, posterior))
    assert error < min(tolerance, unadapted / 2)


@pytest.mark.parametrize("edits", one_edit_each(GENERATIVE), ids=edit_names)
@pytest.mark.slow
def test_effects_has_the_predictive_that_pyro_gives_after_a_gaussian_edit_and_refuses_any_other(edits):
    check_generative(edits, "effects", dist.Normal(torch.zeros(2, 2), 1.0), OWN_Y[:2], 0.02)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["svi", "nuts"])
@pytest.mark.parametrize("seed", [0, further(1)])
def test_a_model_of_the_features_has_the_predictive_that_pyro_gives_it(seed, name):
    """Two seeds have every option of every slot. Two of the third subject's labels are summed out."""
    edits = {slot: options[(seed + index) % 2] for index, (slot, options) in enumerate(GENERATIVE.items())}
    spread = 1.0 if name == "nuts" else 0.2  # a guide's blocks are independent, which is right once the means are known
    means = dist.Normal(torch.tensor([[-0.7, -0.3], [0.7, 0.5]]), spread)
    settings = {"samples": 250, "max_depth": 3} if name == "nuts" else {"personalize_epochs": 400, "draws": 800}
    check_generative(edits, name, means, OWN_Y, 0.08, **settings)
