"""Gibbs moves for one hierarchical Dirichlet process, in the direct-assignment form of Teh et al. (2006).

Weights are logarithms in float64, since small ones underflow. They have an entry for each of the K represented states
and a last one for all the others.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from gesturezoo.inference.beam import concentration
from gesturezoo.inference.beam.concentration import Hyperprior
from gesturezoo.models.compiled import compiled


class HDP(NamedTuple):
    gamma: float
    alpha: float
    log_beta: ndarray  # [K + 1]
    log_pi: ndarray  # [*rows, K + 1]


class Hyperpriors(NamedTuple):
    gamma: Hyperprior
    alpha: Hyperprior


def update(
    rng: Generator,
    gamma: float,
    alpha: float,
    beta: ndarray,
    counts: ndarray,
    priors: Hyperpriors,
    offsets: ndarray | float = 0.0,
) -> HDP:
    """Draw the tables, both concentrations, β and π, given `counts` `[*rows, K]` and the current β of those states.

    A row's prior is Dirichlet(α β + its `offsets`), as in the sticky HDP of Fox, Sudderth, Jordan and Willsky (2011).
    """
    customers, offsets = np.ceil(counts), np.broadcast_to(offsets, counts.shape)
    tables = count_tables(rng, customers, alpha * beta, offsets).reshape(-1, len(beta)).sum(0)
    alpha = concentration.resample(rng, alpha, priors.alpha, tables.sum(), customers.sum(-1), offsets.sum(-1))
    tables = np.maximum(tables, 1)  # a state whose features are all zero is represented all the same
    gamma = concentration.resample(rng, gamma, priors.gamma, len(beta), tables.sum(keepdims=True))
    log_beta = log_dirichlet(rng, np.append(tables, gamma))
    return HDP(gamma, alpha, log_beta, log_dirichlet(rng, with_remainder(counts + offsets) + alpha * np.exp(log_beta)))


def extend(rng: Generator, hdp: HDP, n: int) -> HDP:
    """Represent `n` more states by breaking the remainders of β and of every row."""
    kept = -rng.exponential(size=n) / hdp.gamma  # log(1 − v), for v ~ Beta(1, γ)
    pieces = hdp.log_beta[-1] + np.append(0, kept.cumsum()) + np.append(np.log(-np.expm1(kept)), 0)
    shares = log_dirichlet(rng, np.broadcast_to(hdp.alpha * np.exp(pieces), (*hdp.log_pi.shape[:-1], n + 1)))
    log_pi = np.concatenate([hdp.log_pi[..., :-1], hdp.log_pi[..., -1:] + shares], -1)
    return hdp._replace(log_beta=np.append(hdp.log_beta[:-1], pieces), log_pi=log_pi)


def add_rows(rng: Generator, hdp: HDP, n: int, sticky: float) -> HDP:
    """Draw from the prior the transitions out of `n` new states."""
    shape = (len(hdp.log_pi), n, len(hdp.log_beta))
    staying = sticky * np.eye(n, shape[2], shape[2] - 1 - n)
    rows = log_dirichlet(rng, np.broadcast_to(hdp.alpha * np.exp(hdp.log_beta) + staying, shape))
    return hdp._replace(log_pi=np.concatenate([hdp.log_pi, rows], 1))


def with_remainder(weights: ndarray) -> ndarray:
    return np.concatenate([weights, np.zeros((*weights.shape[:-1], 1))], -1)


def log_dirichlet(rng: Generator, a: ndarray) -> ndarray:
    """By log Gamma(a) = log Gamma(a + 1) + log(U) / a, which holds for shapes whose draws would round to zero."""
    draws = np.log(rng.standard_gamma(a + 1)) - rng.standard_exponential(a.shape) / np.maximum(a, 1e-200)
    draws -= draws.max(-1, keepdims=True)
    return draws - np.log(np.exp(draws).sum(-1, keepdims=True))


def count_tables(rng: Generator, customers: ndarray, weights: ndarray, offsets: ndarray | float = 0.0) -> ndarray:
    """The tables of each row and state: after i others, a customer opens one with probability w / (w + offset + i)."""
    seated, tables = customers > 0, np.zeros(customers.shape, np.int64)
    cells = (np.broadcast_to(values, seated.shape)[seated].astype(np.float64) for values in (weights, offsets))
    tables[seated] = _tables(rng, customers[seated].astype(np.int64), *cells)
    return tables


@compiled
def _tables(rng: Generator, customers: ndarray, weights: ndarray, offsets: ndarray) -> ndarray:
    tables = np.zeros(len(customers), np.int64)
    for n in range(len(customers)):
        for i in range(customers[n]):
            tables[n] += i + offsets[n] == 0 or rng.random() * (weights[n] + offsets[n] + i) < weights[n]
    return tables
