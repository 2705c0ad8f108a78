"""Models drawn from a grammar of edits: each scheme agrees with stock Pyro, or refuses by the name of a site."""

import random
from dataclasses import fields, replace
from functools import partial

import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.ops.stats import effective_sample_size

from gesturezoo.inference.base import Who
from gesturezoo.models import ihcrf
from gesturezoo.models.batch import UNLABELLED, Batch, Examples, Ragged
from gesturezoo.models.chain import Weights, log_partition
from gesturezoo.models.constants import statistic
from gesturezoo.models.errors import ModelError
from gesturezoo.models.network import linear
from gesturezoo.models.one_hot import OneHotNormal
from gesturezoo.models.sticks import GEM
from tests import toys

GRAMMAR = {
    "shared": ["normal", "shifted", "student", "mixture", "factor"],
    "spread": ["fixed", "shared", "own"],
    "own": ["normal", "laplace", "factor", "covariate"],
    "extra": ["none", "sessions", "scaled", "no mask", "statistic"],
}
FAULTS = {"batch mean": "label", "own param": "bias", "index": "label", "discrete": "coin", "per example": "jitter"}
PLAIN = {slot: options[0] for slot, options in GRAMMAR.items()} | {"fault": None}
GUIDES = ["local_reparam", "mean_field", "auto_normal"]
SHIFT = {"a": 1.0, "b": -1.0, "new": 1.5}
DATA = Examples(
    x=torch.tensor([[1.0], [0.6], [1.4], [0.8], [1.2], [0.2], [1.5]]),
    y=torch.tensor([0, 0, 0, 1, 1, 1, 1]),
    subject=torch.tensor([0, 0, 0, 0, 0, 0, 1]),
    n_subjects=2,
    n_classes=2,
    session=torch.tensor([0, 0, 0, 1, 1, 1, 0]),
    names=("a", "b"),
)


def drawn(seed):
    """Five seeds in a row have every option of every slot."""
    order = {slot: random.Random(f"{slot}{seed // 5}").sample(each, len(each)) for slot, each in GRAMMAR.items()}
    return PLAIN | {slot: options[seed % len(options)] for slot, options in order.items()}


def shared_site(kind, name, shape):
    zero = torch.zeros(shape)
    halves = dist.Normal(torch.stack([zero - 1.0, zero - 0.3]), 0.6).to_event(2)
    prior = {
        "normal": dist.Normal(zero, 1.0).to_event(2),
        "shifted": dist.Normal(zero + 1.5, 0.5).to_event(2),
        "student": dist.StudentT(6.0, zero - 1, 0.5).to_event(2),
        "mixture": dist.MixtureSameFamily(dist.Categorical(torch.ones(2)), halves),
        "factor": dist.Normal(zero, 1.5).to_event(2),
    }[kind]
    value = pyro.sample(name, prior)
    if kind == "factor":
        pyro.factor("on_shared", -2 * (value - 1.5).square().sum((-1, -2)))
    return value


def inputs(edits, x, real):
    if edits["extra"] == "statistic":
        return x / statistic("size", lambda: 2 * real().mean())
    return x - real().mean() if edits["fault"] == "batch mean" else x


def observe(edits, batch, label, scores):
    if edits["fault"] == "own param":
        scores = scores + pyro.param("bias", torch.zeros(batch.n_subjects, 1, 2))[batch.subjects]
    if edits["fault"] == "index":
        scores = scores * (1 + batch.subjects[:, None, None])
    if edits["fault"] == "discrete":
        pyro.sample("coin", dist.Bernoulli(0.5))
    mask = poutine.mask(mask=True if edits["extra"] == "no mask" else batch.mask)
    with pyro.plate("examples", batch.n_examples, dim=-1):
        if edits["fault"] == "per example":
            pyro.sample("jitter", dist.Normal(0.0, 1.0))
        with mask, poutine.scale(scale=3.0 if edits["extra"] == "scaled" else 1.0):
            pyro.sample("label", label(scores), obs=batch.y)


def ridge(edits):
    def model(batch):
        shared = shared_site(edits["shared"], "shared", (1, 2))
        spread = dist.LogNormal(-0.5, 0.2)
        gamma = pyro.sample("gamma", spread)[..., None, None] if edits["spread"] == "shared" else 0.8
        x = inputs(edits, batch.x, lambda: batch.x[batch.mask])
        with pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2):
            gamma = pyro.sample("gamma", spread)[..., None, None] if edits["spread"] == "own" else gamma
            if edits["own"] == "covariate":
                shared = shared + torch.tensor([SHIFT[name] for name in batch.names]).view(-1, 1, 1, 1)
            family = dist.Laplace if edits["own"] == "laplace" else dist.Normal
            weight = pyro.sample("weight", family(shared, gamma).to_event(2))
            if edits["own"] == "factor":  # its normaliser is constant, so a subject without data tells nothing
                pyro.factor("on_own", -((weight - shared) / gamma - 1.5).square().sum((-1, -2)) / 2)
            scores = linear("weight", x, weight)
            if edits["extra"] == "sessions":
                with pyro.plate("sessions", batch.n_sessions, dim=-1):
                    scores = scores + batch.by_session(pyro.sample("day", dist.Normal(0.0, 1.0).expand([2]).to_event()))
            observe(edits, batch, lambda loc: OneHotNormal(loc, 1.5, sharpness=2.0), scores)

    return model


class Particles(Batch):
    def by_session(self, value):
        return value.take_along_dim(self.session[(None,) * (value.dim() - 3)][..., None], -2)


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


def scheme(name, **changes):
    settings = {
        "svi": {"kl_weight": 1.0, "fewest_steps": 360, "learning_rate": 0.06},
        "nuts": {"chains": 1, "warmup": 40, "samples": 110, "max_depth": 4},
        "lbfgs": {"restarts": 1, "iterations": 200},
        "beam": {"chains": 1, "warmup": 1, "samples": 2, "initial_states": 2},
    }
    return toys.part("inference", name, **settings[name] | changes | {"progress": False} if name in settings else {})


@pytest.fixture(autouse=True)
def own_parameters():
    with pyro.get_param_store().scope():
        yield


def fit_or_refuse(name, model, data, taken, guide="local_reparam", **settings):
    """The posterior if the scheme is to have `taken` the model. If not, it must refuse, and name one of its sites."""
    guide = toys.part("guide", guide) if name == "svi" else None
    if taken:
        return scheme(name, **settings).fit(model, guide, data)
    sites = "|".join(poutine.trace(model).get_trace(data.batch()).nodes)
    with pytest.raises(ModelError, match=f"site '({sites})'.*use inference=svi"):
        scheme(name).fit(model, guide, data)
    return None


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


def one_edit_each(grammar):
    plain = {slot: options[0] for slot, options in grammar.items()}
    return [plain, *(plain | {slot: option} for slot, options in grammar.items() for option in options[1:])]


def edit_names(edits):
    return "-".join(map(str, edits.values()))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["svi", "nuts"])
@pytest.mark.parametrize("seed", range(3))
def test_a_hierarchy_has_the_posterior_that_pyro_gives_it(seed, name):
    check_ridge(drawn(seed), name, GUIDES[seed % 3])


@pytest.mark.parametrize("edits", [*one_edit_each(GRAMMAR), {"spread": "shared", "extra": "statistic"}], ids=edit_names)
def test_exact_has_that_posterior_after_a_gaussian_edit_and_refuses_any_other(edits):
    check_ridge(PLAIN | edits, "exact", None)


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
@pytest.mark.parametrize("seed", range(2))
def test_a_model_of_the_features_has_the_predictive_that_pyro_gives_it(seed, name):
    """Two seeds have every option of every slot. Two of the third subject's labels are summed out."""
    edits = {slot: options[(seed + index) % 2] for index, (slot, options) in enumerate(GENERATIVE.items())}
    spread = 1.0 if name == "nuts" else 0.2  # a guide's blocks are independent, which is right once the means are known
    means = dist.Normal(torch.tensor([[-0.7, -0.3], [0.7, 0.5]]), spread)
    settings = {"samples": 250, "max_depth": 3} if name == "nuts" else {"personalize_epochs": 400, "draws": 800}
    check_generative(edits, name, means, OWN_Y, 0.08, **settings)


def chain(edits):
    def model(batch):
        x = shared_site(edits["shared"], "theta_x", (1, 2))
        y = pyro.sample("theta_y", dist.Normal(0.0, 1.0).expand([2, 2]).to_event(2))
        f = replace(batch.x, frames=inputs(edits, batch.x.frames, batch.x.packed))
        scores = log_partition(f, Weights(x, y, torch.zeros(2, 3, 2)))
        observe(edits, batch, lambda logits: dist.Categorical(logits=logits), scores)

    return model


FRAMES = replace(DATA, x=Ragged.of([torch.stack([x, 2 * x - y]) for x, y in zip(DATA.x, DATA.y, strict=True)]))


@pytest.mark.parametrize("seed", range(5))
def test_a_chain_is_at_the_mode_that_pyro_gives_it(seed):
    model = chain(drawn(seed))
    sites = {name: v[0, 0].requires_grad_() for name, v in scheme("lbfgs").fit(model, None, FRAMES).draws(1).items()}
    log_joint = poutine.trace(poutine.condition(model, sites)).get_trace(FRAMES.pooled().batch()).log_prob_sum()
    assert max(gradient.abs().max() for gradient in torch.autograd.grad(log_joint, list(sites.values()))) < 0.02


@pytest.mark.slow
@pytest.mark.parametrize("prior", [dist.Gamma(2.0, 2.0), dist.LogNormal(0.5, 0.5)], ids=["gamma", "log-normal"])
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


@pytest.mark.parametrize("name", ["beam", "effects"])
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.slow
def test_a_scheme_for_one_family_refuses_an_added_site_or_finds_its_mode(seed, name):
    edits = drawn(seed)
    family = toys.part("model", "ihcrf", max_states=3) if name == "beam" else toys.part("model", "hgauss")

    def model(batch):
        shared_site(edits["shared"], "added", (1, 2))
        family(batch)

    data = FRAMES if name == "beam" else toys.examples((9, 9, 9), features=4)
    if name == "beam" or edits["shared"] == "factor":
        with pytest.raises(ModelError, match=r"site '(added|on_shared)'"):
            scheme(name).fit(model, None, data)
    else:
        mode = {"normal": 0.0, "shifted": 1.5, "student": -1.0, "mixture": -0.65}[edits["shared"]]
        assert (scheme(name).fit(model, None, data).draws(1)["added"] - mode).abs().max() < 0.1


@pytest.mark.parametrize("name", ["svi", "nuts", "exact", "lbfgs"])
@pytest.mark.parametrize(("seed", "fault"), list(enumerate(FAULTS)))
def test_a_fault_is_refused_among_any_other_edits(seed, fault, name):
    edits = drawn(seed) | {"fault": fault} | ({"extra": "none"} if fault == "batch mean" else {})
    if name == "lbfgs" and fault == "index":
        pytest.skip("a pooled model has one subject")
    model, data = (chain(edits), FRAMES) if name == "lbfgs" else (ridge(edits), DATA)
    with pytest.raises(ModelError, match=f"'{FAULTS[fault]}'"):
        scheme(name).fit(model, toys.part("guide", "local_reparam"), data)
