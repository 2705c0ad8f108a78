"""Random convolutions, after MiniRocket (Dempster, Schmidt and Webb, KDD 2021).

Each of 84 fixed kernels slides, at several dilations, over the sum of a few random channels. A feature is the
proportion of the response that lies above a threshold, and thresholds are quantiles of training responses.

Standardised frames are rounded to whole numbers small enough that float32 adds them exactly. Responses are then
the same in any order of summation, so no batch shape or device can move one across its threshold.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations
from operator import itemgetter
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from gesturezoo.data.features import State
from gesturezoo.data.features.derived import once_for
from gesturezoo.data.features.resample import blocks, centre_and_gain, median_length, resample, sample
from gesturezoo.data.settings import Settings

TAPS = 9
KERNELS = torch.tensor([[2.0 if tap in high else -1.0 for tap in range(TAPS)] for high in combinations(range(TAPS), 3)])
MOST_CHANNELS = 9  # summed under one kernel
STEPS, LIMIT = 2**10, 2**17  # whole numbers to a standard deviation, and the largest: 12 × 9 × LIMIT < 2²⁴
FEW = 8  # sequences, up to which one dense product convolves more quickly than sums of rows
LEAST_SPREAD = 0.01  # of a proportion: one that hardly varies in training is not magnified


def standardise(state: State, sequences: Sequence[Tensor]) -> Tensor:
    """`[channels, frames, sequences]`, in standard deviations of each channel."""
    values = resample(sequences, int(state["frames"])).sub_(state["channel_centre"]).mul_(state["channel_gain"])
    return values.permute(2, 1, 0).contiguous()


def fit_channels(sequences: Sequence[Tensor], frames: int) -> State:
    centre, gain = centre_and_gain(resample(sequences, frames).flatten(0, 1))
    return {"frames": torch.tensor(frames), "channel_centre": centre, "channel_gain": gain}


def is_varied(x: Tensor) -> Tensor:
    """Whether each channel of `[channels, frames, sequences]` is ever other than zero."""
    return torch.linalg.vector_norm(x, dim=(1, 2)) > 0


def quantized(x: Tensor) -> Tensor:
    return (x * STEPS).round_().float().clamp_(-LIMIT, LIMIT)


@lru_cache(maxsize=64)
def taps(frames: int, dilation: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """For each kernel and frame, the rows of `[kernels × frames]` that it reads and their weights, 0 off the ends."""
    read = torch.arange(frames)[:, None] + dilation * (torch.arange(TAPS) - TAPS // 2)
    rows = frames * torch.arange(len(KERNELS))[:, None, None] + read.clamp(0, frames - 1)
    weights = KERNELS[:, None] * ((read >= 0) & (read < frames))
    return rows.view(-1, TAPS).to(device, torch.int32), weights.view(-1, TAPS).to(device, torch.float32)


def _shifted(rows: Tensor, step: int) -> Tensor:
    """`[rows, TAPS, columns]`: each row moved by multiples of `step`, with zeros from beyond its ends."""
    return pad(rows, [TAPS // 2 * step] * 2).unfold(1, rows.shape[1], step)


@dataclass(frozen=True)
class Convolutions:
    """All the kernels, once for each of some dilations."""

    channels: Tensor  # [dilations, kernels, channels]: 1 at those that each kernel sums
    dilations: tuple[int, ...]

    def __call__(self, signals: Sequence[Tensor]) -> Tensor:
        """The zero-padded responses `[dilations × kernels, frames, sequences]` of a signal for each dilation."""
        _, frames, sequences = signals[0].shape
        if sequences <= FEW:
            shifted = [_shifted(x.flatten(1), d * sequences) for x, d in zip(signals, self.dilations, strict=True)]
            return (self._weights @ torch.stack(shifted).flatten(1, 2)).view(-1, frames, sequences)
        found = []
        for x, dilation, (picked, offsets) in zip(signals, self.dilations, self._bags, strict=True):
            summed = embedding_bag(picked, x.flatten(1), offsets, mode="sum").view(-1, sequences)
            rows, weights = taps(frames, dilation, x.device)
            found.append(embedding_bag(rows, summed, mode="sum", per_sample_weights=weights))
        return (torch.cat(found) if len(found) > 1 else found[0]).view(-1, frames, sequences)

    @cached_property
    def _weights(self) -> Tensor:
        return (self.channels[..., None] * KERNELS[:, None].to(self.channels)).flatten(2)

    @cached_property
    def _bags(self) -> list[tuple[Tensor, Tensor]]:
        """Both steps are sums of a few rows, which `embedding_bag` does three times as fast as `conv1d`."""
        counts = self.channels.sum(2).long()
        return [(own.nonzero()[:, 1], n.cumsum(0) - n) for own, n in zip(self.channels, counts, strict=True)]


def halves(index: int, dilation: int) -> list[tuple[slice, int]]:
    """The two halves of the kernels at the dilation with this `index`, and the frames at each end that each leaves out.

    One half keeps the frames where it overhangs the sequence, and the halves swap at each dilation.
    """
    return [(slice(index % 2, None, 2), 0), (slice(1 - index % 2, None, 2), TAPS // 2 * dilation)]


@once_for(itemgetter("thresholds"))
def _convolutions(state: State) -> list[Convolutions]:
    each = zip(state["channels"], state["dilations"].tolist(), strict=True)
    return [Convolutions(channels[None], (dilation,)) for channels, dilation in each]


def responses(state: State, x: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Responses `[42, frames, sequences]` and their thresholds `[thresholds, 42]`, for each of the `halves`."""
    x, thresholds = quantized(x), state["thresholds"].split(state["counts"].tolist())
    for index, convolutions in enumerate(_convolutions(state)):
        response = convolutions([x])
        for kernels, margin in halves(index, *convolutions.dilations):
            yield response[kernels, margin : x.shape[1] - margin], thresholds[index][:, kernels]


def proportions(state: State, sequences: Sequence[Tensor]) -> Tensor:
    """`[sequences, features]`: MiniRocket's proportion of positive values (PPV), for each kernel and threshold."""
    out = state["thresholds"].new_empty(len(sequences), state["thresholds"].numel())
    for rows, block in blocks(sequences, len(KERNELS) * int(state["frames"])):
        parts = []
        for response, thresholds in responses(state, standardise(state, block)):
            above = response.new_empty(response.shape)
            for threshold in thresholds:
                parts.append(torch.gt(response, threshold[:, None, None], out=above).sum(1) / response.shape[1])
        out[rows] = torch.cat(parts).T
    return out


def choose_channels(useful: Tensor) -> Tensor:
    """Mark `[kernels, channels]` a random few of the `useful` channels; the number is log-uniform."""
    most = min(max(int(useful.sum()), 1), MOST_CHANNELS)
    counts = ((most + 1) ** torch.rand(len(KERNELS), 1)).long().clamp(max=most)
    ranks = (torch.rand(len(KERNELS), len(useful)) - useful.cpu().float()).argsort(1).argsort(1)
    return (ranks < counts).float().to(useful.device)


def _own_responses(x: Tensor, channels: Tensor, dilation: int) -> Tensor:
    """`[kernels, frames]`: each kernel's response to a random one of the sequences."""
    examples, (kernel, channel) = torch.randint(x.shape[2], (len(KERNELS),)).to(x.device), channels.nonzero().T
    rows = quantized(x[channel, :, examples[kernel]])
    summed = rows.new_zeros(len(KERNELS), x.shape[1]).index_add_(0, kernel, rows)
    return (_shifted(summed, dilation) * KERNELS[..., None].to(x.device)).sum(1)


def fit_kernels(x: Tensor, size: int) -> State:
    """Choose dilations, channels and thresholds for about `size` features of `[channels, frames, sequences]`."""
    frames, useful = x.shape[1], is_varied(x)
    each = size // len(KERNELS)
    widest = math.log2((frames - 1) / (TAPS - 1))
    dilations, counts = torch.logspace(0, widest, each, 2, dtype=torch.float64).long().unique(return_counts=True)
    golden = (1 + math.sqrt(5)) / 2  # its multiples spread the quantiles evenly
    quantiles = (torch.arange(1, each * len(KERNELS) + 1, dtype=torch.float64) * golden % 1).to(x.device)
    channels, thresholds = [], []
    for dilation, levels in zip(dilations.tolist(), quantiles.split((counts * len(KERNELS)).tolist()), strict=True):
        channels.append(choose_channels(useful))
        own = _own_responses(x, channels[-1], dilation).T
        ranks = (levels.view(len(KERNELS), -1).T * frames).long()
        thresholds.append(own.sort(0).values.gather(0, ranks) + 0.5)
    return {
        "dilations": dilations,
        "counts": counts,
        "channels": torch.stack(channels),
        "thresholds": torch.cat(thresholds),
    }


@dataclass(frozen=True)
class Rocket(Settings):
    group = "features"

    size: Annotated[int, Field(ge=len(KERNELS))]
    frames: Annotated[int, Field(ge=TAPS)]

    def fit(self, sequences: Sequence[Tensor]) -> State:
        few = sample(sequences)
        state = fit_channels(few, min(max(median_length(sequences), TAPS), self.frames))
        state |= fit_kernels(standardise(state, few), self.size)
        centre, gain = centre_and_gain(proportions(state, few))
        return state | {"centre": centre, "gain": gain.clamp(max=1 / LEAST_SPREAD)}

    def transform(self, state: State, sequences: Sequence[Tensor]) -> Tensor:
        return proportions(state, sequences).sub_(state["centre"]).mul_(state["gain"])
