"""Pooling the random convolutions of several signals: PPV, the mean excess over a threshold, and the extremes.

Which response each feature reads, and at which frames, is tabulated once. A few large calls then pool them all.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from gesturezoo.data.features import State, rocket
from gesturezoo.data.features.rocket import KERNELS, TAPS, Convolutions
from gesturezoo.data.features.shapelets import for_extremes

LEAST_EXCESS = 0.5  # of a whole response over a threshold, which lies halfway between two
OUT_OF_REACH = 2.0**40  # beyond any response: it rules out the frames at which a kernel overhangs the sequence


class Readout(NamedTuple):
    """Some features of one kind."""

    rows: Tensor  # [features]: the response that each reads
    shift: Tensor  # [features, frames, 1]: added to it
    scale: Tensor  # [features, 1]: the factor from a sum over the frames to a mean
    columns: Tensor  # [features]: the place of each among the means, or among the extremes

    def of(self, responses: Tensor) -> Tensor:
        return responses.index_select(0, self.rows).add_(self.shift)


class Stage(NamedTuple):
    """Convolutions that are computed together, and the features that read them."""

    signals: list[int]  # that each convolves
    convolutions: Convolutions
    proportions: Readout  # of positive values
    excesses: Readout
    maxima: Readout
    minima: Readout


class Pooling(NamedTuple):
    stages: list[Stage]
    mean_order: Tensor  # from the stages' features to their columns
    extreme_order: Tensor

    @classmethod
    def of(cls, kernels: Sequence[State], peaks: Tensor, frames: int) -> "Pooling":
        """Of each signal's `kernels`, and the `peaks` among their extremes, with a stage for each dilation."""
        groups = [(signal, index) for signal, own in enumerate(kernels) for index in range(len(own["dilations"]))]
        firsts = [0, *accumulate(len(KERNELS) * int(kernels[signal]["counts"][index]) for signal, index in groups)]
        stages = [
            _stage(kernels[signal], signal, index, frames, first, peaks - 2 * len(KERNELS) * number)
            for number, ((signal, index), first) in enumerate(zip(groups, firsts, strict=False))
        ]
        return cls._of_stages(stages)

    def in_one_stage(self) -> "Pooling":
        """The same, for so few sequences that the number of calls decides the time."""
        return self._of_stages([_joined(self.stages)])

    @classmethod
    def _of_stages(cls, stages: list[Stage]) -> "Pooling":
        means = torch.cat([readout.columns for stage in stages for readout in (stage.proportions, stage.excesses)])
        extremes = torch.cat([readout.columns for stage in stages for readout in (stage.maxima, stage.minima)])
        return cls(stages, means.argsort(), extremes.argsort())

    def __call__(self, signals: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """The means and the extremes `[sequences, features]` of signals `[channels, frames, sequences]`."""
        signals, means, extremes = [rocket.quantized(x) for x in signals], [], []
        for stage in self.stages:
            response = stage.convolutions([signals[index] for index in stage.signals])
            for readout, most in ((stage.proportions, LEAST_EXCESS), (stage.excesses, OUT_OF_REACH)):
                if len(readout.rows):
                    means.append(readout.of(response).clamp_(0.0, most).sum(1) * readout.scale)
            for readout, extreme in ((stage.maxima, torch.amax), (stage.minima, torch.amin)):
                if len(readout.rows):
                    extremes.append(extreme(*for_extremes(readout.of(response))))
        found = torch.cat(means).index_select(0, self.mean_order)
        return found.T, torch.cat(extremes).index_select(0, self.extreme_order).T


def _stage(kernels: State, signal: int, index: int, frames: int, first: int, peaks: Tensor) -> Stage:
    """Of one dilation, whose means start at the column `first`, and whose own `peaks` are numbered from 0.

    Half of the kernels keep the frames where they overhang, and come first. The halves swap at each dilation. Within a
    half, thresholds give proportions and mean excesses by turns, and the maxima come before the minima.
    """
    dilation = int(kernels["dilations"][index])
    thresholds = kernels["thresholds"].split(kernels["counts"].tolist())[index]
    every, time = (torch.arange(n, device=peaks.device) for n in (len(KERNELS), frames))
    halves = every.view(-1, 2).T.roll(index % 2, 0)  # [2, kernels / 2]
    overhangs = (torch.minimum(time, time.flip(0)) < TAPS // 2 * dilation) & (every % 2 != index % 2)[:, None]
    barred, counted = OUT_OF_REACH * overhangs[..., None], (~overhangs).sum(1, keepdim=True)

    rows = halves[:, None].expand(-1, len(thresholds), -1).flatten()
    turn = torch.arange(len(thresholds), device=peaks.device)[:, None].expand(2, -1, halves.shape[1]).flatten()
    shift = -thresholds[turn, rows, None, None] - barred[rows]
    means = (rows, shift, 1 / counted[rows], first + torch.arange(len(rows), device=peaks.device))
    proportions, excesses = (Readout(*(column[turn % 2 == kind] for column in means)) for kind in (0, 1))

    def extremes(kind: int, sign: float) -> Readout:
        columns = ((peaks >= 0) & (peaks < 2 * len(KERNELS)) & (peaks // halves.shape[1] % 2 == kind)).nonzero()[:, 0]
        rows = halves[peaks[columns] // len(KERNELS), peaks[columns] % halves.shape[1]]
        return Readout(rows, sign * barred[rows], 1 / counted[rows], columns)

    convolutions = Convolutions(kernels["channels"][index, None], (dilation,))
    proportions = proportions._replace(scale=rocket.STEPS / LEAST_EXCESS * proportions.scale)  # in the responses' units
    return Stage([signal], convolutions, proportions, excesses, extremes(0, -1.0), extremes(1, 1.0))


def _joined(stages: list[Stage]) -> Stage:
    def joined(readouts: Sequence[Readout]) -> Readout:
        moved = [own._replace(rows=own.rows + len(KERNELS) * number) for number, own in enumerate(readouts)]
        return Readout(*map(torch.cat, zip(*moved, strict=True)))

    signals, convolutions, *readouts = zip(*stages, strict=True)
    channels = torch.cat([each.channels for each in convolutions])
    together = Convolutions(channels, tuple(each.dilations[0] for each in convolutions))
    return Stage([own for [own] in signals], together, *map(joined, readouts))
