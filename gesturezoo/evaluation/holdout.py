"""What the protocols hold out: which folds run, whom each tests, and what it may train on."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gesturezoo.data.folds import deal
from gesturezoo.data.identity import copies
from gesturezoo.data.recordings import Recordings
from gesturezoo.data.settings import Settings, Several
from gesturezoo.errors import DataError, UsageError


@dataclass(frozen=True)
class SubjectFolds(Settings):
    """A protocol that holds out whole subjects: grouped k-fold, or leave-one-subject-out."""

    group = "protocol"

    folds: Several | Literal["all"]
    fold: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.folds != "all":
            chosen_folds(self.fold, self.folds)

    def deal(self, subjects: Iterable[str], seed: int) -> dict[int, list[str]]:
        """The subjects of each chosen fold. One seed's folds hold every subject once, and a lone subject gives none."""
        names = np.array(sorted(set(subjects)), dtype=object)
        if len(names) < 2:
            return {}
        folds = len(names) if self.folds == "all" else min(self.folds, len(names))
        dealt = deal(names, folds, np.random.default_rng(seed))
        return {fold: names[dealt == fold].tolist() for fold in chosen_folds(self.fold, folds)}


def chosen_folds(fold: Any, folds: int) -> list[int]:
    """The folds that `protocol.fold` picks: one, a list, or all."""
    chosen = list(range(folds)) if fold == "all" else fold if isinstance(fold, list) else [fold]
    if not chosen or not all(type(index) is int and 0 <= index < folds for index in chosen):
        raise UsageError(
            f"protocol.fold must be all, a number from 0 to {folds - 1} or a list of them, not {fold!r}; "
            "protocol.folds sets how many there are"
        )
    return chosen


def without(recordings: Recordings, tested: np.ndarray, among: np.ndarray | None = None) -> Recordings:
    """The rows `among`, or all, less the `tested` ones and their exact copies, whoever's name those are under."""
    rows, same = np.arange(len(recordings)) if among is None else among, copies(recordings.sequences)
    kept = recordings.take(rows[~np.isin(same[rows], same[tested])])
    if not len(kept) and len(rows):
        raise DataError("every sequence that could train the model is an exact copy of one in the test")
    return kept
