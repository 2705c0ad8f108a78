"""The hierarchical Bayesian neural network of Joshi, Ghosh, Betke, Sclaroff and Pfister (CVPR 2017)."""

from collections.abc import Sequence

import pyro
import pyro.distributions as dist
from pyro import poutine

from gesturezoo.models.batch import Batch
from gesturezoo.models.network import layers, network


def hbnn(batch: Batch, hidden: Sequence[int], weight_scale: float, gamma_scale: float, fan_in: bool) -> None:
    """Each subject g has a network of their own, scattered by γg around a shared one.

    W0 ~ Normal(0, weight_scale)
    γg ~ HalfNormal(gamma_scale)
    Wg ~ Normal(W0, γg)
    y  ~ Categorical(softmax(f(x; Wg)))

    With `fan_in`, the scales of W0 and Wg are divided by the square root of the layer's number of inputs.
    """
    layout = layers(batch, hidden, fan_in)
    shared = [
        pyro.sample(f"shared_{i}", dist.Normal(0.0, weight_scale * unit).expand(shape).to_event(2))
        for i, (shape, unit) in enumerate(layout)
    ]
    with pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2):
        gamma = pyro.sample("gamma", dist.HalfNormal(gamma_scale))[..., None, None]  # [subjects, 1, 1, 1]
        weights = {
            f"weight_{i}": pyro.sample(f"weight_{i}", dist.Normal(shared[i], gamma * unit).to_event(2))
            for i, (_, unit) in enumerate(layout)
        }
        logits = network(batch.x, weights)  # [subjects, examples, classes]
        with pyro.plate("examples", batch.n_examples, dim=-1), poutine.mask(mask=batch.mask):
            pyro.sample("label", dist.Categorical(logits=logits), obs=batch.y)
