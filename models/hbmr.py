"""Hierarchical Bayesian multinomial regression: the HBNN without a hidden layer."""

import pyro
import pyro.distributions as dist
from pyro import poutine

from gesturezoo.models.batch import Batch
from gesturezoo.models.network import layers, network


def hbmr(batch: Batch, weight_scale: float, gamma_scale: float, fan_in: bool) -> None:
    """Each subject g has a linear classifier of their own, scattered by γg around a shared one.

    W0 ~ Normal(0, weight_scale)
    γg ~ HalfNormal(gamma_scale)
    Wg ~ Normal(W0, γg)
    y  ~ Categorical(softmax(x Wg))
    """
    [(shape, unit)] = layers(batch, [], fan_in)
    shared = pyro.sample("shared", dist.Normal(0.0, weight_scale * unit).expand(shape).to_event(2))
    with pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2):
        gamma = pyro.sample("gamma", dist.HalfNormal(gamma_scale))
        weight = pyro.sample("weight", dist.Normal(shared, gamma[..., None, None] * unit).to_event(2))
        logits = network(batch.x, {"weight": weight})  # [subjects, examples, classes]
        with pyro.plate("examples", batch.n_examples, dim=-1), poutine.mask(mask=batch.mask):
            pyro.sample("label", dist.Categorical(logits=logits), obs=batch.y)
