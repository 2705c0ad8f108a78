"""A grammar of edits, from which the tests beside it draw their models."""

import random
from dataclasses import replace

import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine

from gesturezoo.models.batch import Batch, Examples, Ragged
from gesturezoo.models.chain import Weights, log_partition
from gesturezoo.models.constants import statistic
from gesturezoo.models.errors import ModelError
from gesturezoo.models.network import linear
from gesturezoo.models.one_hot import OneHotNormal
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


def scheme(name, **changes):
    settings = {
        "svi": {"kl_weight": 1.0, "fewest_steps": 360, "learning_rate": 0.06},
        "nuts": {"chains": 1, "warmup": 40, "samples": 110, "max_depth": 4},
        "lbfgs": {"restarts": 1, "iterations": 200},
        "beam": {"chains": 1, "warmup": 1, "samples": 2, "initial_states": 2},
    }
    return toys.part("inference", name, **settings[name] | changes | {"progress": False} if name in settings else {})


def fit_or_refuse(name, model, data, taken, guide="local_reparam", **settings):
    """The posterior if the scheme is to have `taken` the model. If not, it must refuse, and name one of its sites."""
    guide = toys.part("guide", guide) if name == "svi" else None
    if taken:
        return scheme(name, **settings).fit(model, guide, data)
    sites = "|".join(poutine.trace(model).get_trace(data.batch()).nodes)
    with pytest.raises(ModelError, match=f"site '({sites})'.*use inference=svi"):
        scheme(name).fit(model, guide, data)
    return None


def one_edit_each(grammar):
    plain = {slot: options[0] for slot, options in grammar.items()}
    return [plain, *(plain | {slot: option} for slot, options in grammar.items() for option in options[1:])]


def edit_names(edits):
    return "-".join(map(str, edits.values()))


def chain(edits):
    def model(batch):
        x = shared_site(edits["shared"], "theta_x", (1, 2))
        y = pyro.sample("theta_y", dist.Normal(0.0, 1.0).expand([2, 2]).to_event(2))
        f = replace(batch.x, frames=inputs(edits, batch.x.frames, batch.x.packed))
        scores = log_partition(f, Weights(x, y, torch.zeros(2, 3, 2)))
        observe(edits, batch, lambda logits: dist.Categorical(logits=logits), scores)

    return model


FRAMES = replace(DATA, x=Ragged.of([torch.stack([x, 2 * x - y]) for x, y in zip(DATA.x, DATA.y, strict=True)]))
