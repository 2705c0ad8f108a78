"""The HBNN with a γ for each layer of each subject, which shows where in the network people differ.

PYTHONPATH=examples gesturezoo --config-dir examples/conf model=gamma_per_layer
"""

from collections.abc import Sequence

import pyro
import pyro.distributions as dist
from pyro import poutine

from gesturezoo.models.batch import Batch
from gesturezoo.models.network import layers, network


def hbnn(batch: Batch, hidden: Sequence[int], weight_scale: float, gamma_scale: float, fan_in: bool) -> None:
    subjects = pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2)
    weights = {}
    for i, (shape, unit) in enumerate(layers(batch, hidden, fan_in)):
        shared = pyro.sample(f"shared_{i}", dist.Normal(0.0, weight_scale * unit).expand(shape).to_event(2))
        with subjects:
            gamma = pyro.sample(f"gamma_{i}", dist.HalfNormal(gamma_scale))[..., None, None]  # the edit
            weights[f"weight_{i}"] = pyro.sample(f"weight_{i}", dist.Normal(shared, gamma * unit).to_event(2))
    logits = network(batch.x, weights)
    with subjects, pyro.plate("examples", batch.n_examples, dim=-1), poutine.mask(mask=batch.mask):
        pyro.sample("label", dist.Categorical(logits=logits), obs=batch.y)
