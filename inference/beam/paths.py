"""Paths through the states: count them, slice their transitions, and draw them afresh within the slices.

`paths` holds a state for every frame, with the sequences end to end. The method is that of Van Gael, Saatci, Teh and
Ghahramani (2008).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from numpy.random import Generator

from gesturezoo.models.batch import Examples, Ragged
from gesturezoo.models.chain import Weights, as_array, potentials
from gesturezoo.models.compiled import compiled

LEAST = 1e-100  # times two potentials at their floor, this is still a normal float64


class Data(NamedTuple):
    f: ndarray  # [frames, features], none negative
    lengths: ndarray  # [sequences]
    y: ndarray  # [sequences]
    subject: ndarray  # [sequences]
    n_classes: int
    copies: ndarray | None = None  # [sequences], equal for those that no hold-out may part

    @classmethod
    def of(cls, f: Ragged, examples: Examples) -> "Data":
        """`f` are the examples' features, as a model passes them to the chain."""
        y, subject, copies = (column.numpy() for column in (examples.y, examples.subject, examples.copies))
        return cls(as_array(f.packed()), f.lengths.flatten().numpy().copy(), y, subject, examples.n_classes, copies)

    def ragged(self) -> Ragged:
        lengths = torch.from_numpy(self.lengths)
        return Ragged(torch.from_numpy(self.f), lengths.cumsum(0) - lengths, lengths)

    def subset(self, chosen: ndarray) -> "Data":
        """The sequences where `chosen` is true."""
        frames = chosen.repeat(self.lengths)
        return Data(self.f[frames], self.lengths[chosen], self.y[chosen], self.subject[chosen], self.n_classes)

    def by_subject(self) -> Iterator[tuple["Data", ndarray]]:
        """Each subject's sequences, and which frames those are."""
        for subject in np.unique(self.subject):
            yield self.subset(own := self.subject == subject), own.repeat(self.lengths)


class Counts(NamedTuple):
    x: ndarray  # [features, K] sums
    y: ndarray  # [classes, K] frames
    e: ndarray  # [classes, K + 1, K] transitions

    def grown(self, states: int) -> "Counts":
        """A copy over so many states."""
        more, same = (0, states - self.x.shape[1]), (0, 0)
        return Counts(np.pad(self.x, (same, more)), np.pad(self.y, (same, more)), np.pad(self.e, (same, more, more)))

    def plus(self, other: "Counts") -> "Counts":
        states = max(self.x.shape[1], other.x.shape[1])
        return Counts(*map(np.add, self.grown(states), other.grown(states)))


def relabel(paths: ndarray) -> tuple[ndarray, ndarray]:
    """The paths with only the visited states numbered, and the numbers that those had."""
    visited = np.bincount(paths) > 0
    return (visited.cumsum() - 1)[paths], np.flatnonzero(visited)


def count(data: Data, paths: ndarray, states: int) -> Counts:
    x, e = _count(data.f, data.lengths, data.y, paths, data.n_classes, states)
    return Counts(x.T, e.sum(1), e)


def count_by_subject(data: Data, paths: ndarray, states: int) -> Counts:
    """With the subjects as a first dimension."""
    each = (count(own, paths[frames], states) for own, frames in data.by_subject())
    return Counts(*map(np.stack, zip(*each, strict=True)))


def draw_slices(rng: Generator, data: Data, paths: ndarray, log_pi: ndarray) -> ndarray:
    """log u for every frame, where u ~ Uniform(0, πe of the transition into it)."""
    rows = np.roll(paths, 1) + 1
    rows[data.lengths.cumsum() - data.lengths] = 0
    return log_pi[data.y.repeat(data.lengths), rows, paths] - rng.standard_exponential(len(paths))


def draw_paths(rng: Generator, data: Data, weights: Weights, log_pi: ndarray, log_u: ndarray) -> ndarray:
    """Each sequence's path under its own class, a transition weighing 1[πe ≥ u] exp(θe) / πe.

    `log_pi` is `[classes, K + 1, K]`. Dividing by πe undoes the slice's density, so the paths follow Ψ under any link.
    """
    log_pi = np.ascontiguousarray(log_pi)
    moves = np.where(log_pi >= log_u.min(), as_array(weights.moves()) - log_pi, -1e300)
    nodes, edges = potentials(as_array(weights.x).T @ data.f.T, 0)[0], potentials(moves, (1, 2))[0]
    return _filter_and_sample(nodes, edges, log_pi, log_u, rng.random(len(log_u)), data.lengths, data.y)


@compiled
def _count(
    f: ndarray, lengths: ndarray, y: ndarray, paths: ndarray, classes: int, states: int
) -> tuple[ndarray, ndarray]:
    x, e = np.zeros((states, f.shape[1])), np.zeros((classes, states + 1, states))
    frame = 0
    for n in range(len(lengths)):
        row = 0
        for _ in range(lengths[n]):
            k = paths[frame]
            for i in range(f.shape[1]):
                x[k, i] += f[frame, i]
            e[y[n], row, k] += 1
            row, frame = k + 1, frame + 1
    return x, e


@compiled
def _filter_and_sample(
    emit: ndarray, moves: ndarray, log_pi: ndarray, log_u: ndarray, uniform: ndarray, lengths: ndarray, labels: ndarray
) -> ndarray:
    """From potentials. A state that can be reached keeps a share of LEAST, since a slice may rule out all the rest."""
    states, frames = emit.shape
    paths = np.empty(frames, np.int64)
    alpha = np.zeros((lengths.max() + 1, states + 1))  # indexed like the rows of `moves`, from before the first frame
    alpha[0, 0] = 1.0
    odds = np.empty(states)
    start = 0
    for n in range(len(lengths)):
        y = labels[n]
        for t in range(lengths[n]):
            level = log_u[start + t]
            odds[:] = 0.0
            for row in range(states + 1):
                share = alpha[t, row]
                if share > 0:
                    for k in range(states):
                        odds[k] += share * moves[y, row, k] * (log_pi[y, row, k] >= level)
            total = 0.0
            for k in range(states):
                odds[k] *= emit[k, start + t]
                total += odds[k]
            total = 1 / total
            for k in range(states):
                alpha[t + 1, k + 1] = max(odds[k] * total, LEAST * (odds[k] > 0))
        for t in range(lengths[n] - 1, -1, -1):
            total = 0.0
            for j in range(states):
                share = alpha[t + 1, j + 1]
                if t < lengths[n] - 1:
                    k = paths[start + t + 1]
                    share *= moves[y, j + 1, k] * (log_pi[y, j + 1, k] >= log_u[start + t + 1])
                total += share
                odds[j] = total
            j = 0
            while j < states - 1 and odds[j] <= uniform[start + t] * total:
                j += 1
            paths[start + t] = j
        start += lengths[n]
    return paths
