"""Notice a channel in other units than it had in training, such as milli-g for g or degrees for radians.

A unit multiplies a channel's size and its movement alike, in every sequence. So a channel is too large if both lie far
above all of training, which a person who stands elsewhere does not cause. Too small is harder, since rest is small too.
But at rest gravity keeps its size, all channels stop together, and what is left is rough with noise.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from gesturezoo.data.errors import DataError
from gesturezoo.data.recordings import listed

FRAMES = 24  # read from a sequence
LEARNED_FROM, JUDGED_BY = 2048, 16  # sequences
BEYOND = 3.0  # how far outside the training range a channel must lie
LEAST_FACTOR = 5.0  # from the usual; m/s² for g, at 9.8, is the smallest common one
ALONE = 30.0  # the same for a channel whose neighbours, the other axes of its sensor, are as usual
SILENT = 300.0  # no sensor at rest is so many times quieter than in use
_PAIR = np.array([[0], [1]])  # a frame and the next


class Profile(NamedTuple):
    """Each `[sequences, channels]`. A high quantile over frames stands for the largest, which one glitch would set."""

    level: ndarray  # the median
    size: ndarray  # distance from zero
    movement: ndarray  # distance from the level
    roughness: ndarray  # the mean step from a frame to the next, over the movement

    @classmethod
    def of(cls, arrays: Sequence[ndarray], most: int) -> "Profile":
        chosen = [arrays[row] for row in np.linspace(0, len(arrays) - 1, min(len(arrays), most)).astype(int)]
        places = np.arange(FRAMES) * 0.6180339887 % 1  # uneven, so that no rhythm hides between them
        pairs = [x.take((places * (len(x) - 1)).astype(int) + _PAIR, axis=0, mode="clip") for x in chosen]
        now, then = np.array(pairs, dtype=np.float64).transpose(1, 0, 3, 2).copy()
        level = np.sort(now)[..., FRAMES // 2]
        size, movement = (np.sort(np.abs(x))[..., -2] for x in (now, now - level[..., None]))
        return cls(level, size, movement, _ratio(np.abs(then - now).mean(-1), movement))


class Units(NamedTuple):
    """What training says of each channel: `[channels]`, or `[sensors]`."""

    level: ndarray  # medians over the sequences; the next two over those in which they are not zero
    size: ndarray
    movement: ndarray
    largest: ndarray  # of the size
    liveliest: ndarray  # of the movement
    roughest: ndarray
    smallest: ndarray  # [sensors]: of the greatest size among a sensor's channels, as a multiple of the usual
    grounded: ndarray  # []: whether some channel always has a level, as gravity gives, which rest would not remove

    @classmethod
    def of(cls, arrays: Sequence[ndarray]) -> "Units":
        seen = Profile.of(arrays, LEARNED_FROM)
        size, movement = (np.ma.median(np.ma.masked_equal(x, 0), axis=0).filled(0) for x in (seen.size, seen.movement))
        return cls(
            np.median(seen.level, axis=0),
            size,
            movement,
            largest=np.quantile(seen.size, 0.99, axis=0),
            liveliest=np.quantile(seen.movement, 0.75, axis=0),
            roughest=np.quantile(seen.roughness, 0.95, axis=0),
            smallest=np.quantile(_by_sensor(_ratio(seen.size, size)), 0.01, axis=0),
            grounded=np.array(np.quantile(_ratio(np.abs(seen.level), size).max(1), 0.01) > 0.3),
        )

    def factors(self, arrays: Sequence[ndarray]) -> dict[int, float]:
        """The channels that seem to be in other units, each with its apparent factor."""
        seen = Profile.of(arrays, JUDGED_BY)
        beyond = BEYOND * (1 + 1 / len(seen.size))  # a lone sequence is more often odd than a batch
        relative, moved = _ratio(seen.size, self.size), _ratio(seen.movement, self.movement)
        factor, moves, rough = (np.median(x, axis=0) for x in (relative, moved, seen.roughness))
        large = (seen.size > beyond * self.largest) & (seen.movement > beyond * self.liveliest)
        large &= (relative > LEAST_FACTOR) & (moved > LEAST_FACTOR)
        found = {c: np.median(relative[large[:, c], c]) for c in np.flatnonzero(large.mean(0) >= 0.25)}

        faint = (_by_sensor(relative) < self.smallest / beyond).mean(0) >= 0.75
        if faint.any():
            shrunk = (np.maximum(factor, moves) < 1 / LEAST_FACTOR) & (moves > 0) & (moves < BEYOND * factor)
            small = shrunk & (rough <= self.roughest) & np.isin(np.arange(len(factor)), _sensors(len(factor))[faint])
            everywhere = (factor < 1 / LEAST_FACTOR).all() and (self.grounded or factor.max() < 1 / SILENT)
            if (moves[~small] > 0.5).any() or (everywhere and 2 * small.sum() >= len(small)):
                found |= {c: factor[c] for c in np.flatnonzero(small)}
        together = len(factor) == 1 or any(c + 1 in found for c in found)
        far = any(max(value, 1 / value) > ALONE for value in found.values())
        return {int(c): float(value) for c, value in found.items() if together or far}

    def check(self, arrays: Sequence[ndarray], channels: Sequence[str] | None, whose: str) -> None:
        if not (found := self.factors(arrays)):
            return
        names = {c: channels[c] if channels else str(c) for c in sorted(found)}
        first, *others = names
        times = float(f"{max(found[first], 1 / found[first]):.2g}")
        also = f", and so are {listed(names[c] for c in others)}" if others else ""
        raise DataError(
            f"channel {names[first]}{whose} is about {times:g} times {'larger' if found[first] > 1 else 'smaller'} "
            f"than in training (a factor of {float(f'{found[first]:.2g}'):g}){also}. It seems to be in other units: "
            "convert it to those of the training recordings or, if it is right, fit again with such recordings"
        )


def _ratio(values: ndarray, usual: ndarray) -> ndarray:
    """Zero where the usual is, since training then says nothing of a channel's unit."""
    return np.divide(values, usual, out=np.zeros_like(values), where=usual > 0)


def _sensors(channels: int) -> ndarray:
    """`[sensors, 3]`: each channel alone, and each three neighbours, which may be the axes of one sensor."""
    alone = np.arange(channels)[:, None]
    return np.concatenate([alone.repeat(3, 1), (alone + np.arange(3))[: max(channels - 2, 0)]])


def _by_sensor(values: ndarray) -> ndarray:
    return values[:, _sensors(values.shape[1])].max(-1)
