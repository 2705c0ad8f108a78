"""Cross-validation folds: grouped by subject or session where the classes allow it, and stratified elsewhere."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from numpy.random import Generator

NEVER = -1  # the fold of an example that is its class's only one, which no other could predict
ONE_CLASS = 0.95  # the share of a session's examples from which it counts as holding one class


class Groups(NamedTuple):
    """What ties training examples together, as an integer for each."""

    subject: ndarray
    session: ndarray  # among the subject's own
    copies: ndarray  # equal for exact copies

    def originals(self, y: ndarray) -> ndarray:
        """For each example, the first that has the same frames and label."""
        _, first, index = np.unique(codes(self.copies, y), return_index=True, return_inverse=True)
        return first[index]

    def distinct(self, y: ndarray) -> ndarray:
        """The rows that copy no earlier one. A copy that was held out would leave its answer behind."""
        return np.unique(self.originals(y))

    def sessions_name_classes(self, y: ndarray) -> bool:
        """Whether most examples are in a session that holds one class, as when each recording repeats one gesture."""
        session = codes(self.subject, self.session)
        count = np.zeros((session.max() + 1, y.max() + 1))
        np.add.at(count, (session, y), 1)
        return bool(holds_one_class(count)[session].mean() > 0.5)


def holds_one_class(count: ndarray) -> ndarray:
    """Whether each session of `count` `[sessions, classes]` has examples, and nearly all of them in one class."""
    total = count.sum(-1)
    return (total > 0) & (count.max(-1) > ONE_CLASS * total - 0.5)


def codes(*columns: ndarray) -> ndarray:
    """A number from 0 for each distinct row of these columns, in sorted order."""
    code = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        values, index = np.unique(column, return_inverse=True)
        code = np.unique(code * len(values) + index, return_inverse=True)[1]
    return code


def subjects_by_class(y: ndarray, subject: ndarray) -> ndarray:
    """`[classes]`: how many subjects have examples of each."""
    return np.bincount(y[np.unique(codes(y, subject), return_index=True)[1]])


def places(key: ndarray, rng: Generator | None = None) -> ndarray:
    """Each row's place among the rows that have its `key`: at random, or in order without `rng`."""
    order = np.lexsort((rng.random(len(key)) if rng else np.arange(len(key)), key))
    place = np.empty(len(key), np.int64)
    place[order] = np.arange(len(key)) - np.searchsorted(key[order], key[order])
    return place


def stratified_sample(y: ndarray, most: int, rng: Generator | None = None) -> ndarray:
    """At most `most` rows, taken from the classes in turn, so that a rare class keeps all of its own."""
    return np.sort(places(y, rng).argsort(kind="stable")[:most])


def some_subjects(subject: ndarray, most: int, rng: Generator) -> ndarray:
    """Whether each row is of one of at most `most` subjects, drawn at random."""
    return np.isin(subject, rng.permutation(np.unique(subject))[:most])


def deal(unit: ndarray, folds: int, rng: Generator | None = None) -> ndarray:
    """Each row's fold, with the distinct values of `unit` dealt out in turn: shuffled, or sorted without `rng`."""
    unit = codes(unit)
    n_units = int(unit.max(initial=-1)) + 1
    fold = np.empty(n_units, np.int64)
    fold[rng.permutation(n_units) if rng else slice(None)] = np.arange(n_units) % folds
    return fold[unit]


def holdout_groups(y: ndarray, units: Sequence[ndarray], parts: int, rng: Generator | None = None) -> ndarray:
    """The group that each example is held out with, so that its class remains among the rest.

    It is the first of `units`, such as subjects and then sessions, of which two have that class. Failing those, the
    class is divided into `parts`: at random, or without `rng` into consecutive stretches.
    """
    y = codes(y)
    count = np.bincount(y)
    part = (places(y, rng) * parts // count[y] + y) % parts  # small classes start in different parts
    group, used = np.full(len(y), NEVER), 0
    for unit in map(codes, (*units, part)):
        first = np.unique(codes(y, unit), return_index=True)[1]
        shared = np.bincount(y[first]) > 1
        group = np.where((group == NEVER) & shared[y], unit + used, group)
        used += int(unit.max()) + 1
    return group


def assign_folds(
    y: ndarray, units: Sequence[ndarray], folds: int, rng: Generator | None = None, copies: ndarray | None = None
) -> ndarray:
    """Each example's fold, or NEVER: `holdout_groups`, dealt out. Examples equal in `copies` follow their first."""
    if copies is not None:
        _, first, original = np.unique(copies, return_index=True, return_inverse=True)
        return assign_folds(y[first], [unit[first] for unit in units], folds, rng)[original]
    fold = holdout_groups(y, units, folds, rng)
    fold[fold != NEVER] = deal(fold[fold != NEVER], folds, rng)
    return fold
