"""Notice a channel in other units than it had in training, such as milli-g for g or degrees for radians.

A unit multiplies a channel's size and its movement alike, in every sequence. So a channel is too large if both lie far
above all of training, which a person who stands elsewhere does not cause. Too small is harder, since rest is small too.
But at rest gravity keeps its size, all channels stop together, and what is left is rough with noise.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

FRAMES = 24  # read from a sequence
LEARNED_FROM, JUDGED_BY = 2048, 16  # sequences
BLOCK = 2**15  # values that are read at once, which keeps them in a core's cache
BEYOND = 3.0  # times outside the training range; held-out people of the public sets stay within it
LEAST_FACTOR = 5.0  # from the usual; m/s² for g, at 9.8, is the smallest common one
ALONE = 30.0  # the same for a channel whose neighbours, the other axes of its sensor, are as usual
SILENT = 300.0  # no sensor at rest is so many times quieter than in use
LARGE_SHARE = 0.25  # of the sequences; a quiet one is within the range in any unit
SMALL_SHARE = 0.75  # of the sequences; rest alone makes some of them small
ACTIVE = 0.5  # of its usual movement: a channel that moves so much shows that the person is not at rest
OFFSET = 0.3  # of a channel's usual size: a level so far from zero is an offset, such as gravity
OUTLIERS = 0.01  # the share of training sequences that may lie outside the range of sizes
MOVEMENT_QUANTILE = 0.75  # low, since size is the stricter test; this one only rules out a change of position
ROUGHNESS_QUANTILE = 0.95  # above which a faint signal is the sensor's noise, and not a shrunken gesture
GOLDEN_RATIO = 0.6180339887  # its multiples are uneven places, between which no rhythm can hide


class Profile(NamedTuple):
    """Robust statistics, each `[sequences, channels]`. They take the second largest frame, to pass over one glitch."""

    level: ndarray  # the median
    size: ndarray  # distance from zero
    movement: ndarray  # distance from the level
    roughness: ndarray  # the mean step from a frame to the next, over the movement

    @classmethod
    def of(cls, arrays: Sequence[ndarray], most: int = LEARNED_FROM) -> "Profile":
        chosen = [arrays[row] for row in np.linspace(0, len(arrays) - 1, min(len(arrays), most)).astype(int)]
        step = max(1, BLOCK // (FRAMES * chosen[0].shape[1]))
        blocks = [cls._of_block(chosen[start : start + step]) for start in range(0, len(chosen), step)]
        return cls(*map(np.concatenate, zip(*blocks, strict=True)))

    @classmethod
    def _of_block(cls, chosen: Sequence[ndarray]) -> "Profile":
        places, pair = np.arange(FRAMES) * GOLDEN_RATIO % 1, np.array([[0], [1]])
        pairs = [x.take((places * (len(x) - 1)).astype(int) + pair, axis=0, mode="clip") for x in chosen]
        now, then = np.array(pairs, dtype=np.float64).transpose(1, 0, 3, 2).copy()
        level = np.sort(now)[..., FRAMES // 2].copy()  # a view would keep all the frames
        size, movement = (np.sort(np.abs(x))[..., -2].copy() for x in (now, now - level[..., None]))
        return cls(level, size, movement, _ratio(np.abs(then - now).mean(-1), movement))


class Units(NamedTuple):
    """The usual `Profile` of each channel in training, and its bounds. Each is `[channels]` unless it says."""

    level: ndarray  # medians over the sequences; the next two over those in which they are not zero
    size: ndarray
    movement: ndarray
    high_size: ndarray
    high_movement: ndarray
    high_roughness: ndarray
    low_size: ndarray  # [sensors]: of the greatest size among a sensor's channels, as a multiple of the usual
    has_offset: ndarray  # []: whether some channel always has an offset, which rest would not remove

    @classmethod
    def of(cls, arrays: Sequence[ndarray]) -> "Units":
        seen = Profile.of(arrays)
        size, movement = (np.ma.median(np.ma.masked_equal(x, 0), axis=0).filled(0) for x in (seen.size, seen.movement))
        return cls(
            np.median(seen.level, axis=0),
            size,
            movement,
            high_size=np.quantile(seen.size, 1 - OUTLIERS, axis=0),
            high_movement=np.quantile(seen.movement, MOVEMENT_QUANTILE, axis=0),
            high_roughness=np.quantile(seen.roughness, ROUGHNESS_QUANTILE, axis=0),
            low_size=np.quantile(_by_sensor(_ratio(seen.size, size)), OUTLIERS, axis=0),
            has_offset=np.array(np.quantile(_ratio(np.abs(seen.level), size).max(1), OUTLIERS) > OFFSET),
        )

    def factors(self, arrays: Sequence[ndarray], margin: float = 1.0) -> dict[int, float]:
        """The channels that seem to be in other units, each with its apparent factor. `margin` widens every bound."""
        seen = Profile.of(arrays, JUDGED_BY)
        beyond = margin * BEYOND * (1 + 1 / len(seen.size))  # a lone sequence is more often odd than a batch
        least = margin * LEAST_FACTOR
        found = self._too_large(seen, beyond, least) | self._too_small(seen, beyond, least)
        together = len(self.size) == 1 or any(c + 1 in found for c in found)
        alone = ALONE * margin**2  # one electrode or joint differs between people by more than a whole sensor does
        far = any(max(factor, 1 / factor) > alone for factor in found.values())
        return found if together or far else {}

    def probabilities(self, arrays: Sequence[ndarray]) -> set[int]:
        """The channels that lie between 0 and 1 both here and in training, as a landmark's visibility does."""
        seen = Profile.of(arrays, JUDGED_BY)
        within = (self.level >= 0) & (self.high_size <= 1) & ((seen.level >= 0) & (seen.size <= 1)).all(0)
        return {*np.flatnonzero(within).tolist()}

    def _too_large(self, seen: Profile, beyond: float, least: float) -> dict[int, float]:
        sizes, movements = _ratio(seen.size, self.size), _ratio(seen.movement, self.movement)
        large = (seen.size > beyond * self.high_size) & (seen.movement > beyond * self.high_movement)
        large &= (sizes > least) & (movements > least)
        return {int(c): np.median(sizes[large[:, c], c]) for c in np.flatnonzero(large.mean(0) >= LARGE_SHARE)}

    def _too_small(self, seen: Profile, beyond: float, least: float) -> dict[int, float]:
        sizes = _ratio(seen.size, self.size)
        faint = (_by_sensor(sizes) < self.low_size / beyond).mean(0) >= SMALL_SHARE
        if not faint.any():
            return {}
        size, movement = np.median(sizes, axis=0), np.median(_ratio(seen.movement, self.movement), axis=0)
        small = (np.maximum(size, movement) < 1 / least) & (movement > 0) & (movement < BEYOND * size)
        small &= np.median(seen.roughness, axis=0) <= self.high_roughness
        small &= np.isin(np.arange(len(size)), _sensors(len(size))[faint])
        others_move = (movement[~small] > ACTIVE).any()
        below_rest = (size < 1 / least).all() and (self.has_offset or size.max() < 1 / SILENT)
        if others_move or (below_rest and 2 * small.sum() >= len(small)):
            return {int(c): size[c] for c in np.flatnonzero(small)}
        return {}


def _ratio(values: ndarray, usual: ndarray) -> ndarray:
    """Zero where the usual is, since training then says nothing of a channel's unit."""
    return np.divide(values, usual, out=np.zeros_like(values), where=usual > 0)


def _sensors(channels: int) -> ndarray:
    """`[sensors, 3]`: each channel alone, and each three neighbours, which may be the axes of one sensor."""
    alone = np.arange(channels)[:, None]
    return np.concatenate([alone.repeat(3, 1), (alone + np.arange(3))[: max(channels - 2, 0)]])


def _by_sensor(values: ndarray) -> ndarray:
    return values[:, _sensors(values.shape[1])].max(-1)
