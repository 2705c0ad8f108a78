"""A diagonal Gaussian over a weight matrix.

Passes over the matrix cost as much as the network's products do, so the gradients here are written out to need few.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.distributions import Distribution, Laplace, Normal, kl_divergence

from gesturezoo.guides.dense import DenseGaussian
from gesturezoo.guides.families import drawn_around, is_normal, location_scale, stock_family
from gesturezoo.models.structure import unwrap

TINY = 1e-24  # the least variance, since zero would have no gradient


class Moments(NamedTuple):
    mean: Tensor
    variance: Tensor  # in units of spread²
    distance: Tensor  # Σ offset²
    width: Tensor  # Σ variance
    log_width: Tensor  # Σ log variance


class _Moments(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, base: Tensor | None, offset: Tensor, log_variance: Tensor) -> tuple[Tensor, ...]:
        variance, flat = (log_variance * math.log2(math.e)).exp2_(), offset.flatten()  # on some CPUs exp is far slower
        ctx.save_for_backward(offset, variance)
        mean = offset.view_as(offset) if base is None else base + offset
        return mean, variance, flat @ flat, variance.sum(), log_variance.sum()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        offset, variance = ctx.saved_tensors
        of = Moments(*gradients)
        return (
            of.mean if ctx.needs_input_grad[0] else None,
            torch.add(of.mean, offset, alpha=2 * of.distance.item()),
            torch.addcmul(of.log_width, of.variance + of.width, variance),
        )


class _Draw(torch.autograd.Function):
    """mean + spread · √variance · ε."""

    @staticmethod
    def forward(ctx: Any, mean: Tensor, spread: Tensor, variance: Tensor) -> Tensor:
        slope = torch.randn_like(variance).mul_(variance.clamp(min=TINY).rsqrt_())  # ε / √variance
        ctx.save_for_backward(slope, variance, spread)
        if spread.dim():
            return torch.addcmul(mean, slope * spread, variance)
        return torch.addcmul(mean, slope, variance, value=spread.item())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, Tensor]:
        slope, variance, spread = ctx.saved_tensors
        product = gradient * slope
        of_spread = (product * variance).sum_to_size(spread.shape) if ctx.needs_input_grad[1] else None
        return gradient, of_spread, product.mul_(spread / 2)


class _Products(torch.autograd.Function):
    """a · mean + spread · √(a² · variance) · ε, for one subject's `a` and a `spread` that is one number."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, mean: Tensor, spread: Tensor, variance: Tensor) -> Tensor:
        ctx.shapes, ctx.spread = (a.shape, mean.shape, variance.shape), spread.item()
        a, mean, variance = a.flatten(0, -2), mean.flatten(0, -2), variance.flatten(0, -2)
        squares = a * a
        total = (squares @ variance).clamp_(min=TINY)
        slope = torch.randn_like(total).mul_(total.rsqrt())
        ctx.save_for_backward(a, squares, mean, variance, total, slope)
        return (a @ mean).addcmul_(slope, total, value=ctx.spread).view(*ctx.shapes[0][:-1], -1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor, Tensor]:
        a, squares, mean, variance, total, slope = ctx.saved_tensors
        gradient = gradient.reshape(total.shape)
        of_total, of_a = gradient * slope, None
        of_spread = of_total.flatten() @ total.flatten()
        of_total *= ctx.spread / 2
        if ctx.needs_input_grad[0]:
            of_a = (gradient @ mean.T).addcmul_(a, of_total @ variance.T, value=2).view(ctx.shapes[0])
        return of_a, (a.T @ gradient).view(ctx.shapes[1]), of_spread, (squares.T @ of_total).view(ctx.shapes[2])


@dataclass
class DiagonalGaussian:
    """Normal(base + offset, spread · exp(log_variance / 2)), kept in parts because most of them cancel in the KL.

    `anchor` is (base, spread), and None stands for (0, 1). With `follows`, the base is the prior's location.
    """

    offset: Tensor
    log_variance: Tensor
    anchor: tuple[Tensor, Tensor] | None
    follows: bool
    around: "DiagonalGaussian | DenseGaussian | None" = None  # what the base is only the mean of

    @cached_property
    def moments(self) -> Moments:
        base = None if self.anchor is None or _is_zero(self.anchor[0]) else self.anchor[0]
        return Moments(*_Moments.apply(base, self.offset, self.log_variance))

    @property
    def mean(self) -> Tensor:
        return self.moments.mean

    @property
    def spread(self) -> Tensor:
        return self.offset.new_ones(()) if self.anchor is None else self.anchor[1]

    @property
    def shape(self) -> torch.Size:
        return self.offset.shape

    def normal(self) -> Normal:
        return Normal(self.moments.mean, self.spread * self.moments.variance.sqrt())

    def rsample(self) -> Tensor:
        mean = self.moments.mean
        return drawn_around(mean, _Draw.apply(mean, self.spread, self.moments.variance))

    def log_prob(self, value: Tensor) -> Tensor:
        return self.normal().log_prob(value).sum()

    def products(self, a: Tensor) -> Tensor:
        """A draw of `a @ w`, with a `w` of its own for each row of `a`: Normal(a · mean, a² · variance)."""
        mean, variance, spread = self.moments.mean, self.moments.variance, self.spread
        if isinstance(self.around, DenseGaussian):
            return replace(self, around=None).products(a) + self.around.products(a) - a @ self.around.mean
        if self.around is not None:
            ratio = (self.around.spread / spread).square()
            variance = torch.addcmul(variance, self.around.moments.variance, ratio)
        if spread.dim():
            variance, spread = variance * spread.square(), spread.new_ones(())
        return _Products.apply(a, mean, spread, variance)

    def entropy(self) -> Tensor:
        size = self.offset.numel()
        return self.moments.log_width / 2 + size * (self.spread.log().mean() + math.log(2 * math.pi * math.e) / 2)

    def kl(self, prior: Distribution) -> Tensor:
        """KL(self ‖ prior): in closed form if there is one, and otherwise from one draw."""
        if parts := _isotropic(prior):
            mean, _, distance, width, log_width = self.moments
            loc, scale = parts
            distance = distance if self.follows else _squared_distance(mean, loc)
            ratio, size = (self.spread / scale).square(), self.offset.numel()
            return (distance / scale.square() + (ratio * width - size) - (size * ratio.log() + log_width)) / 2
        if has_analytic_kl(prior):
            return kl_divergence(self.normal(), unwrap(prior)).sum()
        return -self.entropy() - prior.log_prob(self.rsample()).sum()


def has_analytic_kl(prior: Distribution) -> bool:
    """Torch's own dispatch would also answer for a subclass, whatever its density."""
    return stock_family(prior) in (Normal, Laplace)


def log_density(prior: Distribution, value: Tensor) -> Tensor:
    """`prior.log_prob(value).sum()`, which for a Normal with one scale takes one pass over the values, not five."""
    if not (parts := _isotropic(prior)):
        return prior.log_prob(value).sum()
    loc, scale = parts
    return -_squared_distance(value, loc) / (2 * scale.square()) - value.numel() * (scale * math.tau**0.5).log()


def _isotropic(prior: Distribution) -> tuple[Tensor, Tensor] | None:
    """The location and scale of a Normal whose scale is one number."""
    parts = location_scale(prior)
    return parts if parts and is_normal(prior) and not parts[1].dim() else None


def _squared_distance(value: Tensor, loc: Tensor) -> Tensor:
    if _is_zero(loc):
        return value.flatten() @ value.flatten()
    return torch.nn.functional.mse_loss(value, loc.expand_as(value), reduction="sum")


def _is_zero(tensor: Tensor) -> bool:
    return not (tensor.dim() or tensor.requires_grad or tensor)
