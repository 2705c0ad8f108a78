"""A few dozen numbers that describe a sequence, in any placement, without another pass over its frames.

A placement is a linear map M of the channels. So it takes a mean m to M m, and a covariance S to M S Mᵀ.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from gesturezoo.data.features.raw import differences
from gesturezoo.data.features.resample import by_padded_blocks

STAGES = 4  # overlapping stretches of a sequence, each of which has its mean
MOST_PAIRED = 12  # channels, beyond which their correlations would outnumber the examples
FLOOR = 0.003  # of a channel's usual variance, added before a logarithm or a division


def _moments(frames: Tensor, real: Tensor) -> Tensor:
    length, inside = real.sum(1)[:, None, None].to(frames), real[..., None].to(frames)
    place = (torch.arange(frames.shape[1], device=frames.device) + 0.5) / length * STAGES - 0.5
    weights = ((1 - (place - torch.arange(STAGES, device=frames.device)[:, None]).abs()).relu() + 1e-3) * inside.mT
    centred = (frames - frames.sum(1, keepdim=True) / length) * inside
    step = differences(frames) * inside
    products = torch.cat([centred.mT @ centred, step.mT @ step, centred.mT @ step], 1) / length
    return torch.cat([weights @ frames / weights.sum(2, keepdim=True), products], 1)


def moments(sequences: Sequence[Tensor], channels: Tensor) -> Tensor:
    """`[sequences, STAGES + 3n, n]` of n channels: the stages' means, and the covariances of levels, steps and both."""
    return by_padded_blocks(lambda frames, real: _moments(frames.index_select(2, channels), real), sequences)


def scales(found: Tensor, candidates: Tensor) -> Tensor:
    """`[3, n]`: each channel's mean square, variance and squared step, averaged over sequences and placements."""
    variances = found[:, STAGES:].unflatten(1, (3, -1))[:, :2].diagonal(0, 2, 3).mean(0)
    squares = torch.cat([found[:, :STAGES].square().mean((0, 1))[None], variances])
    return squares @ candidates.square().mean(0) + 1e-30


def described(found: Tensor, usual: Tensor, matrices: Tensor) -> Tensor:
    """`[sequences, placements, descriptors]`, under the matrices `[sequences or 1, placements, n, n]`."""
    n = matrices.shape[-1]
    half = found[:, None] @ matrices.mT
    means = half[:, :, :STAGES] / usual[0].sqrt()
    half = half[:, :, STAGES:].unflatten(2, (3, n))
    variances = (matrices.mT[:, :, None] * half[:, :, :2]).sum(3) + FLOOR * usual[1:]
    parts = [means.sign() * (3 * means.abs() + 1).log(), (variances / usual[1:]).log() / 2]
    if n <= MOST_PAIRED:
        level, step = variances.rsqrt()[..., None].unbind(2)
        levels, steps, both = (matrices[:, :, None] @ half).unbind(2)
        both = both * level * step.mT
        correlations = torch.stack([levels * level * level.mT, steps * step * step.mT, both - both.mT], 2)
        pairs = torch.ones(n, n, device=found.device).triu(1).flatten().nonzero()[:, 0]
        parts.append(correlations.flatten(3).index_select(3, pairs))
    return torch.cat([part.flatten(2) for part in parts], 2).float()
