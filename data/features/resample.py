"""Frames taken uniformly in time, concatenated and standardised: the input of Joshi et al. (2017)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from gesturezoo.data.features import State
from gesturezoo.data.settings import Count, Settings

SAMPLE = 1024  # training sequences that features learn their scales from
BLOCK = 2**18  # values worked on at once, which keeps them in a core's cache
ROUNDING = 1e-12  # of a value: what resampling a constant leaves, and less than any sensor resolves
MOST_GAIN = 10  # times its channel's, so that a frame at which a channel always rests does not magnify the noise


def median_length(sequences: Sequence[Tensor]) -> int:
    return int(torch.tensor([len(sequence) for sequence in sequences]).median())


def sample(sequences: Sequence[Tensor]) -> list[Tensor]:
    """At most SAMPLE of the sequences, in random order."""
    return [sequences[i] for i in torch.randperm(len(sequences))[:SAMPLE].tolist()]


def blocks(sequences: Sequence[Tensor], values_each: int) -> Iterator[tuple[slice, Sequence[Tensor]]]:
    step = max(1, BLOCK // values_each)
    for start in range(0, len(sequences), step):
        yield slice(start, start + step), sequences[start : start + step]


def by_padded_blocks(function: Callable[[Tensor, Tensor], Tensor], sequences: Sequence[Tensor]) -> Tensor:
    """Apply `function` to frames `[sequences, longest, channels]`, and to whether each is real, a block at a time."""
    if len(sequences) == 1:
        return function(sequences[0][None], torch.ones_like(sequences[0][None, :, 0], dtype=torch.bool))
    found = []
    for _, block in blocks(sequences, 2 * max(sequence.numel() for sequence in sequences)):
        frames = pad_sequence(list(block), batch_first=True)
        lengths = torch.tensor([len(sequence) for sequence in block], device=frames.device)
        found.append(function(frames, torch.arange(frames.shape[1], device=frames.device) < lengths[:, None]))
    return torch.cat(found)


def resample(sequences: Sequence[Tensor], frames: int) -> Tensor:
    """Interpolate linearly, from each sequence's first frame to its last, to `[sequences, frames, channels]`.

    Nothing branches on the length of a lone sequence, nor takes its `len`, so that it can be exported.
    """
    packed = torch.cat(list(sequences))
    lengths = torch.tensor([sequence.shape[0] for sequence in sequences], device=packed.device)[:, None]
    steps = max(frames - 1, 1)
    at = torch.arange(frames, device=packed.device) * (lengths - 1)
    low = (at // steps + lengths.cumsum(0) - lengths).flatten()
    part = (at % steps).view(-1, 1).to(packed.dtype) / steps
    values = packed.index_select(0, low)
    if len(sequences) == 1 or part.any():
        values += packed.index_select(0, low + (part[:, 0] > 0)).sub_(values).mul_(part)
    return values.view(len(sequences), frames, -1)


def centre_and_gain(values: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the inverse standard deviation of each column. One that is constant but for rounding gets 0."""
    shifted = values - values[0]
    mean = shifted.mean(0)
    spread = shifted.sub_(mean).square_().mean(0).sqrt()
    return values[0] + mean, torch.where(spread > ROUNDING * values[0].abs(), 1 / spread, 0)


@dataclass(frozen=True)
class Resample(Settings):
    group = "features"

    size: Count

    def fit(self, sequences: Sequence[Tensor]) -> State:
        frames = min(max(self.size // sequences[0].shape[1], 2), median_length(sequences))
        values = torch.cat([resample(block, frames) for _, block in blocks(sequences, sequences[0].numel())])
        centre, gain = centre_and_gain(values.flatten(1))
        most = MOST_GAIN * centre_and_gain(values.flatten(0, 1))[1]
        return {"centre": centre.view(frames, -1), "gain": gain.view(frames, -1).minimum(most)}

    def transform(self, state: State, sequences: Sequence[Tensor]) -> Tensor:
        centre, gain = state["centre"], state["gain"]
        out = centre.new_empty(len(sequences), centre.numel(), dtype=torch.float32)
        for rows, block in blocks(sequences, 8 * centre.numel()):
            out[rows] = ((resample(block, len(centre)) - centre) * gain).flatten(1)
        return out
