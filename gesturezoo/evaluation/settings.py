"""Which folds a protocol runs, and what each may train on."""

from typing import Any

import numpy as np

from gesturezoo.data.identity import copies
from gesturezoo.data.recordings import Recordings
from gesturezoo.errors import DataError, UsageError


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
