"""A Gaussian for each site, with an analytic KL divergence wherever there is one. Weights are sampled."""

import math
from dataclasses import dataclass

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution, biject_to, constraints, kl_divergence

from gesturezoo.data.settings import NonNegative, Positive, Settings, Whole
from gesturezoo.guides.base import Block, Guide, Priors
from gesturezoo.guides.families import centre, is_positive, location_scale, pace, step_size, support, typical
from gesturezoo.guides.gaussian_block import GaussianBlock
from gesturezoo.models.structure import Site, unwrap

Parts = dict[str, tuple[Tensor, float]]


@dataclass(frozen=True)
class MeanField(Guide, Settings):
    """By default q(Wg | W0, γ) = Normal(W0 + δ, γ s): it follows the location and scale of whatever prior it meets.

    That keeps the strong dependence of Wg on W0. It also frees γ: a weight that the data say nothing about has
    s = 1 and δ = 0 at any γ, so it does not hold γ at its start. A weight that the data pin down needs γ s to stay
    put instead, so one redundant parameter, the tilt, raises log γ and lowers log s together.
    A block of at most `dense` values needs no tilt, and has a full covariance within each site: see `Dense`.

    `centred` is the paper's independent q(Wg) = Normal(μ, σ). There γ² must stay near the mean of σ² + (μ − W0)², so
    neither γ nor any one σ can move alone. Tied sites have the same family in coordinates that can: μ = E[W0] + δ,
    and the tilt raises log γ and every log σ together.
    """

    group = "guide"

    centred: bool
    initial_scale: Positive
    initial_gamma: Positive | None
    log_rate: Positive
    step: Positive | None = None
    dense: Whole = 0
    tied_rate: NonNegative = 0.0
    log_scale_rate: Positive | None = None

    def blank(self) -> GaussianBlock:
        return GaussianBlock(self.centred)

    def block(self, priors: Priors) -> Block:
        block = self.blank()
        gamma = next((typical(prior).mean() for prior in priors.values() if is_positive(prior)), None)
        dense = not self.centred and sum(site.shape.numel() for site in priors) <= self.dense
        ties = self.centred and self.tied_rate and gamma is not None
        tied = [site for site, prior in priors.items() if ties and centre(prior) is not None]
        for site, prior in priors.items():
            if support(prior) is not constraints.real:
                block.add(site, self._constrained(prior, sum(site.shape.numel() for site in tied)))
            elif gamma is not None and site in tied:
                block.add(site, self._tied(site, prior, float(gamma)))
            else:
                block.add(site, self._real(site, prior, pace(priors), dense))
        if gamma is not None and (tied or not (self.centred or dense)):
            block.tensors["log_scale"] = torch.zeros_like(gamma)
            block.rates["log_scale"] = self.log_scale_rate if tied and self.log_scale_rate else self.log_rate
            block.log_scales = {"log_scale"} if tied else set()
        return block

    def _log_variance(self, like: Tensor, sd: float) -> Parts:
        return {"log_variance": (torch.full_like(like, 2 * math.log(sd)), self.log_rate)}

    def _constrained(self, prior: Distribution, tied: int) -> Parts:
        """Given the other blocks, `tied` values leave log γ a deviation of 1/√(2 tied): its start and its step."""
        start = typical(prior)
        if self.initial_gamma is not None and is_positive(prior):
            start = torch.full_like(start, self.initial_gamma)
        start = biject_to(prior.support).inv(start)
        unit = (2 * tied) ** -0.5 if tied and is_positive(prior) else None
        return {"offset": (start, self.log_rate * (unit or 1))} | self._log_variance(start, unit or self.initial_scale)

    def _tied(self, site: Site, prior: Distribution, gamma: float) -> Parts:
        """As the prior is at γ's start. `prior` was computed at `gamma`."""
        parts = location_scale(prior)
        assert parts is not None
        zero, sd = parts[0].new_zeros(site.shape), float(parts[1].mean()) * (self.initial_gamma or gamma) / gamma
        return {"tied": (zero, self.tied_rate * step_size(site, prior, self.step))} | self._log_variance(zero, sd)

    def _real(self, site: Site, prior: Distribution, pace: float, dense: bool) -> Parts:
        """Shared weights start at random, to tell hidden units apart; a subject's start where the prior has them."""
        start, step = typical(prior), step_size(site, prior, self.step)
        offset = torch.zeros_like(start) if site.local else step * torch.randn_like(start)
        if self.centred or (parts := location_scale(prior)) is None:
            rate = step * pace if site.is_mixture else step  # nothing carries it along with the shared sites
            return {"offset": (start + offset, rate)} | self._log_variance(offset, self.initial_scale * step)
        sd, size = step * (1.0 if site.local else self.initial_scale), offset.numel()
        if not dense:
            return {"offset": (offset, step * pace)} | self._log_variance(offset, sd / float(parts[1].mean()))
        return {
            "offset": (offset, step * pace),
            "log_precision": (torch.full_like(offset, -2 * math.log(sd)), self.log_rate),
            "off_diagonal": (offset.new_zeros(size, size), self.log_rate * pace / math.sqrt(size)),
        }

    def describe(self, site: Site, prior: Distribution) -> str:
        if support(prior) is not constraints.real:
            return "Gaussian in unconstrained space; sampled KL"
        try:
            kl_divergence(dist.Normal(typical(prior), 1.0), unwrap(prior))
        except NotImplementedError:
            return "Gaussian; sampled KL"
        return "Gaussian; analytic KL"
