"""Mean-field Gaussian guides: a Gaussian for each site, in unconstrained space, so that q(γ) is log-normal.

By default the guide is non-centred: q(Wg | W0, γ) = Normal(W0 + δ, γ s) follows the location and scale of whatever
prior it meets. That keeps the strong dependence of Wg on W0. It also frees γ: a weight that the data say nothing about
has s = 1 and δ = 0 at any γ, so it does not hold γ at its start. A weight that the data pin down needs γ s to stay put
instead, so one redundant parameter, `log_scale`, raises log γ and lowers log s together. A block of at most `dense`
values needs none, and has a full covariance within each site: see `DenseGaussian`. There γ is also skewed, since
a log-normal cannot lie both as near to 0 and as tightly below the prior's tail as its posterior does.

`centred` is the independent q(Wg) = Normal(μ, σ) of Joshi et al. (2017). There γ² must stay near the mean of
σ² + (μ − W0)², so neither γ nor any one σ can move alone. Tied sites have the same family in coordinates that can:
μ = E[W0] + δ, and `log_scale` raises log γ and every log σ together.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.distributions import Distribution, biject_to, constraints, kl_divergence
from torch.nn.functional import logsigmoid, softplus

from gesturezoo.data.settings import NonNegative, Positive, Settings, Whole
from gesturezoo.guides.base import Block, Guide, Priors
from gesturezoo.guides.dense import DenseGaussian
from gesturezoo.guides.families import (
    centre,
    is_positive,
    location_scale,
    rate_multiplier,
    step_size,
    support,
    typical,
)
from gesturezoo.guides.gaussian import DiagonalGaussian, has_analytic_kl, log_density
from gesturezoo.models.structure import Site

SKEWED_DEVIATION, SKEWED_RATE = 0.7, 0.4  # where a skewed γ's Gaussian starts, and its share of `log_rate`
Q = DiagonalGaussian | DenseGaussian
Parts = dict[str, tuple[Tensor, float]]  # a site's tensors: each as it starts, and its multiplier of the learning rate


class GaussianBlock(Block):
    """The names of a site's tensors say whether its Gaussian is dense, tied or plain."""

    def __init__(self, guide: "MeanField", earlier: "GaussianBlock | None" = None) -> None:
        super().__init__()
        self.guide = guide
        self.earlier = earlier  # stands in for the prior after `continued`

    def gaussian(self, site: Site, prior: Distribution) -> Q:
        def own(part: str) -> Tensor:
            return self.tensors[f"{site.name}.{part}"]

        if f"{site.name}.off_diagonal" in self.tensors:
            reference = self.tensors.get(f"{site.name}.reference")
            parts = own("offset"), own("log_precision"), own("off_diagonal")
            return DenseGaussian(*parts, prior, reference, self.guide.shrinkage)
        if f"{site.name}.tied" in self.tensors:
            mean, scale = centre(prior), self.tensors["log_scale"].exp()
            assert mean is not None
            return DiagonalGaussian(own("tied"), own("log_variance"), (mean, scale), follows=False)
        offset = own("offset")
        anchor = None if self.guide.centred else location_scale(prior)
        if (log_scale := self.tensors.get("log_scale")) is not None:
            offset = offset + log_scale if is_positive(prior) else offset
            anchor = anchor and (anchor[0], anchor[1] / log_scale.exp())
        return DiagonalGaussian(offset, own("log_variance"), anchor, follows=anchor is not None)

    def _skewed(self, site: Site, z: Tensor) -> tuple[Tensor, Tensor | float]:
        """Bend z so that its exponential is a softplus, which turns linear at the prior's median; and log |J|."""
        if (knee := self.tensors.get(f"{site.name}.log_knee")) is None:
            return z, 0.0
        log_softplus = softplus(z - knee).log()
        return knee + log_softplus, (logsigmoid(z - knee) - log_softplus).sum()

    def _constrained(self, site: Site, prior: Distribution, z: Tensor) -> tuple[Tensor, Tensor]:
        """The site's value for a draw of its Gaussian, and the log density of the prior as one over such draws."""
        transform, (z, log_jacobian) = biject_to(prior.support), self._skewed(site, z)
        value = transform(z)
        return value, prior.log_prob(value).sum() + transform.log_abs_det_jacobian(z, value).sum() + log_jacobian

    def sample(self, site: Site, prior: Distribution) -> Tensor:
        return biject_to(prior.support)(self._skewed(site, self.gaussian(site, prior).rsample())[0])

    def sample_with_log_ratio(self, site: Site, prior: Distribution) -> tuple[Tensor, Tensor]:
        q = self.gaussian(site, prior)
        value, log_prior = self._constrained(site, prior, z := q.rsample())
        return value, q.log_prob(z) - log_prior

    def train(self, site: Site, prior: Distribution) -> tuple[Tensor, Tensor]:
        q = self.gaussian(site, prior)
        if support(prior) is constraints.real:
            value, kl = self.guide.estimate(site, q, prior)
        else:
            value, log_prior = self._constrained(site, prior, q.rsample())
            kl = -q.entropy() - log_prior
        if self.earlier is not None:
            kl = kl_divergence(q.normal(), self.earlier.gaussian(site, prior).normal()).sum()
        return value, kl

    def continued(self) -> Block:
        copy = GaussianBlock(self.guide, earlier=self)
        copy.tensors = {name: tensor.detach().clone() for name, tensor in self.tensors.items()}
        copy.rates, copy.log_scales = self.rates, self.log_scales
        copy.particles = self.particles
        return copy


@dataclass(frozen=True)
class MeanField(Guide, Settings):
    """Training samples the weights, and takes the analytic KL divergence wherever there is one."""

    group = "guide"

    centred: bool
    dense: Whole
    step: Positive | None
    initial_scale: Positive
    initial_gamma: Positive | None
    log_rate: Positive
    tied_rate: NonNegative
    log_scale_rate: Positive
    shrinkage: Annotated[float, Field(ge=0, le=1)]
    skewed: bool

    def estimate(self, site: Site, q: Q, prior: Distribution) -> tuple[Tensor, Tensor]:
        """An unconstrained site's value in a training step, and its KL divergence."""
        return q.rsample(), q.kl(prior)

    def describe(self, site: Site, prior: Distribution) -> str:
        if support(prior) is not constraints.real:
            return "Gaussian in unconstrained space; sampled KL"
        return f"Gaussian; {'analytic' if has_analytic_kl(prior) else 'sampled'} KL"

    def block(self, priors: Priors) -> Block:
        block = GaussianBlock(self)
        scales = {site.name: typical(prior).mean() for site, prior in priors.items() if is_positive(prior)}
        dense = not self.centred and sum(site.shape.numel() for site in priors) <= self.dense
        ties = self.centred and self.tied_rate and scales
        tied = [site for site, prior in priors.items() if ties and centre(prior) is not None]
        for site, prior in priors.items():
            if support(prior) is not constraints.real:
                parts = self._constrained(prior, sum(own.shape.numel() for own in tied if site.name in own.parents))
                if dense and self.skewed and is_positive(prior):
                    parts = self._softplus(prior, parts["offset"][0])
                    if self.initial_gamma is None:  # or γ falls before the weights have shown a use for it
                        block.late.add(f"{site.name}.offset")
            elif site in tied:
                parts = self._tied(site, prior, [float(scales[name]) for name in site.parents if name in scales])
            else:
                parts = self._real(site, prior, rate_multiplier(priors), dense)
            for part, (value, rate) in parts.items():
                block.tensors[f"{site.name}.{part}"] = value.detach().clone(memory_format=torch.contiguous_format)
                block.rates |= {f"{site.name}.{part}": rate} if rate else {}
        if tied or (scales and not self.centred and not dense):
            block.tensors["log_scale"] = next(iter(scales.values())).new_zeros(())
            block.rates["log_scale"] = self.log_scale_rate if tied else self.log_rate
            block.log_scales = {"log_scale"} if tied else set()
        return block

    def _log_variance(self, like: Tensor, sd: float) -> Parts:
        return {"log_variance": (torch.full_like(like, 2 * math.log(sd)), self.log_rate)}

    def _constrained(self, prior: Distribution, tied: int) -> Parts:
        """A γ that scales `tied` values has a log whose deviation is 1/√(2 tied), which is its start and its step."""
        start = typical(prior)
        if self.initial_gamma is not None and is_positive(prior):
            start = torch.full_like(start, self.initial_gamma)
        start = biject_to(prior.support).inv(start)
        unit = (2 * tied) ** -0.5 if tied and is_positive(prior) else None
        return {"offset": (start, self.log_rate * (unit or 1))} | self._log_variance(start, unit or self.initial_scale)

    def _softplus(self, prior: Distribution, start: Tensor) -> Parts:
        """A dense block's γ, of which the data say little. So it starts wide, and moves in small steps."""
        rate, knee = SKEWED_RATE * self.log_rate, biject_to(prior.support).inv(typical(prior))
        log_variance = torch.full_like(start, 2 * math.log(SKEWED_DEVIATION))
        return {"offset": (start, rate), "log_variance": (log_variance, rate), "log_knee": (knee, 0.0)}

    def _tied(self, site: Site, prior: Distribution, gammas: list[float]) -> Parts:
        """Starts as the prior is at `initial_gamma`. `prior` was computed at these values of its own scale sites."""
        parts = location_scale(prior)
        assert parts is not None
        zero = parts[0].new_zeros(site.shape)
        sd = float(parts[1].mean()) * math.prod((self.initial_gamma or gamma) / gamma for gamma in gammas)
        return {"tied": (zero, self.tied_rate * step_size(site, prior, self.step))} | self._log_variance(zero, sd)

    def _real(self, site: Site, prior: Distribution, multiplier: float, dense: bool) -> Parts:
        """Shared weights start at random, to tell hidden units apart; a subject's start where the prior has them."""
        start, step = typical(prior), step_size(site, prior, self.step)
        offset = torch.zeros_like(start) if site.local else step * torch.randn_like(start)
        if self.centred or (parts := location_scale(prior)) is None:
            rate = step * multiplier if site.is_mixture else step  # nothing carries it along with the shared sites
            return {"offset": (start + offset, rate)} | self._log_variance(offset, self.initial_scale * step)
        sd, size = step * (1.0 if site.local else self.initial_scale), offset.numel()
        if not dense:
            return {"offset": (offset, step * multiplier)} | self._log_variance(offset, sd / float(parts[1].mean()))
        reference: Parts = {"reference": (parts[1].expand_as(offset), 0.0)} if self.shrinkage else {}
        return reference | {
            "offset": (offset, step * multiplier),
            "log_precision": (torch.full_like(offset, -2 * math.log(sd)), self.log_rate),
            "off_diagonal": (offset.new_zeros(size, size), self.log_rate / math.sqrt(size)),
        }


class SampledJoint(MeanField):
    """Trained on one draw of the whole log joint, with only the entropy analytic.

    This is the estimator that Joshi et al. (2017, Equation 10) compare local reparameterization with.
    """

    def estimate(self, site: Site, q: Q, prior: Distribution) -> tuple[Tensor, Tensor]:
        value = q.rsample()
        return value, -q.entropy() - log_density(prior, value)

    def describe(self, site: Site, prior: Distribution) -> str:
        return super().describe(site, prior).replace("analytic", "sampled")
