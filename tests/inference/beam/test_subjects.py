"""Geweke's test of the subjects' level: data given their rows, and then its moves, must leave the prior unchanged."""

import numpy as np
import pyro.distributions as dist
import pytest

from gesturezoo.inference.beam import hdp, subjects
from gesturezoo.inference.beam.paths import Counts
from tests.inference.beam.test_hdp import error_of_mean

SUBJECTS, FRAMES, BASE = 3, 6, np.array([1.5, 0.7, 0.8])
PRIOR, MEANS = dist.LogNormal(1.0, 0.6), np.array([0.4, 2.0, 1.0])


def customers_of(rng, rows, means):
    """`[subjects, rows, states]`. A feature's total is Poisson, and the constant's is the number of frames."""
    totals = np.full(rows.shape[:2], FRAMES)
    if means is not None:
        totals[:, :-1] = rng.poisson(FRAMES * means)
    return rng.multinomial(totals, rows / rows.sum(-1, keepdims=True))


def summary(kappa, pi, rows, means):
    gap = np.square(rows[0] - pi).sum()
    return [np.log(kappa), pi[0, 0], pi[1, 0] ** 2, rows[0, 0, 0] ** 2, gap, gap * np.log(kappa), means[0, 1] ** 2]


def from_the_prior(rng, scale):
    kappa, pi = rng.lognormal(1.0, 0.6), rng.dirichlet(BASE, 3)
    rows = np.array([[rng.dirichlet(kappa * m * row + 1e-9) for m, row in zip(scale, pi, strict=True)]] * SUBJECTS)
    return kappa, pi, rows, rng.gamma(kappa * MEANS[:-1], 1 / kappa, (SUBJECTS, 2))


def largest_z(features, n):
    rng, scale = np.random.default_rng(0), MEANS if features else np.ones(3)
    exact = np.array([summary(*from_the_prior(rng, scale)) for _ in range(n)])
    (kappa, pi, rows, means), chain = from_the_prior(rng, scale), []
    for _ in range(n):
        customers, given = customers_of(rng, rows, means if features else None), MEANS if features else None
        kappa = subjects.resample_kappa(rng, kappa, PRIOR, customers, pi, given)
        pi = np.exp(hdp.log_dirichlet(rng, BASE + subjects.tables(rng, kappa, customers, pi, given)))
        own = subjects.draw(rng, Counts(*[customers] * 3), [pi] * 3, [kappa] * 3, MEANS)
        rows, means = own.x if features else own.y, own.means
        chain.append(summary(kappa, pi, rows, means))
    chain, kept = np.array(chain), slice(None if features else -1)
    z = (chain.mean(0) - exact.mean(0)) / np.hypot(error_of_mean(chain), exact.std(0) / n**0.5)
    return np.abs(z[kept]).max()


@pytest.mark.slow
@pytest.mark.parametrize("features", [False, True], ids=["rows", "features"])
def test_the_moves_keep_the_joint_distribution(features):
    assert largest_z(features, 2500) < 4


@pytest.mark.slow
def test_it_catches_a_population_that_counts_frames_in_place_of_tables(monkeypatch):
    monkeypatch.setattr(subjects, "tables", lambda rng, kappa, customers, *_: customers.sum(0))
    assert largest_z(False, 1000) > 6


def test_the_expected_rows_are_the_mean_of_the_drawn_ones():
    rng, pi = np.random.default_rng(0), [np.array([[0.2, 0.5, 0.3]] * 3)] * 3
    counts = Counts(*[np.tile(rng.random((1, 3, 2)) * 5, (4000, 1, 1))] * 3)
    drawn, expected = subjects.draw(rng, counts, pi, [3, 4, 5], MEANS), subjects.expected(counts, pi, [3, 4, 5], MEANS)
    for ours, theirs in zip(expected[:4], drawn[:4], strict=True):
        assert (np.abs(theirs.mean(0) - ours[0]) < 4.5 * theirs.std(0) / 4000**0.5).all()
