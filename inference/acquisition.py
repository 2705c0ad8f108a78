"""Predictive entropy, and the acquisition functions that say which examples are worth labelling."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from gesturezoo.models.batch import Inputs, vectors

SHORTLIST = 1024  # the most uncertain examples of a pool, which are weighed against each other
LEAST_IMPURITY = 0.01  # added to every example's, so that likeness still decides among saturated predictions
LABELLED_WORTH = 0.02  # what a label is still worth in a class that has one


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


def mean_and_entropy(probs: Tensor) -> tuple[Tensor, Tensor]:
    """The mean of draws `[draws, examples, classes]` as `Posterior.predict` gives them, and of their entropies."""
    probs = probs.double()
    probs = probs / probs.sum(-1, keepdim=True).mean(0)  # which only rounding keeps from 1
    weight = probs.sum(-1)
    return probs.mean(0), (entropy(probs) + torch.special.xlogy(weight, weight)).mean(0)


def bald(probs: Tensor) -> Tensor:
    """Bayesian active learning by disagreement, H[mean p] − mean H[p]: what a label would tell of the parameters."""
    return split_entropy(*mean_and_entropy(probs)).epistemic


def margin(probs: Tensor) -> Tensor:
    """The difference between the two likeliest classes of `[examples, classes]`."""
    first, second = probs.double().topk(2).values.unbind(-1)
    return first - second


def diverse(worth: Tensor, x: Inputs, n: int) -> list[int]:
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


def representative(z: Tensor, probs: Tensor, labelled: Tensor, n: int) -> list[int]:
    """Density-weighted uncertainty sampling, which also seeks the classes that are not `labelled` yet.

    It prefers an example of high Gini impurity whose features `z` are like those of other such examples. Each pick
    counts as a label of its likely classes, and takes the impurity out of the examples that are like it.
    """
    probs = probs.double()
    impurity, lacking = 1 - probs.square().sum(1) + LEAST_IMPURITY, (~labelled).double()
    promise = impurity * (probs @ lacking + LABELLED_WORTH)
    short = promise.argsort(descending=True, stable=True)[: max(SHORTLIST, n)]
    probs, impurity = probs[short], impurity[short]
    z = normalize(z[short] - z[short].mean(0))
    likeness = (z @ z.T).relu_().square_()
    picks: list[int] = []
    for _ in range(n):
        worth = (impurity * (likeness @ impurity)).sqrt() * (probs @ lacking + LABELLED_WORTH)
        worth[picks] = -1
        picks.append(int(worth.argmax()))
        impurity = impurity * (1 - likeness[picks[-1]]).relu()
        lacking = lacking * (1 - probs[picks[-1]])
    return short[picks].tolist()
