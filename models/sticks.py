"""The stick-breaking distribution."""

from typing import ClassVar

import torch
from pyro.distributions import TorchDistribution, constraints
from torch import Tensor

TINY = 1e-250  # the least weight that a model is given, so that it can take logarithms
LEAST_MEAN = 1e-6  # of a feature, as a concentration counts it: that of a constant channel is 0
ROUNDING = 1e-12  # the least remainder, which a sum near 1 cannot tell from none


def with_remainder(weights: Tensor) -> Tensor:
    """`[..., K]` weights, followed by what they leave of 1."""
    return torch.cat([weights, (1 - weights.sum(-1, keepdim=True)).clamp(min=ROUNDING)], -1)


class GEM(TorchDistribution):
    """The first `breaks` pieces of a stick broken at Beta(1, concentration), then what remains of it. In float64."""

    arg_constraints: ClassVar = {"concentration": constraints.positive}  # type: ignore[misc]
    support = constraints.simplex

    def __init__(self, concentration: Tensor, breaks: int) -> None:
        self.concentration = torch.as_tensor(concentration).double()
        super().__init__(self.concentration.shape, torch.Size([breaks + 1]))

    @property
    def mean(self) -> Tensor:
        kept = (self.concentration / (1 + self.concentration))[..., None]
        left = kept ** torch.arange(self.event_shape[0])
        return torch.cat([left[..., :-1] * (1 - kept), left[..., -1:]], -1)

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:  # type: ignore[override]
        shape = (*sample_shape, *self.batch_shape, self.event_shape[0] - 1)
        kept = -self.concentration.new_empty(shape).exponential_() / self.concentration[..., None]  # log(1 − v)
        left = torch.nn.functional.pad(kept.cumsum(-1), (1, 0)).exp()
        return (left * torch.nn.functional.pad(-kept.expm1(), (0, 1), value=1.0)).clamp(min=TINY)

    def log_prob(self, value: Tensor) -> Tensor:
        left = value.flip(-1).cumsum(-1).flip(-1).log()  # the stick before each break, then the remainder
        breaks = value.shape[-1] - 1
        return breaks * self.concentration.log() + (self.concentration - 1) * left[..., -1] - left[..., :-1].sum(-1)
