"""How far a score can be trusted, given the people and the tests behind it.

People differ far more than one person's tests do, and a t interval has no width if all score alike, and does not exist
for one. So the interval is a posterior one, worked out on a grid:

    mean ~ Beta(½, ½)        log κ ~ Normal(log 15, 1.2)
    skill[g] ~ Beta(κ mean, κ (1 − mean))        right[g] ~ Binomial(tests[g], skill[g])

With one or two people the prior on κ says how much people differ. With more, they do.
"""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

from gesturezoo.data.recordings import Recordings

TAIL = 0.025  # on each side of an interval
LOW_QUANTILE = 0.1  # the share of people below `Interval.low_quantile`
_LOG_KAPPA = stats.norm(np.log(15), 1.2)


class Interval(NamedTuple):
    low: float  # of the mean over people
    high: float
    low_quantile: float  # what one person in ten falls below


def over_people(scores: np.ndarray, tests: np.ndarray) -> Interval:
    """The beta-binomial posterior interval, from each person's score and their number of independent tests."""
    mean = np.sin((np.arange(600) + 0.5) / 600 * np.pi / 2)[:, None] ** 2  # even under the prior
    log_kappa = np.linspace(-1, 7.5, 35)
    a, b = mean * np.exp(log_kappa), (1 - mean) * np.exp(log_kappa)
    log_joint = _LOG_KAPPA.logpdf(log_kappa) - len(scores) * special.betaln(a, b)
    for right, wrong in zip(scores * tests, (1 - scores) * tests, strict=True):
        log_joint += special.betaln(a + right, b + wrong)
    posterior = special.softmax(log_joint)
    low, high = mean[np.searchsorted(posterior.sum(1).cumsum(), [TAIL, 1 - TAIL]), 0]
    rng = np.random.default_rng(0)
    drawn = rng.choice(posterior.size, 40_000, p=posterior.ravel())
    return Interval(float(low), float(high), float(np.quantile(rng.beta(a.flat[drawn], b.flat[drawn]), LOW_QUANTILE)))


def over_tests(score: float, tests: float) -> tuple[float, float]:
    """Clopper and Pearson's interval, which speaks of the one person who was tested."""
    right, wrong = score * tests, (1 - score) * tests
    low = stats.beta.ppf(TAIL, right, wrong + 1) if right else 0
    return float(low), float(stats.beta.ppf(1 - TAIL, right + 1, wrong) if wrong else 1)


def significantly_positive(gains: np.ndarray) -> bool:
    """Whether a t interval over people's paired gains lies above zero. Two people can agree by luck."""
    return len(gains) > 2 and bool(gains.mean() > stats.t.ppf(1 - TAIL, len(gains) - 1) * stats.sem(gains))


def effective_counts(tested: Recordings) -> np.ndarray:
    """What each sequence adds to the effective sample size: 1, or the share of a window that the last one lacks."""
    order = np.lexsort(tested.windows.T[::-1])
    source, start = tested.windows[order].T
    follows = (source[1:] == source[:-1]) & (source[1:] >= 0)
    steps = np.diff(start) / [len(tested.sequences[row]) for row in order[1:]]
    shares = np.ones(len(tested))
    shares[order[1:]] = np.where(follows, np.minimum(steps, 1), 1)
    return shares
