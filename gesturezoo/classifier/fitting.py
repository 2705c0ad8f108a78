"""From a training set to a `Fitted`."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import torch

from gesturezoo.classifier.encoding import Training, prepare
from gesturezoo.classifier.fitted import Fitted
from gesturezoo.inference.runtime.fingerprint import fingerprint
from gesturezoo.inference.subject_network import SubjectNetwork
from gesturezoo.models.batch import Ragged, vectors
from gesturezoo.runs import options, resuming
from gesturezoo.runs.isolation import isolated
from gesturezoo.validation.expected import Expected
from gesturezoo.validation.inputs import Sequences

log = logging.getLogger(__name__)


class Assembly(NamedTuple):
    """A classifier's settings, known to work together."""

    chosen: dict[str, options.Option]
    parts: dict[str, Any]  # what each group's option stands for
    device: torch.device
    seed: int

    def prepare(self, sequences: Sequences, y: Any, subjects: Any, sessions: Any) -> Training:
        if line := options.borrowed(self.chosen):
            log.warning("%s", line)
        return prepare(self.parts["features"], sequences, y, subjects, sessions, self.device)

    def fit(
        self, sequences: Sequences, y: Any, subjects: Any, sessions: Any, windowed: bool, resume: str | Path | None
    ) -> Fitted:
        model, guide, inference = (self.parts[group] for group in ("model", "guide", "inference"))
        with isolated(self.seed, "fit", self.device):
            classes, people, feature_state, examples = self.prepare(sequences, y, subjects, sessions)
            checkpointer = resuming.checkpointer_for(resume, self.chosen, self.seed, examples)
            posterior = inference.fit(model, guide, examples, checkpointer)
        with isolated(self.seed, "recogniser", self.device):
            x = vectors(posterior.inputs(examples.x)) if posterior.adapts else None
            recogniser = None if x is None else SubjectNetwork.fit(x, examples.subject, len(people))
            shapes: dict[str, Any] = {
                "n_features": examples.x.shape[-1],
                "n_classes": len(classes),
                "ragged": isinstance(examples.x, Ragged),
            }
            model_fingerprint = fingerprint(model, name=examples.names[0], **shapes)
        if posterior.adapts and not posterior.uncertain:
            log.info("A point estimate has no BALD score, so suggestions go by the smallest margin.")
        return Fitted(
            options=self.chosen,
            device=self.device,
            classes=classes,
            people=people,
            n_trained=len(people),
            unowned=frozenset(),
            expected=Expected.of(sequences, windowed, len(people)),
            shapes=shapes,
            fingerprint=model_fingerprint,
            model=model,
            features=self.parts["features"],
            feature_state=feature_state,
            posterior=posterior,
            recogniser=recogniser,
        )
