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
    some = (frames[torch.randperm(len(frames))[:MOST_FRAMES]] - centre) * gain
    squares = torch.stack([sequence.diff(dim=0).square().sum(0) for sequence in sequences])
    step = (squares.sum(0) / len(frames)).sqrt() * gain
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
        "low": some.kthvalue(1 + len(some) // LOW, 0).values.float(),
        "step_gain": torch.where(step > 0, 1 / step, 0).float(),
    }


def standardised(state: State, frames: Tensor) -> Tensor:
    return (frames - state["centre"]).mul_(state["gain"]).clamp_(-LIMIT, LIMIT).float()


def differences(x: Tensor) -> Tensor:
    """Each frame of `[sequences, frames, channels]` less the one before it. The first is zero."""
    return x - torch.cat([x[:, :1], x[:, :-1]], 1)


def steps(state: State, x: Tensor) -> Tensor:
    """Into each frame of standardised `[sequences, frames, channels]`, in units of its channel's usual step."""
    return differences(x).mul_(state["step_gain"])


def autocorrelations(x: Tensor, lags: list[int], least: Tensor) -> list[Tensor]:
    """Each `[sequences, 1, channels]`. A channel whose sum of squares is below `least` has none to speak of."""
    total, padded = x.square().sum(1, keepdim=True) + least, pad(x, (0, 0, 0, max(lags)))
    return [(x * padded[:, lag : lag + x.shape[1]]).sum(1, keepdim=True) / total for lag in lags]


def stage_weights(stages: Tensor, step: Tensor, real: Tensor) -> Tensor:
    """`[sequences, stages, frames]`: overlapping windows with equal parts of the movement, whenever that happens."""
    energy = (step.square().mean(2)[:, None] + 1e-6) * real
    done = (energy.cumsum(2) - energy / 2) / energy.sum(2, keepdim=True)
    place = (done * len(stages) - 0.5).clamp(0, len(stages) - 1)
    weights = ((1 - (place - stages[:, None]).abs()).relu() + 1e-3) * energy.sqrt()
    return weights / weights.sum(2, keepdim=True)


def measure(state: State, frames: Tensor, real: Tensor) -> Tensor:
    """`[sequences, features]` of `[sequences, frames, channels]`, where `real` `[sequences, frames]` is not padding."""
    real, floor = real[:, None].float(), state["floor"]
    length, inside = real.sum(2, keepdim=True), real.mT
    x = standardised(state, frames)
    even, least = real / length, floor.square() * length
    mean = even @ x
    centred = (x - mean).mul_(inside)
    step = steps(state, x).mul_(inside)
    before, after = (step + pad(step, (0, 0, 1, 0))[:, :-1]), pad(step, (0, 0, 0, 2))
    spike = before.sub_(after[:, 1:-1]).sub_(after[:, 2:]).mul_(inside)  # beside the frames two before and two after
    weights = torch.cat([even, stage_weights(state["stages"], step, real)], 1)
    sizes = [weights @ size for size in (centred.abs(), step.abs(), (x - state["low"]).relu_())]
    for y in (centred.mT.contiguous(), spike.mT.contiguous()):  # extremes are quick only along the last dimension
        sizes += [y.amax(2)[:, None].relu(), (-y.amin(2))[:, None].relu()]
    paired = centred.index_select(2, state["paired"])
    paired = paired / (paired.square().sum(1, keepdim=True) + least).sqrt()
    found = [
        (torch.cat(sizes, 1) + floor).log(),
        mean,
        *autocorrelations(step, state["step_lags"].tolist(), least),
        *autocorrelations(centred, state["lags"].tolist(), least),
        (paired.mT @ paired).flatten(1).index_select(1, state["pairs"]),
        length.log(),
    ]
    return torch.cat([part.flatten(1) for part in found], 1)


def measures(state: State, sequences: Sequence[Tensor]) -> Tensor:
    """`measure` for sequences of any lengths."""
    return by_padded_blocks(partial(measure, state), sequences)
