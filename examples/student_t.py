"""The HBNN with heavy tails: a few of a subject's weights may stray far from the shared ones.

PYTHONPATH=examples gesturezoo --config-dir examples/conf model=student_t
"""

from collections.abc import Sequence

import pyro
import pyro.distributions as dist
from pyro import poutine

from gesturezoo.models.batch import Batch
from gesturezoo.models.network import layers, network


def hbnn(batch: Batch, hidden: Sequence[int], weight_scale: float, gamma_scale: float, fan_in: bool, df: float) -> None:
    layout = layers(batch, hidden, fan_in)
    shared = [
        pyro.sample(f"shared_{i}", dist.Normal(0.0, weight_scale * unit).expand(shape).to_event(2))
        for i, (shape, unit) in enumerate(layout)
    ]
    with pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2):
        gamma = pyro.sample("gamma", dist.HalfNormal(gamma_scale))[..., None, None]
        weights = {
            f"weight_{i}": pyro.sample(
                f"weight_{i}", dist.StudentT(df, shared[i], gamma * unit).to_event(2)
            )  # the edit
            for i, (_, unit) in enumerate(layout)
        }
        logits = network(batch.x, weights)
        with pyro.plate("examples", batch.n_examples, dim=-1), poutine.mask(mask=batch.mask):
            pyro.sample("label", dist.Categorical(logits=logits), obs=batch.y)
