"""The warm-up's greedy split-and-merge search. Beam sampling alone leaves the number of states near its start.

A set of paths is scored by two-fold cross-validation: weights estimated from one half predict the other half.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from torch.distributions import Distribution

from gesturezoo.data.folds import assign_folds
from gesturezoo.data.settings import Count, Fraction, Whole
from gesturezoo.inference.base import State
from gesturezoo.inference.beam.form import TEMPERATURE, BeamForm
from gesturezoo.inference.beam.hdp import HDP, with_remainder
from gesturezoo.inference.beam.packed import PackedSequences
from gesturezoo.inference.beam.paths import Data, count, relabel
from gesturezoo.inference.beam.state_prior import log_prior
from gesturezoo.inference.beam.sweep import BeamPrior, Position, Processes, restart
from gesturezoo.inference.optimize import fit_calibration

FEATURE_PSEUDOCOUNT = 1e-3  # keeps the logarithm of a feature that a state never shows finite
ROW_PSEUDOCOUNTS = 2.0  # spread over each row of classes and transitions
KMEANS_ROUNDS, KMEANS_FRAMES = 10, 100  # the latter for each cluster; rough clusters do, since sweeps refine them


@dataclass(frozen=True, kw_only=True)
class Search:
    """Settings of `conf/inference/beam.yaml`, with its values for a kernel that is built by hand."""

    tries: Whole = 3
    reach: Fraction = 0.3
    forced_sweeps: Whole = 2
    forced_states: Count = 8
    subject_sweeps: Whole = 3


class Score(NamedTuple):
    value: float
    temperature: float


class CrossValidation:
    """One division of the sequences into halves, on which any paths can be scored."""

    def __init__(self, rng: Generator, data: Data, form: BeamForm, position: Position) -> None:
        counts, gammas = (
            count(data, position.paths, len(position.beta[0])),
            [p.gamma for p in form.prior.concentrations],
        )
        self.form, self.log_prior = form, log_prior(counts, gammas, position.gamma, form.prior.cap)
        fold = assign_folds(data.y, [data.subject], 2, rng, data.copies)
        self.halves = [PackedSequences.of(data.subset(fold == half)) for half in (0, 1)]
        self.frames = [np.flatnonzero((fold == half).repeat(data.lengths)) for half in (0, 1)]

    def score(self, position: Position) -> Score:
        """The held-out log p(y | X) at its best temperature, plus the log prior of the number of states."""
        log_z, y = [], []
        for frames, seen, unseen in zip(self.frames, self.halves, self.halves[::-1], strict=True):
            weights = self.form.link(_estimate(position, seen.data, position.paths[frames], self.form.prior))
            known = np.isin(unseen.data.y, seen.data.y)  # a class may be all in one half
            log_z.append(unseen.log_z(weights)[known])
            y.append(unseen.data.y[known])
        fit = held_out_score(np.concatenate(log_z), np.concatenate(y), self.form.temperature)
        return fit._replace(value=fit.value + self.log_prior[len(position.beta[0])])


def _estimate(position: Position, data: Data, paths: ndarray, prior: BeamPrior) -> Processes:
    """Each π as the shares of its smoothed counts."""

    def log_shares(counts: ndarray) -> ndarray:
        with np.errstate(divide="ignore"):
            return np.log(with_remainder(counts / counts.sum(-1, keepdims=True)))

    states = len(position.beta[0])
    x, y, e = count(data, paths, states)
    smoothed = (
        x + FEATURE_PSEUDOCOUNT,
        y + ROW_PSEUDOCOUNTS / states,
        e + ROW_PSEUDOCOUNTS / states + prior.offsets(states)[2],
    )
    parts = zip(position.gamma, position.alpha, position.beta, smoothed, strict=True)
    return Processes(*(HDP(gamma, alpha, log_shares(beta), log_shares(n)) for gamma, alpha, beta, n in parts))


def held_out_score(log_z: ndarray, y: ndarray, prior: Distribution) -> Score:
    """Σ log softmax(t log Z)[y] at the temperature t that it and the `prior` make likeliest.

    One label in N + 2 is taken to be wrong, as in Platt scaling, so that a faultless few do not buy certainty.
    """
    if len(y) == 0:
        return Score(0.0, 1.0)
    log_z = log_z - log_z.max(1, keepdims=True)
    is_label = y[:, None] == np.arange(log_z.shape[1])
    rival = np.where(is_label, log_z.min(), log_z).max(1)
    wrong = 1 / (len(y) + 2)
    target = ((1 - wrong) * log_z[is_label] + wrong * rival).sum()

    def log_likelihood(values: State) -> float:
        t = float(values[TEMPERATURE])
        return t * target - np.log(np.exp(t * log_z).sum(1)).sum()

    best = fit_calibration({TEMPERATURE: prior}, log_likelihood).values
    return Score(log_likelihood(best), float(best[TEMPERATURE]))


def search(rng: Generator, data: Data, position: Position, form: BeamForm, how: Search) -> tuple[Position, float]:
    """Keep each move that raises the held-out score. Also returns the temperature of the best score."""
    validation = CrossValidation(rng, data, form, position)
    best = validation.score(position)
    for move in (split, single_out, merge):
        for _ in range(how.tries):
            states = len(position.beta[0])
            room = states - 1 if move is merge else form.prior.cap - states
            touched = min(max(1, int(states * rng.uniform(0, how.reach))), room)
            if not touched:
                break
            proposal = restart(move(rng, data, position.paths, touched), position.gamma, position.alpha)
            proposed = validation.score(proposal)
            if proposed.value <= best.value:
                break
            position, best = proposal, proposed
    return position, best.temperature


def split_up_to(rng: Generator, data: Data, paths: ndarray, states: int) -> ndarray:
    """Split without asking for a gain: one or two states show none when classes differ only in order."""
    for _ in range(states - paths.max() - 1):
        paths = split(rng, data, paths, 1)
    return paths


def split(rng: Generator, data: Data, paths: ndarray, n: int) -> ndarray:
    """Divide by 2-means the frames of `n` states, picked by size."""
    sizes, paths = np.bincount(paths), paths.copy()
    for new, state in enumerate(rng.choice(len(sizes), n, replace=False, p=sizes / sizes.sum()), len(sizes)):
        frames = np.flatnonzero(paths == state)
        paths[frames[cluster(rng, data.f[frames], 2) == 1]] = new
    return relabel(paths)[0]


def single_out(rng: Generator, data: Data, paths: ndarray, n: int) -> ndarray:
    """Give one class a state of its own, out of each of `n` states that classes share.

    Classes may differ within a state in a direction that 2-means, which follows the widest, would never cut.
    """
    labels, paths = data.y.repeat(data.lengths), paths.copy()
    visits = count(data, paths, paths.max() + 1).y.T
    shared = visits.sum(1) - visits.max(1) + 1e-9
    for new, state in enumerate(rng.choice(len(visits), n, replace=False, p=shared / shared.sum()), len(visits)):
        paths[(paths == state) & (labels == rng.choice(data.n_classes, p=visits[state] / visits[state].sum()))] = new
    return relabel(paths)[0]


def merge(rng: Generator, data: Data, paths: ndarray, n: int) -> ndarray:
    """Join each of `n` states, small ones mostly, to whichever of the rest has the nearest mean."""
    sizes = np.bincount(paths)
    means = count(data, paths, len(sizes)).x.T / sizes[:, None]
    into, odds = np.arange(len(sizes)), sizes**-0.5
    merged = rng.choice(into, n, replace=False, p=odds / odds.sum())
    kept = np.setdiff1d(into, merged)
    into[merged] = kept[_nearest(means[merged], means[kept])]
    return relabel(into[paths])[0]


def cluster(rng: Generator, f: ndarray, k: int) -> ndarray:
    """Each frame's cluster, of at most `k`, from k-means on a sample."""
    sample = f[rng.choice(len(f), min(len(f), KMEANS_FRAMES * k), replace=False)]
    centres = sample[:k]
    for _ in range(KMEANS_ROUNDS):
        members = np.eye(len(centres))[_nearest(sample, centres)]
        members = members[:, members.any(0)]
        centres = members.T @ sample / members.sum(0)[:, None]
    return relabel(_nearest(f, centres))[0]


def _nearest(f: ndarray, centres: ndarray) -> ndarray:
    return (f @ centres.T - (centres**2).sum(1) / 2).argmax(1)
