"""How well a set of paths classifies: estimate weights from one half of the sequences, and predict the other half."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy.optimize import minimize_scalar

from gesturezoo.inference.beam.abreast import Abreast
from gesturezoo.inference.beam.hdp import HDP, with_remainder
from gesturezoo.inference.beam.paths import Counts, Data, count
from gesturezoo.inference.beam.sweep import Link, Position, Processes
from gesturezoo.inference.folds import assign_folds

TEMPERATURES = (1e-4, 3.0)


class Half(NamedTuple):
    data: Data
    frames: ndarray  # its frames' positions among all the frames
    abreast: Abreast


class Score(NamedTuple):
    value: float
    temperature: float


def halve(rng: Generator, data: Data) -> list[Half]:
    folds = assign_folds(rng, data.y, data.subject, 2, data.copies)
    halves = [(data.subset(half), np.flatnonzero(half.repeat(data.lengths))) for half in (folds == 0, folds == 1)]
    return [Half(own, frames, Abreast.of(own)) for own, frames in halves]


def score(halves: list[Half], position: Position, link: Link, state_cost: float) -> Score:
    """The held-out log p(y | X) at its best temperature, less a cost for each state."""
    states = len(position.beta[0])
    log_z, y = [], []
    for seen, unseen in (halves, halves[::-1]):
        weights = link(estimate(position, count(seen.data, position.paths[seen.frames], states)))
        known = np.isin(unseen.data.y, seen.data.y)  # a class with one example cannot be both learned and tested
        log_z.append(unseen.abreast.log_z(weights)[known])
        y.append(unseen.data.y[known])
    fit = fit_temperature(np.concatenate(log_z), np.concatenate(y))
    return fit._replace(value=fit.value - state_cost * states)


def estimate(position: Position, counts: Counts) -> Processes:
    """Each π as its counts' shares, with two more spread over each row of classes and transitions."""
    states = counts.x.shape[-1]
    smoothed = counts.x + 1e-3, counts.y + 2 / states, counts.e + 2 / states
    parts = zip(position.gamma, position.alpha, position.beta, smoothed, strict=True)
    return Processes(*(HDP(gamma, alpha, _log_shares(beta), _log_shares(n)) for gamma, alpha, beta, n in parts))


def fit_temperature(log_z: ndarray, y: ndarray) -> Score:
    """Maximise Σ log softmax(t log Z)[y] over t.

    One label in N + 2 is taken to be wrong, as in Platt scaling, so that a faultless few do not buy certainty.
    """
    if len(y) == 0:
        return Score(0.0, 1.0)
    log_z = log_z - log_z.max(1, keepdims=True)
    doubt = 1 / (len(y) + 2)
    own = log_z[np.arange(len(y)), y]
    others = log_z.copy()
    others[np.arange(len(y)), y] = -np.inf
    rival = others.max(1) if log_z.shape[1] > 1 else own
    target = ((1 - doubt) * own + doubt * rival).sum()

    def loss(log_t: float) -> float:
        return np.log(np.exp(np.exp(log_t) * log_z).sum(1)).sum() - np.exp(log_t) * target

    best = minimize_scalar(loss, bounds=np.log(TEMPERATURES), method="bounded", options={"xatol": 0.01})
    return Score(-float(best.fun), float(np.exp(best.x)))


def _log_shares(counts: ndarray) -> ndarray:
    with np.errstate(divide="ignore"):
        return np.log(with_remainder(counts / counts.sum(-1, keepdims=True)))
