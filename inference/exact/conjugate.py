"""The posterior of a hierarchical linear-Gaussian model's weights, in time and memory linear in the examples.

With A the design, the labels have covariance K = A s² Aᵀ + blockdiag(Ag t² Agᵀ) + σ² I. Given α = K⁻¹ Y, the shared
weights have mean s² Aᵀ α, and a subject's differ from them by t² Agᵀ αg. Conjugate gradients find α without forming K.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from gesturezoo.inference.exact.linear_gaussian import PriorVariances
from gesturezoo.models.errors import ModelError

PIECE = 256  # examples of one subject that the approximation to K takes together
MOST_STEPS = 2000
KEPT = 2**28  # values of the design that stay in memory: 1 GB


class Covariance(NamedTuple):
    """diag(diagonal) + basis · diag(change) · basisᵀ, over the inputs. It is the same for every class."""

    diagonal: Tensor  # [inputs]
    basis: Tensor  # [inputs, rank]
    change: Tensor  # [rank]


class Solution(NamedTuple):
    shared: Tensor  # [inputs, classes]: the mean of W0
    own: Tensor  # [subjects, classes, inputs]: the mean of each Wg, transposed
    covariance: Covariance  # of W0
    residuals: Tensor  # [steps]


class Designs:
    """Each subject's design `[examples, inputs]`. What does not fit in KEPT is made again at every pass."""

    def __init__(self, make: Callable[[Tensor], Tensor], rows: list[Tensor]) -> None:
        self.make, self.rows, self.sizes = make, rows, [len(own) for own in rows]
        self.kept: list[Tensor] = []
        values = 0
        while len(self.kept) < len(rows) and values < KEPT:
            self.kept.append(make(rows[len(self.kept)]))
            values += self.kept[-1].numel()

    def __iter__(self) -> Iterator[Tensor]:
        yield from self.kept
        yield from map(self.make, self.rows[len(self.kept) :])

    def pieces(self) -> Iterator[Tensor]:
        return (piece for design in self for piece in design.split(PIECE))


class Approximation:
    """The preconditioner: K, with the shared part cut to the `rank` main directions and subjects cut into pieces."""

    def __init__(self, designs: Designs, prior: PriorVariances, rank: int) -> None:
        scale = prior.shared.sqrt()[:, None]
        rank = min(rank, sum(designs.sizes), len(scale))
        sketch = scale.new_zeros(len(scale), rank)
        for piece in designs.pieces():
            sketch.addmm_(piece.T, torch.randn(len(piece), rank).to(piece))
        basis = scale * torch.linalg.qr(scale * sketch).Q

        # Results go into space made beforehand: small tensors kept between large passing ones would fragment the heap.
        sizes = [min(PIECE, size - start) for size in designs.sizes for start in range(0, size, PIECE)]
        self.inverses = [scale.new_empty(size, size, dtype=torch.float64) for size in sizes]
        low_rank = scale.new_empty(sum(sizes), rank, dtype=torch.float64)
        information, total = scale.new_zeros(rank, rank, dtype=torch.float64), 0.0
        for piece, inverse, own in zip(designs.pieces(), self.inverses, low_rank.split(sizes), strict=True):
            exact, projected = piece.double(), (piece @ basis).double()
            block = exact * prior.own @ exact.T
            block.diagonal().add_(prior.noise)
            inverse.copy_(torch.cholesky_inverse(torch.linalg.cholesky(block)))
            information += projected.T @ own.copy_(inverse @ projected)
            total += float((inverse * (piece * prior.shared @ piece.T)).sum())
        gains, rotation = torch.linalg.eigh(information)
        kept = 1 / (1 + gains.clamp(min=0))
        self.low_rank = low_rank @ (rotation * kept.sqrt())
        # What the examples say about all other directions is spread evenly over them.
        rest = 1 / (1 + max(total - float(gains.sum()), 0) / max(len(scale) - rank, 1))
        self.covariance = Covariance(rest * prior.shared, basis @ rotation.to(basis), (kept - rest).to(basis))

    def solve(self, v: Tensor) -> Tensor:
        """By the Woodbury identity."""
        parts = zip(self.inverses, v.split([len(inverse) for inverse in self.inverses]), strict=True)
        return torch.cat([inverse @ part for inverse, part in parts]) - self.low_rank @ (self.low_rank.T @ v)


def conjugate_gradients(
    times: Callable[[Tensor], Tensor], precondition: Callable[[Tensor], Tensor], targets: Tensor, tolerance: float
) -> tuple[Tensor, list[float]]:
    """Solve `times(x) = targets` for all columns at once, given a cheap inverse. Also returns the residuals."""
    x, residual, direction = torch.zeros_like(targets), targets.clone(), torch.zeros_like(targets)
    before, sizes = torch.ones_like(targets[0]), targets.norm(dim=0).clamp(min=1)
    tiny, history = torch.finfo(targets.dtype).tiny, []
    for _ in range(MOST_STEPS):
        guess = precondition(residual)
        now = (residual * guess).sum(0)
        direction, before = guess + now / before.clamp(min=tiny) * direction, now
        moved = times(direction)
        step = now / (direction * moved).sum(0).clamp(min=tiny)
        x += step * direction
        residual -= step * moved
        history.append(float((residual.norm(dim=0) / sizes).max()))
        if history[-1] < tolerance:
            return x, history
    raise ModelError(
        f"inference.tolerance was not reached in {MOST_STEPS} steps; raise it, or the noise of site 'label'"
    )


def solve(designs: Designs, targets: Tensor, prior: PriorVariances, rank: int, tolerance: float) -> Solution:
    """`targets` are the subjects' one-hot labels, end to end."""
    own = prior.own.new_empty(len(designs.sizes), targets.shape[1], len(prior.own))

    def weights(alpha: Tensor) -> Tensor:
        """Return the shared weights for this α and put each subject's in `own`, all `[classes, inputs]`."""
        for design, part, out in zip(designs, alpha.to(own).split(designs.sizes), own, strict=True):
            torch.mm(part.T, design, out=out)
        shared = prior.shared * own.sum(0)
        torch.addcmul(shared, own, prior.own, out=own)
        return shared

    def times(alpha: Tensor) -> Tensor:
        weights(alpha)
        product = prior.noise * alpha
        for design, w, out in zip(designs, own, product.split(designs.sizes), strict=True):
            out += (w @ design.T).T
        return product

    approximation = Approximation(designs, prior, rank)
    alpha, residuals = conjugate_gradients(times, approximation.solve, targets.double(), tolerance)
    shared = weights(alpha).T.contiguous()  # as a model file gives it back, so that sums come out the same
    return Solution(shared, own, approximation.covariance, torch.tensor(residuals))
