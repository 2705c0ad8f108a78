"""A Gaussian likelihood for coordinates, with what makes its densities into fair class probabilities."""

from collections.abc import Sequence
from typing import Any

import pyro.distributions as dist
from torch import Tensor


class TemperedNormal(dist.Normal):
    """Normal wherever a class is given. Where it is asked for, independent Gaussian coordinates are too sure of it.

    So the scores and the components each count as one Student-t vector with `tails` degrees of freedom, raised to the
    power of its own `sharpness`.
    """

    def __init__(
        self, loc: Tensor, scale: Tensor, validate_args: bool | None = None, *, sharpness: Sequence[Any], tails: Any
    ) -> None:
        self.sharpness, self.tails = sharpness, tails
        super().__init__(loc, scale, validate_args)

    def expand(self, batch_shape: Any, _instance: Any = None) -> "TemperedNormal":
        loc, scale = self.loc.expand(batch_shape), self.scale.expand(batch_shape)
        return type(self)(loc, scale, sharpness=self.sharpness, tails=self.tails)
