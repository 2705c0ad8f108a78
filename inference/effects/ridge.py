"""A pooled ridge regression on one-hot labels, and the scores that it would give without some of its examples."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from gesturezoo.inference.effects.groups import NEVER, evenly

BLOCK = 2048  # examples whose features are copied at once
INTERCEPT = 0.2  # the ridge's constant input; the features together have a length of about 1


def relevance(x: Tensor, rows: Tensor, y: Tensor, power: float) -> Tensor:
    """A weight for each feature that grows with its variance between classes, beyond what chance would give."""
    count = y.bincount()
    totals, squares = x.new_zeros(len(count), x.shape[1]), x.new_zeros(x.shape[1])
    for own, labels in zip(rows.split(BLOCK), y.split(BLOCK), strict=True):
        totals.index_add_(0, labels, block := x[own])
        squares += block.square_().sum(0)
    mean = totals.sum(0) / len(y)
    variance = (squares / len(y) - mean.square()).clamp(min=1e-12)
    between = (totals.square() / count.clamp(min=1)[:, None]).sum(0) / len(y) - mean.square()
    chance = (len(count) - 1 + 3 * (2 * len(count) - 2) ** 0.5) / len(y)
    share = (between / variance - chance).clamp(0, 1)
    weight = ((share + 0.02) / (1.05 - share)) ** power
    return weight / (weight.square() @ variance).sqrt().clamp(min=1e-3)


def gram(rows: Tensor) -> Tensor:
    """The lower triangle of `rows @ rows.T`, at little more than half the cost."""
    lower = rows.new_zeros(len(rows), len(rows), dtype=torch.float64)
    for start in range(0, len(rows), 256):
        lower[start : start + 256, : start + 256] = rows[start : start + 256] @ rows[: start + 256].T
    return lower


class Span:
    """Weighted features in an orthonormal basis of what `rank` of the examples span, after Nyström."""

    def __init__(self, x: Tensor, rows: Tensor, y: Tensor, power: float, rank: int) -> None:
        weight, chosen = relevance(x, rows, y, power), evenly(y, rank)
        self.some = x[rows[chosen]].mul_(weight)
        products = gram(self.some)
        products.diagonal().add_(5e-5 * (1 + products.diagonal().max()))
        self.lower, self.some = torch.linalg.cholesky(products).float(), self.some.mul_(weight)
        self.z = x.new_empty(len(rows), len(chosen)).index_copy_(0, chosen, self.lower)
        every = torch.arange(len(rows), device=rows.device)
        for own in every[~torch.isin(every, chosen)].split(BLOCK):
            self.z[own] = torch.linalg.solve_triangular(self.lower, self.some @ x[rows[own]].T, upper=False).T

    def on_features(self, matrix: Tensor) -> Tensor:
        """What does to the features as `matrix` does to `z`."""
        return self.some.T @ torch.linalg.solve_triangular(self.lower.T, matrix, upper=True)


class Ridge:
    """Regression of one-hot labels, with rare classes weighted up, and its scores without some of the examples."""

    def __init__(self, z: Tensor, y: Tensor, n_classes: int, penalty: float) -> None:
        count = y.bincount()[y]
        self.root = (count.float().mean() / count)[:, None] ** 0.25
        design, self.targets = pad(z, (0, 1), value=INTERCEPT).mul_(self.root), one_hot(y, n_classes) * self.root
        products = gram(design.T)
        products.diagonal().add_(penalty + 1e-6 * products.diagonal().max())
        lower = torch.linalg.cholesky(products).float()
        self.white = torch.linalg.solve_triangular(lower.T, design, upper=True, left=False)
        pull = self.white.T @ self.targets
        self.weights = torch.linalg.solve_triangular(lower.T, pull, upper=True)
        self.misses = self.targets - self.white @ pull
        self.fitted = (self.targets - self.misses) / self.root

    def without(self, rows: Tensor) -> Tensor:
        """These examples' scores, from all the others."""
        white, misses = self.white[rows], self.misses[rows]
        tall = len(rows) > white.shape[1]
        kept = -(white.T @ white if tall else white @ white.T)
        kept.diagonal().add_(1 + 1e-6)
        misses = (
            misses + white @ torch.linalg.solve(kept, white.T @ misses) if tall else torch.linalg.solve(kept, misses)
        )
        return (self.targets[rows] - misses) / self.root[rows]

    def held_out(self, group: Tensor) -> Tensor:
        """Each example's scores without its group."""
        scores = self.fitted.clone()
        for index in group[group != NEVER].unique():
            rows = (group == index).nonzero()[:, 0]
            scores[rows] = self.without(rows)
        return scores

    def one_out(self) -> Tensor:
        """Each example's scores without it alone."""
        leverage = self.white.square().sum(1).clamp(max=1 - 1e-4)
        return (self.targets - self.misses / (1 - leverage[:, None])) / self.root
