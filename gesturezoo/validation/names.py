"""Check what a caller passes as labels, subjects and sessions."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from gesturezoo.data.errors import DataError
from gesturezoo.data.recordings import caseless, listed
from gesturezoo.models.batch import UNLABELLED

Name = str | int

NEW_PERSON = "(a new person)"  # the name of a subject whom no model knows


def key(name: Any) -> str | None:
    """The text by which a label or subject is matched, so that 7 in Python is "7" in a file. None if it is missing."""
    if isinstance(name, str):
        return str(name) or None
    if name is None or name is pd.NA or (isinstance(name, float | np.floating) and np.isnan(name)):
        return None
    if isinstance(name, bool | np.bool_):
        return str(name)
    if isinstance(name, int | np.integer) or (isinstance(name, float | np.floating) and float(name).is_integer()):
        return str(int(name))
    raise DataError(f"labels, subjects and sessions must be strings or integers, not {name!r}")


def column(values: Any, n: int, what: str) -> list[Any]:
    """One value for each of `n` sequences. A single subject or session, or None, stands for all of them."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        if what == "label" and values is not None:
            raise DataError(f"y must hold one label for each sequence, not {values!r}")
        return [values] * n
    if getattr(values, "shape", ())[1:] == (1,):
        values = np.asarray(values)[:, 0]
    items = values.tolist() if hasattr(values, "tolist") else list(values)
    if len(items) != n:
        raise DataError(f"there are {n} sequences but {len(items)} {what}s")
    return [item.item() if isinstance(item, np.generic) else item for item in items]


def keys(values: Sequence[Any], what: str) -> list[str]:
    """The keys of labels or subjects, none of which may be missing."""
    found = [key(value) for value in values]
    if None in found:
        raise DataError(f"sequence {found.index(None)} has no {what}")
    return [name for name in found if name is not None]


def distinct(values: Sequence[Any], what: str) -> list[Name]:
    """The different labels or subjects, sorted as `numpy.unique` would. A mix of strings and numbers becomes text."""
    by_key = dict(zip(keys(values, what), values, strict=True))
    return sorted(by_key if any(isinstance(value, str) for value in values) else by_key.values())


def codes(values: Sequence[Any], known: Sequence[Name], what: str) -> Tensor:
    """The position of each value among `known`, or UNLABELLED for one that is missing."""
    position = {key(name): index for index, name in enumerate(known)} | {None: UNLABELLED}
    found = [key(value) for value in values]
    for index, name in enumerate(found):
        if name not in position:
            raise DataError(
                f"sequence {index} has the unknown {what} {name!r}; the model has {listed(map(str, known))}"
            )
    return torch.tensor([position[name] for name in found], dtype=torch.long)


def sessions(values: Any, n: int) -> list[str]:
    """The session of each of `n` sequences, where "" is the one that all share if none is named."""
    return [key(value) or "" for value in column(values, n, "session")]


def loose(name: Name) -> str:
    """What two ways of typing one subject's name have in common."""
    return caseless(str(key(name)))
