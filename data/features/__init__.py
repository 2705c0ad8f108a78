"""Features turn sequences into what a model reads."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor

State = dict[str, Tensor]


class Features(Protocol):
    """Settings only. All that is learned is in the state, which model files store.

    Sequences are finite float64 tensors `[frames, channels]` of one frame or more, on the device to work on.
    """

    def fit(self, sequences: Sequence[Tensor]) -> State:
        """Learn from training sequences, drawing any random numbers from torch's generator."""

    def transform(self, state: State, sequences: Sequence[Tensor]) -> Tensor | list[Tensor]:
        """Return float32 `[sequences, features]`, or for chain models one `[frames, features]` per sequence.

        A sequence's features do not depend on the other sequences.
        """
