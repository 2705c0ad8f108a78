"""The latest pool's encodings, since active learning asks about much the same pool after every label."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from gesturezoo.classifier.encoding import Encoded
from gesturezoo.validation.inputs import Sequences

MOST = 4096  # sequences in a pool that is remembered


class RecentPool:
    """Shared by the classifiers that encode alike. No file or pickle holds any of it."""

    def __init__(self) -> None:
        self._latest: tuple[list[bytes], Encoded] | None = None

    def encoded(self, pool: Sequences, encode: Callable[[Sequences], Encoded]) -> Encoded:
        """`encode(pool)`, which is called only if some sequence was not in the latest pool."""
        if len(pool) > MOST:
            return encode(pool)
        digests, latest = [_digest(x) for x in pool.arrays], self._latest
        places = {digest: row for row, digest in enumerate(latest[0])} if latest else {}
        if latest and all(digest in places for digest in digests):
            return latest[1][torch.tensor([places[digest] for digest in digests])]
        self._latest = latest = digests, encode(pool)
        return latest[1]

    def __reduce__(self) -> tuple[Any, ...]:
        return RecentPool, ()


def _digest(x: np.ndarray) -> bytes:
    return hashlib.sha256(f"{x.dtype}{x.shape}".encode() + x.tobytes()).digest()
