"""The finite hidden conditional random field of Quattoni, Wang, Morency, Collins and Darrell."""

from collections.abc import Sequence

import pyro
import pyro.distributions as dist
from pyro import poutine

from gesturezoo.models.batch import Batch
from gesturezoo.models.chain import Weights, log_partition
from gesturezoo.models.constants import choice
from gesturezoo.models.errors import ModelError


def hcrf(batch: Batch, *, states: int | Sequence[int], scale: float | Sequence[float]) -> None:
    """θ ~ Normal(0, scale), and p(y | X) ∝ Z_y(X, θ) over a fixed number of states."""
    k, sigma = choice("states", states), choice("scale", scale)
    if not isinstance(k, int) or k < 1:
        raise ModelError(f"model.states must be a positive integer or a list of them, not {states!r}")
    if not isinstance(sigma, int | float) or not sigma > 0:
        raise ModelError(f"model.scale must be a positive number or a list of them, not {scale!r}")

    prior = dist.Normal(batch.x.frames.new_zeros(()), sigma)
    weights = Weights(
        x=pyro.sample("theta_x", prior.expand([batch.n_features, k]).to_event()),
        y=pyro.sample("theta_y", prior.expand([batch.n_classes, k]).to_event()),
        e=pyro.sample("theta_e", prior.expand([batch.n_classes, k + 1, k]).to_event()),
    )
    log_z = log_partition(batch.x, weights)
    with pyro.plate("examples", batch.n_examples, dim=-1), poutine.mask(mask=batch.mask):
        pyro.sample("label", dist.Categorical(logits=log_z), obs=batch.y)
