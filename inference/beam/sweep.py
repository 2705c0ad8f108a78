"""One sweep of the beam sampler, over three hierarchical Dirichlet processes that share their states."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from gesturezoo.inference.beam import hdp, subjects
from gesturezoo.inference.beam.concentration import Hyperprior
from gesturezoo.inference.beam.hdp import HDP, Hyperpriors
from gesturezoo.inference.beam.paths import Counts, Data, count, count_by_subject, draw_paths, draw_slices, relabel
from gesturezoo.inference.beam.subjects import SubjectRows
from gesturezoo.models.chain import Weights
from gesturezoo.models.sticks import TINY

BREAKS = 4  # sticks broken at a time


class Processes(NamedTuple):
    x: HDP  # a row for each feature
    y: HDP  # a row for each class
    e: HDP  # a row for each class and previous state

    @property
    def states(self) -> int:
        return len(self.x.log_beta) - 1

    @property
    def pi(self) -> list[ndarray]:
        return [np.maximum(np.exp(process.log_pi), TINY) for process in self]


class BeamPrior(NamedTuple):
    """What the model says of the processes."""

    concentrations: list[Hyperpriors]  # one for each process
    cap: int  # on the number of states
    sticky: float  # added to the concentration of each state's transition to itself
    kappa: list[Hyperprior]  # one for each process, or none in a pooled model
    means: ndarray  # of the features

    def offsets(self, states: int) -> tuple[float, float, ndarray]:
        """What each process's rows add to α β."""
        return 0.0, 0.0, self.sticky * np.eye(states + 1, states, -1)


class Position(NamedTuple):
    """Where a chain is between sweeps. Every state below `paths.max() + 1` is visited."""

    paths: ndarray  # [frames]
    gamma: tuple[float, ...]  # one for each process
    alpha: tuple[float, ...]
    beta: tuple[ndarray, ...]  # [K] each
    kappa: tuple[float, ...] = ()  # this and the next, once the subjects' level is sampled
    pi: tuple[ndarray, ...] = ()  # [*rows, K] each


Link = Callable[[Processes, SubjectRows | None], Weights]  # without `SubjectRows`, the weights are everyone's


def restart(paths: ndarray, gamma: tuple[float, ...], alpha: tuple[float, ...]) -> Position:
    """At paths that no β belongs to: start each β at the states' shares of the frames."""
    return Position(paths, gamma, alpha, (np.bincount(paths) / len(paths),) * 3)


def update_processes(rng: Generator, counts: Counts, position: Position, prior: BeamPrior) -> Processes:
    columns = position.gamma, position.alpha, position.beta, counts, prior.concentrations
    parts = zip(*columns, prior.offsets(len(position.beta[0])), strict=True)
    return Processes(*(hdp.update(rng, *part) for part in parts))


def extend_processes(rng: Generator, processes: Processes, least_slice: float, cap: int, sticky: float) -> Processes:
    """Break sticks until no transition to a state that is not represented could pass a slice, or until the cap."""
    while processes.e.log_pi[..., -1].max() >= least_slice and processes.states < cap:
        n = min(BREAKS, cap - processes.states)
        x, y, e = (hdp.extend(rng, process, n) for process in processes)
        processes = Processes(x, y, hdp.add_rows(rng, e, n, sticky))
    return processes


def _position(paths: ndarray, processes: Processes, kappa: tuple[float, ...] = ()) -> Position:
    """Without the states that no path visits."""
    paths, visited = relabel(paths)
    x, y, e = (pi[..., visited] for pi in processes.pi)
    return Position(
        paths,
        gamma=tuple(process.gamma for process in processes),
        alpha=tuple(process.alpha for process in processes),
        beta=tuple(np.exp(process.log_beta[visited]) for process in processes),
        kappa=kappa,
        pi=(x, y, e[:, np.append(0, visited + 1)]) if kappa else (),
    )


def pooled(rng: Generator, data: Data, position: Position, prior: BeamPrior, link: Link) -> tuple[Processes, Position]:
    """The processes given the paths, which is the sweep's draw, and then new paths."""
    processes = update_processes(rng, count(data, position.paths, len(position.beta[0])), position, prior)
    log_u = draw_slices(rng, data, position.paths, processes.e.log_pi)
    extended = extend_processes(rng, processes, log_u.min(), prior.cap, prior.sticky)
    paths = draw_paths(rng, data, link(extended, None), extended.e.log_pi[..., :-1], log_u)
    return processes, _position(paths, extended)


def by_subject(
    rng: Generator, data: Data, position: Position, prior: BeamPrior, link: Link
) -> tuple[Processes, Position]:
    """The same with each subject's own rows, which cost too much to extend by more than `BREAKS` states.

    Where the position has no π yet, the first is the counts' shares, and κ stays.
    """
    counts, kappa, tables = count_by_subject(data, position.paths, len(position.beta[0])), [*position.kappa], []
    for index, means in enumerate((prior.means, None, None)):
        customers = counts[index] if means is None else subjects.rounded(rng, counts[index])
        if position.pi:
            pi = position.pi[index]
            kappa[index] = subjects.resample_kappa(rng, kappa[index], prior.kappa[index], customers, pi, means)
        else:
            pi = counts[index].sum(0) + position.alpha[index] * position.beta[index]
            pi /= pi.sum(-1, keepdims=True)
        tables.append(subjects.tables(rng, kappa[index], customers, pi, means))
    processes = update_processes(rng, Counts(*tables), position, prior)

    extended = extend_processes(rng, processes, -np.inf, min(processes.states + BREAKS, prior.cap), prior.sticky)
    own, paths = subjects.draw(rng, counts, extended.pi, kappa, prior.means), position.paths.copy()
    weights = link(extended, own)
    for index, (theirs, frames) in enumerate(data.by_subject()):
        log_pi = np.log(np.maximum(own.e[index, ..., :-1], TINY))
        log_u = draw_slices(rng, theirs, paths[frames], log_pi)
        paths[frames] = draw_paths(rng, theirs, weights.at(index, 0), log_pi, log_u)
    return _by_moments(processes, counts, kappa, prior.means), _position(paths, extended, tuple(kappa))


def _by_moments(processes: Processes, counts: Counts, kappa: list[float], means: ndarray) -> Processes:
    """With each π, which is the mean of the subjects' rows, estimated from all their counts together.

    The chain's own π counts tables, and so all but drops what only some people do. As a fresh subject's rows, it would
    rule those people out.
    """
    together = subjects.expected(Counts(*(n.sum(0, keepdims=True) for n in counts)), processes.pi, kappa, means)
    rows = zip(processes, together[:3], strict=True)
    return Processes(*(process._replace(log_pi=np.log(pi[0])) for process, pi in rows))
