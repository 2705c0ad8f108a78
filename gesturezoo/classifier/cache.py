"""What active learning would encode again after every label: much the same pool, and the sequences picked from it."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils.weak import WeakTensorKeyDictionary

from gesturezoo.classifier.encoding import Encoded
from gesturezoo.validation.inputs import Sequences

MOST = 4096  # sequences in a pool that is remembered


class EncodingCache:
    """Shared by the classifiers that encode alike. No file or pickle holds any of it."""

    def __init__(self) -> None:
        self._latest: tuple[dict[bytes, int], Encoded] | None = None  # a pool's rows by digest, and its encoding
        self.distances = WeakTensorKeyDictionary()  # to the templates, by the trajectory of a labelled sequence

    def look_up(self, sequences: Sequences) -> Encoded | None:
        """Their encoding, if all were in the latest pool."""
        if (latest := self._latest) is None:
            return None
        places, encoded = latest
        try:
            return encoded[torch.tensor([places[_digest(x)] for x in sequences.arrays])]
        except KeyError:
            return None

    def pool(self, sequences: Sequences, encode: Callable[[Sequences], Encoded]) -> Encoded:
        """`encode(sequences)`. They become the latest pool, unless they are part of it."""
        if (encoded := self.look_up(sequences)) is None:
            encoded = encode(sequences)
            if len(sequences) <= MOST:
                self._latest = {_digest(x): row for row, x in enumerate(sequences.arrays)}, encoded
        return encoded

    def __reduce__(self) -> tuple[Any, ...]:
        return EncodingCache, ()


def _digest(x: np.ndarray) -> bytes:
    return hashlib.sha256(f"{x.dtype}{x.shape}".encode() + x.tobytes()).digest()
