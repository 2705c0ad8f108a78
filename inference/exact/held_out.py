"""Choose a linear-Gaussian model's scales, and the sharpness of its softmax, on held-out training subjects.

One inverse of the labels' covariance gives every subject's prediction from all the others. Its Cholesky factor then
gives each example's prediction after a few of that subject's own labels, which is what personalizing will do.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution
from torch.nn.functional import one_hot

from gesturezoo.data.folds import NEVER, holdout_groups
from gesturezoo.inference.base import State
from gesturezoo.inference.exact.linear_gaussian import LinearGaussian, PriorVariances
from gesturezoo.inference.optimize import fit_calibration
from gesturezoo.models.batch import Examples

PRIOR_DRAWS = 50_000  # from which a prior's quantiles are read


class HeldOutScores(NamedTuple):
    """Each scored example twice: before and after some of its subject's labels."""

    mean: Tensor  # [rows, classes]
    deviation: Tensor  # [rows]
    y: Tensor  # [rows]


def subsample(examples: Examples, most: int, fewest_each: int) -> Tensor:
    """Rows of at most `most` examples, in random order within each subject.

    Of copies it has only the first, since holding out one would leave its answer in the others.
    """
    first = torch.from_numpy(np.unique(examples.copies.cpu(), return_index=True)[1]).to(examples.y.device)
    by_subject = [rows[torch.isin(rows, first)] for rows in examples.rows_by_subject()]
    sizes = torch.tensor([len(rows) for rows in by_subject])
    fits = [each for each in range(1, most + 1) if sizes.clamp(max=each).sum() <= most]
    each = max([*fits, min(fewest_each * examples.n_classes, most // 2)])
    shuffled = [by_subject[subject] for subject in torch.randperm(len(sizes)).tolist()]
    return torch.cat([rows[torch.randperm(len(rows))[:each]] for rows in shuffled])[:most]


class LeaveSubjectOut:
    """A training set small enough for dense algebra, in the groups that are held out in turn."""

    def __init__(self, design: Tensor, examples: Examples, labels_each: int, folds: int) -> None:
        self.design, self.y, self.labels_each = design.double(), examples.y, labels_each
        self.targets, self.subjects = one_hot(self.y, examples.n_classes).double(), examples.rows_by_subject()
        group = torch.as_tensor(holdout_groups(self.y.cpu().numpy(), [examples.groups().subject], folds)).to(self.y)
        self.groups = [(group == index).nonzero()[:, 0] for index in group.unique()]
        self.scored = group != NEVER
        self.grams: dict[str, tuple[Tensor, list[Tensor]]] = {}

    def _grams(self, name: str, variance: Tensor, parts: list) -> list[Tensor]:
        """design · variance · designᵀ for each part, reused for as long as only the variance's size changes."""
        size = float(variance.max())
        shape = variance.double() / size
        if name not in self.grams or not torch.allclose(self.grams[name][0], shape, atol=0):
            self.grams[name] = shape, [self.design[rows] * shape @ self.design[rows].T for rows in parts]
        return [size * gram for gram in self.grams[name][1]]

    def predictions(self, prior: PriorVariances) -> HeldOutScores:
        [covariance] = self._grams("shared", prior.shared, [slice(None)])
        for rows, block in zip(self.subjects, self._grams("own", prior.own, self.subjects), strict=True):
            covariance[rows[:, None], rows] += block
        covariance.diagonal().add_(prior.noise)
        precision = torch.cholesky_inverse(torch.linalg.cholesky(covariance))
        solved, parts = precision @ self.targets, []
        for rows in self.groups:
            joint = torch.linalg.inv(precision[rows[:, None], rows])
            errors = joint @ solved[rows]
            parts.append((rows, errors, joint.diagonal()))
            for turn in torch.arange(len(rows), device=rows.device).split(self.labels_each * self.targets.shape[1]):
                root = torch.linalg.cholesky(joint[turn[:, None], turn])
                surprises = torch.linalg.solve_triangular(root, errors[turn], upper=False)
                parts.append((rows[turn], root.diagonal()[:, None] * surprises, root.diagonal().square()))
        rows, errors, variance = (torch.cat(column) for column in zip(*parts, strict=True))
        mean, deviation = self.targets[rows] - errors, (variance - prior.noise).clamp(min=0).sqrt()
        return HeldOutScores(*(column[self.scored[rows]] for column in (mean.float(), deviation.float(), self.y[rows])))


def fit_sharpness(
    form: LinearGaussian, prior: PriorVariances, held: HeldOutScores, normals: Tensor
) -> tuple[float, float]:
    """The factor on the scores, which `normals` `[draws, classes]` scatter, and its log posterior.

    A model that states none predicts by its label's density, which is a softmax of the scores over σ².
    """
    scores = held.mean + held.deviation[:, None] * normals[:, None]
    rows = torch.arange(len(held.y), device=held.y.device)

    def log_likelihood(values: State) -> float:
        given = (float(values["sharpness"]) * scores).log_softmax(-1)[:, rows, held.y]
        return float((given.logsumexp(0) - math.log(len(normals))).sum()) / 2  # each is scored twice

    if isinstance(form.sharpness, Distribution):
        mode = fit_calibration({"sharpness": form.sharpness}, log_likelihood)
        return float(mode.values["sharpness"]), mode.trace[-1]
    fixed = 1 / prior.noise if form.sharpness is None else form.sharpness
    return fixed, log_likelihood({"sharpness": torch.tensor(fixed)})


def at_quantiles(form: LinearGaussian, levels: dict[str, float]) -> PriorVariances:
    """The model with each scale at that quantile of its prior."""

    def quantile(name: str, prior: Distribution) -> Tensor:
        return prior.sample((PRIOR_DRAWS,)).kthvalue(math.ceil(levels[name] * PRIOR_DRAWS), 0).values

    return form.prior(quantile)


def choose_scales(
    form: LinearGaussian, held: LeaveSubjectOut, quantiles: list[float]
) -> tuple[PriorVariances, HeldOutScores]:
    """Coordinate ascent: take one scale at a time to the quantile with the best held-out likelihood times prior."""

    def score(levels: dict[str, float]) -> tuple[float, dict[str, float], PriorVariances, HeldOutScores]:
        prior = at_quantiles(form, levels)
        found = held.predictions(prior)
        _, log_posterior = fit_sharpness(form, prior, found, found.mean.new_zeros(1, 1))
        return log_posterior + prior.log_density, levels, prior, found

    best = score(dict.fromkeys(form.scales, quantiles[0]))
    for name in reversed(form.scales):
        best = max([best, *(score(best[1] | {name: level}) for level in quantiles[1:])], key=lambda tried: tried[0])
    return best[2:]
