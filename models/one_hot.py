"""A Gaussian likelihood for class labels."""

from typing import Any, ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints
from torch.nn.functional import one_hot


class OneHotNormal(dist.TorchDistribution):
    """A class index, scored by the density of its one-hot vector under Normal(`loc` [..., classes], `scale`).

    A softmax learns almost nothing from an example that it already gets right. This learns from all of them.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {"loc": constraints.real, "scale": constraints.positive}  # type: ignore[misc]

    def __init__(self, loc: Tensor, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.scale = torch.distributions.utils.broadcast_all(loc, scale)
        super().__init__(self.loc.shape[:-1], validate_args=validate_args)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.loc.shape[-1] - 1)

    def expand(self, batch_shape: Any, _instance: Any = None) -> "OneHotNormal":
        return type(self)(self.loc.expand(*batch_shape, -1), self.scale.expand(*batch_shape, -1))

    def log_prob(self, value: Tensor) -> Tensor:
        return (
            dist.Normal(self.loc, self.scale).log_prob(one_hot(value.long(), self.loc.shape[-1]).to(self.loc)).sum(-1)
        )

    def sample(self, sample_shape: Any = ()) -> Tensor:
        """A class, in proportion to its density."""
        return dist.Categorical(logits=(self.loc - 0.5) / self.scale.square()).sample(sample_shape)
