"""Links from the infinite HCRF's distributions over states, π, to the chain's weights, θ.

Each π has a column for each of the K represented states. `means` is each feature's mean over the training frames.
The last feature is the constant 1, so its row of πx is each state's share of the frames. All four may have
the subjects' plates in front.
"""

import torch
from torch import Tensor

from gesturezoo.models.chain import Weights


def log_link(pi_x: Tensor, pi_y: Tensor, pi_e: Tensor, means: Tensor) -> Weights:
    """Score a frame by how typical it is of a state, whatever the state's size: as Poisson counts at its rates."""
    # Each feature's mean within each state. The small terms give an almost empty state the overall means.
    rates = means[..., :-1, None] * (pi_x[..., :-1, :] + 1e-4) / (pi_x[..., -1:, :] + 1e-4) + 1e-3
    # A frame weighs as 8 counts or more, or a few channels could not tell states apart.
    sharpness = (8 / means[..., :-1].sum(-1).clamp(min=0.5)).clamp(min=1)[..., None, None]
    return Weights(
        x=sharpness * torch.cat([rates.log(), -rates.sum(-2, keepdim=True)], -2),
        y=0.1 * (pi_y / pi_y.mean(-2, keepdim=True)).log(),
        e=pi_e.log(),
    )


def linear_link(pi_x: Tensor, pi_y: Tensor, pi_e: Tensor, means: Tensor) -> Weights:
    """The paper's θ = Kπ − 1, with the features scaled by 5 and without the constant."""
    k = pi_x.shape[-1]
    x = torch.cat([5 * (k * pi_x[..., :-1, :] - 1), 0 * pi_x[..., -1:, :]], -2)
    return Weights(x=x, y=k * pi_y - 1, e=k * pi_e - 1)


LINKS = {"log": log_link, "linear": linear_link}
