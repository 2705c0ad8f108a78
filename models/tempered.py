"""A Gaussian likelihood for coordinates, with what makes its densities into fair class probabilities."""

from typing import Any, NamedTuple

import pyro.distributions as dist
from torch import Tensor


class Temper(NamedTuple):
    """Independent Gaussian coordinates are too sure of an example's class. These numbers say how much less to be.

    The scores and the components each count as one Student-t vector, raised to the power of its sharpness. The
    ridge's own score for a class is added, by `vote` in a session that is not known yet and by e times less for
    each example of it. A class that is then `gap` below the best has the odds (1 + gap / odds_tails) ** -odds_tails.
    """

    score_sharpness: Any
    component_sharpness: Any
    vote: Any
    tails: Any  # the Student-t's degrees of freedom
    odds_tails: Any

    def times(self, trust: float) -> "Temper":
        """With every gap between classes multiplied by `trust`."""
        return Temper(trust * self.score_sharpness, trust * self.component_sharpness, trust * self.vote, *self[3:])


class TemperedNormal(dist.Normal):
    """Normal wherever an example's class is given, and tempered where it is asked for."""

    def __init__(self, loc: Tensor, scale: Tensor, validate_args: bool | None = None, *, temper: Temper) -> None:
        self.temper = temper
        super().__init__(loc, scale, validate_args)

    def expand(self, batch_shape: Any, _instance: Any = None) -> "TemperedNormal":
        return type(self)(self.loc.expand(batch_shape), self.scale.expand(batch_shape), temper=self.temper)
