"""Train on part of everyone's recordings, and test on the rest."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from gesturezoo.classifier.estimator import Classifier
from gesturezoo.data.errors import DataError
from gesturezoo.data.recordings import Recordings, without_copied_subjects
from gesturezoo.data.settings import Count, Fraction, Settings
from gesturezoo.data.splits import Split, divide
from gesturezoo.errors import UsageError
from gesturezoo.evaluation.holdout import chosen_folds, without
from gesturezoo.evaluation.scores import SCORES, Evaluation, Predictions, Trial

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class KnownSubjects(Settings):
    group = "protocol"

    split: Split
    folds: Count
    fold: Any
    share: Fraction
    unknown: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        if chosen_folds(self.fold, self.folds) != [0] and self.split == "earlier":
            raise UsageError("protocol=known_subjects has one fold under protocol.split=earlier; use random or session")

    def divide(self, recordings: Recordings, seed: int, fold: int) -> tuple[Recordings, Recordings]:
        rng = np.random.default_rng([seed, fold])
        by_subject = [np.flatnonzero(recordings.subjects == subject) for subject in sorted(set(recordings.subjects))]
        parts = [divide(recordings, rows, self.split, rng, self.share) for rows in by_subject]
        offered, kept = (np.concatenate(rows) for rows in zip(*parts, strict=True))
        train, test = without(recordings, kept, among=offered), recordings.take(kept)
        if not len(train):
            how = "use new_subjects" if len(by_subject) > 1 else "record each gesture a few times, or use task=fit"
            raise DataError(f"protocol=known_subjects needs two sequences of a class from one subject; {how}")
        return train, test

    def validate(self, classifier: Classifier, recordings: Recordings, seed: int) -> dict[str, float]:
        """The metrics of the same protocol within the sequences that `run` never tests."""
        recordings = without_copied_subjects(recordings)
        train, *others = (self.divide(recordings, seed, fold)[0] for fold in chosen_folds(self.fold, self.folds))
        for other in others:
            train = train.take(np.isin(train.ids(), other.ids()))
        return replace(self, fold=0).run(classifier, train, seed).metrics

    def run(self, classifier: Classifier, recordings: Recordings, seed: int) -> Evaluation:
        recordings = without_copied_subjects(recordings)
        trials, pooled = [], []
        for fold in chosen_folds(self.fold, self.folds):
            train, test = self.divide(recordings, seed, fold)
            log.info("Fold %d: training on %d sequences and testing on %d", fold, len(train), len(test))
            fitted = clone(classifier).fit(train)
            settings = {"known": Predictions.of(fitted, test, test.subjects)}
            if self.unknown and fitted.adapts_:
                for averaging in ("nbma", "wbma"):
                    settings[averaging] = Predictions.of(fitted.set_params(averaging=averaging), test, None)
            for setting, predictions in settings.items():
                pooled.append({"split": self.split, "setting": setting, "fold": fold} | predictions.scores())
                for subject in sorted(set(test.subjects)):
                    own, labels = test.subjects == subject, int(np.sum(train.subjects == subject))
                    tested, ids = predictions.take(own), test.ids()[own]
                    trials.append(Trial(fold, 0, subject, setting, None, labels, tested, ids, fitted.converged_))
        summary = pd.DataFrame(pooled)
        metrics = summary.loc[summary["setting"] == "known", SCORES].mean().to_dict()
        for setting, rows in summary[summary["setting"] != "known"].groupby("setting"):
            metrics[f"f1_{setting}"] = float(rows["f1"].mean())
        headline = [trial for trial in trials if trial.setting == "known"]
        description = f"Over the test sequences of all subjects together, each subject known; split: {self.split}."
        return Evaluation(description, self.split, trials, headline, metrics, summary, fitted)
