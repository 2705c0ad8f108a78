"""What stretching loses, measured on the frames as they were recorded: duration, amplitude, brief peaks and tremor.

Amplitudes are logarithms, so that a person's or an electrode's gain only shifts them.
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import pad

from gesturezoo.data.features import State
from gesturezoo.data.features.resample import by_padded_blocks, centre_and_gain

FLOOR = 0.05  # added before a logarithm, in units of the channel's usual spread or step
STAGES = 3  # into which a sequence's movement is divided
STEP_LAGS, LAGS = (1, 2, 3, 5), (4, 10)  # in frames, of the autocorrelations of the steps and of the channels
MOST_CHANNELS = 12  # that are correlated with each other
MOST_FRAMES = 20_000  # of training, from which the channels' scales are read
LOW = 1000  # one frame in so many lies below a channel's baseline, from which muscle activity, say, rises
LIMIT = 1e6  # standard deviations; keeps a wild value's square finite in float32


def fit(sequences: Sequence[Tensor]) -> State:
    """Each channel's scales. The constants are stored too, so that a model file does not depend on them."""
    frames = torch.cat(list(sequences))
    centre, gain = centre_and_gain(frames)
    squares = frames.diff(dim=0).square_()
    squares[torch.tensor([len(sequence) for sequence in sequences]).cumsum(0)[:-1] - 1] = 0  # from one to the next
    step = (squares.sum(0) / len(frames)).sqrt() * gain
    some = frames[torch.randperm(len(frames))[:MOST_FRAMES]].T.contiguous()
    low = some.topk(1 + some.shape[1] // LOW, largest=False).values[:, -1]
    paired = (torch.rand(len(gain)) - (gain > 0).float().cpu()).argsort()[:MOST_CHANNELS]
    recipe = {
        "paired": paired,
        "pairs": torch.ones(len(paired), len(paired)).triu(1).flatten().nonzero()[:, 0],
        "floor": torch.tensor(FLOOR),
        "stages": torch.arange(STAGES),
        "step_lags": torch.tensor(STEP_LAGS),
        "lags": torch.tensor(LAGS),
    }
    return {key: value.to(gain.device) for key, value in recipe.items()} | {
        "centre": centre,
        "gain": gain,
        "low": ((low - centre) * gain).float(),
        "step_gain": torch.where(step > 0, 1 / step, 0).float(),
    }


def standardised(state: State, frames: Tensor) -> Tensor:
    """From `[sequences, frames, channels]` to `[sequences, channels, frames]`, since sums are quick along the last."""
    x = frames.mT.contiguous() - state["centre"][:, None]
    return x.mul_(state["gain"][:, None]).float().clamp_(-LIMIT, LIMIT)


def differences(x: Tensor) -> Tensor:
    """Each frame of `[..., frames]` less the one before it. The first is zero."""
    return x - torch.cat([x[..., :1], x[..., :-1]], -1)


def steps(state: State, x: Tensor) -> Tensor:
    """Into each of the `standardised` frames, in units of its channel's usual step."""
    return differences(x).mul_(state["step_gain"][:, None])


def autocorrelations(x: Tensor, lags: list[int], least: Tensor) -> Tensor:
    """`[sequences, channels, lags]`. A channel whose sum of squares is below `least` has none to speak of."""
    padded = pad(x, (0, max(lags)))
    sums = torch.stack([(x * padded[..., lag : lag + x.shape[2]]).sum(2) for lag in lags], 2)
    return sums / (x.square().sum(2, keepdim=True) + least)


def stage_weights(stages: Tensor, step: Tensor, real: Tensor) -> Tensor:
    """`[sequences, stages, frames]`: overlapping windows with equal parts of the movement, whenever that happens."""
    energy = (step.square().mean(1, keepdim=True) + 1e-6) * real
    done = (energy.cumsum(2) - energy / 2) / energy.sum(2, keepdim=True)
    place = (done * len(stages) - 0.5).clamp(0, len(stages) - 1)
    weights = ((1 - (place - stages[:, None]).abs()).relu() + 1e-3) * energy.sqrt()
    return weights / weights.sum(2, keepdim=True)


def measure(state: State, frames: Tensor, real: Tensor) -> Tensor:
    """`[sequences, features]` of `[sequences, frames, channels]`, where `real` `[sequences, frames]` is not padding."""
    real, floor = real[:, None].float(), state["floor"]
    length = real.sum(2, keepdim=True)
    x = standardised(state, frames)
    even, least = real / length, floor.square() * length
    mean = x @ even.mT
    centred = (x - mean).mul_(real)
    step = steps(state, x).mul_(real)
    around = pad(step, (1, 2))  # a spike stands out from the frames two before and two after
    spike = (step + around[..., :-3]).sub_(around[..., 2:-1]).sub_(around[..., 3:]).mul_(real)
    weights = torch.cat([even, stage_weights(state["stages"], step, real)], 1).mT
    sizes = [size @ weights for size in (centred.abs(), step.abs(), (x - state["low"][:, None]).relu_())]
    extremes = torch.stack([end for y in (centred, spike) for end in (y.amax(2), -y.amin(2))], 2).relu()
    paired = centred.index_select(1, state["paired"])
    paired = paired / (paired.square().sum(2, keepdim=True) + least).sqrt()
    by_channel = [
        (torch.cat([*sizes, extremes], 2) + floor).log(),
        mean,
        autocorrelations(step, state["step_lags"].tolist(), least),
        autocorrelations(centred, state["lags"].tolist(), least),
    ]
    correlations = (paired @ paired.mT).flatten(1).index_select(1, state["pairs"])
    return torch.cat([torch.cat(by_channel, 2).mT.flatten(1), correlations, length[:, 0].log()], 1)


def measures(state: State, sequences: Sequence[Tensor]) -> Tensor:
    """`measure` for sequences of any lengths."""
    return by_padded_blocks(partial(measure, state), sequences)
