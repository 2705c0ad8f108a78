"""The few coordinates that stand for thousands of features: a ridge's score for each class, then components.

The scores find what tells the known classes apart. A training example's own are fitted too well, so the model learns
from those that it gets when its subject is held out. The components keep what else there is: they are principal
components, scaled by the scatter among one person's repetitions and turned so that people differ independently in each.
"""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from gesturezoo.inference.effects.groups import evenly
from gesturezoo.inference.effects.ridge import INTERCEPT, Ridge, Span
from gesturezoo.models.batch import Examples

COMPONENTS_FROM = 2048  # examples


def about_means(z: Tensor, key: Tensor) -> tuple[Tensor, int]:
    """Each row less the mean of those with its key, and the degrees of freedom that leaves."""
    key = key.unique(return_inverse=True)[1]
    means = z.new_zeros(int(key.max()) + 1, z.shape[1]).index_add_(0, key, z) / key.bincount()[:, None]
    return z - means[key], len(z) - len(means)


class Affine(NamedTuple):
    matrix: Tensor
    offset: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return torch.addmm(self.offset, x, self.matrix)


def score_units(scores: Tensor, cell: Tensor) -> Affine:
    """What centres the scores and gives them a scatter of about 1 within a cell."""
    apart, freedom = about_means(scores, cell)
    gain = ((apart.square().mean(1).sum() + 0.01) / (freedom + 1)).rsqrt()
    return Affine(gain * torch.eye(scores.shape[1], device=scores.device), -gain * scores.mean(0))


def components(z: Tensor, y: Tensor, cell: Tensor, rows: Tensor, size: int, shrinkage: float) -> tuple[Affine, Tensor]:
    """`size` of them as `rows` show them, and all examples' values. A `cell` is one person's repetitions of a class.

    They come in order of how much people differ, so that those from other rows have much the same variances.
    """
    y, cell, some = y[rows], cell[rows], z[rows[evenly(y[rows], COMPONENTS_FROM)]]
    some -= some.mean(0)
    basis = torch.linalg.qr(some.T @ torch.linalg.qr(some @ (some.T @ torch.randn(len(some), size).to(z))).Q).Q
    basis = pad(basis, (0, size - basis.shape[1]))
    z = z @ basis
    centre = z[rows].mean(0)
    own = z[rows] - centre
    (repeated, freedom), (varied, _) = about_means(own, cell), about_means(own, y)
    within, between = (repeated.T @ repeated).double() / max(freedom, 1), (varied.T @ varied).double() / len(own)
    floor = shrinkage * within.diagonal().mean() + own.square().mean() * (1e-3 + 1 / (1 + freedom)) + 1e-12
    within.diagonal().add_(floor)
    between.diagonal().add_(2.5 * floor)
    whiten = torch.linalg.inv(torch.linalg.cholesky(within)).T
    turn = (whiten @ torch.linalg.eigh(whiten.T @ between @ whiten).eigenvectors.flip(1)).float()
    return Affine(basis @ turn, -centre @ turn), (z - centre) @ turn


class Coordinates:
    """The training examples', and the map that gives any other example's."""

    def __init__(
        self, span: Span, examples: Examples, group: Tensor, cell: Tensor, penalty: float, size: int, shrinkage: float
    ) -> None:
        self.span, self.y, self.cell = span, examples.y, cell
        self.ridge = Ridge(span.z, self.y, examples.n_classes, penalty)
        # Holding out one of few examples takes away much of what the ridge knows of their class.
        scores = self.ridge.held_out(group).lerp(self.ridge.fitted, 1 / self.y.bincount()[self.y, None])
        self.units = score_units(scores, cell)
        self.scores, self.components = (
            self.units(scores),
            partial(components, span.z, self.y, cell, size=size, shrinkage=shrinkage),
        )
        self.turn, values = self.components(torch.arange(len(cell), device=cell.device))
        self.values = torch.cat([self.scores, values], 1)

    def learned_from(self, rows: Tensor) -> Tensor:
        """Every example's, with the components that these rows alone would give."""
        return torch.cat([self.scores, self.components(rows)[1]], 1)

    def unseen_scores(self, label: int) -> Tensor:
        """Those of a class's examples, from a ridge that was shown none of them."""
        return self.units(self.ridge.without((self.y == label).nonzero()[:, 0]))

    def own_scores(self) -> Tensor:
        """Like those of each subject's next example, which the ridge has not seen but whose cell it has."""
        return self.units(
            self.ridge.one_out().lerp(self.ridge.fitted, (self.cell.bincount()[self.cell, None] + 0.5) ** -0.5)
        )

    def of_features(self) -> Affine:
        weights, intercept = self.ridge.weights[:-1], INTERCEPT * self.ridge.weights[-1:]
        matrix = self.span.on_features(torch.cat([weights @ self.units.matrix, self.turn.matrix], 1))
        return Affine(matrix, torch.cat([self.units(intercept)[0], self.turn.offset]))
