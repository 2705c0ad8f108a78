"""The family of `MeanField`, trained on one draw of the whole log joint. Only the entropy is analytic.

This is the estimator that Joshi et al. (2017, Equation 10) compare local reparameterization with.
"""

import math

from torch import Tensor
from torch.distributions import Distribution

from gesturezoo.guides.families import is_normal, location_scale
from gesturezoo.guides.gaussian import squared_distance
from gesturezoo.guides.gaussian_block import GaussianBlock, Q
from gesturezoo.guides.mean_field import MeanField
from gesturezoo.models.structure import Site


def _log_density(prior: Distribution, value: Tensor) -> Tensor:
    """Summed. A Normal with one scale takes one pass over the values, where `log_prob` takes five."""
    if is_normal(prior) and (parts := location_scale(prior)) and not parts[1].dim():
        loc, scale = parts
        return -squared_distance(value, loc) / (2 * scale.square()) - value.numel() * (scale * math.tau**0.5).log()
    return prior.log_prob(value).sum()


class SampledBlock(GaussianBlock):
    def real(self, site: Site, q: Q, prior: Distribution) -> tuple[Tensor, Tensor]:
        value = q.rsample()
        return value, -q.entropy() - _log_density(prior, value)


class SampledJoint(MeanField):
    def blank(self) -> GaussianBlock:
        return SampledBlock(self.centred)

    def describe(self, site: Site, prior: Distribution) -> str:
        return super().describe(site, prior).replace("analytic", "sampled")
