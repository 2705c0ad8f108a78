"""Folds of the training set, for the choices that fitting makes on held-out examples."""

import numpy as np
from numpy import ndarray
from numpy.random import Generator


def assign_folds(rng: Generator, y: ndarray, subject: ndarray, n: int) -> ndarray:
    """Each example's fold, below `n`.

    Whole subjects, where there are two for each fold and every fold then has every class. Otherwise each class is
    dealt out in turn.
    """
    subjects, index = np.unique(subject, return_inverse=True)
    if len(subjects) >= 2 * n:
        folds = rng.permutation(len(subjects))[index] % n
        if len(np.unique(y * n + folds)) == n * len(np.unique(y)):
            return folds
    folds = np.empty(len(y), np.int64)
    folds[np.lexsort((rng.random(len(y)), y))] = np.arange(len(y)) % n
    return folds
