"""Symmetric matrices that are a diagonal plus a low rank, for which Woodbury's identity takes time linear in the size.

Every tensor may have batch dimensions in front.
"""

from typing import NamedTuple

import torch
from torch import Tensor


class LowRankMatrix(NamedTuple):
    """diag(diagonal) + leftᵀ right."""

    diagonal: Tensor  # [size]
    left: Tensor  # [rank, size]
    right: Tensor

    @classmethod
    def of(cls, diagonal: Tensor, left: Tensor, right: Tensor) -> "LowRankMatrix":
        """With a rank of at most the size, beyond which a dense matrix is the smaller."""
        rank, size = left.shape[-2:]
        if rank <= size:
            return cls(diagonal, left, right)
        dense = left.mT @ right
        return cls(diagonal, torch.eye(size, dtype=dense.dtype, device=dense.device).expand_as(dense), dense)

    def plus(self, other: "LowRankMatrix") -> "LowRankMatrix":
        left, right = torch.cat([self.left, other.left], -2), torch.cat([self.right, other.right], -2)
        return LowRankMatrix.of(self.diagonal + other.diagonal, left, right)

    def summed(self) -> "LowRankMatrix":
        """Over the first batch dimension."""
        left, right = (factor.movedim(0, -3).flatten(-3, -2) for factor in self[1:])
        return LowRankMatrix.of(self.diagonal.sum(0), left, right)

    def diag(self) -> Tensor:
        return self.diagonal + (self.left * self.right).sum(-2)

    def dense(self) -> Tensor:
        return self.diagonal.diag_embed() + self.left.mT @ self.right

    def times_rows(self, rows: Tensor) -> Tensor:
        """The product with each of `[any number, size]`."""
        return rows * self.diagonal[..., None, :] + _product(_product(rows, self.left.mT), self.right)

    def times(self, vector: Tensor) -> Tensor:
        return self.times_rows(vector[..., None, :])[..., 0, :]

    def woodbury(self, other: "LowRankMatrix") -> "Woodbury":
        """(A⁻¹ + B)⁻¹, for this A and the `other` B. Neither need have an inverse.

        That is a covariance A given a precision B, or a precision A through a covariance B. Woodbury's identity takes
        in B's diagonal and then its low rank, so A must stay definite under that diagonal alone.
        """
        kept = 1 / (1 + self.diagonal * other.diagonal)
        left, right = self.left * kept[..., None, :], self.right * kept[..., None, :]
        inner = _identity_plus(_product(self.right * other.diagonal[..., None, :], left.mT))
        first = LowRankMatrix(self.diagonal * kept, left, _solve(inner, right))

        reached, returned = first.times_rows(other.left), first.times_rows(other.right)
        outer = _identity_plus(_product(other.right, reached.mT))
        left, right = torch.cat([left, reached], -2), torch.cat([first.right, -_solve(outer, returned)], -2)
        return Woodbury(LowRankMatrix.of(first.diagonal, left, right), kept, (inner, outer))


class Woodbury(NamedTuple):
    """(A⁻¹ + B)⁻¹, and the factors that it was found with."""

    matrix: LowRankMatrix
    kept: Tensor  # [size]: 1 / (1 + the product of the two diagonals)
    capacitances: tuple[Tensor, Tensor]  # [rank, rank]: the two small matrices that were inverted

    def log_det(self) -> Tensor:
        """log |I + AB|, by the matrix determinant lemma."""
        inner, outer = map(_log_det, self.capacitances)
        return inner + outer - self.kept.abs().log().sum(-1)


def _product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`. Thousands of inner or outer products are far quicker elementwise."""
    if a.shape[-1] == 1:
        return a * b
    if a.shape[-2] == 1 or b.shape[-1] == 1:
        return (a * b.mT).sum(-1).unsqueeze(-2 if a.shape[-2] == 1 else -1)
    return a @ b


def _identity_plus(matrix: Tensor) -> Tensor:
    return matrix + torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)


def _solve(matrix: Tensor, rows: Tensor) -> Tensor:
    return rows / matrix if matrix.shape[-1] == 1 else torch.linalg.inv(matrix) @ rows


def _log_det(matrix: Tensor) -> Tensor:
    return matrix[..., 0, 0].abs().log() if matrix.shape[-1] == 1 else matrix.slogdet().logabsdet
