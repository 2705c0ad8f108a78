"""Check what a caller passes as sequences, labels and subjects."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.tables.columns import ROLES
from gesturezoo.data.recordings import Recordings, fold, listed

Name = str | int


@dataclass(frozen=True)
class Sequences:
    arrays: list[np.ndarray]  # each finite and [frames, channels]
    channels: tuple[str, ...] | None  # if the input names them
    ids: list[str]  # "" unless the input is Recordings

    def __len__(self) -> int:
        return len(self.arrays)


@dataclass(frozen=True)
class Tensors(Sequence[Tensor]):
    """Arrays as float64 tensors, each made when it is asked for, so that a large set is never copied whole."""

    arrays: list[np.ndarray]
    device: torch.device

    def __len__(self) -> int:
        return len(self.arrays)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        return torch.from_numpy(np.array(self.arrays[index], dtype=np.float64, order="C")).to(self.device)


def sequences(X: Any, n_channels: int | None = None, channels: Sequence[str] | None = None) -> Sequences:
    """Validate `X`. Where both it and the model name their channels, they are matched by name."""
    if isinstance(X, Recordings):
        X = X.with_channels(channels) if channels else X
        items, names, ids = X.sequences, X.channels, list(X.ids())
    elif isinstance(X, str | bytes | Mapping | pd.DataFrame) or not isinstance(X, Iterable):
        raise DataError(f"X must be a list of [frames, channels] arrays or one 3-D array, not {type(X).__name__}")
    else:
        items = list(X)
        ids = [""] * len(items)
        names = tuple(channels or ()) or (_columns(items[0]) if items and n_channels is None else ())
        items = [_by_name(index, item, names) if names and _columns(item) else item for index, item in enumerate(items)]
    arrays = [_array(index, item, names) for index, item in enumerate(items)]
    for index, x in enumerate(arrays):
        expected = n_channels or arrays[0].shape[1]
        if x.shape[1] != expected:
            source = "the model was fitted on" if n_channels else "sequence 0 has"
            raise DataError(
                f"sequence {index} has {x.shape[1]} channels, but {source} {expected} (shape: frames, channels)"
            )
    return Sequences(arrays, names or None, ids)


def _columns(item: Any) -> tuple[str, ...]:
    """A data frame's channels. As in a file, `label`, `time` and the like are none: they give the answer away."""
    named = isinstance(item, pd.DataFrame) and all(isinstance(column, str) for column in item.columns)
    return tuple(column for column in item.columns if fold(column) not in ROLES) if named else ()


def _by_name(index: int, frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    if set(names) <= set(frame.columns):
        return frame[list(names)]
    columns = {fold(column): column for column in frame.columns}
    if missing := [name for name in names if fold(name) not in columns]:
        raise DataError(f"sequence {index} lacks the channels {listed(missing)}; it has {listed(frame.columns)}")
    return frame[[columns[fold(name)] for name in names]]


def _array(index: int, item: Any, names: Sequence[str]) -> np.ndarray:
    try:
        x = np.asarray(item.detach().cpu() if isinstance(item, Tensor) else item)
        x = x if x.dtype.kind == "f" else x.astype(np.float64, casting="unsafe" if x.dtype.kind == "O" else "same_kind")
    except (TypeError, ValueError) as error:
        raise DataError(f"sequence {index} is not an array of real numbers: {error}") from error
    if x.ndim != 2:
        raise DataError(
            f"sequence {index} has shape {list(x.shape)}, not [frames, channels]; "
            "pass one sequence as [x], and one channel as x[:, None]"
        )
    if not x.size:
        raise DataError(f"sequence {index} has no {'channels' if len(x) else 'frames'}")
    if np.ma.is_masked(item):
        x = np.ma.filled(item.astype(np.float64), np.nan)
    if not np.isfinite(x).all():
        frame, column = np.argwhere(~np.isfinite(x))[0]
        value = "NaN" if np.isnan(x[frame, column]) else "an infinite value"
        raise DataError(
            f"sequence {index} has {value} at frame {frame}, channel {names[column] if column < len(names) else column}"
        )
    return x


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
    raise DataError(f"labels and subjects must be strings or integers, not {name!r}")


def column(values: Any, n: int, what: str) -> list[Any]:
    """One value for each of `n` sequences. A single subject, or None, stands for all of them."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        if what == "label":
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
    """The position of each value among `known`."""
    position = {key(name): index for index, name in enumerate(known)}
    found = keys(values, what)
    for index, name in enumerate(found):
        if name not in position:
            raise DataError(
                f"sequence {index} has the unknown {what} {name!r}; the model has {listed(map(str, known))}"
            )
    return torch.tensor([position[name] for name in found], dtype=torch.long)
