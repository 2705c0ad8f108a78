"""Test predictions, and their scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from gesturezoo.classifier.estimator import Classifier
from gesturezoo.data.recordings import Recordings
from gesturezoo.inference.calibration.familiarity import UNFAMILIAR

SCORES = ["f1", "accuracy", "nll", "ece"]
BINS = 10
_COLUMNS = ("fold", "repeat", "subject", "setting", "per_class", "labels")
FLOOR = 1e-6  # on the true class's probability, so that one sequence cannot make the NLL infinite


class Predictions(NamedTuple):
    """An entry for each sequence tested."""

    truth: np.ndarray  # labels
    predicted: np.ndarray
    confidence: np.ndarray  # the probability of the predicted label
    given: np.ndarray  # the probability of the true one, which is 0 if training lacked it

    @classmethod
    def of(cls, classifier: Classifier, test: Recordings, subjects: object) -> "Predictions":
        return cls.of_probs(classifier.predict_proba(test, subjects), classifier.classes_, test.labels)

    @classmethod
    def of_probs(cls, probs: np.ndarray, classes: np.ndarray, labels: np.ndarray) -> "Predictions":
        classes = classes.astype(object)
        return cls(labels, classes[probs.argmax(1)], probs.max(1), (probs * (labels[:, None] == classes)).sum(1))

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> "Predictions":
        return Predictions(*(column[rows] for column in self))

    def reliability(self) -> pd.DataFrame:
        """The mean confidence, the accuracy and the count in each occupied bin of confidence."""
        table = pd.DataFrame({"confidence": self.confidence, "accuracy": self.truth == self.predicted})
        bins = table.groupby(np.minimum((self.confidence * BINS).astype(int), BINS - 1))
        return bins.mean().assign(count=bins.size())

    def scores(self) -> dict[str, float]:
        """Macro F1 over the classes in the test, accuracy, negative log likelihood and expected calibration error."""
        bins = self.reliability()
        return {
            "f1": float(f1_score(self.truth, self.predicted, labels=np.unique(self.truth), average="macro")),
            "accuracy": float(np.mean(self.truth == self.predicted)),
            "nll": float(-np.log(np.maximum(self.given, FLOOR)).mean()),
            "ece": float(np.average((bins["confidence"] - bins["accuracy"]).abs(), weights=bins["count"])),
        }


@dataclass(frozen=True)
class Trial:
    """One subject's test under one setting."""

    fold: int
    repeat: int
    subject: str
    setting: str  # how labels were picked, or how the subject was given
    per_class: int | None  # the budget of labels, where there is one
    labels: int  # how many of the subject's labels the model had
    predictions: Predictions
    ids: np.ndarray  # of the sequences tested
    converged: bool = True  # whether the inference behind it has
    familiarity: np.ndarray | None = None


@dataclass(frozen=True)
class Evaluation:
    """What a protocol found."""

    description: str
    split: str
    trials: list[Trial]
    headline: list[Trial]  # those behind `metrics`
    metrics: dict[str, float]
    summary: pd.DataFrame  # scores by setting
    classifier: Classifier  # the last fold's, with its held-out subjects personalized

    @property
    def converged(self) -> bool:
        """In every fold, and for every subject."""
        return all(trial.converged for trial in self.trials)


def rejection(trials: Sequence[Trial]) -> dict[str, float]:
    """How many tests a threshold on familiarity would reject, and how many of the mistakes are among them."""
    rejected = np.concatenate([trial.familiarity for trial in trials]) < UNFAMILIAR
    wrong = np.concatenate([trial.predictions.truth != trial.predictions.predicted for trial in trials])
    return {
        "tested": len(wrong),
        "share_rejected": float(rejected.mean()),
        "mistakes": int(wrong.sum()),
        "mistakes_rejected": int((wrong & rejected).sum()),
        "accuracy_of_the_rest": float(np.mean(~wrong[~rejected])) if not rejected.all() else np.nan,
    }


def table(trials: Sequence[Trial], split: str) -> pd.DataFrame:
    """A row for each trial."""
    rows = []
    for trial in trials:
        row = {name: getattr(trial, name) for name in _COLUMNS}
        rows.append({"split": split, **row, "tested": len(trial.ids), **trial.predictions.scores()})
    return pd.DataFrame(rows).astype({"per_class": "Int64"})
