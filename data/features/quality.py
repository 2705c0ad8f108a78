"""Signal quality indices, which show a faulty sensor whoever wears it, and how far they lie beyond those of training.

A density of hundreds of features overlooks a fault that moves only a few of them, or moves them as a person might.
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from gesturezoo.data.features import State
from gesturezoo.data.features.raw import differences, standardised
from gesturezoo.data.features.resample import by_padded_blocks

# How far above the highest of training each index lies where it is called unfamiliar. On the public sets, new people
# stay within these even after one training person.
FAINT = 0.5  # minus the log of the channels' sizes: a wrong gain, or a sensor that has come off
ROUGH = 0.2  # the log of a step over the size: noise
CLIPPED = 0.02  # the share of frames that repeat a channel's extreme
DEAD = 2.0  # as FAINT, for one channel
LEAST_SIZE, LEAST_STEP = 1e-2, 1e-3  # in deviations of the channel, added before a logarithm
OUTLIERS = 0.005  # the share of training sequences that may be faulty themselves


def _indices(scales: State, frames: Tensor, real: Tensor) -> Tensor:
    x, real = standardised(scales, frames), real[:, None].float()
    length = real.sum(2)
    x = (x - x @ real.mT / length[..., None]).mul_(real)
    step = differences(x).abs_().mul_(real)
    faint = -((x.square().sum(2) / length).sqrt() + LEAST_SIZE).log()
    rough = (step.sum(2) / length + LEAST_STEP).log() + faint
    from_extreme = torch.minimum(x.amax(2, keepdim=True) - x, x - x.amin(2, keepdim=True))
    clipped = (real - from_extreme.add_(step).sign_() * real)[..., 1:].sum(2) / length
    overall = [faint.mean(1) / FAINT, rough.mean(1) / ROUGH, clipped.mean(1) / CLIPPED]
    return torch.cat([torch.stack(overall, 1), faint / DEAD], 1)


def indices(scales: State, sequences: Sequence[Tensor]) -> Tensor:
    """`[sequences, 3 + channels]`, each higher for a worse signal, and in units of its limit."""
    return by_padded_blocks(partial(_indices, scales), sequences)


def highest(training: Tensor) -> Tensor:
    """Of each of the `indices` of some training sequences."""
    return training.quantile(1 - OUTLIERS, 0)


def excess(found: Tensor, usual: Tensor) -> Tensor:
    """`[sequences]`: how far the worst index lies above the `usual` highest. At 1 it is at its limit."""
    return (found - usual).amax(1).relu()
