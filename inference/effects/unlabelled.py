"""A subject's class shares, and pseudo-labels for their unlabelled examples by annealed EM.

Each example is judged by the means that all the others give, so that it cannot confirm its own guess.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from gesturezoo.inference.effects.algebra import Statistics
from gesturezoo.inference.effects.predictive import Predictive
from gesturezoo.inference.terms import ClassTerms

BLOCK = 512  # examples that are judged at once
SHARE_ROUNDS = 3  # updates of the class shares in each round, which cost little beside that of the means


def concentration_weights(count: Tensor, concentrations: Tensor) -> Tensor:
    """The posterior over equally likely `concentrations` of a symmetric Dirichlet, given each class's `count`."""
    alpha, whole = concentrations[:, None], len(count) * concentrations
    normaliser = whole.lgamma() - (whole + count.sum()).lgamma()
    log_likelihood = ((count + alpha).lgamma() - alpha.lgamma()).sum(1) + normaliser
    return log_likelihood.softmax(0)


def expected_shares(count: Tensor, concentrations: Tensor, left_out: Tensor | None = None) -> Tensor:
    """The posterior mean of the class shares, without the example whose share of each class is `left_out`, if any."""
    others = count if left_out is None else (count - left_out).relu()
    n_others = count.sum() if left_out is None else count.sum() - 1
    weights = concentration_weights(count, concentrations) / (len(count) * concentrations + n_others)
    return others * weights.sum() + weights @ concentrations


def discounted(statistics: Statistics, power: float) -> Statistics:
    """With each count held below e / (1 − e), where e is the effective share of the classes that occur, to `power`.

    Where all classes occur, each holds the others in their places. A few could as well be others that look alike, and
    the guesses, which settle on one story, would then move the means the wrong way.
    """
    count = statistics.count.sum(0)
    occurring = -torch.expm1(-count).mean()  # a class with a fraction of an example may well have none
    perplexity = torch.special.entr(count / count.sum()).sum().exp()
    even = (occurring * perplexity / len(count)).clamp(max=1) ** power
    weight = 1 / (1 + statistics.count * (1 - even) / (even + 1e-9))
    return Statistics(statistics.count * weight, statistics.total * weight[..., None])


def pseudo_labelled(
    x: Tensor,
    session: Tensor,
    predictives: Callable[[Statistics, list[int]], list[Predictive]],
    pseudo_logits: Callable[[ClassTerms], Tensor],
    concentrations: Tensor,
    annealing: list[float],
) -> Statistics:
    """The examples' expected statistics. `predictives` gives those of some sessions, after such statistics."""
    sessions = session.unique().tolist()
    statistics, probs = Statistics.of(x[:0], x[:0, :0], session[:0]), None
    for inverse_temperature in annealing:
        found = predictives(statistics, sessions)
        probs = x.new_zeros(len(x), len(found[0].mean), dtype=torch.float64) if probs is None else probs
        logits = torch.empty_like(probs)
        for index, predictive in zip(sessions, found, strict=True):
            for rows in (session == index).nonzero()[:, 0].split(BLOCK):
                logits[rows] = inverse_temperature * pseudo_logits(predictive.leave_one_out(x[rows], probs[rows]))[0]
        probs = logits.softmax(1)
        for _ in range(SHARE_ROUNDS):
            probs = (logits + expected_shares(probs.sum(0), concentrations, probs).log()).softmax(1)
        statistics = Statistics.of(x, probs, session)
    return statistics
