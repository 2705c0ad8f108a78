"""Ridge regression on one-hot labels in a Nyström basis, with its cross-validated scores in closed form."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from gesturezoo.data.folds import NEVER

BLOCK = 2048  # examples whose features are copied at once
INTERCEPT = 0.2  # the constant input; the features together have a length of about 1
CHANCE_DEVIATIONS = 3  # a feature's variance between classes counts only this far above what chance would give
LEAST_EXPLAINED, LEAST_UNEXPLAINED = 0.02, 0.05  # shares of its variance, which keep its weight above 0 and finite
BALANCE = 0.5  # the power of its class's rarity by which an example is weighted: 0 is none, and 1 evens the classes
JITTER = 5e-5  # on the Gram matrix, relative to its diagonal, since float32 products leave it barely definite


def relevance(x: Tensor, y: Tensor, power: float) -> Tensor:
    """A weight for each feature: a `power` of its variance between classes over that within them (Fisher's ratio)."""
    count = y.bincount()
    totals = x.new_zeros(len(count), x.shape[1]).index_add_(0, y, x)
    squares = torch.stack([block.square().sum(0) for block in x.split(BLOCK)]).sum(0)
    mean = totals.sum(0) / len(y)
    variance = (squares / len(y) - mean.square()).clamp(min=1e-12)
    between = (totals.square() / count.clamp(min=1)[:, None]).sum(0) / len(y) - mean.square()
    df = len(count) - 1  # of the chi-squared that chance would give
    chance = (df + CHANCE_DEVIATIONS * (2 * df) ** 0.5) / len(y)
    explained = (between / variance - chance).clamp(0, 1)
    weight = ((explained + LEAST_EXPLAINED) / (1 - explained + LEAST_UNEXPLAINED)) ** power
    return weight / (weight.square() @ variance).sqrt().clamp(min=1e-3)


def _gram(rows: Tensor) -> Tensor:
    """The lower triangle of `rows @ rows.T`, at little more than half the cost."""
    lower = rows.new_zeros(len(rows), len(rows), dtype=torch.float64)
    for start in range(0, len(rows), 256):
        lower[start : start + 256, : start + 256] = rows[start : start + 256] @ rows[: start + 256].T
    return lower


class Nystroem:
    """`z` is `x * weight`, in an orthonormal basis of what the `landmarks` among its rows span."""

    def __init__(self, x: Tensor, weight: Tensor, landmarks: Tensor) -> None:
        weighted = x[landmarks].mul_(weight)
        gram = _gram(weighted)
        gram.diagonal().add_(JITTER * (1 + gram.diagonal().max()))
        self.root = torch.linalg.cholesky(gram).float()
        self.landmarks = weighted.mul_(weight)  # once more, for the features that they will multiply
        self.z = x.new_empty(len(x), len(landmarks)).index_copy_(0, landmarks, self.root)
        every = torch.arange(len(x), device=x.device)
        for own in every[~torch.isin(every, landmarks)].split(BLOCK):
            self.z[own] = torch.linalg.solve_triangular(self.root, self.landmarks @ x[own].T, upper=False).T

    def on_features(self, matrix: Tensor) -> Tensor:
        """The matrix M for which `x @ M` equals `z @ matrix`."""
        return self.landmarks.T @ torch.linalg.solve_triangular(self.root.T, matrix, upper=True)


class Ridge:
    """Weighted ridge regression. The hat matrix is `whitened @ whitened.T`, so no held-out score needs a refit."""

    def __init__(self, z: Tensor, y: Tensor, n_classes: int, penalty: float) -> None:
        count = y.bincount()[y]
        self.root_weight = (count.float().mean() / count)[:, None] ** (BALANCE / 2)
        design = pad(z, (0, 1), value=INTERCEPT).mul_(self.root_weight)
        self.targets = one_hot(y, n_classes) * self.root_weight
        gram = _gram(design.T)
        gram.diagonal().add_(penalty + 1e-6 * gram.diagonal().max())
        root = torch.linalg.cholesky(gram).float()
        self.whitened = torch.linalg.solve_triangular(root.T, design, upper=True, left=False)
        projected = self.whitened.T @ self.targets
        self.weights = torch.linalg.solve_triangular(root.T, projected, upper=True)
        self.residuals = self.targets - self.whitened @ projected
        self.fitted = (self.targets - self.residuals) / self.root_weight

    def without(self, rows: Tensor) -> Tensor:
        """The scores of `rows` from a ridge fitted to all other rows. Woodbury's identity picks the smaller solve."""
        whitened, residuals = self.whitened[rows], self.residuals[rows]
        tall = len(rows) > whitened.shape[1]
        complement = -(whitened.T @ whitened if tall else whitened @ whitened.T)
        complement.diagonal().add_(1 + 1e-6)
        if tall:
            residuals = residuals + whitened @ torch.linalg.solve(complement, whitened.T @ residuals)
        else:
            residuals = torch.linalg.solve(complement, residuals)
        return (self.targets[rows] - residuals) / self.root_weight[rows]

    def leave_group_out(self, group: np.ndarray) -> Tensor:
        """Each example's scores from a ridge fitted without its group."""
        scores = self.fitted.clone()
        for index in np.unique(group[group != NEVER]):
            rows = torch.as_tensor(np.flatnonzero(group == index), device=scores.device)
            scores[rows] = self.without(rows)
        return scores

    def leave_one_out(self) -> Tensor:
        """Each example's scores from a ridge fitted without it alone."""
        leverage = self.whitened.square().sum(1).clamp(max=1 - 1e-4)
        return (self.targets - self.residuals / (1 - leverage[:, None])) / self.root_weight
