"""The likely classes of a person's unlabelled examples, by expectation and maximisation.

Each example is judged by the means that all the others give, so that it cannot confirm its own guess.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from gesturezoo.inference.effects.cells import Cells
from gesturezoo.inference.effects.density import Density
from gesturezoo.models.tempered import Temper

BLOCK = 512  # examples that are judged at once


def expected_shares(probs: Tensor, concentrations: Tensor) -> Tensor:
    """`[examples, classes]`: each class's share given all other examples, under Dirichlets that are equally likely."""
    count, alpha, n_classes = probs.sum(0), concentrations[:, None], probs.shape[1]
    whole = n_classes * concentrations
    likely = (
        ((count + alpha).lgamma() - alpha.lgamma()).sum(1) + whole.lgamma() - (whole + len(probs)).lgamma()
    ).softmax(0)
    likely = likely / (whole + len(probs) - 1)
    return (count - probs).relu() * likely.sum() + likely @ concentrations


def hedged(cells: Cells, power: float) -> Cells:
    """With each count held below e / (1 − e), where e is the effective share of the classes that occur, to `power`.

    Where all classes occur, each holds the others in their places. A few could as well be others that look alike, and
    the guesses, which settle on one story, would then move the means the wrong way.
    """
    count = cells.count.sum(0)
    occur = -torch.expm1(-count).mean()  # a class with a fraction of an example may well have none
    even = (occur * torch.special.entr(count / count.sum()).sum().exp() / len(count)).clamp(max=1) ** power
    weight = 1 / (1 + cells.count * (1 - even) / (even + 1e-9))
    return Cells(cells.count * weight, cells.total * weight[..., None])


def infer(
    z: Tensor,
    session: Tensor,
    densities: Callable[[Cells, list[int]], list[Density]],
    temper: Temper,
    concentrations: Tensor,
    heats: list[float],
) -> Cells:
    """The examples' cells, with fractions for counts. `densities` gives those of some sessions, after such cells."""
    sessions = session.unique().tolist()
    cells, probs = Cells.of(z[:0], z[:0, :0], session[:0]), None
    for heat in heats:
        found = densities(cells, sessions)
        probs = z.new_zeros(len(z), len(found[0].mean), dtype=torch.float64) if probs is None else probs
        logits = torch.empty_like(probs)
        for index, density in zip(sessions, found, strict=True):
            for rows in (session == index).nonzero()[:, 0].split(BLOCK):
                fit = density.fit_without(z[rows], probs[rows])
                logits[rows] = heat * fit.logits(temper)
        probs = logits.softmax(1)
        for _ in range(3):
            probs = (logits + expected_shares(probs, concentrations).log()).softmax(1)
        cells = Cells.of(z, probs, session)
    return cells
