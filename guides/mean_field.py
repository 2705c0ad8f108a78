"""Independent Gaussians, with an analytic KL divergence wherever there is one. Weights are sampled."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution, Normal, biject_to, constraints, kl_divergence

from gesturezoo.guides.base import Factor, Guide, Priors
from gesturezoo.guides.families import is_normal, is_positive, location_scale, step_size, support, typical
from gesturezoo.models.errors import ModelError
from gesturezoo.models.structure import Site, unwrap

LOG_RATE = 5.0  # logarithms have further to go than weights do, so they learn this much faster


class _SquaredNorm(torch.autograd.Function):
    """Σ x², in one pass over x each way where autograd takes five."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return x.flatten() @ x.flatten()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return ctx.saved_tensors[0] * (2 * gradient)


@dataclass
class Gaussian:
    """Normal(base + offset, spread · exp(log_variance / 2)), kept in parts because most of them cancel in the KL.

    `anchor` is the prior's (location, scale), serving as (base, spread); None stands for (0, 1).
    """

    offset: Tensor
    log_variance: Tensor
    anchor: tuple[Tensor, Tensor] | None

    @cached_property
    def mean(self) -> Tensor:
        if self.anchor is None or (
            self.anchor[0].dim() == 0 and not self.anchor[0].requires_grad and not self.anchor[0]
        ):
            return self.offset
        return self.anchor[0] + self.offset

    @cached_property
    def relative_variance(self) -> Tensor:
        return self.log_variance.exp()

    @property
    def spread(self) -> Tensor:
        return self.offset.new_ones(()) if self.anchor is None else self.anchor[1]

    def normal(self) -> Normal:
        return Normal(self.mean, self.spread * self.relative_variance.sqrt())

    def rsample(self) -> Tensor:
        return torch.addcmul(self.mean, self.relative_variance.sqrt(), self.spread * torch.randn_like(self.offset))

    def kl(self, prior: Distribution) -> Tensor:
        """KL(self ‖ prior): in closed form if torch knows one, and otherwise from one draw."""
        if is_normal(prior):
            return self._kl_to_normal(prior)
        q = self.normal()
        try:
            return kl_divergence(q, unwrap(prior)).sum()
        except NotImplementedError:
            return -q.entropy().sum() - prior.log_prob(q.rsample()).sum()

    def _kl_to_normal(self, prior: Distribution) -> Tensor:
        loc, scale = location_scale(prior) or ()
        size = self.offset.numel()
        gap = self.offset - loc if self.anchor is None else self.offset
        distance = _SquaredNorm.apply(gap / scale) if scale.dim() else _SquaredNorm.apply(gap) / scale**2
        if self.anchor is not None:
            width = self.relative_variance.sum()
        elif scale.dim():
            width = (self.relative_variance / scale**2 + 2 * scale.log()).sum()
        else:
            width = self.relative_variance.sum() / scale**2 + 2 * size * scale.log()
        return (distance + (width - size - self.log_variance.sum())) / 2


class GaussianFactor(Factor):
    """A Gaussian for each site; a constrained site has it in unconstrained space, so q(γ) is log-normal."""

    def __init__(self, centred: bool) -> None:
        super().__init__()
        self.centred = centred
        self.earlier: GaussianFactor | None = None  # stands in for the prior after `resume`

    def add(self, site: Site, offset: Tensor, sd: float, rate: float) -> None:
        log_variance = torch.full_like(offset, 2 * math.log(sd))
        for part, value, multiplier in (("offset", offset, rate), ("log_variance", log_variance, LOG_RATE)):
            self.tensors[f"{site.name}.{part}"] = value.detach().clone(memory_format=torch.contiguous_format)
            self.rates[f"{site.name}.{part}"] = multiplier

    def gaussian(self, site: Site, prior: Distribution) -> Gaussian:
        anchor = None if self.centred else location_scale(prior)
        return Gaussian(self.tensors[f"{site.name}.offset"], self.tensors[f"{site.name}.log_variance"], anchor)

    def sample(self, site: Site, prior: Distribution) -> Tensor:
        return biject_to(prior.support)(self.gaussian(site, prior).rsample())

    def train(self, site: Site, prior: Distribution) -> tuple[Tensor, Tensor]:
        q = self.gaussian(site, prior)
        if support(prior) is constraints.real:
            value, kl = self.realise(site, q), q.kl(prior)
        else:
            transform, z = biject_to(prior.support), q.rsample()
            value = transform(z)
            log_prior = prior.log_prob(value).sum() + transform.log_abs_det_jacobian(z, value).sum()
            kl = -log_prior - (q.log_variance + math.log(2 * math.pi * math.e)).sum() / 2
        if self.earlier is not None:
            kl = kl_divergence(q.normal(), self.earlier.gaussian(site, prior).normal()).sum()
        return value, kl

    def realise(self, site: Site, q: Gaussian) -> Tensor:
        """What the model is given in training as the value of a real site."""
        return q.rsample()

    def resume(self) -> Factor:
        copy = type(self)(self.centred)
        copy.tensors = {name: tensor.detach().clone() for name, tensor in self.tensors.items()}
        copy.rates, copy.earlier = self.rates, self
        return copy


@dataclass(frozen=True)
class MeanField(Guide):
    """By default q(Wg | W0, γ) = Normal(W0 + δ, γ s): it follows the location and scale of whatever prior it meets.

    That keeps the strong dependence of Wg on W0. It also frees γ: a weight that the data say nothing about has
    s = 1 and δ = 0 at any γ, so it does not hold γ at its start. `centred` is the paper's q(Wg) = Normal(μ, σ).
    """

    centred: bool
    initial_scale: float
    initial_gamma: float | None

    def __post_init__(self) -> None:
        for name in ("initial_scale", "initial_gamma"):
            if getattr(self, name) is not None and not getattr(self, name) > 0:
                raise ModelError(f"guide.{name} must be positive, not {getattr(self, name)!r}")

    def blank(self) -> GaussianFactor:
        return GaussianFactor(self.centred)

    def factor(self, priors: Priors) -> Factor:
        factor = self.blank()
        for site, prior in priors.items():
            start = typical(prior)
            if support(prior) is not constraints.real:
                if self.initial_gamma is not None and is_positive(prior):
                    start = torch.full_like(start, self.initial_gamma)
                factor.add(site, biject_to(prior.support).inv(start), self.initial_scale, LOG_RATE)
                continue
            # Shared weights start at random, to tell hidden units apart; a subject's start where the prior has them.
            step = step_size(site, prior)
            offset = torch.zeros_like(start) if site.local else step * torch.randn_like(start)
            anchor = None if self.centred else location_scale(prior)
            if anchor is None:
                factor.add(site, start + offset, self.initial_scale * step, step)
            else:
                sd = step / float(anchor[1].mean()) * (1.0 if site.local else self.initial_scale)
                factor.add(site, offset, sd, step)
        return factor

    def describe(self, site: Site, prior: Distribution) -> str:
        if support(prior) is not constraints.real:
            return "Gaussian in unconstrained space; sampled KL"
        try:
            kl_divergence(dist.Normal(typical(prior), 1.0), unwrap(prior))
        except NotImplementedError:
            return "Gaussian; sampled KL"
        return "Gaussian; analytic KL"
