"""Resample a Dirichlet process's concentration c, given how its groups of customers sit at tables.

p(c | seating) ∝ p(c) c^tables Π_groups Γ(c) / Γ(c + size)
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy import ndarray
from numpy.random import Generator
from scipy.special import betaln
from torch.distributions import Distribution, Gamma

Hyperprior = Distribution | None  # None holds the concentration where it is
LIMIT = 30.0  # on |log c|, beyond which float64 cannot tell one value's effect from another's


def resample(rng: Generator, value: float, prior: Hyperprior, tables: int, sizes: ndarray) -> float:
    sizes = sizes[sizes > 0]
    if prior is None:
        return value
    if is_conjugate(prior):
        return _by_auxiliaries(rng, value, float(prior.concentration), float(prior.rate), tables, sizes)  # type: ignore[attr-defined]

    def log_density(z: float) -> float:
        c = torch.tensor(math.exp(min(z, LIMIT)))
        if abs(z) > LIMIT or not prior.support.check(c):  # type: ignore[union-attr]
            return -math.inf
        return float(prior.log_prob(c)) + (tables + 1) * z + betaln(math.exp(z), sizes).sum()

    return math.exp(_by_slicing(rng, math.log(value), log_density))


def is_conjugate(prior: Hyperprior) -> bool:
    return isinstance(prior, Gamma) and getattr(prior.log_prob, "__func__", None) is Gamma.log_prob


def within_limits(value: float) -> float:
    return min(max(value, math.exp(1 - LIMIT)), math.exp(LIMIT - 1))


def _by_auxiliaries(rng: Generator, value: float, shape: float, rate: float, tables: int, sizes: ndarray) -> float:
    """Teh, Jordan, Beal and Blei (2006): given a Beta and a Bernoulli for each group, a Gamma prior is conjugate."""
    w = rng.beta(value + 1, sizes)
    s = rng.random(len(sizes)) < sizes / (sizes + value)
    return within_limits(rng.gamma(shape + tables - s.sum()) / (rate - np.log(w).sum()))


def _by_slicing(rng: Generator, z: float, log_density: Callable[[float], float]) -> float:
    """Neal's (2003) slice sampler, stepping out and then shrinking."""
    level = log_density(z) - rng.exponential()
    low = z - rng.random()
    high = low + 1
    while log_density(low) > level:
        low -= 1
    while log_density(high) > level:
        high += 1
    while high - low > 1e-12:
        proposal = rng.uniform(low, high)
        if log_density(proposal) > level:
            return proposal
        low, high = (proposal, high) if proposal < z else (low, proposal)
    return z
