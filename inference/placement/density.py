"""Each class's density of descriptors in the usual placement: linear discriminant analysis, with heavy tails."""

from typing import NamedTuple

import torch
from torch import Tensor

from gesturezoo.inference.placement.descriptors import descriptors

SHRINKAGE = 0.2  # of the covariance toward its diagonal, and more after few examples
USUAL_SPREAD = 0.25  # of a descriptor within a class, which counts as PRIOR_DF examples
PRIOR_DF = 8


class Density(NamedTuple):
    scales: Tensor  # of the moments
    whiten: Tensor  # [descriptors, descriptors]
    means: Tensor  # [classes, descriptors], whitened
    known: Tensor  # [classes]: whether training had each

    @classmethod
    def fit(cls, x: Tensor, y: Tensor, n_classes: int, scales: Tensor) -> "Density":
        """From the descriptors `x` of training sequences."""
        counts = y.bincount(minlength=n_classes)
        means = x.new_zeros(n_classes, x.shape[1]).index_add_(0, y, x) / counts.clamp(min=1)[:, None]
        residuals, df = (x - means[y]).double(), len(x) - int(counts.count_nonzero())
        scatter = residuals.T @ residuals
        variances = (scatter.diagonal() + PRIOR_DF * USUAL_SPREAD**2) / (df + PRIOR_DF)
        shrinkage = SHRINKAGE + (1 - SHRINKAGE) * len(scatter) / (len(scatter) + 4 * df)
        covariance = (1 - shrinkage) * scatter / max(df, 1) + shrinkage * variances.diag()
        whiten = torch.linalg.inv(torch.linalg.cholesky(covariance)).T.float()
        return cls(scales, whiten, means @ whiten, counts > 0)

    def log_density(self, moments: Tensor, matrices: Tensor) -> Tensor:
        """`[sequences, placements, classes]`: a Student-t's, up to a factor. 0 for a class that training lacked."""
        z = descriptors(moments, self.scales, matrices) @ self.whiten
        squares = z.square().sum(2, keepdim=True) - 2 * z @ self.means.T + self.means.square().sum(1)
        return -(squares.relu() + 1).log() * self.known
