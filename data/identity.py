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


def _sketch(x: np.ndarray) -> bytes:
    """Each channel's place, range and shape, coarse enough to outlast a spreadsheet's rounding to nine decimals.

    The odd constants keep round numbers away from the edges of the steps.
    """
    low = x.min(0)
    span = x.max(0) - low
    if len(x) < 8 or not span.any():  # too little shape to tell sequences apart by
        return (x + 0.0).astype("<f8").tobytes()
    shape = (x - low) / np.where(span > 0, span, 1) * 251.37 + 0.41
    mantissa, exponent = np.frexp(np.concatenate([low, span]) * 1.0737)
    place = np.concatenate([np.floor(mantissa * 16381.7 + 0.41), exponent])
    return place.astype("<i4").tobytes() + shape.astype(np.uint8).tobytes()
