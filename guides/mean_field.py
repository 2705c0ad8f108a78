"""Independent Gaussians, with an analytic KL divergence wherever there is one. Weights are sampled."""

import math
from dataclasses import dataclass

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution, biject_to, constraints, kl_divergence

from gesturezoo.data.settings import require_positive
from gesturezoo.guides.base import Factor, Guide, Priors
from gesturezoo.guides.families import is_positive, location_scale, pace, step_size, support, typical
from gesturezoo.guides.gaussian import Gaussian
from gesturezoo.models.structure import Site, unwrap


class GaussianFactor(Factor):
    """A Gaussian for each site; a constrained site has it in unconstrained space, so q(γ) is log-normal."""

    def __init__(self, centred: bool) -> None:
        super().__init__()
        self.centred = centred
        self.earlier: GaussianFactor | None = None  # stands in for the prior after `continued`

    def add(self, site: Site, offset: Tensor, sd: float, rate: float, log_rate: float) -> None:
        log_variance = torch.full_like(offset, 2 * math.log(sd))
        for part, value, multiplier in (("offset", offset, rate), ("log_variance", log_variance, log_rate)):
            self.tensors[f"{site.name}.{part}"] = value.detach().clone(memory_format=torch.contiguous_format)
            self.rates[f"{site.name}.{part}"] = multiplier

    def gaussian(self, site: Site, prior: Distribution) -> Gaussian:
        offset, anchor = self.tensors[f"{site.name}.offset"], None if self.centred else location_scale(prior)
        if (tilt := self.tensors.get("tilt")) is not None:
            offset = offset + tilt if is_positive(prior) else offset
            anchor = anchor and (anchor[0], anchor[1] / tilt.exp())
        return Gaussian(offset, self.tensors[f"{site.name}.log_variance"], anchor)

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
            kl = -log_prior - (q.moments.log_width + z.numel() * math.log(2 * math.pi * math.e)) / 2
        if self.earlier is not None:
            kl = kl_divergence(q.normal(), self.earlier.gaussian(site, prior).normal()).sum()
        return value, kl

    def realise(self, site: Site, q: Gaussian) -> Tensor:
        """What the model is given in training as the value of a real site."""
        return q.rsample()

    def continued(self) -> Factor:
        copy = type(self)(self.centred)
        copy.tensors = {name: tensor.detach().clone() for name, tensor in self.tensors.items()}
        copy.rates, copy.earlier = self.rates, self
        return copy


@dataclass(frozen=True)
class MeanField(Guide):
    """By default q(Wg | W0, γ) = Normal(W0 + δ, γ s): it follows the location and scale of whatever prior it meets.

    That keeps the strong dependence of Wg on W0. It also frees γ: a weight that the data say nothing about has
    s = 1 and δ = 0 at any γ, so it does not hold γ at its start. A weight that the data pin down needs γ s to stay
    put instead, so one redundant parameter, the tilt, raises log γ and lowers log s together.
    `centred` is the paper's q(Wg) = Normal(μ, σ).
    """

    centred: bool
    initial_scale: float
    initial_gamma: float | None
    log_rate: float

    def __post_init__(self) -> None:
        for name in ("initial_scale", "initial_gamma", "log_rate"):
            if getattr(self, name) is not None:
                require_positive(f"guide.{name}", getattr(self, name))

    def blank(self) -> GaussianFactor:
        return GaussianFactor(self.centred)

    def factor(self, priors: Priors) -> Factor:
        factor = self.blank()
        for site, prior in priors.items():
            start = typical(prior)
            if support(prior) is not constraints.real:
                if self.initial_gamma is not None and is_positive(prior):
                    start = torch.full_like(start, self.initial_gamma)
                factor.add(site, biject_to(prior.support).inv(start), self.initial_scale, self.log_rate, self.log_rate)
                continue
            # Shared weights start at random, to tell hidden units apart; a subject's start where the prior has them.
            step = step_size(site, prior)
            offset = torch.zeros_like(start) if site.local else step * torch.randn_like(start)
            anchor = None if self.centred else location_scale(prior)
            if anchor is None:
                factor.add(site, start + offset, self.initial_scale * step, step, self.log_rate)
            else:
                sd = step / float(anchor[1].mean()) * (1.0 if site.local else self.initial_scale)
                factor.add(site, offset, sd, step * pace(priors), self.log_rate)
        if not self.centred and (scales := [prior for prior in priors.values() if is_positive(prior)]):
            factor.tensors["tilt"], factor.rates["tilt"] = typical(scales[0]).new_zeros(()), self.log_rate
        return factor

    def describe(self, site: Site, prior: Distribution) -> str:
        if support(prior) is not constraints.real:
            return "Gaussian in unconstrained space; sampled KL"
        try:
            kl_divergence(dist.Normal(typical(prior), 1.0), unwrap(prior))
        except NotImplementedError:
            return "Gaussian; sampled KL"
        return "Gaussian; analytic KL"
