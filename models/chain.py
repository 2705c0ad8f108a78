"""The chain that both hidden conditional random fields share. A path s through K states scores, for class y,

    log Ψ(y, s) = Σ_t f_t·θx[:, s_t] + θy[y, s_t] + θe[y, s_{t−1}, s_t]

and Z_y = Σ_s Ψ(y, s).
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from pyro.poutine.runtime import effectful
from torch import Tensor

from gesturezoo.models.batch import Ragged
from gesturezoo.models.errors import ModelError

CHAIN = "chain"  # the type of the message that `log_partition` sends to Pyro's handlers
FLOOR = -200.0  # no potential is further than this below the best of its frame or class, so no message vanishes


class Weights(NamedTuple):
    """Any of them may have the plates in front, as `[subjects, 1, ...]`, or `[subjects, examples, ...]` by session."""

    x: Tensor  # [features, K]
    y: Tensor  # [classes, K]
    e: Tensor  # [classes, K + 1, K]: row 0 enters the first frame, and row j + 1 leaves state j

    @property
    def plates(self) -> torch.Size:
        shapes = self.x.shape[:-2], self.y.shape[:-2], self.e.shape[:-3]
        return torch.Size(np.broadcast_shapes(*shapes))  # torch's own imports SymPy, which is slow

    def at(self, *index: int) -> "Weights":
        """Those of one place in the plates, which are the last dimensions of `index`."""
        index = index[len(index) - len(self.plates) :]
        events = zip(self, (2, 2, 3), strict=True)
        return Weights(*(theta.expand(*self.plates, *theta.shape[-n:])[index] for theta, n in events))

    def emit(self, f: Ragged) -> ndarray:
        """Each frame's score for each state, `[frames, K]`, with the sequences end to end."""
        return as_array(_end_to_end(f)) @ as_array(self.x)

    def moves(self) -> Tensor:
        """The score of entering each state, `[classes, K + 1, K]`."""
        return self.e + self.y[:, None]


@effectful(type=CHAIN)
def log_partition(f: Ragged, weights: Weights) -> Tensor:
    """log Z_y as `[*sequences, classes]`, differentiable once in the frames and the weights.

    Handlers see the call, which is how the beam sampler and `decode` learn a model's features and weights.
    """
    if not (plates := weights.plates):
        return _log_partition(f, weights)
    shape = f.lengths.shape
    if len(plates) != len(shape) or any(size not in (1, whole) for size, whole in zip(plates, shape, strict=True)):
        raise ModelError(f"log_partition got weights in plates of {list(plates)} for {list(shape)} sequences")
    log_z = weights.x.new_empty(*shape, weights.y.shape[-2])
    for index in np.ndindex(*plates):
        rows = tuple(slice(None) if size == 1 else slice(i, i + 1) for i, size in zip(index, plates, strict=True))
        log_z[rows] = _log_partition(f[rows], weights.at(*index))
    return log_z


def _log_partition(f: Ragged, weights: Weights) -> Tensor:
    frames = _end_to_end(f).to(weights.x.dtype)
    log_z = _LogPartition.apply(frames, weights.x, weights.moves(), f.lengths.flatten())
    return log_z.reshape(*f.lengths.shape, len(weights.y))


def best_paths(f: Ragged, weights: Weights, y: Tensor) -> list[Tensor]:
    """Each sequence's highest-scoring path under its class in `y`. All are of one subject and session."""
    from gesturezoo.models import recursions  # numba is slow to import, and only chain models need it

    weights = weights.at(0, 0)
    moves = as_array(weights.moves())
    scores = np.split(weights.emit(f), f.lengths.flatten().cumsum(0)[:-1].tolist())
    return [torch.from_numpy(recursions.viterbi(emit, moves[c])) for emit, c in zip(scores, y.tolist(), strict=True)]


def as_array(tensor: Tensor) -> ndarray:
    """In the one form that the compiled functions take."""
    return tensor.detach().to("cpu", torch.float64).contiguous().numpy()


def _end_to_end(f: Ragged) -> Tensor:
    """`f.packed()`, without the copy where the frames are already so."""
    lengths = f.lengths.flatten()
    in_order = len(f.frames) == lengths.sum() and torch.equal(f.starts.flatten(), lengths.cumsum(0) - lengths)
    return f.frames if in_order else f.packed()


def potentials(scores: ndarray, axis: int | tuple[int, ...]) -> tuple[ndarray, ndarray]:
    """exp(scores − top), and top: the largest along `axis`."""
    top = scores.max(axis, keepdims=True).astype(np.float64)
    shifted = scores - top
    return np.exp(np.maximum(shifted, FLOOR, out=shifted), out=shifted), top.ravel()


class _LogPartition(torch.autograd.Function):
    """The gradient of log Z with respect to a score is the probability that a path uses it."""

    @staticmethod
    def forward(ctx: Any, frames: Tensor, theta: Tensor, moves: Tensor, lengths: Tensor) -> Tensor:
        from gesturezoo.models import recursions

        f, theta_x, length = (tensor.numpy(force=True) for tensor in (frames, theta, lengths))
        nodes, node_tops = potentials(theta_x.T @ f.T, 0)
        edges, edge_tops = potentials(as_array(moves), (1, 2))
        start = length.cumsum() - length
        log_z = np.add.reduceat(node_tops, start)[:, None] + np.outer(length, edge_tops)
        for rows in recursions.blocks(length):
            log_z[rows] += recursions.log_sums(nodes, edges, start[rows], length[rows])
        ctx.arrays = f, theta_x, nodes, edges, start, length
        return torch.from_numpy(log_z).to(theta)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor, None]:
        from gesturezoo.models import recursions

        f, theta_x, nodes, edges, start, length = ctx.arrays
        weight, d_nodes, d_edges = as_array(gradient), np.zeros_like(nodes), np.zeros_like(edges)
        for rows in recursions.blocks(length):
            recursions.add_marginals(nodes, edges, start[rows], length[rows], weight[rows], d_nodes, d_edges)
        d_nodes = d_nodes.astype(f.dtype)
        d_frames = torch.from_numpy((theta_x @ d_nodes).T).to(gradient) if ctx.needs_input_grad[0] else None
        return d_frames, torch.from_numpy((d_nodes @ f).T).to(gradient), torch.from_numpy(d_edges).to(gradient), None
