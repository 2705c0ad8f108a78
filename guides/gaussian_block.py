"""The block of our own guides: a Gaussian for each site."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.distributions import Distribution, biject_to, constraints, kl_divergence

from gesturezoo.guides.base import Block
from gesturezoo.guides.dense import Dense
from gesturezoo.guides.families import centre, is_positive, location_scale, support
from gesturezoo.guides.gaussian import Gaussian
from gesturezoo.models.structure import Site

Q = Gaussian | Dense


class GaussianBlock(Block):
    """A constrained site has its Gaussian in unconstrained space, so q(γ) is log-normal.

    `MeanField` gives each site one of three forms, which the names of its tensors tell apart.
    """

    def __init__(self, centred: bool) -> None:
        super().__init__()
        self.centred = centred
        self.earlier: GaussianBlock | None = None  # stands in for the prior after `continued`

    def add(self, site: Site, parts: Mapping[str, tuple[Tensor, float]]) -> None:
        """Each of a site's tensors, as it starts and with its multiplier of the learning rate."""
        for part, (value, rate) in parts.items():
            self.tensors[f"{site.name}.{part}"] = value.detach().clone(memory_format=torch.contiguous_format)
            self.rates[f"{site.name}.{part}"] = rate

    def gaussian(self, site: Site, prior: Distribution) -> Q:
        def own(part: str) -> Tensor:
            return self.tensors[f"{site.name}.{part}"]

        if f"{site.name}.off_diagonal" in self.tensors:
            return Dense(own("offset"), own("log_precision"), own("off_diagonal"), prior)
        if f"{site.name}.tied" in self.tensors:
            mean = centre(prior)
            assert mean is not None
            return Gaussian(own("tied"), own("log_variance"), (mean, self.tensors["log_scale"].exp()), follows=False)
        offset, anchor = own("offset"), None if self.centred else location_scale(prior)
        if (log_scale := self.tensors.get("log_scale")) is not None:
            offset = offset + log_scale if is_positive(prior) else offset
            anchor = anchor and (anchor[0], anchor[1] / log_scale.exp())
        return Gaussian(offset, own("log_variance"), anchor, follows=anchor is not None)

    def sample(self, site: Site, prior: Distribution) -> Tensor:
        return biject_to(prior.support)(self.gaussian(site, prior).rsample())

    def train(self, site: Site, prior: Distribution) -> tuple[Tensor, Tensor]:
        q = self.gaussian(site, prior)
        if support(prior) is constraints.real:
            value, kl = self.real(site, q, prior)
        else:
            transform, z = biject_to(prior.support), q.rsample()
            value = transform(z)
            kl = -q.entropy() - prior.log_prob(value).sum() - transform.log_abs_det_jacobian(z, value).sum()
        if self.earlier is not None:
            kl = kl_divergence(q.normal(), self.earlier.gaussian(site, prior).normal()).sum()
        return value, kl

    def real(self, site: Site, q: Q, prior: Distribution) -> tuple[Tensor, Tensor]:
        """`train`, for a site without constraints."""
        return q.rsample(), q.kl(prior)

    def continued(self) -> Block:
        copy = type(self)(self.centred)
        copy.tensors = {name: tensor.detach().clone() for name, tensor in self.tensors.items()}
        copy.rates, copy.log_scales, copy.earlier = self.rates, self.log_scales, self
        return copy
