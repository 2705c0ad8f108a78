"""How unsure a prediction is, and which examples are worth labelling."""

from typing import NamedTuple

import torch
from torch import Tensor

from gesturezoo.models.batch import Inputs, vectors


class Entropy(NamedTuple):
    """Predictive entropy in nats, per example: total = epistemic + aleatoric."""

    total: Tensor
    epistemic: Tensor
    aleatoric: Tensor


def entropy(probs: Tensor) -> Tensor:
    return torch.special.entr(probs).sum(-1)


def split_entropy(mean: Tensor, aleatoric: Tensor) -> Entropy:
    """From the mean of the draws' probabilities and the mean of their entropies."""
    total = entropy(mean)
    aleatoric = torch.minimum(aleatoric, total)  # Jensen's inequality, up to rounding
    return Entropy(total, total - aleatoric, aleatoric)


def bald(probs: Tensor) -> Tensor:
    """H[mean p] − mean H[p] over `[draws, examples, classes]`: what a label would tell about the weights."""
    probs = probs.double()
    return split_entropy(probs.mean(0), entropy(probs).mean(0)).epistemic


def closeness(probs: Tensor) -> Tensor:
    """One minus the margin between the two likeliest classes of `[examples, classes]`."""
    first, second = probs.double().topk(2).values.unbind(-1)
    return 1 - (first - second)


def spread(worth: Tensor, x: Inputs, n: int) -> list[int]:
    """Pick `n` examples greedily by `worth`, discounting those near one already picked.

    A pick multiplies each worth by 1 − exp(−d² / h), where d is the distance from the pick and h is half the
    pool's variance. Two random examples have d² ≈ 4h and keep 98%; a copy keeps nothing.
    """
    if n == 1:
        return [int(worth.argmax())]
    x = vectors(x)
    width = (x.var(0, correction=0).sum() / 2).clamp(min=1e-12)
    worth = worth.double() + 1e-12  # so that distance still decides among saturated predictions
    picks: list[int] = []
    for _ in range(n):
        picks.append(int(worth.argmax()))
        worth = worth * -torch.expm1(-(x - x[picks[-1]]).square().sum(-1).double() / width)
        worth[picks] = -1
    return picks
