"""The forward, backward and Viterbi recursions, on float64 arrays.

`moves` is `[K + 1, K]` for a class: row 0 enters the first frame and row j + 1 leaves state j.

The sums take potentials in (0, 1], with `emit` as `[K, frames]`, and a block of sequences: number n occupies
`lengths[n]` frames from `starts[n]`. They advance the block's sequences side by side, so that a step is one matrix
product and every inner loop is vectorised. Each message is rescaled to sum to one.
"""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from gesturezoo.models.compiled import compiled

WIDTH = 64  # sequences in a block, at most


def blocks(lengths: ndarray) -> Iterator[ndarray]:
    """The sequences' indices in groups of similar length, so that less than half of a block is padding."""
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        block = order[:WIDTH][2 * lengths[order[:WIDTH]] >= lengths[order[0]]]
        order = order[len(block) :]
        yield block


@compiled
def _side_by_side(emit: ndarray, starts: ndarray, lengths: ndarray) -> ndarray:
    """`[time, K, sequences]`, padded with ones."""
    block = np.empty((lengths.max(), len(emit), len(starts)))
    for t in range(len(block)):
        for k in range(len(emit)):
            for n in range(len(starts)):
                block[t, k, n] = emit[k, np.uint64(starts[n] + t)] if t < lengths[n] else 1.0
    return block


@compiled
def _forward(block: ndarray, moves: ndarray, lengths: ndarray, alpha: ndarray, factors: ndarray) -> ndarray:
    """Each sequence's log Z. Leaves the last `len(alpha)` messages in `alpha`, and what rescaled them in `factors`."""
    steps, states, width = block.shape
    log_z, product, total = np.zeros(width), np.ones(width), np.empty(width)
    entering = moves[1:].T.copy()
    for t in range(steps):
        now, factor = alpha[t % len(alpha)], factors[t % len(alpha)]
        if t == 0:
            for k in range(states):
                for n in range(width):
                    now[k, n] = moves[0, k]
        else:
            np.dot(entering, alpha[(t - 1) % len(alpha)], now)
        for n in range(width):
            total[n] = 0.0
        for k in range(states):
            for n in range(width):
                now[k, n] *= block[t, k, n]
                total[n] += now[k, n]
        for n in range(width):
            factor[n] = 1 / total[n]
            product[n] *= total[n] if t < lengths[n] else 1.0
        for k in range(states):
            for n in range(width):
                now[k, n] *= factor[n]
        for n in range(width):
            if not 1e-100 < product[n] < 1e100:  # a logarithm at every frame would cost as much as all the rest
                log_z[n] += np.log(product[n])
                product[n] = 1.0
    for n in range(width):
        log_z[n] += np.log(product[n])
    return log_z


@compiled
def log_sums(emit: ndarray, moves: ndarray, starts: ndarray, lengths: ndarray) -> ndarray:
    """log Z `[sequences, classes]`, from the `moves` of every class."""
    block = _side_by_side(emit, starts, lengths)
    alpha, factors = np.empty((2, len(emit), len(starts))), np.empty((2, len(starts)))
    log_z = np.empty((len(starts), len(moves)))
    for y in range(len(moves)):
        column = _forward(block, moves[y], lengths, alpha, factors)
        for n in range(len(starts)):
            log_z[n, y] = column[n]
    return log_z


@compiled
def add_marginals(
    emit: ndarray, moves: ndarray, starts: ndarray, lengths: ndarray, weight: ndarray, nodes: ndarray, edges: ndarray
) -> None:
    """Add the expected uses of `emit` to `nodes` and of `moves` to `edges`, times `weight` `[sequences, classes]`."""
    block = _side_by_side(emit, starts, lengths)
    steps, states, width = block.shape
    alpha, factors, visits = np.empty(block.shape), np.empty((steps, width)), np.zeros(block.shape)
    ahead, pairs = np.empty((states, width)), np.empty((states, states))
    for y in range(len(moves)):
        _forward(block, moves[y], lengths, alpha, factors)
        beta = np.zeros((states, width))
        for t in range(steps - 1, -1, -1):
            for n in range(width):
                if t == lengths[n] - 1:
                    for k in range(states):
                        beta[k, n] = weight[n, y]
            for k in range(states):
                for n in range(width):
                    visits[t, k, n] += alpha[t, k, n] * beta[k, n]
                for n in range(width):
                    ahead[k, n] = block[t, k, n] * factors[t, n] * beta[k, n]
            if t:
                np.dot(moves[y, 1:], ahead, beta)
                np.dot(alpha[t - 1], ahead.T, pairs)
                for j in range(states):
                    for k in range(states):
                        edges[y, j + 1, k] += pairs[j, k] * moves[y, j + 1, k]
        for k in range(states):
            for n in range(width):
                edges[y, 0, k] += ahead[k, n] * moves[y, 0, k]
    for k in range(states):
        for n in range(width):
            for t in range(lengths[n]):
                nodes[k, starts[n] + t] += visits[t, k, n]


@compiled
def viterbi(emit: ndarray, moves: ndarray) -> ndarray:
    """The best path of one sequence, from log potentials, with `emit` as `[frames, K]`."""
    frames, states = emit.shape
    origin = np.zeros((frames, states), np.int64)
    best = moves[0] + emit[0]
    for t in range(1, frames):
        reached = np.full(states, -np.inf)
        for j in range(states):
            for k in range(states):
                score = best[j] + moves[j + 1, k] + emit[t, k]
                if score > reached[k]:
                    reached[k], origin[t, k] = score, j
        best = reached
    path = np.empty(frames, np.int64)
    path[-1] = best.argmax()
    for t in range(frames - 1, 0, -1):
        path[t - 1] = origin[t, path[t]]
    return path
