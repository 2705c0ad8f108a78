"""Checks on the settings that both protocols have."""

from typing import Any

from gesturezoo.data.splits import SPLITS
from gesturezoo.errors import UsageError


def require_count(name: str, value: Any, least: int) -> None:
    if type(value) is not int or value < least:
        raise UsageError(f"protocol.{name} must be a whole number, {least} or more, not {value!r}")


def require_split(split: str, share: float) -> None:
    if split not in SPLITS:
        raise UsageError(f"protocol.split must be one of {', '.join(SPLITS)}, not {split!r}")
    if share is None or not 0 < share < 1:
        raise UsageError(f"protocol.share must lie between 0 and 1, not {share!r}")


def chosen_folds(fold: Any, folds: int) -> list[int]:
    """The folds that `protocol.fold` picks: one, a list, or all."""
    chosen = list(range(folds)) if fold == "all" else fold if isinstance(fold, list) else [fold]
    if not chosen or not all(type(index) is int and 0 <= index < folds for index in chosen):
        raise UsageError(
            f"protocol.fold must be all, a number from 0 to {folds - 1} or a list of them, not {fold!r}; "
            "protocol.folds sets how many there are"
        )
    return chosen
