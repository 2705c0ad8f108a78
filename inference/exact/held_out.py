"""Choose a linear-Gaussian model's scales, and the sharpness of its softmax, on held-out training subjects.

One inverse of the labels' covariance gives every subject's prediction from all the others. Its Cholesky factor then
gives each example's prediction after a few of that subject's own labels, which is what personalizing will do.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution
from torch.nn.functional import one_hot

from gesturezoo.inference.exact.linear_gaussian import LinearGaussian, Variances
from gesturezoo.inference.folds import likeliest
from gesturezoo.models.batch import Examples
from gesturezoo.models.one_hot import SplitLogNormal

if TYPE_CHECKING:
    from gesturezoo.inference.exact.scheme import Exact

PRIOR_DRAWS = 50_000  # from which a prior's quantiles are read


class Predictions(NamedTuple):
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


def seen_elsewhere(y: Tensor, group: Tensor) -> Tensor:
    """Whether each example's class occurs outside its group, without which no model could name it."""
    return ((y[:, None] == y) & (group[:, None] != group)).any(1)


class HeldOut:
    """A training set small enough for dense algebra, in the groups that are held out in turn."""

    def __init__(self, design: Tensor, y: Tensor, subject: Tensor, n_classes: int, settings: "Exact") -> None:
        self.labels_each = settings.labels_each
        self.design, self.y, self.targets = design.double(), y, one_hot(y, n_classes).double()
        self.subjects = [(subject == index).nonzero()[:, 0] for index in subject.unique()]
        shared_classes = seen_elsewhere(y, subject).double().mean() >= 0.5
        group = subject if shared_classes else y.argsort(stable=True).argsort() % settings.folds
        self.groups = [(group == index).nonzero()[:, 0] for index in group.unique()]
        self.scored = seen_elsewhere(y, group)
        self.grams: dict[str, tuple[Tensor, list[Tensor]]] = {}

    def _grams(self, name: str, variance: Tensor, parts: list) -> list[Tensor]:
        """design · variance · designᵀ for each part, reused for as long as only the variance's size changes."""
        size = float(variance.max())
        shape = variance.double() / size
        if name not in self.grams or not torch.allclose(self.grams[name][0], shape, atol=0):
            self.grams[name] = shape, [self.design[rows] * shape @ self.design[rows].T for rows in parts]
        return [size * gram for gram in self.grams[name][1]]

    def predictions(self, prior: Variances) -> Predictions:
        [covariance] = self._grams("shared", prior.shared, [slice(None)])
        for rows, block in zip(self.subjects, self._grams("own", prior.own, self.subjects), strict=True):
            covariance[rows[:, None], rows] += block
        covariance.diagonal().add_(prior.noise)
        precision = torch.cholesky_inverse(torch.linalg.cholesky(covariance))
        pull, parts = precision @ self.targets, []
        for rows in self.groups:
            joint = torch.linalg.inv(precision[rows[:, None], rows])
            errors = joint @ pull[rows]
            parts.append((rows, errors, joint.diagonal()))
            for turn in torch.arange(len(rows), device=rows.device).split(self.labels_each * self.targets.shape[1]):
                root = torch.linalg.cholesky(joint[turn[:, None], turn])
                surprises = torch.linalg.solve_triangular(root, errors[turn], upper=False)
                parts.append((rows[turn], root.diagonal()[:, None] * surprises, root.diagonal().square()))
        rows, errors, variance = (torch.cat(column) for column in zip(*parts, strict=True))
        mean, deviation = self.targets[rows] - errors, (variance - prior.noise).clamp(min=0).sqrt()
        return Predictions(*(column[self.scored[rows]] for column in (mean.float(), deviation.float(), self.y[rows])))


def calibrate(held: Predictions, normals: Tensor, sharpness: Distribution | float) -> tuple[float, float]:
    """The likeliest factor on the scores, which `normals` [draws, classes] scatter, and its log posterior."""
    scores = held.mean + held.deviation[:, None] * normals[:, None]
    rows = torch.arange(len(held.y), device=held.y.device)

    def log_likelihood(factor: Tensor | float) -> float:
        given = (float(factor) * scores).log_softmax(-1)[:, rows, held.y]
        return float((given.logsumexp(0) - math.log(len(normals))).sum()) / 2

    if not isinstance(sharpness, Distribution):
        return sharpness, log_likelihood(sharpness)
    best, log_posterior = likeliest(sharpness, log_likelihood)
    return float(best), log_posterior


def at_levels(form: LinearGaussian, levels: dict[str, float]) -> Variances:
    def quantile(name: str, prior: Distribution) -> Tensor:
        return prior.sample((PRIOR_DRAWS,)).kthvalue(math.ceil(levels[name] * PRIOR_DRAWS), 0).values

    return form.prior(quantile)


def choose_scales(
    form: LinearGaussian, held: HeldOut, quantiles: list[float], sharpness: Distribution | float
) -> tuple[Variances, Predictions]:
    """Take one scale at a time to the quantile with the best held-out likelihood times prior density."""

    def trial(levels: dict[str, float]) -> tuple[float, dict[str, float], Variances, Predictions]:
        prior = at_levels(form, levels)
        found = held.predictions(prior)
        return (
            calibrate(found, torch.zeros(1, 1).to(found.mean), sharpness)[1] + prior.log_density,
            levels,
            prior,
            found,
        )

    best = trial(dict.fromkeys(form.scales, quantiles[0]))
    for name in reversed(form.scales):
        best = max([best, *(trial(best[1] | {name: level}) for level in quantiles[1:])], key=lambda tried: tried[0])
    return best[2:]


def choose(form: LinearGaussian, examples: Examples, settings: "Exact", normals: Tensor) -> tuple[Variances, float]:
    """The prior and the sharpness, from subsamples of the examples."""
    scales = at_levels(form, dict.fromkeys(form.scales, 0.5)).scales  # the design is the same at any
    sharpness = SplitLogNormal(*settings.sharpness) if form.sharpness is None else form.sharpness

    def held_out() -> HeldOut:
        few = subsample(examples, settings.held_out, settings.fewest_each)
        design = form.design(examples.x[few], scales)
        return HeldOut(design, examples.y[few], examples.subject[few], examples.n_classes, settings)

    prior, first = choose_scales(form, held_out(), settings.quantiles, sharpness)
    rounds = min(len(examples.y) // settings.held_out, settings.rounds)
    more = [held_out().predictions(prior) for _ in range(1, rounds)]
    return prior, calibrate(Predictions(*map(torch.cat, zip(first, *more, strict=True))), normals, sharpness)[0]
