"""The model's own prior on the number of states K, which is what a state costs in the search.

Under a Dirichlet process, T tables hold about 1 + Poisson(γ (ψ(γ + T) − ψ(γ + 1))) states (Antoniak 1974), and γ is
integrated over its prior. Each of the three processes has to explain the same K.
"""

import numpy as np
import torch
from numpy import ndarray
from scipy.special import digamma, gammaln, logsumexp, xlogy

from gesturezoo.inference.beam.concentration import Hyperprior
from gesturezoo.inference.beam.paths import Counts

GRID = np.exp(np.arange(-12, 8, 0.02))  # of γ, finer than a prior of 2%


def _log_masses(prior: Hyperprior, value: float) -> tuple[ndarray, ndarray]:
    """Values of γ, and the log of each one's prior mass up to a constant. Its present `value` is always one."""
    if prior is None:
        return np.array([value]), np.zeros(1)
    grid = torch.tensor(np.append(GRID, value)).float()
    grid = grid[prior.support.check(grid)]  # type: ignore[union-attr]
    return grid.double().numpy(), (prior.log_prob(grid) + grid.log()).double().numpy()


def log_prior(counts: Counts, priors: list[Hyperprior], gammas: tuple[float, ...], cap: int) -> ndarray:
    """`[cap + 1]`, by K. Every row has a table at each state that it counts, and T is taken to be just those."""
    more, total = np.arange(-1, cap)[:, None].clip(0), np.zeros(cap + 1)
    for own, prior, value in zip(counts, priors, gammas, strict=True):
        gamma, log_mass = _log_masses(prior, value)
        rate = gamma * (digamma(gamma + max(np.count_nonzero(own), 2)) - digamma(gamma + 1))
        total += logsumexp(log_mass + xlogy(more, rate) - rate - gammaln(more + 1), 1)
    return total
