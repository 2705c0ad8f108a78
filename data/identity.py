"""Identifiers of sequences.

They come from the frames alone, since all else changes between rounds of labelling: rows are sorted, files move into
their class's folder, the participant is given a name, and next week's file numbers its sequences from 1 again.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

# No digits and no vowels: a spreadsheet cannot take an identifier for a number, a date or a word.
_LETTERS = str.maketrans("0123456789abcdef", "bcdfghjkmnpqrstv")


def identify(sequences: Sequence[np.ndarray], columns: np.ndarray, owners: Sequence[tuple[str, ...]]) -> np.ndarray:
    """Hash each sequence, with its channels in the order `columns`. Copies are numbered in the order of `owners`."""
    ids = np.empty(len(sequences), dtype=object)
    seen: Counter[str] = Counter()
    keys = []
    for frames, starts in blocks(sequences):
        for fingerprint in _fingerprints(frames, starts, columns):
            keys.append(hashlib.blake2b(fingerprint, digest_size=8).hexdigest().translate(_LETTERS))
    for row in sorted(range(len(sequences)), key=owners.__getitem__):
        key = keys[row]
        seen[key] += 1
        ids[row] = key if seen[key] == 1 else f"{key}_{seen[key]}"
    return ids


def copies(sequences: Sequence[np.ndarray]) -> np.ndarray:
    """For each sequence, the position of the first with exactly its values: equal for copies, and for no others."""
    first: dict[tuple[tuple[int, ...], bytes], int] = {}
    values = (np.asarray(x, dtype=np.float64) + 0.0 for x in sequences)  # −0 becomes 0
    keys = ((x.shape, hashlib.blake2b(x.tobytes(), digest_size=16).digest()) for x in values)
    return np.array([first.setdefault(key, row) for row, key in enumerate(keys)], dtype=np.int64)


def blocks(sequences: Sequence[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Concatenate sequences into cache-sized blocks of `[channels, frames]`, each with its sequences' starts."""
    lengths = np.array([len(x) for x in sequences], dtype=np.int64)
    sizes = np.cumsum([x.size for x in sequences], dtype=np.int64)
    for first, last in pairwise(np.flatnonzero(np.diff(sizes // 2**16, prepend=-1, append=-1)).tolist()):
        frames = np.concatenate([x.T for x in sequences[first:last]], axis=1, dtype=np.float64)
        yield frames, np.cumsum(lengths[first:last]) - lengths[first:last]


def extremes(frames: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest values in a block, as `[sequences, channels]`."""
    return np.minimum.reduceat(frames, starts, axis=1).T, np.maximum.reduceat(frames, starts, axis=1).T


def _fingerprints(frames: np.ndarray, starts: np.ndarray, columns: np.ndarray) -> Iterator[bytes]:
    """Quantize each channel's minimum, range and shape, coarsely enough to outlast rounding to nine decimals.

    The odd constants keep round numbers away from the edges of the steps.
    """
    low, high = (each[:, columns] for each in extremes(frames, starts))
    span, edges = high - low, [*starts.tolist(), frames.shape[1]]
    heights, sizes = np.where(span > 0, span, 1), np.diff(edges) if len(starts) > 1 else 1
    levels = frames[columns] - low.T.repeat(sizes, axis=1)
    levels /= heights.T.repeat(sizes, axis=1)
    shapes = (levels * 251.37 + 0.41).astype(np.uint8).T
    places = _rounded(np.concatenate([low, span], axis=1), bits=14)
    for (start, stop), place, varies in zip(pairwise(edges), places, span.any(1), strict=True):
        if stop - start < 8 or not varies:  # too little shape to tell sequences apart by
            yield _rounded(frames.T[None, start:stop, columns], bits=40).tobytes()
        else:
            yield place.tobytes() + shapes[start:stop].tobytes()


def _rounded(x: np.ndarray, bits: int) -> np.ndarray:
    """The exponent of each value, and the first `bits` of its mantissa, as integers."""
    mantissa, exponent = np.frexp(x * 0.9313)
    return np.stack([np.floor(mantissa * 2**bits + 0.41), exponent], axis=1).astype("<i8")
