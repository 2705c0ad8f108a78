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

from gesturezoo.data.features import State, raw
from gesturezoo.data.features.derived import once_for
from gesturezoo.data.features.resample import by_padded_blocks

FRAMES = 16  # of a trajectory, and even; 24 are hardly more accurate, at twice the cost
QUIET = 0.25  # of a channel's usual step, added to its speed so that rest has a logarithm
STILL = 1e-4  # added to a squared size, in deviations, so that stillness is not magnified
NEVER = 1e6  # the cost of a pair of frames that cannot be reached
BLOCK = 2**19  # pairs of frames whose costs are in memory at once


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
    apart = (torch.arange(x.shape[2], device=x.device) - centres).abs()
    weights = (stretch.clamp(min=1) - apart).relu_().mul_(real[:, None].float())  # triangular windows
    moved = x - x[..., :1]  # exactly 0 at rest, where rounding would be magnified into a path
    means = weights @ torch.cat([moved, raw.steps(scales, x).abs_()], 1).mT / weights.sum(2, keepdim=True)
    position, speeds = means.chunk(2, 2)
    vigour = (speeds + scales["quiet"]).log()
    position, vigour = (_unit(own - own.mean(1, keepdim=True)) for own in (position, vigour))

    held = torch.cat([position[:, :1], position, position[:, -1:]], 1)
    velocity = held[:, 2:] - held[:, :-2]
    speed = (velocity.square().sum(2, keepdim=True) + STILL).sqrt()
    heading = _unit(velocity / (speed + speed.mean(1, keepdim=True)))
    return torch.cat([position, heading, vigour], 2)


def trajectories(scales: State, sequences: Sequence[Tensor]) -> Tensor:
    """`[sequences, FRAMES, 3 × channels]`: the path in the first two thirds, and then the vigour."""
    return by_padded_blocks(partial(_trajectories, scales), sequences)


def _from_both_ends(frames: int, device: torch.device) -> Tensor:
    """The pairs of frames that a path can meet in its first half, row by row, each beside its mirror image."""
    rows, columns = torch.cartesian_prod(torch.arange(frames // 2), torch.arange(frames)).T
    cells = (rows * frames + columns)[columns <= 2 * rows + 1]
    return torch.stack([cells, frames**2 - 1 - cells], 1).flatten().to(device)


def _least_path(costs: Tensor, frames: int) -> Tensor:
    """`[queries, templates]`, from the costs `[queries, cells, 2, templates]` of the cells `_from_both_ends`."""
    first, *rows = costs.split([*range(2, frames + 1, 2)], 1)
    never = torch.full_like(first[:, :1], NEVER)
    total = torch.cat([never, first[:, :1], first.sum(1, keepdim=True), never], 1)
    for cost in rows:
        entered = torch.minimum(total[:, 1:], total[:, :-1]).add_(cost[:, :-1])
        moved_on = entered + cost[:, 1:]
        least = torch.minimum(entered[:, 1:], moved_on[:, :-1])
        total = torch.cat([never, entered[:, :1], least, moved_on[:, -1:], never], 1)
    forward, backward = total[:, 1:-1, 0], total[:, :-1, 1].flip(1)
    return (forward + torch.minimum(backward[:, 1:], backward[:, :-1])).amin(1)


def _parts(trajectories: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
    """For the path and for the vigour: its frames, their squared lengths, and ones."""
    third = trajectories.shape[2] // 3
    squares = ((own, own.square().sum(2, keepdim=True)) for own in trajectories.split([2 * third, third], 2))
    return [(own, square, torch.ones_like(square)) for own, square in squares]


@once_for(lambda templates: templates)
def _prepared(templates: Tensor) -> tuple[list[Tensor], Tensor]:
    """Matrices whose products with a query's `_parts` are the squared distances; and the cells that count."""
    parts = _parts(templates.transpose(0, 1))
    matrices = [torch.cat([-2 * own, ones, square], 2).flatten(0, 1).T.contiguous() for own, square, ones in parts]
    return matrices, _from_both_ends(templates.shape[1], templates.device)


def distances(queries: Tensor, templates: Tensor) -> Tensor:
    """`[queries, templates, 2]`: the least mean squared distance along a warping path, of paths and of vigours.

    A path may stay on a template's frame for any time, and meets at most two of them in one frame of the query. So a
    whole row of the recursion is computed at once. It runs from both ends to the middle, so the frames must be even.
    """
    (matrices, cells), frames, found = _prepared(templates), queries.shape[1], []
    rows = [torch.cat(part, 2) for part in _parts(queries)]
    step = max(1, BLOCK // (2 * frames**2 * len(templates)))
    for block in zip(*(part.split(step) for part in rows), strict=True):
        every = ((own @ matrix).view(len(own), frames**2, -1) for own, matrix in zip(block, matrices, strict=True))
        costs = torch.cat([own.index_select(1, cells) for own in every])
        found.append(_least_path(costs.unflatten(1, (-1, 2)), frames).view(2, len(block[0]), -1))
    return torch.cat(found, 1).permute(1, 2, 0).relu() / frames
