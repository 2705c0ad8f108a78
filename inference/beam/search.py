"""The warm-up's greedy search over states. Beam sampling alone leaves their number near where it starts."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from gesturezoo.inference.beam.paths import Data, count, relabel
from gesturezoo.inference.beam.score import halve, score
from gesturezoo.inference.beam.sweep import Link, Position, restart


class Search(NamedTuple):
    """Settings of `conf/inference/beam.yaml`, with its values for a kernel that is built by hand."""

    tries: int = 3
    reach: float = 0.3
    state_cost: float = 1.0
    forced_sweeps: int = 2
    forced_states: int = 8


def search(rng: Generator, data: Data, position: Position, link: Link, cap: int, how: Search) -> tuple[Position, float]:
    """Keep each move that raises the held-out score. Also returns the temperature of the best score."""
    halves = halve(rng, data)
    best = score(halves, position, link, how.state_cost)
    for move in (split, single_out, merge):
        for _ in range(how.tries):
            states = len(position.beta[0])
            room = states - 1 if move is merge else cap - states
            if not (n := min(max(1, int(states * rng.uniform(0, how.reach))), room)):
                break
            proposal = restart(move(rng, data, position.paths, n), position.gamma, position.alpha)
            proposed = score(halves, proposal, link, how.state_cost)
            if proposed.value <= best.value:
                break
            position, best = proposal, proposed
    return position, best.temperature


def split_up_to(rng: Generator, data: Data, paths: ndarray, states: int) -> ndarray:
    """Split without asking for a gain: one or two states show none when classes differ only in order."""
    for _ in range(states - paths.max() - 1):
        paths = split(rng, data, paths, 1)
    return paths


def split(rng: Generator, data: Data, paths: ndarray, n: int) -> ndarray:
    """Divide by 2-means the frames of `n` states, picked by size."""
    sizes, paths = np.bincount(paths), paths.copy()
    for new, state in enumerate(rng.choice(len(sizes), n, replace=False, p=sizes / sizes.sum()), len(sizes)):
        frames = np.flatnonzero(paths == state)
        paths[frames[cluster(rng, data.f[frames], 2) == 1]] = new
    return relabel(paths)[0]


def single_out(rng: Generator, data: Data, paths: ndarray, n: int) -> ndarray:
    """Give one class a state of its own, out of each of `n` states that classes share.

    Classes may differ within a state in a direction that 2-means, which follows the widest, would never cut.
    """
    labels, paths = data.y.repeat(data.lengths), paths.copy()
    visits = count(data, paths, paths.max() + 1).y.T
    shared = visits.sum(1) - visits.max(1) + 1e-9
    for new, state in enumerate(rng.choice(len(visits), n, replace=False, p=shared / shared.sum()), len(visits)):
        paths[(paths == state) & (labels == rng.choice(data.n_classes, p=visits[state] / visits[state].sum()))] = new
    return relabel(paths)[0]


def merge(rng: Generator, data: Data, paths: ndarray, n: int) -> ndarray:
    """Join each of `n` states, small ones mostly, to whichever of the rest has the nearest mean."""
    sizes = np.bincount(paths)
    means = count(data, paths, len(sizes)).x.T / sizes[:, None]
    into, odds = np.arange(len(sizes)), sizes**-0.5
    merged = rng.choice(into, n, replace=False, p=odds / odds.sum())
    kept = np.setdiff1d(into, merged)
    into[merged] = kept[_nearest(means[merged], means[kept])]
    return relabel(into[paths])[0]


def cluster(rng: Generator, f: ndarray, k: int) -> ndarray:
    """Each frame's cluster, of at most `k`, from ten rounds of k-means on a sample."""
    sample = f[rng.choice(len(f), min(len(f), 100 * k), replace=False)]
    centres = sample[:k]
    for _ in range(10):
        members = np.eye(len(centres))[_nearest(sample, centres)]
        members = members[:, members.any(0)]
        centres = members.T @ sample / members.sum(0)[:, None]
    return relabel(_nearest(f, centres))[0]


def _nearest(f: ndarray, centres: ndarray) -> ndarray:
    return (f @ centres.T - (centres**2).sum(1) / 2).argmax(1)
