"""One sweep of the beam sampler, over three hierarchical Dirichlet processes that share their states."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from gesturezoo.inference.beam import hdp
from gesturezoo.inference.beam.hdp import HDP, Hyperpriors
from gesturezoo.inference.beam.paths import Data, count, draw_paths, draw_slices, relabel
from gesturezoo.models.chain import Weights

BREAKS = 4  # sticks broken at a time


class Processes(NamedTuple):
    x: HDP  # a row for each feature
    y: HDP  # a row for each class
    e: HDP  # a row for each class and previous state

    @property
    def states(self) -> int:
        return len(self.x.log_beta) - 1


class Position(NamedTuple):
    """Where a chain is between sweeps. Every state below `paths.max() + 1` is visited."""

    paths: ndarray  # [frames]
    gamma: tuple[float, ...]  # one for each process
    alpha: tuple[float, ...]
    beta: tuple[ndarray, ...]  # [K] each


Link = Callable[[Processes], Weights]


def restart(paths: ndarray, gamma: tuple[float, ...], alpha: tuple[float, ...]) -> Position:
    """At paths that no β belongs to: start each β at the states' shares of the frames."""
    return Position(paths, gamma, alpha, (np.bincount(paths) / len(paths),) * 3)


def update_processes(rng: Generator, data: Data, position: Position, priors: list[Hyperpriors]) -> Processes:
    counts = count(data, position.paths, len(position.beta[0]))
    parts = zip(position.gamma, position.alpha, position.beta, counts, priors, strict=True)
    return Processes(*(hdp.update(rng, *part) for part in parts))


def extend_processes(rng: Generator, processes: Processes, least_slice: float, cap: int) -> Processes:
    """Break sticks until no transition to a state that is not represented could pass a slice, or until the cap."""
    while processes.e.log_pi[..., -1].max() >= least_slice and processes.states < cap:
        n = min(BREAKS, cap - processes.states)
        x, y, e = (hdp.extend(rng, process, n) for process in processes)
        processes = Processes(x, y, hdp.add_rows(rng, e, n))
    return processes


def update_paths(rng: Generator, data: Data, paths: ndarray, processes: Processes, link: Link, cap: int) -> Position:
    log_u = draw_slices(rng, data, paths, processes.e.log_pi)
    processes = extend_processes(rng, processes, log_u.min(), cap)
    paths, visited = relabel(draw_paths(rng, data, link(processes), processes.e.log_pi[..., :-1], log_u))
    return Position(
        paths,
        gamma=tuple(process.gamma for process in processes),
        alpha=tuple(process.alpha for process in processes),
        beta=tuple(np.exp(process.log_beta[visited]) for process in processes),
    )
