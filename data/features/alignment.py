"""Trajectories of a movement, and their distances under dynamic time warping (Sakoe and Chiba, 1978).

A trajectory is a few frames, each of which averages a stretch of the sequence. There are two, and both leave out what
differs most between people: where the movement lies, and how large it is.

    path     the position about its mean, beside the direction of travel
    vigour   the logarithm of each channel's speed, about its mean
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import pad

from gesturezoo.data.features import State, raw
from gesturezoo.data.features.resample import by_padded_blocks

FRAMES = 16  # of a trajectory; 24 are hardly more accurate, at twice the cost
QUIET = 0.25  # of a channel's usual step, added to its speed so that rest has a logarithm
STILL = 1e-4  # added to a squared size, in deviations, so that stillness is not magnified
NEVER = 1e6  # the cost of a pair of frames that cannot be reached
BLOCK = 2**20  # pairs of frames whose costs are in memory at once


def fit(sequences: Sequence[Tensor]) -> State:
    """Each channel's scales, and the recipe, so that a model file does not depend on the constants."""
    scales = raw.fit(sequences)
    recipe = {"places": torch.arange(FRAMES).to(scales["low"]), "quiet": scales["low"].new_tensor(QUIET)}
    return {name: scales[name] for name in ("centre", "gain", "step_gain")} | recipe


def _unit(x: Tensor) -> Tensor:
    """`[sequences, frames, channels]`, with frames of a mean squared length of 1."""
    return x / (x.square().sum(2, keepdim=True).mean(1, keepdim=True) + STILL).sqrt()


def _trajectories(scales: State, frames: Tensor, real: Tensor) -> Tensor:
    x, length = raw.standardised(scales, frames), real.sum(1)[:, None, None].float()
    stretch = length / len(scales["places"])
    centres = (scales["places"][:, None] + 0.5) * stretch - 0.5
    apart = (torch.arange(x.shape[1], device=x.device) - centres).abs()
    weights = (1 - apart / stretch.clamp(min=1)).relu() * real[:, None]  # triangular windows
    weights = weights / weights.sum(2, keepdim=True)
    position, vigour = weights @ x, (weights @ raw.steps(scales, x).abs() + scales["quiet"]).log()
    position, vigour = (_unit(own - own.mean(1, keepdim=True)) for own in (position, vigour))

    held = torch.cat([position[:, :1], position, position[:, -1:]], 1)
    velocity = held[:, 2:] - held[:, :-2]
    speed = (velocity.square().sum(2, keepdim=True) + STILL).sqrt()
    heading = _unit(velocity / (speed + speed.mean(1, keepdim=True)))
    return torch.cat([position, heading, vigour], 2)


def trajectories(scales: State, sequences: Sequence[Tensor]) -> Tensor:
    """`[sequences, FRAMES, 3 × channels]`: the path in the first two thirds, and then the vigour."""
    return by_padded_blocks(partial(_trajectories, scales), sequences)


def _least_path(costs: Tensor) -> Tensor:
    """`[queries, templates]`, from the costs `[queries, their frames, the templates' frames, templates]`."""
    never = torch.full_like(costs[:, 0, :1], NEVER)
    total = pad(never.expand_as(costs[:, 0]), (0, 0, 1, 0))  # a first column stands before the first frame
    for frame in range(costs.shape[1]):
        cost = costs[:, frame]
        entered = torch.minimum(total[:, 1:], total[:, :-1]) + cost
        moved_on = torch.minimum(entered[:, 1:], entered[:, :-1] + cost[:, 1:])
        total = torch.cat([never, entered[:, :1], moved_on], 1)
    return total[:, -1]


def _costs(queries: Tensor, templates: Tensor) -> Tensor:
    """`[queries, their frames, the templates' frames, templates]`: squared distances."""
    rows, columns = queries.flatten(0, 1), templates.transpose(0, 1).flatten(0, 1)
    costs = torch.addmm(columns.square().sum(1), rows, columns.T, alpha=-2).add_(rows.square().sum(1, keepdim=True))
    return costs.view(*queries.shape[:2], templates.shape[1], -1)


def distances(queries: Tensor, templates: Tensor) -> Tensor:
    """`[queries, templates, 2]`: the least mean squared distance along a warping path, of paths and of vigours.

    A path may stay on a template's frame for any time, and meets at most two of them in one frame of the query. So a
    whole row of the recursion is computed at once.
    """
    frames, thirds, found = queries.shape[1], [2 * queries.shape[2] // 3, queries.shape[2] // 3], []
    for block in queries.split(max(1, BLOCK // (2 * frames**2 * len(templates)))):
        costs = torch.cat([*map(_costs, block.split(thirds, 2), templates.split(thirds, 2))])
        found.append(_least_path(costs).view(2, len(block), -1))
    return torch.cat(found, 1).permute(1, 2, 0).relu() / frames
