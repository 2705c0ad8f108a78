"""Geweke's test: drawing data given the weights, and the weights given the data, must leave the prior unchanged."""

import numpy as np
import pyro.distributions as dist
import pytest
import torch
from pyro.ops.stats import effective_sample_size
from scipy.special import digamma, gammaln

from gesturezoo.inference.beam import concentration, hdp

ROWS, CUSTOMERS = 3, 6
GAMMA = hdp.Hyperpriors(dist.Gamma(3.0, 2.0), dist.Gamma(2.0, 1.0))
OTHER = hdp.Hyperpriors(dist.LogNormal(0.3, 0.5), dist.Uniform(0.5, 4.0))


def summary(gamma, alpha, counts, beta, pi):
    """`beta` and `pi` are those of the first customer's state and row."""
    return [np.log(gamma), np.log(alpha), counts.shape[1], (counts > 0).sum(), beta, pi, alpha * (counts > 0).sum()]


def from_the_prior(rng, priors, n):
    """With 60 sticks, and none of the code under test."""
    rows = []
    for gamma, alpha in zip(priors.gamma.sample((n,)).tolist(), priors.alpha.sample((n,)).tolist(), strict=True):
        breaks = np.append(rng.beta(1, gamma, 59), 1)
        beta = breaks * np.append(1, np.cumprod(1 - breaks[:-1]))
        pi = rng.dirichlet(alpha * beta + 1e-12, ROWS)
        counts = rng.multinomial(CUSTOMERS, pi)
        first = rng.choice(60, p=counts[0] / CUSTOMERS)
        rows.append(summary(gamma, alpha, counts[:, counts.any(0)], beta[first], pi[0, first]))
    return np.array(rows)


def from_the_sampler(rng, priors, n):
    process, rows = hdp.HDP(1.0, 1.0, np.zeros(1), np.zeros((ROWS, 1))), []
    for _ in range(n):
        uniform = rng.random((ROWS, CUSTOMERS))
        while (np.exp(process.log_pi[:, -1]) > 1 - uniform.max(1)).any():
            process = hdp.extend(rng, process, 4)
        states = (uniform[..., None] > np.exp(process.log_pi).cumsum(1)[:, None]).sum(-1)
        visited = np.unique(states)
        counts, beta = (states[..., None] == visited).sum(1), np.exp(process.log_beta[visited])
        process = hdp.update(rng, process.gamma, process.alpha, beta, counts, priors)
        first = np.searchsorted(visited, states[0, 0])
        weights = np.exp([process.log_beta[first], process.log_pi[0, first]])
        rows.append(summary(process.gamma, process.alpha, counts, *weights))
    return np.array(rows)


def error_of_mean(chain):
    return chain.std(0) / effective_sample_size(torch.tensor(chain)[None]).numpy() ** 0.5


def largest_z(priors, n):
    rng = np.random.default_rng(0)
    exact, chain = from_the_prior(rng, priors, n), from_the_sampler(rng, priors, n)
    return np.abs((chain.mean(0) - exact.mean(0)) / np.hypot(error_of_mean(chain), exact.std(0) / n**0.5)).max()


@pytest.mark.slow
@pytest.mark.parametrize(("priors", "n"), [(GAMMA, 5000), (OTHER, 2000)], ids=["conjugate", "sliced"])
def test_the_updates_keep_the_joint_distribution(priors, n):
    assert largest_z(priors, n) < 4


@pytest.mark.slow
def test_it_catches_one_table_for_each_row_and_state(monkeypatch):
    monkeypatch.setattr(hdp, "count_tables", lambda rng, customers, *weights: 1 * (customers > 0))
    assert largest_z(GAMMA, 1500) > 6


@pytest.mark.slow
def test_it_catches_a_concentration_that_counts_one_table_too_many(monkeypatch):
    right = concentration.resample
    monkeypatch.setattr(concentration, "resample", lambda *args: right(*args[:3], args[3] + 1, *args[4:]))
    assert largest_z(GAMMA, 1500) > 6


@pytest.mark.parametrize("prior", [dist.Gamma(2.0, 2.0), dist.HalfCauchy(1.0)], ids=["conjugate", "sliced"])
def test_a_concentration_has_the_mean_that_quadrature_gives(prior):
    sizes, grid = np.array([3, 0, 40, 9000]), np.linspace(0.005, 20, 4000)
    log_p = prior.log_prob(torch.tensor(grid)).numpy() + 25 * np.log(grid)
    log_p += (gammaln(grid[:, None]) - gammaln(grid[:, None] + sizes)).sum(1)
    rng, chain = np.random.default_rng(0), [1.0]
    for _ in range(1000):
        chain.append(concentration.resample(rng, chain[-1], prior, 25, sizes))
    expected = np.average(grid, weights=np.exp(log_p - log_p.max()))
    assert abs(np.mean(chain) - expected) < 4 * error_of_mean(np.array(chain))


@pytest.mark.slow
def test_a_sticky_row_keeps_the_joint_distribution():
    """Given β, of two states."""
    rng, prior, sticky, n = np.random.default_rng(0), dist.Gamma(2.0, 1.0), 3.0, 3000
    beta, offsets = np.array([0.7, 0.3]), sticky * np.eye(3, 2, -1)
    alpha, chain = 1.0, []
    for _ in range(n):
        counts = rng.multinomial(CUSTOMERS, np.exp(hdp.log_dirichlet(rng, alpha * beta + offsets)))
        tables = hdp.count_tables(rng, counts, alpha * beta, offsets).sum()
        alpha = concentration.resample(rng, alpha, prior, tables, counts.sum(1), offsets.sum(1))
        chain.append([alpha, np.log(alpha)])
    exact = [2.0, digamma(2.0)]
    assert (np.abs(np.mean(chain, 0) - exact) < 4 * error_of_mean(np.array(chain))).all()


def test_a_new_states_row_is_sticky_too():
    process = hdp.HDP(1.0, 2.0, np.log([0.2, 0.3, 0.4, 0.1]), np.zeros((4000, 2, 4)))
    rows = np.exp(hdp.add_rows(np.random.default_rng(0), process, 2, 6.0).log_pi[:, 2:]).mean(0)
    np.testing.assert_allclose(rows, np.array([[0.4, 6.6, 0.8, 0.2], [0.4, 0.6, 6.8, 0.2]]) / 8, atol=0.01)


def test_weights_far_below_the_smallest_float_keep_their_logarithms():
    a = np.array([1e-4, 0.5, 30.0])
    draws = hdp.log_dirichlet(np.random.default_rng(0), np.tile(a, (10_000, 1)))
    assert (np.abs(draws.mean(0) - digamma(a) + digamma(a.sum())) < 4 * draws.std(0) / 100).all()
