"""What the next example of one person in one session should look like, and so which class it is.

All that is applied to an example here is a plain function of tensors.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from gesturezoo.inference.effects.cells import Cells, Gaussian, Variances, session_means
from gesturezoo.models.tempered import Temper


class Fit(NamedTuple):
    """How well examples fit each class in each part. The first three broadcast to `[examples, classes, parts]`."""

    distance: Tensor  # squared, in standard deviations
    volume: Tensor  # the log determinant of the covariance
    unsettled: Tensor  # the sum of the shares of the variance that more labels would remove
    lead: Tensor  # [examples, classes]: the ridge's own opinion, or 0 where it has none
    size: Tensor  # [parts]: the number of coordinates

    def log_densities(self, tails: Tensor) -> Tensor:
        return -(self.volume + (tails + self.size) * (1 + self.distance / tails).log()) / 2

    def logits(self, temper: Temper) -> Tensor:
        return _weighed(self.log_densities(temper.tails), temper, 1) + temper.vote * self.lead

    def probs(self, temper: Temper, normals: Tensor) -> Tensor:
        """`[draws, examples, classes]`. `normals` scatter each class's log density as doubt about its mean would."""
        logits = self.logits(temper) + (_weighed(self.unsettled, temper, 2) + 1e-12).sqrt() * normals[:, None]
        gap = logits.amax(-1, keepdim=True) - logits
        return (-temper.odds_tails * (1 + gap / temper.odds_tails).log()).softmax(-1)


def _weighed(parts: Tensor, temper: Temper, power: int) -> Tensor:
    return parts[..., 0] * temper.score_sharpness**power + parts[..., 1] * temper.component_sharpness**power


class Density(NamedTuple):
    mean: Tensor  # [classes, coordinates]
    doubt: Tensor  # the variance of that mean
    noise: Tensor  # the variance about it
    parts: Tensor  # [coordinates, parts]: 1 where a coordinate is in a part
    fresh: Tensor  # 1 for a session of which nothing is known, and soon 0

    @classmethod
    def of(cls, subject: Gaussian, own: Cells, session: int | None, variances: Variances, n_scores: int) -> "Density":
        """In one of a subject's sessions, or in a fresh one. `subject` has already seen all of `own`."""
        means = session_means(subject, own, session, variances)
        seen = own.count[:0] if session is None else own.count[session : session + 1]
        scores = torch.arange(len(means.mean), device=means.mean.device) < n_scores
        doubt = means.covariance.diagonal(dim1=1, dim2=2).T.clamp(min=0)
        return cls(
            means.mean.T, doubt, variances.noise, torch.stack([scores, ~scores], 1).double(), (-seen.sum()).exp()
        )

    @property
    def unsettled(self) -> Tensor:
        """The share of the variance that more labels would remove, on average."""
        return (self.doubt / (self.doubt + self.noise)).mean()

    def fit(self, z: Tensor) -> Fit:
        z, variance = z.double(), self.doubt + self.noise
        weight = self.parts[:, None] / variance.T[..., None]  # [coordinates, classes, parts]
        pull = self.mean.T[..., None] * weight
        distance = (z.square() @ weight.flatten(1) - 2 * z @ pull.flatten(1)).unflatten(1, weight.shape[1:])
        distance = (distance + (self.mean.T[..., None] * pull).sum(0)).relu()
        volume, unsettled = variance.log() @ self.parts, (self.doubt / variance) @ self.parts
        return Fit(distance, volume[None], unsettled[None], self._lead(z), self.parts.sum(0))

    def fit_without(self, z: Tensor, shares: Tensor) -> Fit:
        """As if each example had not been among those that moved the means, by its `shares` `[examples, classes]`."""
        kept = (1 - shares[..., None] * (self.doubt / self.noise)).clamp(min=1e-3)
        variance = self.noise + self.doubt / kept
        distance = (((z[:, None] - self.mean) / kept).square_() / variance) @ self.parts
        unsettled = (1 - self.noise / variance) @ self.parts
        return Fit(distance, variance.log() @ self.parts, unsettled, 0 * shares, self.parts.sum(0))

    def _lead(self, z: Tensor) -> Tensor:
        """How far each class's score is from the highest, in units of a usual winning score."""
        n_classes, scored = self.mean.shape[0], self.parts[:, 0]
        own = torch.eye(n_classes, scored.shape[0], dtype=z.dtype, device=z.device) * scored  # an added class has none
        scores, has = z @ own.T, own.sum(1)
        unit = ((self.mean * own).sum() / scored.sum()).clamp(min=1)
        best = (scores - 1e30 * (1 - has)).amax(1, keepdim=True)
        return has * (scores - best) * (self.fresh / unit)
