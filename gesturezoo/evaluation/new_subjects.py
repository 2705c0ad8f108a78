"""Train without some people, then adapt to each from a growing number of their labels."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import clone

from gesturezoo.classifier.estimator import Classifier
from gesturezoo.data.errors import DataError
from gesturezoo.data.recordings import Recordings, listed, without_copied_subjects
from gesturezoo.data.settings import Count, Fraction, Whole
from gesturezoo.data.splits import Split, divide
from gesturezoo.evaluation.holdout import SubjectFolds, without
from gesturezoo.evaluation.scores import SCORES, Evaluation, Predictions, Trial, rejection, table

log = logging.getLogger(__name__)

HEADLINE = 3  # labels per class behind metrics.json


@dataclass(frozen=True)
class NewSubjects(SubjectFolds):
    split: Split
    repeats: Count
    share: Fraction
    pool_per_class: Count
    labels_per_class: Whole
    picks_per_round: Count | None

    def held_out(self, recordings: Recordings, seed: int) -> dict[int, list[str]]:
        if not (folds := self.deal(recordings.subjects, seed)):
            raise DataError("protocol=new_subjects needs two subjects or more; use protocol=known_subjects")
        return folds

    def run(self, classifier: Classifier, recordings: Recordings, seed: int) -> Evaluation:
        recordings = without_copied_subjects(recordings)
        trials: list[Trial] = []
        everyone = sorted(set(recordings.subjects))
        for fold, subjects in self.held_out(recordings, seed).items():
            divided = []  # before training, so that a split that cannot work costs no time
            for subject in subjects:
                for repeat in range(self.repeats):
                    rng = np.random.default_rng([seed, everyone.index(subject), repeat])
                    rows = np.flatnonzero(recordings.subjects == subject)
                    offered, kept = divide(recordings, rows, self.split, rng, self.share, self.pool_per_class)
                    divided.append((subject, repeat, recordings.take(rng.permutation(offered)), recordings.take(kept)))
            log.info("Fold %d: training without %s", fold, listed(subjects))
            fitted = clone(classifier).fit(without(recordings, np.isin(recordings.subjects, subjects)))
            if lacking := sorted(set(recordings.labels) - set(fitted.classes_)):
                log.warning("No training subject has the classes %s; their tests count as errors", listed(lacking))
            for subject, repeat, pool, test in divided:
                for setting, per_class, labels, adapted in self.adapt(fitted, subject, pool):
                    predictions = Predictions.of(adapted, test, subject)
                    ids, converged = test.ids(), adapted.converged_
                    trial = Trial(fold, repeat, subject, setting, per_class, labels, predictions, ids, converged)
                    if adapted.generative_ and (not per_class or self.is_headline(trial, adapted)):
                        trial = replace(trial, familiarity=adapted.familiarity(test, subject))
                    trials.append(trial)
                if repeat == self.repeats - 1:
                    fitted = adapted  # which changes nothing for the next subject, and gives the report everyone's γ
        return self.evaluation(trials, fitted)

    def validate(self, classifier: Classifier, recordings: Recordings, seed: int) -> dict[str, float]:
        """The metrics of the same protocol among the subjects whom `run` never tests."""
        recordings = without_copied_subjects(recordings)
        tested = [subject for subjects in self.held_out(recordings, seed).values() for subject in subjects]
        rest = without(recordings, np.isin(recordings.subjects, tested))
        if len(set(rest.subjects)) < 2:
            raise DataError(
                "a sweeper's objective needs two subjects or more who are not tested; set protocol.fold to fewer folds"
            )
        return replace(self, fold=0).run(classifier, rest, seed).metrics

    def adapt(self, fitted: Classifier, subject: str, pool: Recordings) -> Iterator[tuple[str, int, int, Classifier]]:
        """The setting, the budget per class, the number of labels and the classifier, at each budget."""
        yield "none", 0, 0, fitted
        if not fitted.adapts_:
            return
        if fitted.generative_:
            yield "unlabelled", 0, 0, fitted.personalize(pool, None, subject)
        pool = pool.take(np.isin(pool.labels, fitted.classes_))
        budgets = {k: min(k * len(fitted.classes_), len(pool)) for k in range(1, self.labels_per_class + 1)}
        for per_class, budget in budgets.items():
            first = pool.take(np.arange(budget))  # the pool is shuffled
            yield "random", per_class, budget, fitted.personalize(first, first.labels, subject)
        adapted, left = fitted, list(range(len(pool)))
        for per_class, budget in budgets.items():
            while (wanted := budget - len(pool) + len(left)) > 0:
                n = min(wanted, self.picks_per_round or wanted)
                if not (picks := [left[i] for i in adapted.suggest(pool.take(left), n, subject)]):
                    break  # only copies of labelled sequences are left
                adapted = adapted.personalize(pool.take(picks), pool.labels[picks], subject)
                left = [row for row in left if row not in picks]
            yield "active", per_class, len(pool) - len(left), adapted

    def is_headline(self, trial: Trial, classifier: Classifier) -> bool:
        most = min(HEADLINE, self.labels_per_class) if classifier.adapts_ else 0
        return trial.per_class == most and trial.setting in ("none", "active")

    def evaluation(self, trials: list[Trial], classifier: Classifier) -> Evaluation:
        headline = [trial for trial in trials if self.is_headline(trial, classifier)]
        most = headline[0].per_class
        scores = table(trials, self.split)
        summary = scores.groupby(["split", "per_class", "setting"], as_index=False)[["labels", *SCORES]].mean()
        summary["labels"] = summary["labels"].round().astype(int)
        metrics = table(headline, self.split)[SCORES].mean().to_dict()
        for setting, f1 in scores[scores["per_class"] == 0].groupby("setting")["f1"]:
            metrics["f1_no_labels" if setting == "none" else f"f1_{setting}"] = float(f1.mean())
        if classifier.generative_:
            metrics["unfamiliar"] = rejection(headline)["share_rejected"]
        labels = np.mean([trial.labels for trial in headline])
        labelled = f"{labels:.3g} labels each, picked actively on a budget of {most} per class" if most else "no labels"
        people = len({trial.subject for trial in trials})
        whom = f"Mean over {people} held-out subjects" if people > 1 else "One held-out subject"
        description = f"{whom}, with {labelled}; split: {self.split}."
        return Evaluation(description, self.split, trials, headline, metrics, summary, classifier)
