"""A chain model's frames: the pose, averaged down where it is smooth, beside views of how it moves.

With p the standardised and averaged frames of one sequence, and d = p − their mean:

    shape    d / each channel's RMS of d          the path, wherever it lies and however large it is
    heading  v / |v|, for v = p[t + 1] − p[t − 1]  the direction of travel, at any speed
    vigour   log of d's RMS around the frame      how much each channel is moving

A state lasts for several frames, so a view that training shows not to last is noise to it, and is left out.
"""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from gesturezoo.data.features import State
from gesturezoo.data.features.resample import sample
from gesturezoo.data.settings import Count, Fraction, Positive, Settings

LIMIT = 1e6  # standard deviations; keeps a wild value finite in float32


@dataclass(frozen=True)
class Concatenated:
    """Sequences end to end. Nothing here reaches from one sequence into another."""

    values: Tensor  # [frames, channels]
    lengths: list[int]  # no size depends on a tensor's values, so that an export can trace them

    @classmethod
    def standardised(cls, state: State, sequences: Sequence[Tensor]) -> "Concatenated":
        values = ((torch.cat(list(sequences)) - state["mean"]) * state["gain"]).clamp_(-LIMIT, LIMIT)
        return cls(values, [frames.shape[0] for frames in sequences])

    @cached_property
    def times(self) -> Tensor:
        """Each frame's position in its sequence."""
        return torch.cat([torch.arange(length, device=self.values.device) for length in self.lengths])

    def later(self, steps: int) -> Tensor:
        """The row of the frame so many steps on, which stops at the sequence's ends."""
        moved = (self.times + steps).clamp(min=0).minimum(self._last)
        return torch.arange(self.values.shape[0], device=self.values.device) + moved - self.times

    @cached_property
    def _last(self) -> Tensor:
        return torch.cat([torch.full((n,), n - 1, device=self.values.device) for n in self.lengths])

    def mean(self, values: Tensor) -> Tensor:
        """For each frame, the mean of `values` over its sequence."""
        sequence = _runs(self.times == 0)
        return _run_means(values, sequence, len(self.lengths)).index_select(0, sequence)

    def centred(self) -> Tensor:
        return self.values - self.mean(self.values)

    def averaged(self, stride: int) -> "Concatenated":
        """The mean of every `stride` frames, and of those left over at a sequence's end."""
        lengths = [(length + stride - 1) // stride for length in self.lengths]
        return Concatenated(_run_means(self.values, _runs(self.times % stride == 0), sum(lengths)), lengths)


def _runs(starts: Tensor) -> Tensor:
    """The number of each frame's run, where `starts` is true of a run's first frame."""
    return starts.long().cumsum(0) - 1


def _run_means(values: Tensor, run: Tensor, count: int) -> Tensor:
    values = torch.cat([values, torch.ones_like(values[:, :1])], 1)
    sums = values.new_zeros(count, values.shape[1]).scatter_add(0, run[:, None].expand_as(values), values)
    return sums[:, :-1] / sums[:, -1:]


def _rms(values: Tensor) -> Tensor:
    return values.square().mean(1, keepdim=True).sqrt()


def shape(pose: Concatenated, quiet: float, reach: int) -> Tensor:
    away = pose.centred()
    spread = pose.mean(away.square()).sqrt()
    return away / (spread + quiet * (_rms(spread) + quiet))


def heading(pose: Concatenated, quiet: float, reach: int) -> Tensor:
    step = pose.values[pose.later(1)] - pose.values[pose.later(-1)]
    speed = _rms(step)
    return step / (speed + quiet * pose.mean(speed.square()).sqrt() + 1 / LIMIT)


def vigour(pose: Concatenated, quiet: float, reach: int) -> Tensor:
    power = pose.centred().square()
    around = torch.zeros_like(power)
    for steps in range(-reach, reach + 1):
        around += power[pose.later(steps)]
    return (around.div_(2 * reach + 1).sqrt_() + quiet).log()


VIEWS: dict[str, Callable[[Concatenated, float, int], Tensor]] = {"shape": shape, "heading": heading, "vigour": vigour}


def autocorrelation(view: Concatenated, lag: int) -> float:
    """The correlation of a standardised view with itself `lag` frames later, or NaN if there is nothing to compare."""
    rows = (view.times >= lag).nonzero()[:, 0]
    now, before = view.values[rows], view.values[rows - lag]
    return float((now * before).sum() / (now.norm() * before.norm()))


@dataclass(frozen=True)
class Frames(Settings):
    """`conf/features/frames.yaml` describes the settings. `transform` reads none of them, only the state."""

    group = "features"

    frames: Count
    keep: Fraction
    views: Sequence[Literal["shape", "heading", "vigour"]]
    lasting: Fraction
    steady: Fraction
    path_weight: Positive
    quiet: Positive
    reach: Count

    def fit(self, sequences: Sequence[Tensor]) -> State:
        std, mean = torch.std_mean(torch.cat(list(sequences)), 0, correction=0)
        varies = std > 1e-12 * mean.abs()  # training says nothing about a constant channel, so it is silenced
        state = {"mean": mean, "gain": torch.where(varies, 1 / std, 0.0)}
        pose = Concatenated.standardised(state, sample(sequences))
        stride = self._stride(pose)
        state |= {name: mean.new_tensor(getattr(self, name)) for name in ("quiet", "reach")}
        state["stride"], pose = torch.tensor(stride), pose.averaged(stride)
        for name in self.views:
            state |= self._view(name, pose, int(varies.sum()))
        return state

    def _stride(self, pose: Concatenated) -> int:
        """Frames to average: enough to leave about `frames` a sequence, if that keeps `keep` of the variance."""
        stride, movement = round(statistics.median_low(pose.lengths) / self.frames), pose.centred().square().mean()
        while stride > 1 and pose.averaged(stride).centred().square().mean() < self.keep * movement:
            stride = 3 * stride // 4
        return max(stride, 1)

    def _view(self, name: str, pose: Concatenated, channels: int) -> State:
        """A view's mean and weighted gain, or nothing if its autocorrelation is too low for it to tell states apart."""
        values = VIEWS[name](pose, self.quiet, self.reach)
        std, mean = torch.std_mean(values, 0, correction=0)
        gain = torch.where(std > 1 / LIMIT, 1 / std, 0.0)
        lag, least, weight = 1, self.lasting, math.sqrt(self.path_weight / max(channels, 1))
        if name == "vigour":  # stretches that overlap would agree whatever the data
            lag, least, weight = 2 * self.reach + 1, self.steady, 1.0
        if not autocorrelation(replace(pose, values=(values - mean) * gain), lag) >= least:
            return {}
        return {f"{name}/mean": mean, f"{name}/gain": weight * gain}

    def transform(self, state: State, sequences: Sequence[Tensor]) -> list[Tensor]:
        pose = Concatenated.standardised(state, sequences).averaged(int(state["stride"]))
        views = [
            (view(pose, float(state["quiet"]), int(state["reach"])) - state[f"{name}/mean"]) * state[f"{name}/gain"]
            for name, view in VIEWS.items()
            if f"{name}/gain" in state
        ]
        return list(torch.cat([part.float() for part in (pose.values, *views)], 1).split(pose.lengths))

    def per_input_frame(self, state: State, path: Tensor, frames: int) -> Tensor:
        """Give each of a sequence's `frames` the state of the frame that it was averaged into."""
        return path.repeat_interleave(int(state["stride"]))[:frames]
