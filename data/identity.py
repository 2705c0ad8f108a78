"""Identifiers of sequences.

They come from the frames alone, since all else changes between rounds of labelling: rows are sorted, files move into
their class's folder, the participant is given a name, and next week's file numbers its sequences from 1 again.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence

import numpy as np

# No digits and no vowels: a spreadsheet cannot take an identifier for a number, a date or a word.
_LETTERS = str.maketrans("0123456789abcdef", "bcdfghjkmnpqrstv")


def identify(sequences: Sequence[np.ndarray], columns: np.ndarray, owners: Sequence[tuple[str, ...]]) -> np.ndarray:
    """Hash each sequence, with its channels in the order `columns`. Copies are numbered in the order of `owners`."""
    ids = np.empty(len(sequences), dtype=object)
    seen: Counter[str] = Counter()
    for row in sorted(range(len(sequences)), key=owners.__getitem__):
        sketch = _sketch(sequences[row][:, columns].astype(np.float64))
        key = hashlib.blake2b(sketch, digest_size=8).hexdigest().translate(_LETTERS)
        seen[key] += 1
        ids[row] = key if seen[key] == 1 else f"{key}_{seen[key]}"
    return ids


def copies(sequences: Sequence[np.ndarray]) -> np.ndarray:
    """For each sequence, the position of the first with exactly its values: equal for copies, and for no others."""
    first: dict[tuple[tuple[int, ...], bytes], int] = {}
    values = (np.asarray(x, dtype=np.float64) + 0.0 for x in sequences)  # −0 becomes 0
    keys = ((x.shape, hashlib.blake2b(x.tobytes(), digest_size=16).digest()) for x in values)
    return np.array([first.setdefault(key, row) for row, key in enumerate(keys)], dtype=np.int64)


def _sketch(x: np.ndarray) -> bytes:
    """Each channel's place, range and shape, coarse enough to outlast a spreadsheet's rounding to nine decimals.

    The odd constants keep round numbers away from the edges of the steps.
    """
    low = x.min(0)
    span = x.max(0) - low
    if len(x) < 8 or not span.any():  # too little shape to tell sequences apart by
        return _rounded(x, bits=40)
    shape = (x - low) / np.where(span > 0, span, 1) * 251.37 + 0.41
    return _rounded(np.concatenate([low, span]), bits=14) + shape.astype(np.uint8).tobytes()


def _rounded(x: np.ndarray, bits: int) -> bytes:
    mantissa, exponent = np.frexp(x * 0.9313)
    return np.stack([np.floor(mantissa * 2**bits + 0.41), exponent]).astype("<i8").tobytes()
