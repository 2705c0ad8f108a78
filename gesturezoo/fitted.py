"""All that a fitted classifier knows. It never changes; personalizing makes another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import torch
from torch import Tensor

from gesturezoo.data.features import Features
from gesturezoo.encoding import encode
from gesturezoo.inference.acquisition import entropy
from gesturezoo.inference.base import Calibration, Posterior, State, Who
from gesturezoo.inference.runtime.fingerprint import Fingerprint
from gesturezoo.inference.subject_network import SubjectNetwork
from gesturezoo.inputs import Name, Sequences, key
from gesturezoo.isolation import isolated
from gesturezoo.models.batch import Inputs, Ragged, vectors
from gesturezoo.options import Option

BLOCK = 4096  # sequences whose draws are in memory at once
LEAST_WEIGHT = 1e-3  # WBMA skips a subject with less than this fraction of the likeliest one's weight


@dataclass(frozen=True)
class Labelled:
    """What one subject has labelled since training."""

    x: list[Tensor]  # each example's features
    y: list[int]
    ids: list[str]

    def inputs(self, device: torch.device) -> Inputs:
        if not self.x:
            return torch.empty(0, 0, device=device)
        return torch.stack(self.x) if self.x[0].dim() == 1 else Ragged.of(self.x)

    def plus(self, other: "Labelled") -> "Labelled":
        """Both sets. A recording that is in both counts once, with its later label."""
        again = set(other.ids) - {""}
        kept = [row for row, name in enumerate(self.ids) if name not in again]
        return Labelled(
            [self.x[row] for row in kept] + other.x,
            [self.y[row] for row in kept] + other.y,
            [self.ids[row] for row in kept] + other.ids,
        )


def split_rows(x: Inputs) -> list[Tensor]:
    return list(x.packed().split(x.lengths.tolist()) if isinstance(x, Ragged) else x)


@dataclass(frozen=True)
class Fitted:
    options: dict[str, Option]
    device: torch.device
    classes: list[Name]
    subjects: list[Name]  # those of the training set, then the personalized ones
    n_trained: int
    n_channels: int
    channels: tuple[str, ...] | None
    window: int | None  # the training sequences' length, if they were cut from continuous recordings
    trained_ids: list[str]
    probe: dict[str, Any]  # the arguments of `fingerprint`
    fingerprint: Fingerprint
    features: Features
    feature_state: State
    posterior: Posterior
    recogniser: SubjectNetwork | None  # of the training subjects; None without a subject plate
    labelled: dict[int, Labelled]

    def encode(self, sequences: Sequences) -> Inputs:
        return encode(self.features, self.feature_state, sequences, self.device)

    def known_ids(self) -> set[str]:
        """The recordings that the model has been given with a label."""
        return {*self.trained_ids, *(name for own in self.labelled.values() for name in own.ids)} - {""}

    def indices(self, subjects: Sequence[Name | None]) -> list[int | None]:
        """Each subject's index, or None for one who is not in the model."""
        known = {key(name): index for index, name in enumerate(self.subjects) if self.posterior.adapts}
        return [known.get(key(name)) for name in subjects]

    def personalized(self, new: Labelled, subject: Name, seed: int) -> "Fitted":
        [index] = self.indices([subject])
        subjects = self.subjects if index is not None else [*self.subjects, subject]
        index = len(self.subjects) if index is None else index
        own = self.labelled[index].plus(new) if index in self.labelled else new
        x, y = own.inputs(self.device), torch.tensor(own.y, dtype=torch.long, device=self.device)
        with isolated(seed, "personalize", self.device):
            posterior = self.posterior.personalize(Calibration(x, y, torch.zeros_like(y)), Who(index))
        return replace(self, subjects=subjects, posterior=posterior, labelled=self.labelled | {index: own})

    @cached_property
    def _recogniser_of_all(self) -> SubjectNetwork:
        """With an output for each personalized subject. Only a prediction for an unknown subject pays for it."""
        assert self.recogniser is not None
        newcomers = (self.labelled[index] for index in range(self.n_trained, len(self.subjects)))
        return reduce(
            SubjectNetwork.with_subject, (vectors(own.inputs(self.device)) for own in newcomers), self.recogniser
        )

    def predict(self, x: Inputs, subjects: Sequence[Name | None], weighted: bool, seed: int) -> tuple[Tensor, Tensor]:
        """The mean over draws of each example's class probabilities, and of their entropy."""
        groups: dict[int | None, list[int]] = {}
        unknown: list[int] = []
        for row, (name, index) in enumerate(zip(subjects, self.indices(subjects), strict=True)):
            (unknown if key(name) is None and self.recogniser else groups.setdefault(index, [])).append(row)
        shares = [(index, torch.tensor(rows), torch.ones(len(rows))) for index, rows in groups.items()]
        if unknown:
            rows = torch.tensor(unknown)
            weights = self._subject_weights(x[rows], weighted)
            for index in weights.any(0).nonzero()[:, 0].tolist():
                shares.append((index, rows[weights[:, index] > 0], weights[weights[:, index] > 0, index]))
        mean = torch.zeros(len(x), len(self.classes), dtype=torch.float64)
        aleatoric, total = torch.zeros_like(mean[:, 0]), torch.zeros_like(mean[:, 0])
        for index, all_rows, all_weights in shares:
            for rows, weights in zip(all_rows.split(BLOCK), all_weights.double().split(BLOCK), strict=True):
                # Every call has the same draws, so a prediction does not depend on what else is predicted.
                with isolated(seed, "predict", self.device), torch.no_grad():
                    probs = self.posterior.predict(x[rows], Who(index)).double().cpu()
                probs = probs / probs.sum(-1, keepdim=True)
                mean[rows] += weights[:, None] * probs.mean(0)
                aleatoric[rows] += weights * entropy(probs).mean(0)
                total[rows] += weights
        return mean / total[:, None], aleatoric / total

    def _subject_weights(self, x: Inputs, weighted: bool) -> Tensor:
        if not weighted:
            return self._recogniser_of_all.active.cpu().float().expand(len(x), -1)
        probs = self._recogniser_of_all.probs(vectors(x)).cpu()
        return (probs - LEAST_WEIGHT * probs.amax(-1, keepdim=True)).clamp(min=0)
