"""The subjects' level of the three processes: each row π[g] ~ DP(κ, π), given counts `[subjects, *rows, K]`.

It is one more level of Teh et al.'s (2006) franchise, so the subjects' tables are the customers of everyone's π.

A feature's row has the concentration κ m, where m is its mean, and a subject's own mean is Gamma(κ m, κ). Together
they are a gamma process, so that a state's rates move only when that state is visited.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy.special import gammaln

from gesturezoo.inference.beam import concentration, hdp
from gesturezoo.inference.beam.concentration import Hyperprior
from gesturezoo.inference.beam.paths import Counts


class SubjectRows(NamedTuple):
    """Some subjects' sites, and the concentrations that they were given."""

    x: ndarray  # [subjects, features, K + 1]
    y: ndarray  # [subjects, classes, K + 1]
    e: ndarray  # [subjects, classes, K + 1, K + 1]
    means: ndarray  # [subjects, features − 1]
    kappa: Sequence[float]


def _dirichlets(counts: Counts, pi: Sequence[ndarray], kappa: Sequence[float], means: ndarray) -> list[ndarray]:
    """The posterior concentrations of every row. `pi` has the remainder, and the counts may have fewer states."""
    found = []
    for own, base, scale in zip(counts, pi, (kappa[0] * means[:, None], *kappa[1:]), strict=True):
        found.append(np.tile(scale * base, (len(own), *[1] * base.ndim)))
        found[-1][tuple(map(slice, own.shape))] += own
    return found


def _gammas(counts: Counts, kappa: float, means: ndarray) -> tuple[ndarray, ndarray]:
    """The posterior shape and rate of each subject's means. The constant feature counts their frames."""
    totals = kappa * means + counts.x.sum(-1)
    return totals[:, :-1], totals[:, -1:]


def draw(rng: Generator, counts: Counts, pi: Sequence[ndarray], kappa: Sequence[float], means: ndarray) -> SubjectRows:
    x, y, e = (np.exp(hdp.log_dirichlet(rng, rows)) for rows in _dirichlets(counts, pi, kappa, means))
    shape, rate = _gammas(counts, kappa[0], means)
    return SubjectRows(x, y, e, rng.standard_gamma(shape) / rate, kappa)


def expected(counts: Counts, pi: Sequence[ndarray], kappa: Sequence[float], means: ndarray) -> SubjectRows:
    """The mean of what `draw` gives."""
    x, y, e = (rows / rows.sum(-1, keepdims=True) for rows in _dirichlets(counts, pi, kappa, means))
    shape, rate = _gammas(counts, kappa[0], means)
    return SubjectRows(x, y, e, shape / rate, kappa)


def resample_kappa(
    rng: Generator, kappa: float, prior: Hyperprior, customers: ndarray, pi: ndarray, means: ndarray | None = None
) -> float:
    """With the subjects' rows and means summed out. `pi` is `[*rows, K]`. Only the features have `means`."""
    seated = customers > 0
    base = pi if means is None else means[:, None] * pi
    weights, n, sizes = np.broadcast_to(base, customers.shape)[seated], customers[seated], customers.sum(-1)
    rows = sizes[sizes > 0] if means is None else sizes[:, -1]

    def log_likelihood(c: float) -> float:
        total = (gammaln(c * weights + n) - gammaln(c * weights)).sum() + (gammaln(c) - gammaln(c + rows)).sum()
        if means is not None:  # a feature's counts are negative binomial, given the number of frames
            shape, frames = c * means[:-1], rows[:, None]
            total += (shape * np.log(c) - (shape + sizes[:, :-1]) * np.log(c + frames)).sum()
        return float(total)

    return concentration.by_slicing(rng, kappa, prior, log_likelihood)


def tables(rng: Generator, kappa: float, customers: ndarray, pi: ndarray, means: ndarray | None = None) -> ndarray:
    """`[*rows, K]`: those of all the subjects together."""
    return hdp.count_tables(rng, customers, kappa * (pi if means is None else means[:, None] * pi)).sum(0)


def rounded(rng: Generator, counts: ndarray) -> ndarray:
    """At random and without bias, since each subject's small sums would all round up."""
    return np.floor(counts + rng.random(counts.shape))
