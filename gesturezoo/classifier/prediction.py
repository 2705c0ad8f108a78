"""Questions about some sequences, each put to the posterior of whoever made it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gesturezoo.classifier import decision, placement
from gesturezoo.classifier.class_rates import reweighted
from gesturezoo.classifier.encoding import Encoded
from gesturezoo.classifier.fitted import Fitted
from gesturezoo.inference.acquisition import mean_and_entropy, split_entropy
from gesturezoo.inference.base import Who
from gesturezoo.models.batch import Inputs
from gesturezoo.validation.inputs import Sequences

BLOCK = 4096  # sequences whose draws are in memory at once


class Uncertainty(NamedTuple):
    """Predictive entropy in nats, for each sequence."""

    total: np.ndarray
    epistemic: np.ndarray  # what more labels could remove: the BALD score
    aleatoric: np.ndarray  # what they could not


class Predictor(NamedTuple):
    """One subject's classifier, which is what an exported file holds."""

    fitted: Fitted
    who: Who
    seed: int  # of its draws
    class_weights: Tensor | None
    session: str


@dataclass(frozen=True)
class Query:
    fitted: Fitted
    sequences: Sequences
    encoded: Encoded
    subjects: Sequence[str | None]  # None is unknown
    sessions: Sequence[str]
    weighted: bool  # WBMA, or else NBMA
    class_weights: Tensor | None
    seed: int
    invariant: "Query | None" = None  # the same question to the model of invariants

    @classmethod
    def of(
        cls,
        fitted: Fitted,
        sequences: Sequences,
        subjects: Sequence[str | None],
        sessions: Sequence[str],
        seed: int,
        weighted: bool = True,
        class_weights: Tensor | None = None,
    ) -> "Query":
        """Encode each sequence in its likeliest placement, which the model of invariants helps to find."""
        sensing, asked = fitted.sensing, (subjects, sessions, weighted)
        normal = sensing.normalised(sequences)
        if fitted.invariant is None:
            return cls(fitted, sequences, fitted.encode(normal), *asked, class_weights, seed)
        invariant = cls.of(fitted.invariant, sensing.invariants(normal), subjects, sessions, seed, weighted)
        classes, whose = invariant.classes(), list(zip(subjects, sessions, strict=True))
        beliefs = {own: placement.beliefs_of(fitted, *own) for own in set(whose)}
        placed, probability = sensing.place_each(normal, [beliefs[own] for own in whose], classes)
        encoded = fitted.encode(placed)
        pooling = {"invariant": classes, "certainty": probability}
        return cls(
            fitted, sequences, Encoded(encoded.x, encoded.measures | pooling), *asked, class_weights, seed, invariant
        )

    @property
    def x(self) -> Inputs:
        return self.encoded.x

    def _predict(self, encoded: Encoded, who: Who) -> Tensor:
        probs = decision.probabilities(self.fitted, encoded, who)
        if self.invariant is not None:
            probs = placement.pooled(self.fitted, probs, encoded.measures["invariant"], encoded.measures["certainty"])
        return reweighted(probs, self.class_weights)

    def classes(self) -> Tensor:
        """The probabilities `[sequences, classes]`, on the model's device."""
        return torch.from_numpy(self.prediction()[0]).to(self.fitted.device)

    def prediction(self) -> tuple[np.ndarray, Uncertainty]:
        mean = torch.zeros(len(self.x), len(self.fitted.classes), dtype=torch.float64)
        aleatoric = torch.zeros_like(mean[:, 0])
        for rows, weights, probs in self._answers(self._predict):
            own_mean, own_entropy = mean_and_entropy(probs)
            mean[rows] += weights[:, None] * own_mean
            aleatoric[rows] += weights * own_entropy
        return mean.numpy(), Uncertainty(*(part.numpy() for part in split_entropy(mean, aleatoric)))

    def familiarity(self) -> np.ndarray:
        doubtful = self.fitted.expected.doubtful_units(self.sequences, self.subjects)
        return np.where(doubtful, 0.0, self.model_familiarity().numpy())

    def model_familiarity(self) -> Tensor:
        """An unknown subject is taken as a fresh one, for whom the scale was set."""
        shares = torch.zeros(len(self.x), dtype=torch.float64)
        for rows, _, answer in self._answers(partial(decision.familiarity, self.fitted), averaged=False):
            shares[rows] = answer
        if self.invariant is None:
            return shares
        theirs, certainty = self.invariant.model_familiarity(), self.encoded.measures["certainty"].cpu()
        return placement.pooled_familiarity(self.fitted, shares, theirs, certainty)

    def log_likelihood(self, y: Tensor) -> np.ndarray:
        """`[chain, draw, sequence]`. Where some subjects have one draw a chain and others many, it is repeated."""
        parts = [
            (rows, weights * probs[:, torch.arange(len(rows)), y[rows]] / probs.sum(-1).clamp(min=1e-300))
            for rows, weights, probs in self._answers(self._predict)
        ]
        given = torch.zeros(max(len(part) for _, part in parts), len(y), dtype=torch.float64)
        for rows, part in parts:
            given[:, rows] += part.repeat_interleave(len(given) // len(part), 0)
        tiny = torch.finfo(torch.float32).tiny  # below which a draw's probability has been rounded to zero
        return given.clamp(min=tiny).log().unflatten(0, (self.fitted.posterior.chains, -1)).numpy()

    def groups(self) -> dict[Who, list[int]]:
        """The rows of each subject and session."""
        groups: dict[Who, list[int]] = {}
        for row, whose in enumerate(zip(self.subjects, self.sessions, strict=True)):
            groups.setdefault(self.fitted.who(*whose), []).append(row)
        return groups

    def _answers(
        self, ask: Callable[[Encoded, Who], Tensor], averaged: bool = True
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Rows, their weights and the answer. If `averaged`, an unknown subject's rows come once for each candidate."""
        for who, members in self.groups().items():
            for each, all_rows, all_weights in self._shares(who, torch.tensor(members), averaged):
                for rows, weights in zip(all_rows.split(BLOCK), all_weights.split(BLOCK), strict=True):
                    # Every call has the same draws, so an answer does not depend on what else is asked.
                    with self.fitted.running(self.seed, "predict"), torch.no_grad():
                        answer = ask(self.encoded[rows], each).double().cpu()
                    yield rows, weights, answer

    def _shares(self, who: Who, rows: Tensor, averaged: bool) -> list[tuple[Who, Tensor, Tensor]]:
        if who.name is not None or not (averaged and self.fitted.posterior.adapts):
            return [(who, rows, torch.ones(len(rows), dtype=torch.float64))]
        weights = zip(self.fitted.people, self.fitted.subject_weights(self.x[rows], self.weighted).T, strict=True)
        return [(self.fitted.who(person.name), rows[own > 0], own[own > 0]) for person, own in weights if own.any()]
