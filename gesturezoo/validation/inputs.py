"""From what a caller passes as `X` to checked sequences."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from gesturezoo.data import rates
from gesturezoo.data.errors import DataError
from gesturezoo.data.identity import identify
from gesturezoo.data.readers.tables import frames
from gesturezoo.data.recordings import Recordings, caseless
from gesturezoo.data.sensors import points

SMOOTHER = 0.4  # the step between channels, as a share of that between frames, below which the axes seem swapped
FEWEST_STEPS = 8  # channels that it takes to pass for time
LOOKED_AT = 64  # sequences, at most, that the layout is judged by
_SHAPE = '(shape: frames, channels; for the other way round, Classifier(layout="channels_first"))'


@dataclass(frozen=True)
class Sequences:
    arrays: list[np.ndarray]  # each finite and [frames, channels]
    channels: tuple[str, ...] | None  # if the input names them
    rate: float | None
    kept_ids: list[str] | None = None  # those that Recordings bring
    plain: bool = False  # whether it came as arrays, which do not say which axis is time
    has_points: bool = False  # whether they are landmarks, of which an absent one is all zero
    source: "Sequences | None" = None  # what they were computed from, whose identifiers they keep

    def __len__(self) -> int:
        return len(self.arrays)

    def ids(self, rows: Iterable[int] | None = None) -> list[str]:
        """The identifiers of these sequences, or of all. An array has the one that its file would give it."""
        rows = list(range(len(self)) if rows is None else rows)
        if self.source is not None:
            return self.source.ids(rows)
        if self.kept_ids is not None:
            return [self.kept_ids[row] for row in rows]
        arrays = [self.arrays[row] for row in rows]
        names = [caseless(name) for name in self.channels or ()]
        columns = np.argsort(names, kind="stable") if names else np.arange(arrays[0].shape[1] if arrays else 0)
        return list(identify(arrays, columns, [()] * len(rows)))

    def take(self, rows: Sequence[int]) -> "Sequences":
        return replace(self, arrays=[self.arrays[row] for row in rows], kept_ids=self.ids(rows), source=None)

    def at_rate(self, rate: float | None) -> "Sequences":
        if rates.factor(self.rate, rate) == 1:
            return self
        whole = (points.bridged(x, self.channels) for x in self.arrays) if self.has_points else self.arrays
        arrays = [rates.resample(x, self.rate, rate) for x in whole]
        return replace(self, arrays=arrays, rate=rate, source=self)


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


def sequences(
    X: Any,
    layout: str | None = None,
    rate: float | None = None,
    n_channels: int | None = None,
    channels: Sequence[str] | None = None,
    has_points: bool = False,
) -> Sequences:
    """Validate `X`. Where both it and the model name their channels, they are matched by name."""
    rate, names, ids = rates.checked(rate), tuple(channels or ()), None
    if isinstance(X, str | bytes | Mapping | pd.DataFrame) or not isinstance(X, Iterable | Recordings):
        raise DataError(f"X must be a list of [frames, channels] arrays or one 3-D array, not {type(X).__name__}")
    if isinstance(X, Recordings):
        X = X.with_channels(channels) if channels else X
        items, names, ids, rate, named = X.sequences, X.channels, list(X.ids()), rate or X.rate, range(len(X))
    else:
        items = list(X)
        named = [row for row, item in enumerate(items) if _has_names(item)]  # type: ignore[assignment]
        if named:
            read = frames.read([items[row] for row in named], channels, has_points)
            names, rate = read.channels, rate or read.rate
            for row, x in zip(named, read.sequences, strict=True):
                items[row] = x
    timed = set(named)
    swapped = [layout == "channels_first" and row not in timed for row in range(len(items))]
    arrays = [_array(row, x, names, swapped[row], has_points) for row, x in enumerate(items)]
    if has_points and arrays and not (names or n_channels) and np.shape(items[0])[2:] in ((2,), (4,)):
        names = tuple(points.point_names(*np.shape(items[0])[1:]))  # unnamed points are taken to have three values
    for index, x in enumerate(arrays):
        expected = n_channels or arrays[0].shape[1]
        if x.shape[1] != expected:
            source = "the model was fitted on" if n_channels else "sequence 0 has"
            hint = "; each sequence is [frames, points, axes], or flat" if has_points else f" {_SHAPE}"
            raise DataError(f"sequence {index} has {x.shape[1]} channels, but {source} {expected}{hint}")
    return Sequences(arrays, names or None, rate, ids, plain=not timed, has_points=has_points)


def require_time_first(given: Sequences) -> None:
    """Refuse arrays whose values are much smoother along their channels than along time."""
    if not given.plain or given.has_points or len({x.shape for x in given.arrays}) != 1:
        return
    x = np.array(given.arrays[:: len(given) // LOOKED_AT + 1], dtype=np.float64)
    if x.shape[1] == 1 or x.shape[2] < FEWEST_STEPS:
        return
    if np.abs(np.diff(x, axis=2)).mean() < SMOOTHER * np.abs(np.diff(x, axis=1)).mean():
        raise DataError(
            f"X reads as {x.shape[1]} frames of {x.shape[2]} channels, but is much smoother along the channels than "
            "along time. For [cases, channels, time], as aeon and sktime hold it, use "
            'Classifier(layout="channels_first"); if time does come first, layout="channels_last"'
        )


def _has_names(item: Any) -> bool:
    return isinstance(item, pd.DataFrame) and any(isinstance(column, str) for column in item.columns)


def _array(index: int, item: Any, names: Sequence[str], swapped: bool, has_points: bool) -> np.ndarray:
    try:
        x = np.asarray(item.detach().cpu() if isinstance(item, Tensor) else item)
        x = x if x.dtype.kind == "f" else x.astype(np.float64, casting="unsafe" if x.dtype.kind == "O" else "same_kind")
    except (TypeError, ValueError) as error:
        raise DataError(f"sequence {index} is not an array of real numbers: {error}") from error
    if np.ma.is_masked(item):
        x = np.ma.filled(item.astype(np.float64), np.nan)
    if has_points and x.ndim == 3 and x.shape[2] <= 4:
        x, swapped = x.reshape(len(x), x.shape[1] * x.shape[2]), False
    if x.ndim != 2:
        raise DataError(
            f"sequence {index} has shape {list(x.shape)}, not [frames, channels]; "
            "pass one sequence as [x], and one channel as x[:, None]"
            + ". [frames, points, 3] needs sensor=landmarks"
            * (x.ndim == 3 and not has_points)
        )
    x = x.T if swapped else x
    if not x.size:
        raise DataError(f"sequence {index} has no {'channels' if len(x) else 'frames'}")
    return x if np.isfinite(x).all() else _unpadded(index, x, names, has_points)


def _unpadded(index: int, x: np.ndarray, names: Sequence[str], has_points: bool) -> np.ndarray:
    """Without the last frames if they are wholly NaN, as tslearn pads. Any other is an absent point, or refused."""
    x = x[: len(x) - np.isnan(x).all(1)[::-1].argmin()]
    x = np.where(np.isnan(x), 0, x) if has_points else x
    for frame, column in np.argwhere(~np.isfinite(x)):
        value = "NaN" if np.isnan(x[frame, column]) else "an infinite value"
        channel = names[column] if column < len(names) else column
        raise DataError(f"sequence {index} has {value} at frame {frame}, channel {channel}")
    return x
