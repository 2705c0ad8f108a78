"""Recordings whose label looks wrong.

Each gets class probabilities p from a model that saw neither it, its copies nor its subject. A low p of its label is
either a slip or the person's own style, and their other recordings tell which: a style has neighbours with that label.

    belief[c] ∝ p[c] × (support[c] + _SMOOTHING) ** _POWER

`support[c]` is how many of the person's nearest recordings, in log p, are labelled c, over how many could be.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import clone

from gesturezoo.classifier.estimator import Classifier
from gesturezoo.data.folds import NEVER, assign_folds, deal
from gesturezoo.data.identity import copies
from gesturezoo.data.recordings import Recordings
from gesturezoo.data.splits import overlapping

log = logging.getLogger(__name__)

NEIGHBOURS = 5
LIKELY = 0.001  # a label with less belief than this is called likely wrong
_SMOOTHING, _POWER = 0.1, 3  # so a label that all neighbours share outweighs odds of 11³, about 1300, against it
_FLOOR = 1e-12
_BLOCK = 256  # recordings whose distances are in memory at once


@dataclass(frozen=True)
class Suspects:
    """The recordings that look more like another class than their own, most doubtful first."""

    rows: np.ndarray
    looks_like: np.ndarray
    belief: np.ndarray  # in the label that they have
    unjudged: int  # recordings whose class their model had no example of
    misread: float  # the share of the others that it took for another class


def find(classifier: Classifier, recordings: Recordings, folds: int, seed: int) -> Suspects:
    return ranked(recordings, held_out(classifier, recordings, folds, seed))


def splits(recordings: Recordings, folds: int, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Masks to train on and to predict. Folds are groups of subjects or, of a lone one, stretches of each class."""
    twins = copies(recordings.sequences)
    if len(set(recordings.subjects)) > 1:
        fold = deal(recordings.subjects, folds, np.random.default_rng(seed))
    else:
        in_order = np.argsort(recordings.order, kind="stable")
        fold = assign_folds(recordings.labels[in_order], [], folds)[np.argsort(in_order)][twins]
    for index in np.unique(fold[fold != NEVER]):
        asked = fold == index
        yield ~(np.isin(twins, twins[asked]) | overlapping(recordings, np.flatnonzero(asked))), asked


def held_out(classifier: Classifier, recordings: Recordings, folds: int, seed: int) -> np.ndarray:
    """`[recordings, sorted classes]`: probabilities, with NaN for a class that a fold's training lacks."""
    classes = np.unique(recordings.labels)
    probs = np.full((len(recordings), len(classes)), np.nan)
    for index, (train, asked) in enumerate(splits(recordings, folds, seed)):
        if len(set(recordings.labels[train])) > 1:
            log.info("Checking labels, fit %d (label_folds=0 skips this)", index + 1)
            fitted = clone(classifier).fit(recordings.take(train))
            fitted = fitted.without_input_checks()  # an odd recording is what we look for
            columns = np.searchsorted(classes, fitted.classes_.astype(object))
            probs[np.ix_(asked, columns)] = fitted.predict_proba(recordings.take(asked))
    return probs


def ranked(recordings: Recordings, probs: np.ndarray) -> Suspects:
    classes, y = np.unique(recordings.labels, return_inverse=True)
    has = np.eye(len(classes), dtype=bool)[y]
    judged, belief = ~np.isnan(probs[has]), np.nan_to_num(probs) + _FLOOR
    misread = belief.max(1) > belief[has]  # as when someone swaps two gestures throughout, and so supports each slip
    runs, twins = _label_runs(recordings), copies(recordings.sequences)
    for subject in set(recordings.subjects[judged]):
        own = np.flatnonzero(judged & (recordings.subjects == subject))
        belief[own] *= (_support(np.log(belief[own]), y[own], runs[own], twins[own]) + _SMOOTHING) ** _POWER
    belief /= belief.sum(1, keepdims=True)
    rows = np.flatnonzero(judged & (misread | (belief.max(1) > belief[has])))
    rows = rows[np.argsort(belief[has][rows], kind="stable")]
    rivals = classes[(belief * ~has)[rows].argmax(1)]
    share = misread[judged].sum() / max(judged.sum(), 1)
    return Suspects(rows, rivals, belief[has][rows], int((~judged).sum()), float(share))


def _label_runs(recordings: Recordings) -> np.ndarray:
    """A number for each sequence, shared by consecutive windows of one label: those were labelled at one stroke."""
    order = np.lexsort(recordings.windows.T[::-1])
    source, labels = recordings.windows[order, 0], recordings.labels[order]
    begins = (source[1:] < 0) | (source[1:] != source[:-1]) | (labels[1:] != labels[:-1])
    return np.r_[0, begins.cumsum()][np.argsort(order)]


def _support(scores: np.ndarray, y: np.ndarray, runs: np.ndarray, twins: np.ndarray) -> np.ndarray:
    """`[one person's recordings, classes]`. It is 1 where they have no other of a class, as nothing speaks against it.

    A recording's copies and the windows of its own run do not vouch for it.
    """
    scores, labelled = scores - scores.mean(1, keepdims=True), np.eye(scores.shape[1])[y]
    k = min(NEIGHBOURS, int(np.median(np.unique(y, return_counts=True)[1])))
    support = np.empty_like(scores)
    for start in range(0, len(y), _BLOCK):
        block = slice(start, start + _BLOCK)
        others = (runs[block, None] != runs) & (twins[block, None] != twins)
        nearest = np.where(others, cdist(scores[block], scores), np.inf).argpartition(k - 1)[:, :k]
        votes = (labelled[nearest] * np.take_along_axis(others, nearest, 1)[..., None]).sum(1)
        possible = np.minimum(others @ labelled, k)
        support[block] = np.divide(votes, possible, out=np.ones_like(votes), where=possible > 0)
    return support
