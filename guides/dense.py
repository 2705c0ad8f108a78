"""A Gaussian with a full covariance, for a small site: its prior, times a Gaussian that stands for the data.

The prior has location m and scale c, and the stand-in has precision R Rᵀ. With z = (w − m) / c,

    S = (I + c R Rᵀ c)⁻¹        z ~ Normal((δ + (I − S) (E[m] − m)) / c, S).

So a direction that the data say nothing about follows the draws of m and c, and one that they pin down follows neither.

A fixed δ holds c in place, since a smaller c would leave δ far out in the prior. With a reference scale c₀, the mean
gains S (c² / c₀² − 1) δ / c, with which it is the exact product's at every c, and shrinks toward m as c does. It gains
only the share `shrinkage`: with all of it δ has no gradient near c = 0, and a fit that strays there never leaves.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.distributions import Distribution, MultivariateNormal

from gesturezoo.guides.families import centre, drawn_around, is_normal, location_scale


@dataclass
class DenseGaussian:
    """R is (I + the lower part of `off_diagonal`) · diag(exp(log_precision / 2)), over the flattened site."""

    offset: Tensor  # δ
    log_precision: Tensor
    off_diagonal: Tensor
    prior: Distribution
    reference: Tensor | None = None  # c₀
    shrinkage: float = 1.0
    around: "DenseGaussian | None" = None  # m's own distribution, where the prior was given only its mean

    @property
    def shape(self) -> torch.Size:
        return self.offset.shape

    @cached_property
    def _standard(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """m, c, z's mean, and a triangular root of S."""
        parts = location_scale(self.prior)
        assert parts is not None
        loc, scale = (part.expand(self.shape).flatten() for part in parts)
        eye = torch.eye(len(loc), dtype=torch.float64, device=loc.device)
        r = scale[:, None] * (eye + self.off_diagonal.tril(-1)) * (self.log_precision.flatten() / 2).exp()
        lower = torch.linalg.cholesky_ex(torch.addmm(eye, r, r.T)).L
        root = torch.linalg.solve_triangular(lower, eye, upper=False).T.to(loc.dtype)
        z = self.offset.flatten() / scale
        if self.reference is not None:
            z = z + self.shrinkage * root @ (((scale / self.reference.flatten()).square() - 1) * z @ root)
        if (mean := centre(self.prior)) is not None:
            back = (mean.expand(self.shape).flatten() - loc) / scale
            z = z + back - root @ (back @ root)
        return loc, scale, z, root

    @cached_property
    def _mean_and_root(self) -> tuple[Tensor, Tensor]:
        loc, scale, z, root = self._standard
        return torch.addcmul(loc, scale, z), scale[:, None] * root

    @cached_property
    def _inherited(self) -> tuple[Tensor, Tensor]:
        """A root of the covariance of m / c, as the part that w follows and the part that z takes back."""
        assert self.around is not None
        _, scale, _, root = self._standard
        whole = self.around._mean_and_root[1] / scale[:, None]
        followed = root @ (root.T @ whole)
        return followed, whole - followed

    @property
    def mean(self) -> Tensor:
        return self._mean_and_root[0].view(self.shape)

    def normal(self) -> MultivariateNormal:
        """Over the site's values in reverse, in which order the root is lower triangular."""
        mean, root = self._mean_and_root
        return MultivariateNormal(mean.flip(0), scale_tril=root.flip(0, 1))

    def rsample(self) -> Tensor:
        mean, root = self._mean_and_root
        return drawn_around(mean, mean.view(self.shape) + (root @ torch.randn_like(mean)).view(self.shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return self.normal().log_prob(value.flatten().flip(0))

    def products(self, a: Tensor) -> Tensor:
        """A draw of `a @ w`, with a `w` of its own for each row of `a`. The two halves are antithetic."""
        mean, root = self._mean_and_root
        if self.around is not None:
            root = torch.cat([root, self._standard[1][:, None] * self._inherited[0]], 1)
        half = a.new_empty(*a.shape[:-2], (a.shape[-2] + 1) // 2, root.shape[1]).normal_() @ root.T
        w = mean + torch.cat([half, -half], -2)[..., : a.shape[-2], :]
        return (a[..., None] * w.unflatten(-1, self.shape[-2:])).sum(-2)

    def entropy(self) -> Tensor:
        _, scale, _, root = self._standard
        return (scale * root.diagonal()).log().sum() + len(root) * math.log(2 * math.pi * math.e) / 2

    def kl(self, prior: Distribution) -> Tensor:
        """KL(self ‖ prior): in closed form for a Normal, and otherwise from one draw."""
        if not is_normal(prior):
            return -self.entropy() - prior.log_prob(self.rsample()).sum()
        _, _, z, root = self._standard
        distance = z @ z if self.around is None else z @ z + self._inherited[1].square().sum()
        return (distance + root.square().sum() - len(z)) / 2 - root.diagonal().log().sum()
