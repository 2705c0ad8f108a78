"""The posterior predictive of one subject's next example in one session: a diagonal Gaussian for each class.

All that is applied to an example here is a plain function of tensors, so it can be exported.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from gesturezoo.inference.terms import ClassTerms

LEAST_SHARE = 1e-4  # of an example in a class, below which leaving it out changes nothing to speak of
BLOCK = 2**17  # values of the examples that are left out at once


@dataclass(frozen=True)
class Predictive:
    mean: Tensor  # [classes, features]
    mean_variance: Tensor  # the posterior variance of that mean
    noise: Tensor  # the variance about it
    shares: Tensor  # [classes]: the posterior mean of how often the subject makes each
    novelty: Tensor  # as in `ClassTerms`
    normals: Tensor
    n_scores: int

    @property
    def variance(self) -> Tensor:
        return self.mean_variance + self.noise

    def terms(self, x: Tensor) -> ClassTerms:
        """The squared distance is expanded into matrix products, so nothing is `[examples, classes, features]`."""
        x, (quadratic, linear, at_zero) = x.double(), self._expansion
        parts = zip(x.split(self._sizes, 1), quadratic, linear, strict=True)
        distance = torch.stack([torch.addmm(own @ b.T, own.square(), a.T) for own, a, b in parts], 2)
        return at_zero._replace(distance=(distance + at_zero.distance).relu(), scores=x[:, : self.n_scores])

    def leave_one_out(self, x: Tensor, shares: Tensor) -> ClassTerms:
        """As if each example had not been among those that moved the means, by its `shares` `[examples, classes]`."""
        terms = self.terms(x)
        distance, log_det = terms.distance, terms.log_det.expand_as(terms.distance).clone()
        for pairs in (shares > LEAST_SHARE).nonzero().split(max(1, BLOCK // x.shape[1])):
            row, label = pairs.T
            mean_variance, noise = self.mean_variance[label], self.noise[label]
            kept = (1 - shares[row, label, None] * (mean_variance / noise)).clamp(min=1e-3)  # 1 less its leverage
            variance = noise + mean_variance / kept
            distance[0, row, label] = self._by_block(((x[row] - self.mean[label]) / kept).square_() / variance)
            log_det[0, row, label] = self._by_block(variance.log())
        return terms._replace(distance=distance, log_det=log_det)

    @property
    def _sizes(self) -> list[int]:
        """Of the blocks of features: any scores, and the rest."""
        rest = self.mean.shape[1] - self.n_scores
        return [self.n_scores, rest] if self.n_scores else [rest]

    def _by_block(self, values: Tensor) -> Tensor:
        """From `[..., features]` to their sums `[..., blocks]`."""
        return torch.stack([block.sum(-1) for block in values.split(self._sizes, -1)], -1)

    @cached_property
    def _expansion(self) -> tuple[list[Tensor], list[Tensor], ClassTerms]:
        """Each block's coefficients of x² and of x in the distance, and the terms of x = 0."""
        variance = self.variance
        precision = 1 / variance
        info_vec = self.mean * precision
        at_zero = ClassTerms(
            label=self.shares.log()[None, None],
            distance=self._by_block(self.mean * info_vec)[None, None],
            log_det=self._by_block(variance.log())[None, None],
            epistemic=self._by_block(self.mean_variance * precision),
            size=variance.new_tensor(self._sizes),
            normals=self.normals,
            scores=variance.new_zeros(1, self.n_scores),
            score_means=self.mean[:, : self.n_scores],
            novelty=self.novelty,
        )
        return precision.split(self._sizes, 1), (-2 * info_vec).split(self._sizes, 1), at_zero
