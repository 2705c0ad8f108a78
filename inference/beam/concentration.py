"""Resample a Dirichlet process's concentration c, given how its groups of customers sit at tables.

p(c | seating) ∝ p(c) c^tables Π_groups Γ(c + offset) / Γ(c + offset + size)

where a group's offset is what a sticky prior adds to its concentration.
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


def resample(
    rng: Generator, value: float, prior: Hyperprior, tables: int, sizes: ndarray, offsets: ndarray | float = 0.0
) -> float:
    offsets, sizes = np.broadcast_to(offsets, sizes.shape)[sizes > 0], sizes[sizes > 0]
    if is_conjugate(prior) and not offsets.any():
        return _by_auxiliaries(rng, value, float(prior.concentration), float(prior.rate), tables, sizes)  # type: ignore[union-attr]
    return by_slicing(rng, value, prior, lambda c: tables * math.log(c) + betaln(c + offsets, sizes).sum())


def by_slicing(rng: Generator, value: float, prior: Hyperprior, log_likelihood: Callable[[float], float]) -> float:
    """One step of the slice sampler, in the logarithm of the concentration."""
    if prior is None:
        return value

    def log_density(z: float) -> float:
        c = torch.tensor(math.exp(min(z, LIMIT)))
        if abs(z) > LIMIT or not prior.support.check(c):  # type: ignore[union-attr]
            return -math.inf
        return float(prior.log_prob(c)) + z + log_likelihood(math.exp(z))

    return math.exp(_slice_step(rng, math.log(value), log_density))


def is_conjugate(prior: Hyperprior) -> bool:
    return isinstance(prior, Gamma) and getattr(prior.log_prob, "__func__", None) is Gamma.log_prob


def within_limits(value: float) -> float:
    return min(max(value, math.exp(1 - LIMIT)), math.exp(LIMIT - 1))


def _by_auxiliaries(rng: Generator, value: float, shape: float, rate: float, tables: int, sizes: ndarray) -> float:
    """Teh, Jordan, Beal and Blei (2006): given a Beta and a Bernoulli for each group, a Gamma prior is conjugate."""
    w = rng.beta(value + 1, sizes)
    s = rng.random(len(sizes)) < sizes / (sizes + value)
    return within_limits(rng.gamma(shape + tables - s.sum()) / (rate - np.log(w).sum()))


def _slice_step(rng: Generator, z: float, log_density: Callable[[float], float]) -> float:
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
