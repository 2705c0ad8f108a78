"""Filling the gaps in channels."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from gesturezoo.data.recordings import listed


def fill(frames: np.ndarray, time: np.ndarray | None) -> np.ndarray:
    """Interpolate over NaN in place, holding the nearest value at the ends. Return the count for each channel."""
    missing = np.isnan(frames)
    axis = time if time is not None and (np.diff(time) > 0).all() else np.arange(len(frames))
    for column in np.flatnonzero(missing.any(0)):
        gaps = missing[:, column]
        frames[gaps, column] = np.interp(axis[gaps], axis[~gaps], frames[~gaps, column])
    return missing.sum(0)


def filled_note(channels: Sequence[str], counts: np.ndarray, first: str) -> list[str]:
    """What `fill` did, if anything, and the place of the `first` gap."""
    each = listed(f"{name} ({count})" for name, count in zip(channels, counts, strict=True) if count)
    return [f"filled {counts.sum()} missing values by interpolation: {each}; the first is in {first}"] if each else []


def counted_notes(counts: Counter[str]) -> list[str]:
    """Notes from counts that are kept under their wording."""
    return [wording.format(count) for wording, count in counts.items() if count]
