"""The proposal network: a small MLP that scores every candidate, so that the classifier need see only a few.

It reads the mean level and the mean speed of each channel in bins: some before the candidate, some that stretch with
it, and some after. Every mean is the difference of two running sums, which all candidates share. Many channels
that move together, such as a whole body's landmarks, are first reduced to their principal components.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import dropout, linear, pad

from gesturezoo.inference.base import State
from gesturezoo.spotting.grid import CandidateGrid

BINNED, BINS = 160, (4, 24)  # bins × channels within a candidate, and the range of the bins
BEFORE, AFTER = (1, 0.6, 0.3, 0.12), (0.5, 1)  # the edges of the other bins, as shares of `reach` and `after`
FLOORS = (0.05, 0.1, 0.3)  # added to a candidate's size, to a move in units of that size, and to a speed
LIMIT = 1e3  # usual spreads or speeds; keeps a glitch from swamping the running sums
SATURATION = 3  # sizes, at which a bin's shape levels off, so that a large move nearby cannot drown the candidate
DURATION_GAIN = 2  # brings the log of a length to about the spread of the other features
FEWEST_COMPONENTS = 32
MOST_COMPONENTS = 2 / 3  # as a share of the channels, beyond which the network reads the channels themselves
LEAST_KEPT = 0.9  # the share of each channel's variance that the components hold
PCA_FRAMES = 20_000  # about so many show those components
LAYERS = 3
BLOCK = 512  # candidates that are described at once


def _principal_axes(frames: Tensor, centre: Tensor, gain: Tensor) -> Tensor:
    """`[channels, components]`: from centred frames to principal components of the standardised channels.

    There are enough to keep most of every channel's variance, since a gesture may lie in any one of them.
    """
    some = (frames[:: len(frames) // PCA_FRAMES + 1] - centre) * gain
    variances, axes = (part.flip(-1) for part in torch.linalg.eigh(some.T @ some))
    kept = (axes.square() * variances).cumsum(1)[gain > 0]  # of each channel, by the first so many components
    too_few = int((kept < LEAST_KEPT * kept[:, -1:]).any(0).sum())
    return gain[:, None] * axes[:, : max(too_few + 1, FEWEST_COMPONENTS)]


def _channels(frames: Tensor) -> State:
    """The frames' `centre`, the `axes` that give the network's channels, and the `gain` of their levels and speeds."""
    centre, n_channels = frames.mean(0), frames.shape[1]
    scales = torch.cat([frames.std(0), frames.diff(dim=0).abs_().mean(0)])
    gain = torch.where(scales > 1e-12 * centre.abs().repeat(2), 1 / scales, 0)
    axes = _principal_axes(frames, centre, gain[:n_channels])
    if axes.shape[1] > MOST_COMPONENTS * n_channels:
        return {"centre": centre, "axes": torch.eye(n_channels).double(), "gain": gain}
    x = frames @ axes
    scales = torch.stack([x.var(0).mean().sqrt(), x.diff(dim=0).abs_().mean()])  # shared, so that noise stays small
    gain = torch.where(scales > 0, 1 / scales, 0).repeat_interleave(axes.shape[1])
    return {"centre": centre, "axes": axes, "gain": gain}


def begin(recordings: Sequence[np.ndarray], grid: CandidateGrid, n_classes: int, width: int) -> State:
    """An untrained network: the constants of its features, and random weights. The last output is for nothing."""
    state = _channels(frames := torch.from_numpy(np.concatenate(recordings, dtype=np.float64)))
    usual = grid.lengths[len(grid.lengths) // 2]
    bins = int(np.clip(min(BINNED // state["axes"].shape[1], usual // 2), *BINS))
    state |= {
        "before": grid.reach * torch.tensor(BEFORE if grid.reach else ()).double(),
        "within": torch.linspace(0, 1, bins + 1).double(),
        "after": grid.after * torch.tensor(AFTER if grid.after else ()).double(),
        "usual": torch.tensor(float(usual)).double(),
        "floors": torch.tensor(FLOORS).double(),
    }
    edge = torch.ones(1).double()
    blank = bin_means(running_sums(state, frames[:2]), edges(state, 0 * edge, edge))
    sizes = [describe(state, blank, edge).shape[1], *[width] * (LAYERS - 1), n_classes + 1]
    for layer, (inputs, outputs) in enumerate(pairwise(sizes)):
        state[f"weight/{layer}"] = (2 * torch.rand(outputs, inputs).double() - 1) / inputs**0.5
        state[f"bias/{layer}"] = torch.zeros(outputs).double()
    return state


def running_sums(state: State, frames: Tensor) -> Tensor:
    """`[frames + 1, 2 × channels]`, of each channel's level and speed."""
    x = (frames - state["centre"]) @ state["axes"]
    both = torch.cat([x, (x - torch.cat([x[:1], x[:-1]])).abs_()], 1)
    return pad(both.mul_(state["gain"]).clamp_(-LIMIT, LIMIT), (0, 0, 1, 0)).cumsum(0)


def edges(state: State, starts: Tensor, stops: Tensor, within: Tensor | None = None) -> Tensor:
    """`[candidates, bins + 1]`. Training passes its own, uneven `within`."""
    starts, stops, within = starts[:, None], stops[:, None], state["within"] if within is None else within
    return torch.cat([starts - state["before"], starts + (stops - starts) * within, stops + state["after"]], 1)


def bin_means(sums: Tensor, places: Tensor) -> Tensor:
    """`[candidates, bins, 2 × channels]`. An edge may lie within a frame."""
    whole = places.floor().clamp(0, len(sums) - 2)
    rows = whole.long().flatten()
    at = sums.index_select(0, rows).lerp(sums.index_select(0, rows + 1), (places - whole).view(-1, 1))
    at = at.view(*places.shape, -1)
    return (at[:, 1:] - at[:, :-1]) / (places[:, 1:] - places[:, :-1])[..., None]


def describe(state: State, means: Tensor, lengths: Tensor) -> Tensor:
    """`[candidates, features]`: shape, direction and speed, each free of the place and size that follow them."""
    (level, speed), floors = means.chunk(2, 2), state["floors"].to(means.dtype)
    own = slice(len(state["before"]), len(state["before"]) + len(state["within"]) - 1)
    place = level[:, own].mean(1, keepdim=True)
    shape = level - place
    size = shape[:, own].square().mean((1, 2), keepdim=True).sqrt() + floors[0]
    move = level[:, 1:] - level[:, :-1]
    direction = move / (move.square().mean(2, keepdim=True).sqrt() + floors[1] * size)
    log_speed = (speed + floors[2]).log()
    mean_log_speed = log_speed[:, own].mean(1, keepdim=True)
    shape = shape / (size * size + shape.square() / SATURATION**2).sqrt()
    duration = DURATION_GAIN * (lengths / state["usual"]).log().to(means.dtype)[:, None]
    parts = (shape, direction, log_speed - mean_log_speed, place, mean_log_speed, size.log(), duration)
    return torch.cat([part.flatten(1) for part in parts], 1)


def network(state: State, x: Tensor, dropped: float = 0.0) -> Tensor:
    """Log probabilities `[candidates, classes + 1]`."""
    for layer in range(LAYERS):
        x = x.relu() if layer else x
        x = dropout(x, dropped if layer else dropped / 2) if dropped else x
        x = linear(x, state[f"weight/{layer}"], state[f"bias/{layer}"])
    return x.log_softmax(1)


def scores(state: State, sums: Tensor, starts: Tensor, stops: Tensor, dtype: torch.dtype = torch.float64) -> Tensor:
    """`network` on these candidates. In float64, their number makes no difference to speak of."""
    weights, found = {name: x.to(dtype) for name, x in state.items()}, []
    for start, stop in zip(starts.split(BLOCK), stops.split(BLOCK), strict=True):
        means = bin_means(sums, edges(state, start, stop)).to(dtype)
        found.append(network(weights, describe(state, means, stop - start)))
    return torch.cat(found)
