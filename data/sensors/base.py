"""`sensor=any`, and what every kind of sensor provides."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gesturezoo.data.features import State
from gesturezoo.data.settings import Fraction, Settings


class Symmetry(NamedTuple):
    """The ways in which one device may be placed. Each is an orthogonal matrix that undoes it: `frame @ matrix.T`."""

    channels: Tensor  # [n]: the columns that it mixes
    candidates: Tensor  # [placements, n, n]: a group, with the identity first
    describe: Callable[[Tensor], str]  # a matrix, in words
    refinements: Sequence[Tensor] = ()  # each [moves, n, n]: ever smaller steps from a candidate, the identity first


@dataclass(frozen=True)
class Sensor(Settings):
    """Settings only; all that is learned is in the state. Frames are finite float64 `[frames, channels]`.

    `normalise` and `invariants` are exported, so they are plain torch and do not branch on a sequence's values.
    """

    group = "sensor"
    _: KW_ONLY
    usual: Fraction = 0.5  # the prior probability that a new person's placement is one of those in training

    has_points: ClassVar[bool] = False  # whether NaN means absent, and an array may be `[frames, points, axes]`

    def fit(self, sequences: Sequence[Tensor], channels: Sequence[str] | None, y: np.ndarray, who: np.ndarray) -> State:
        """Give the channels their roles. `y` and `who` number each training sequence's class and subject."""
        return {}

    def normalise(self, state: State, frames: Tensor) -> Tensor:
        """Remove what one sequence shows by itself, such as where it lies. The methods below take the result."""
        return frames

    def symmetries(self, state: State) -> list[Symmetry]:
        """One for each device whose placement must be inferred."""
        return []

    def invariants(self, state: State, frames: Tensor) -> Tensor:
        """Channels that are the same in every placement. A sensor with symmetries needs them."""
        raise NotImplementedError


def other_channels(frames: Tensor, used: Tensor) -> Tensor:
    """The columns that are not among `used`."""
    others = sorted({*range(frames.shape[1])} - {*used.flatten().tolist()})
    return frames.index_select(1, torch.tensor(others, dtype=torch.long, device=frames.device))
