"""A few dozen numbers that describe a sequence, in any placement, without another pass over its frames.

A placement is a linear map M of the channels. So it takes a mean m to M m, and a covariance S to M S Mᵀ.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from gesturezoo.data.features.raw import differences
from gesturezoo.data.features.resample import by_padded_blocks

STAGES = 4  # overlapping stretches of a sequence, each of which has its mean
MOST_PAIRED = (
    12  # channels, beyond which their correlations would outnumber the examples. Placements must then permute them
)
FLOOR = 0.003  # of a channel's usual variance, added before a logarithm or a division


def _moments(frames: Tensor, real: Tensor) -> Tensor:
    length, inside = real.sum(1)[:, None, None].to(frames), real[..., None].to(frames)
    place = (torch.arange(frames.shape[1], device=frames.device) + 0.5) / length * STAGES - 0.5
    weights = ((1 - (place - torch.arange(STAGES, device=frames.device)[:, None]).abs()).relu() + 1e-3) * inside.mT
    centred = (frames - frames.sum(1, keepdim=True) / length) * inside
    step = differences(frames.mT).mT * inside
    products = [centred.square().sum(1, keepdim=True), step.square().sum(1, keepdim=True)]
    if frames.shape[2] <= MOST_PAIRED:
        products += [centred.mT @ centred, step.mT @ step, centred.mT @ step]
    return torch.cat([weights @ frames / weights.sum(2, keepdim=True), torch.cat(products, 1) / length], 1)


def moments(sequences: Sequence[Tensor], channels: Tensor) -> Tensor:
    """`[sequences, rows, channels]`: the stages' means, the variances of levels and steps, and any covariances."""
    return by_padded_blocks(lambda frames, real: _moments(frames.index_select(2, channels), real), sequences)


def scales(found: Tensor, candidates: Tensor) -> Tensor:
    """`[3, n]`: each channel's mean square, variance and squared step, averaged over sequences and placements."""
    variances = found[:, STAGES : STAGES + 2].mean(0)
    squares = torch.cat([found[:, :STAGES].square().mean((0, 1))[None], variances])
    return squares @ candidates.square().mean(0) + 1e-30


def _placed(rows: Tensor, matrices: Tensor) -> Tensor:
    """`[sequences, placements, rows, n]`: each row times each matrix's transpose, in one product for all placements.

    Broadcasting would copy every matrix for every sequence.
    """
    return (rows @ matrices.flatten(1, 2).mT).unflatten(2, matrices.shape[1:3]).transpose(1, 2).contiguous()


def descriptors(found: Tensor, sizes: Tensor, matrices: Tensor) -> Tensor:
    """`[sequences, placements, descriptors]` under `[sequences or 1, placements, n, n]`. `sizes` are the `scales`."""
    n, correlations = matrices.shape[-1], []
    means = _placed(found[:, :STAGES], matrices) / sizes[0].sqrt()
    if n > MOST_PAIRED:
        variances = _placed(found[:, STAGES:], matrices.square()) + FLOOR * sizes[1:]
    else:
        covariances = matrices[:, :, None] @ _placed(found[:, STAGES + 2 :], matrices).unflatten(2, (3, n))
        variances = (covariances[:, :, :2] * torch.eye(n).to(found)).sum(3) + FLOOR * sizes[1:]
        (level, step), (levels, steps, both) = variances.rsqrt()[..., None].unbind(2), covariances.unbind(2)
        both = both * level * step.mT
        each = torch.stack([levels * level * level.mT, steps * step * step.mT, both - both.mT], 2)
        pairs = torch.ones(n, n, device=found.device).triu(1).flatten().nonzero()[:, 0]
        correlations = [each.flatten(3).index_select(3, pairs)]
    parts = [means.sign() * (3 * means.abs() + 1).log(), (variances / sizes[1:]).log() / 2, *correlations]
    return torch.cat([part.flatten(2) for part in parts], 2).float()
