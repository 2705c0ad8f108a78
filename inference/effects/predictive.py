"""The posterior predictive of one subject's next example in one session: a diagonal Gaussian for each class.

All that is applied to an example here is a plain function of tensors, so it can be exported.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from gesturezoo.inference.terms import ClassTerms


class Predictive(NamedTuple):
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
        x, blocks = x.double(), self._blocks()
        precision = blocks[:, None] / self.variance.T[..., None]  # [features, classes, blocks]
        info_vec = self.mean.T[..., None] * precision
        distance = (x.square() @ precision.flatten(1) - 2 * x @ info_vec.flatten(1)).unflatten(1, precision.shape[1:])
        distance = (distance + (self.mean.T[..., None] * info_vec).sum(0)).relu()
        return self._terms(x, distance, (self.variance.log() @ blocks)[None])

    def leave_one_out(self, x: Tensor, shares: Tensor) -> ClassTerms:
        """As if each example had not been among those that moved the means, by its `shares` `[examples, classes]`."""
        kept = (1 - shares[..., None] * (self.mean_variance / self.noise)).clamp(min=1e-3)  # 1 less its leverage
        variance, blocks = self.noise + self.mean_variance / kept, self._blocks()
        distance = (((x[:, None] - self.mean) / kept).square_() / variance) @ blocks
        return self._terms(x.double(), distance, variance.log() @ blocks)

    def _blocks(self) -> Tensor:
        """`[features, blocks]`: 1 where a feature is in a block."""
        is_score = torch.arange(self.mean.shape[1], device=self.mean.device) < self.n_scores
        return torch.stack([is_score, ~is_score] if self.n_scores else [~is_score], 1).double()

    def _terms(self, x: Tensor, distance: Tensor, log_det: Tensor) -> ClassTerms:
        blocks = self._blocks()
        return ClassTerms(
            label=self.shares.log()[None, None],
            distance=distance[None],
            log_det=log_det[None],
            epistemic=(self.mean_variance / self.variance) @ blocks,
            size=blocks.sum(0),
            normals=self.normals,
            scores=x[:, : self.n_scores],
            score_means=self.mean[:, : self.n_scores],
            novelty=self.novelty,
        )
