"""Pooling the random convolutions of several signals: PPV, the mean excess over a threshold, and the extremes.

Which response each feature reads, and at which frames, is tabulated once. A few large calls then pool them all.
"""

from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gesturezoo.data.features import State, rocket
from gesturezoo.data.features.rocket import KERNELS, Convolutions
from gesturezoo.data.features.shapelets import for_extremes

LEAST_EXCESS = 0.5  # of a whole response over a threshold, which lies halfway between two
OUT_OF_REACH = 2.0**40  # beyond any response: it rules out the frames at which a kernel overhangs the sequence
HALF = len(KERNELS) // 2
PROPORTION, EXCESS, MAXIMUM, MINIMUM = range(4)


class FeatureTable(NamedTuple):
    """A row for each feature: first the means over frames, and then the extremes."""

    kind: np.ndarray
    response: np.ndarray  # that it pools, among all kernels of all dilations of all signals
    threshold: np.ndarray  # 0 for an extreme
    margin: np.ndarray  # frames at each end that it leaves out

    @classmethod
    def of(cls, kernels: Sequence[State], peaks: Tensor) -> "FeatureTable":
        """In each half of a dilation's kernels, thresholds give proportions and mean excesses by turns.

        `peaks` picks among all the extremes, of which each half has its maxima and then its minima.
        """
        means, extremes, first = [], [], 0
        for own in kernels:
            for index, thresholds in enumerate(own["thresholds"].split(own["counts"].tolist())):
                for members, margin in rocket.halves(index, int(own["dilations"][index])):
                    responses, levels = first + np.arange(len(KERNELS))[members], thresholds[:, members].cpu().numpy()
                    kinds = cycle([PROPORTION, EXCESS])
                    means += [(next(kinds), responses, level, margin) for level in levels]
                    extremes += [(kind, responses, np.float32(0), margin) for kind in (MAXIMUM, MINIMUM)]
                first += len(KERNELS)
        n_means = HALF * len(means)  # each entry stands for a row for every kernel of its half
        rows = np.concatenate([np.arange(n_means), n_means + peaks.cpu().numpy()])
        columns = zip(*means, *extremes, strict=True)
        return cls(*(np.concatenate([np.full(HALF, value) for value in column])[rows] for column in columns))

    def shifts(self, frames: int) -> np.ndarray:
        """`[features, frames, 1]`: added to a response, it takes away the threshold and rules out the margins."""
        from_end = np.minimum(np.arange(frames), np.arange(frames)[::-1])
        barred = np.where(self.kind == MINIMUM, OUT_OF_REACH, -OUT_OF_REACH).astype(np.float32)
        return np.where(from_end < self.margin[:, None], barred[:, None], -self.threshold[:, None])[..., None]

    def scales(self, frames: int) -> np.ndarray:
        """`[features, 1]`: from a sum over the frames to a mean, and from a proportion to the responses' units."""
        unit = np.where(self.kind == PROPORTION, rocket.STEPS / LEAST_EXCESS, 1)
        return np.where(self.kind < MAXIMUM, unit / (frames - 2 * self.margin), 1).astype(np.float32)[:, None]


class Pool(NamedTuple):
    """Some features of one kind."""

    kind: int
    responses: Tensor  # [features]
    shifts: Tensor

    def __call__(self, responses: Tensor) -> Tensor:
        shifted = responses.index_select(0, self.responses).add_(self.shifts)
        if self.kind in (PROPORTION, EXCESS):
            return shifted.clamp_(0.0, LEAST_EXCESS if self.kind == PROPORTION else OUT_OF_REACH).sum(1)
        return (torch.amax if self.kind == MAXIMUM else torch.amin)(*for_extremes(shifted))


class Stage(NamedTuple):
    """Convolutions that are computed together, and the features that read them."""

    signals: list[int]  # that each convolves
    convolutions: Convolutions
    pools: list[Pool]


class Pooling(NamedTuple):
    stages: list[Stage]
    order: Tensor  # from the stages' features to the rows of the table
    scales: Tensor

    @classmethod
    def of(cls, kernels: Sequence[State], peaks: Tensor, frames: int, together: bool) -> "Pooling":
        """With a stage for each dilation, which keeps its responses in cache, or for few sequences all `together`."""
        table, device = FeatureTable.of(kernels, peaks), peaks.device
        signals = [signal for signal, own in enumerate(kernels) for _ in own["dilations"].tolist()]
        channels, dilations = (torch.cat([own[name] for own in kernels]) for name in ("channels", "dilations"))
        shifts, size = table.shifts(frames), len(signals) if together else 1
        stage, response = np.divmod(table.response, size * len(KERNELS))

        def pool(index: int, kind: int) -> Pool:
            rows = np.flatnonzero((stage == index) & (table.kind == kind))
            return Pool(kind, *(torch.as_tensor(column[rows], device=device) for column in (response, shifts)))

        stages = []
        for index in range(len(signals) // size):
            own, kinds = slice(index * size, (index + 1) * size), np.unique(table.kind[stage == index]).tolist()
            convolutions = Convolutions(channels[own], tuple(dilations[own].tolist()))
            stages.append(Stage(signals[own], convolutions, [pool(index, kind) for kind in kinds]))
        order = np.lexsort((table.kind, stage)).argsort()  # the pools give their features by stage, and then by kind
        return cls(stages, *(torch.as_tensor(column, device=device) for column in (order, table.scales(frames))))

    def __call__(self, signals: Sequence[Tensor]) -> Tensor:
        """The features `[sequences, features]` of signals `[channels, frames, sequences]`."""
        signals, found = [rocket.quantized(x) for x in signals], []
        for stage in self.stages:
            responses = stage.convolutions([signals[index] for index in stage.signals])
            found += [pool(responses) for pool in stage.pools]
        return torch.cat(found).index_select(0, self.order).mul_(self.scales).T
