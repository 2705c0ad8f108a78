"""A diagonal Gaussian over a weight matrix.

Passes over the matrix cost as much as the network's products do, so the gradients here are written out to need few.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.distributions import Distribution, Normal, kl_divergence

from gesturezoo.guides.families import drawn_around, is_normal, location_scale
from gesturezoo.models.structure import unwrap


class Moments(NamedTuple):
    mean: Tensor
    variance: Tensor  # in units of spread²
    distance: Tensor  # Σ offset²
    width: Tensor  # Σ variance
    log_width: Tensor  # Σ log variance


class _Moments(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, base: Tensor | None, offset: Tensor, log_variance: Tensor) -> tuple[Tensor, ...]:
        variance, flat = log_variance.exp(), offset.flatten()
        ctx.save_for_backward(offset, variance)
        mean = offset.view_as(offset) if base is None else base + offset
        return mean, variance, flat @ flat, variance.sum(), log_variance.sum()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        offset, variance = ctx.saved_tensors
        of = Moments(*gradients)
        return (
            of.mean if ctx.needs_input_grad[0] else None,
            torch.addcmul(of.mean, offset, of.distance, value=2),
            (of.variance + of.width).mul_(variance).add_(of.log_width),
        )


class _Draw(torch.autograd.Function):
    """mean + spread · √variance · ε."""

    @staticmethod
    def forward(ctx: Any, mean: Tensor, spread: Tensor, variance: Tensor) -> Tensor:
        noise, sd = torch.randn_like(variance), variance.sqrt().clamp_(min=1e-12)  # zero would have no gradient
        ctx.save_for_backward(noise, sd, spread)
        return (noise * sd).mul_(spread).add_(mean)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, Tensor]:
        noise, sd, spread = ctx.saved_tensors
        product = gradient * noise
        of_spread = (product * sd).sum_to_size(spread.shape) if ctx.needs_input_grad[1] else None
        return gradient, of_spread, product.div_(sd).mul_(spread / 2)


def draw(mean: Tensor, spread: Tensor, variance: Tensor) -> Tensor:
    """A differentiable draw from Normal(mean, spread · √variance)."""
    return _Draw.apply(mean, spread, variance)


@dataclass
class Gaussian:
    """Normal(base + offset, spread · exp(log_variance / 2)), kept in parts because most of them cancel in the KL.

    `anchor` is (base, spread), and None stands for (0, 1). With `follows`, the base is the prior's location.
    """

    offset: Tensor
    log_variance: Tensor
    anchor: tuple[Tensor, Tensor] | None
    follows: bool

    @cached_property
    def moments(self) -> Moments:
        base = None if self.anchor is None or _is_zero(self.anchor[0]) else self.anchor[0]
        return Moments(*_Moments.apply(base, self.offset, self.log_variance))

    @property
    def spread(self) -> Tensor:
        return self.offset.new_ones(()) if self.anchor is None else self.anchor[1]

    @property
    def shape(self) -> torch.Size:
        return self.offset.shape

    def normal(self) -> Normal:
        return Normal(self.moments.mean, self.spread * self.moments.variance.sqrt())

    def rsample(self) -> Tensor:
        return drawn_around(self.moments.mean, draw(self.moments.mean, self.spread, self.moments.variance))

    def products(self, a: Tensor) -> Tensor:
        """A draw of `a @ w`, with a `w` of its own for each row of `a`: Normal(a · mean, a² · variance)."""
        mean, variance, spread = self.moments.mean, self.moments.variance, self.spread
        if spread.dim():
            variance, spread = variance * spread.square(), spread.new_ones(())
        shape = (-1, *self.shape[-2:])
        return draw(a @ mean.reshape(shape), spread, (a * a) @ variance.reshape(shape))

    def entropy(self) -> Tensor:
        size = self.offset.numel()
        return self.moments.log_width / 2 + size * (self.spread.log().mean() + math.log(2 * math.pi * math.e) / 2)

    def kl(self, prior: Distribution) -> Tensor:
        """KL(self ‖ prior): in closed form if torch knows one, and otherwise from one draw."""
        if is_normal(prior) and (parts := location_scale(prior)) and not parts[1].dim():
            return self._kl_to_isotropic(*parts)
        q = self.normal()
        try:
            return kl_divergence(q, unwrap(prior)).sum()
        except NotImplementedError:
            return -self.entropy() - prior.log_prob(self.rsample()).sum()

    def _kl_to_isotropic(self, loc: Tensor, scale: Tensor) -> Tensor:
        mean, _, distance, width, log_width = self.moments
        if not self.follows:
            distance = squared_distance(mean, loc)
        ratio = (self.spread / scale).square()
        return (distance / scale.square() + (ratio * width - self.offset.numel() * (1 + ratio.log()) - log_width)) / 2


def squared_distance(value: Tensor, loc: Tensor) -> Tensor:
    if _is_zero(loc):
        return value.flatten() @ value.flatten()
    return torch.nn.functional.mse_loss(value, loc.expand_as(value), reduction="sum")


def _is_zero(tensor: Tensor) -> bool:
    return not (tensor.dim() or tensor.requires_grad or tensor)
