"""What a subject's paths count in each draw, and how their labelled sequences get paths and states of their own."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from numpy.random import Generator
from torch import Tensor

from gesturezoo.inference.beam.paths import Counts, Data, count, draw_paths
from gesturezoo.models.chain import Weights, as_array

ROUNDS = 2  # of drawing the paths, first under the subject's earlier rows and then under those that the paths give


class SparseCounts(NamedTuple):
    """`Counts` for every draw, chain after chain. Few transitions are ever made, so they are listed."""

    x: Tensor  # [draws, features, the most states of any draw]
    moves: Tensor  # [any number, 5]: draw, class, row, state, and how often

    @classmethod
    def of(cls, each: Sequence[Counts]) -> "SparseCounts":
        states = max(counts.x.shape[1] for counts in each)
        x = np.stack([counts.grown(states).x for counts in each])
        made = [np.argwhere(counts.e) for counts in each]
        moves = [np.c_[np.full(len(at), i), at, each[i].e[tuple(at.T)]] for i, at in enumerate(made)]
        return cls(torch.from_numpy(x).float().contiguous(), torch.from_numpy(np.concatenate(moves)).int())

    def at(self, draw: int, n_classes: int) -> Counts:
        """Over the states up to the last that was visited."""
        label, row, state, times = self.moves[self.moves[:, 0] == draw, 1:].numpy().T
        e = np.zeros((n_classes, state.max() + 2, state.max() + 1))
        e[label, row, state] = times
        return Counts(as_array(self.x[draw, :, : e.shape[2]]), e.sum(1), e)


def _with_own_states(data: Data, paths: ndarray, before: Counts, weights: Callable[[Counts], Weights]) -> ndarray:
    """Give a class's frames in one state a new state, if its rates gain over a nat each (Akaike's rule)."""
    states = before.x.shape[1]
    pairs, group = np.unique(data.y.repeat(data.lengths) * states + paths, return_inverse=True)
    sums = count(data._replace(y=0 * data.y, n_classes=1), group, len(pairs)).x
    apart = before.grown(states + len(pairs))
    apart.x[:, states:] = sums
    theta = as_array(weights(apart).x)
    gain = (sums * (theta[:, states:] - theta[:, pairs % states])).sum(0)
    new = gain > len(sums) - 1
    return np.where(new, states + new.cumsum() - 1, pairs % states)[group]


def personal_counts(rng: Generator, data: Data, before: Counts, weights: Callable[[Counts], Weights]) -> Counts:
    """Of labelled sequences, in one draw. `weights` gives a subject's for their counts, of which they had `before`."""
    states, counts = before.x.shape[1], before
    no_slices = np.zeros_like(before.e), np.full(len(data.f), -np.inf)
    for _ in range(ROUNDS):
        paths = draw_paths(rng, data, weights(counts), *no_slices)
        counts = before.plus(count(data, paths, states))
    paths = _with_own_states(data, paths, before, weights)
    return count(data, paths, paths.max() + 1)
