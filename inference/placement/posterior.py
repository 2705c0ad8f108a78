"""The posterior over one device's placements, for a session and for each of its sequences.

    p(M | x) ∝ p(M) Π_i [Σ_c π_i(c) q(M | x_i, c)] ^ weight

π_i is what a label, or else a model of the invariants, says of a sequence's class. q is that class's density of the
placed sequence, normalised over the candidates. One person's sequences share their habits, so each weighs less than 1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from gesturezoo.data.sensors.base import Symmetry
from gesturezoo.inference.placement.density import Density

SHARPNESS = 10.0  # the factor on a log density: a Student-t's, were there 20 independent descriptors
CORRELATION = 0.2  # of the evidence of one session's sequences, so that any number count as at most five
SLIP = 3e-4  # the chance that one sequence was recorded in another placement than its session's
STAY = 0.8  # the chance that a person's next session has the placement of their last
STARTS = 3  # candidates that a search refines
# Occam factors, in nats: a refined placement is the best of many, and fits a lone sequence's quirks most easily.
SESSION_OCCAM, SEQUENCE_OCCAM = 2.5, 6.0
MOST_SEQUENCES = 48  # sequences that a session's placement is inferred from
TINY = 1e-4  # added to a class's probability

Score = Callable[[Tensor], Tensor]  # from `[sequences or 1, placements, n, n]` to `[sequences, placements]`


def evenly(n: int) -> list[int]:
    """At most MOST_SEQUENCES of n rows."""
    return torch.linspace(0, n - 1, min(n, MOST_SEQUENCES)).round().long().tolist()


class Belief(NamedTuple):
    """A distribution over `candidates @ matrix`."""

    matrix: Tensor  # [n, n]: the likeliest placement
    probs: Tensor  # [candidates]: the first is that of `matrix`

    def mixed(self, kept: float) -> "Belief":
        """With the probability `kept`, and otherwise any placement."""
        return self._replace(probs=kept * self.probs + (1 - kept) / len(self.probs))


@dataclass(frozen=True)
class PlacementModel:
    """One device: how it may be placed, what its sequences are like in the usual placement, and the prior."""

    symmetry: Symmetry
    density: Density
    prior: Tensor  # [candidates]

    def fresh(self) -> Belief:
        return Belief(self.symmetry.candidates[0], self.prior)

    def infer(self, moments: Tensor, classes: Tensor, before: Belief | None = None) -> Belief:
        """A session's placement, from the `moments` of its sequences and the probabilities of their `classes`.

        It is the likeliest of three accounts: a candidate, something between them, or what was believed `before`.
        """
        rows = evenly(len(moments))
        candidates, weight = self.symmetry.candidates, 1 / (1 + CORRELATION * (len(rows) - 1))
        coarse, evidence = self._evidence(moments[rows], classes[rows], candidates)

        def total(matrices: Tensor) -> Tensor:
            return weight * evidence(matrices).sum(0, keepdim=True)

        coarse = weight * coarse.sum(0, keepdim=True)
        accounts = [(candidates[0], coarse[0] + self.prior.log())]  # a matrix, and the log joint of candidates @ it
        if self.symmetry.refinements:
            [refined], _ = self._refined(candidates, coarse, total)
            accounts.append((refined, total((candidates @ refined)[None])[0] + self.prior.min().log() - SESSION_OCCAM))
        if before is not None:
            log_prior = (before.mixed(1 - SLIP).probs * STAY / (1 - STAY)).log()
            accounts.append((before.matrix, total((candidates @ before.matrix)[None])[0] + log_prior))
        matrix, log_joint = max(accounts, key=lambda account: float(account[1].max()))
        best = candidates[log_joint.argmax()]
        order = ((candidates @ best).flatten(1) @ candidates.flatten(1).T).argmax(1)  # the group, from `best` on
        return Belief(best @ matrix, log_joint[order].softmax(0))

    def place(self, belief: Belief, moments: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        """Each sequence's likeliest placement `[sequences, n, n]`, given its session's, and the probability of that."""
        candidates, log_prior = self.symmetry.candidates @ belief.matrix, belief.mixed(1 - SLIP).probs.log()
        coarse, evidence = self._evidence(moments, classes, candidates)
        log_joint = coarse + log_prior
        best, probability = candidates.index_select(0, log_joint.argmax(1)), log_joint.softmax(1).amax(1)
        if self.symmetry.refinements:
            refined, found = self._refined(candidates, coarse, evidence)
            better = found + log_prior.min() - SEQUENCE_OCCAM > log_joint.amax(1)
            best = torch.where(better[:, None, None], refined, best)
        return best, probability

    def _evidence(self, moments: Tensor, classes: Tensor, candidates: Tensor) -> tuple[Tensor, Score]:
        """log Σ π q: of the `candidates`, and as a function of other matrices. An added class tells nothing."""
        classes, known = pad(classes.float(), (0, 1)), len(self.density.known)
        classes = torch.cat([classes[:, :known], classes[:, known:].sum(1, keepdim=True)], 1)

        def logits(matrices: Tensor) -> Tensor:
            return pad(SHARPNESS * self.density.log_density(moments, matrices), (0, 1))

        coarse = logits(candidates[None])
        weights = (classes + TINY).log()[:, None] - coarse.logsumexp(1, keepdim=True)
        return (coarse + weights).logsumexp(2), lambda matrices: (logits(matrices) + weights).logsumexp(2)

    def _refined(self, candidates: Tensor, coarse: Tensor, score: Score) -> tuple[Tensor, Tensor]:
        """Hill climbing from the best candidates of each row of `coarse`: the matrix that ends best, and its score."""
        starts = coarse.topk(min(STARTS, len(candidates)), 1).indices
        matrices = candidates.index_select(0, starts.flatten()).unflatten(0, starts.shape)
        for moves in self.symmetry.refinements:
            found = score((moves @ matrices[:, :, None]).flatten(1, 2)).unflatten(1, (-1, len(moves)))
            matrices = moves.index_select(0, found.argmax(2).flatten()).view_as(matrices) @ matrices
        best = found.amax(2).argmax(1)[:, None, None, None].expand_as(matrices[:, :1])
        return matrices.gather(1, best)[:, 0], found.amax((1, 2))
