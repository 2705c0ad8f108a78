"""Bringing frames from one sampling rate to another."""

import math
from typing import Any

import numpy as np

from gesturezoo.data.errors import DataError
from gesturezoo.data.settings import Positive, require

SAME = 0.02  # rates within this share of each other count as one
FARTHEST = 20  # the largest factor that resampling bridges
_LOBES = 4


def checked(rate: Any, setting: str = "rate") -> float | None:
    """Frames a second as a float, or None if the rate is unknown."""
    if rate is None:
        return None
    require(setting, rate, Positive)
    return float(rate)


def factor(source: float | None, target: float | None) -> float:
    """How many frames one frame becomes: exactly 1 if a rate is unknown or the two are within 2%."""
    if source is None or target is None or abs(source / target - 1) <= SAME + 1e-12:
        return 1.0
    if not 1 / FARTHEST <= source / target <= FARTHEST:
        raise DataError(
            f"the recordings have {source:.4g} frames a second and the model {target:.4g}, over {FARTHEST} times "
            "apart; if their rate is another, give it with data.rate or rate="
        )
    return target / source


def resample(frames: np.ndarray, source: float | None, target: float | None) -> np.ndarray:
    """`[frames, channels]` at the rate `target`, lasting as long. Where `factor` is 1, `frames` itself is returned.

    Frame k lies at t = k / factor, and is the mean of the frames n weighted by L((t − n) / s), for the Lanczos kernel
    L. When slowing down, s = 1 / factor, which removes what the new rate cannot hold; otherwise s = 1.
    """
    if (scale := factor(source, target)) == 1:
        return frames
    return _interpolate(frames, np.arange(max(round(len(frames) * scale), 1)) / scale, scale)


def _reach(scale: float) -> int:
    """The half-width of the Lanczos kernel, in frames of the source."""
    return math.ceil(_LOBES * max(1 / scale, 1))


def _interpolate(frames: np.ndarray, places: np.ndarray, scale: float) -> np.ndarray:
    """Lanczos interpolation at fractional positions, holding the first and the last frame beyond the ends."""
    width, reach = max(1 / scale, 1), _reach(scale)
    total, weights = np.zeros((len(places), frames.shape[1])), np.zeros(len(places))
    nearest = frames[np.minimum(places.astype(np.int64), len(frames) - 1)].astype(np.float64)
    for offset in range(1 - reach, reach + 1):
        taps = places.astype(np.int64) + offset
        distance = (places - taps) / width
        weight = np.sinc(distance) * np.sinc(distance / _LOBES) * (np.abs(distance) < _LOBES)
        total += weight[:, None] * (frames[taps.clip(0, len(frames) - 1)] - nearest)  # a constant stays exact
        weights += weight
    return (nearest + total / weights[:, None]).astype(np.result_type(frames.dtype, np.float32))


def interpolate_gaps(frames: np.ndarray, missing: np.ndarray, time: np.ndarray) -> None:
    """Fill the `missing` values in place: linearly in `time`, and with the nearest value at either end."""
    for column in np.flatnonzero(missing.any(0)):
        values, gaps = frames[:, column], missing[:, column]
        values[gaps] = np.interp(time[gaps], time[~gaps], values[~gaps])


class Resampler:
    """`resample` for frames that arrive a few at a time. A new frame comes once all that it is made of have come."""

    def __init__(self, source: float | None, target: float | None) -> None:
        self.scale, self.seen, self.made = factor(source, target), 0, 0
        self.recent: np.ndarray | None = None

    def needed(self, made: int) -> int:
        """How many input frames must have arrived for this many output frames."""
        return made if self.scale == 1 else int((made - 1) / self.scale) + _reach(self.scale) + 1

    def push(self, frames: np.ndarray, last: bool = False) -> np.ndarray:
        """Take more frames, and return the output frames that they complete; all the rest if they are the `last`."""
        self.seen += len(frames)
        if self.scale == 1 or not self.seen:
            return frames
        frames = np.concatenate([frames[:0] if self.recent is None else self.recent, frames], dtype=np.float64)
        places = np.arange(self.made, max(round(self.seen * self.scale), 1)) / self.scale
        places = places if last else places[places.astype(np.int64) + _reach(self.scale) < self.seen]
        self.recent, self.made = frames[-2 * _reach(self.scale) :].copy(), self.made + len(places)
        return _interpolate(frames, places - (self.seen - len(frames)), self.scale) if len(places) else frames[:0]
