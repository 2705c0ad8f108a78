"""A Gaussian likelihood for class labels."""

import math
from typing import Any, ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints
from torch.nn.functional import one_hot


class OneHotNormal(dist.TorchDistribution):
    """A class index, scored by the density of its one-hot vector under Normal(`loc` [..., classes], `scale`).

    A softmax learns almost nothing from an example that it already gets right. This learns from all of them. But its
    densities are overconfident as class probabilities, so with a `sharpness` those are softmax(sharpness · loc).
    """

    arg_constraints: ClassVar[dict[str, Any]] = {"loc": constraints.real, "scale": constraints.positive}  # type: ignore[misc]

    def __init__(
        self, loc: Tensor, scale: Tensor | float, validate_args: bool | None = None, *, sharpness: Any = None
    ) -> None:
        self.loc, self.scale = torch.distributions.utils.broadcast_all(loc, scale)
        self.sharpness = sharpness
        super().__init__(self.loc.shape[:-1], validate_args=validate_args)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.loc.shape[-1] - 1)

    @property
    def class_logits(self) -> Tensor | None:
        return None if self.sharpness is None else self.sharpness * self.loc

    def expand(self, batch_shape: Any, _instance: Any = None) -> "OneHotNormal":
        new = type(self)(self.loc.expand(*batch_shape, -1), self.scale.expand(*batch_shape, -1))
        new.sharpness = self.sharpness
        return new

    def log_prob(self, value: Tensor) -> Tensor:
        target = one_hot(value.long(), self.loc.shape[-1]).to(self.loc)
        return dist.Normal(self.loc, self.scale).log_prob(target).sum(-1)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        logits = (self.loc - 0.5) / self.scale.square() if self.sharpness is None else self.class_logits
        return dist.Categorical(logits=logits).sample(sample_shape)


class SplitLogNormal(dist.TorchDistribution):
    """One number, whose logarithm is Normal about log `centre` with the deviation `below` it or the one `above`."""

    arg_constraints: ClassVar[dict[str, Any]] = {}  # type: ignore[misc]
    support = constraints.positive

    def __init__(self, centre: float, below: float, above: float) -> None:
        self.centre, self.below, self.above = centre, below, above
        super().__init__()

    def log_prob(self, value: Tensor) -> Tensor:
        z = (value / self.centre).log()
        constant = math.log(math.sqrt(math.pi / 2) * (self.below + self.above))
        return -(z / torch.where(z > 0, self.above, self.below)).square() / 2 - value.log() - constant

    def sample(self, sample_shape: Any = ()) -> Tensor:
        up = torch.rand(sample_shape) * (self.below + self.above) < self.above
        return self.centre * (torch.randn(sample_shape).abs() * torch.where(up, self.above, -self.below)).exp()
