"""The pooled Bayesian neural network: one set of weights for everyone."""

from collections.abc import Sequence

import pyro
import pyro.distributions as dist
from pyro import poutine

from gesturezoo.models.batch import Batch
from gesturezoo.models.network import layers, network


def bnn(batch: Batch, hidden: Sequence[int], weight_scale: float, fan_in: bool) -> None:
    """The baseline that ignores who made a gesture.

    W ~ Normal(0, weight_scale)
    y ~ Categorical(softmax(f(x; W)))
    """
    weights = {
        f"weight_{i}": pyro.sample(f"weight_{i}", dist.Normal(0.0, weight_scale * unit).expand(shape).to_event(2))
        for i, (shape, unit) in enumerate(layers(batch, hidden, fan_in))
    }
    logits = network(batch.x, weights)  # [1, examples, classes]
    with pyro.plate("examples", batch.n_examples, dim=-1), poutine.mask(mask=batch.mask):
        pyro.sample("label", dist.Categorical(logits=logits), obs=batch.y)
