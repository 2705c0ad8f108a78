"""The report of task=evaluate. What it shows follows from what the posterior recorded, not from the model's name."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gesturezoo.classifier.estimator import Classifier
from gesturezoo.classifier.placement import of_subject
from gesturezoo.data.recordings import Recordings, listed
from gesturezoo.errors import UsageError
from gesturezoo.evaluation.scores import SCORES, Evaluation, Predictions, Trial, rejection, table
from gesturezoo.inference.calibration.familiarity import UNFAMILIAR
from gesturezoo.report import figures, mistakes
from gesturezoo.report.page import Section, write_run_page
from gesturezoo.report.sheet import SuspectSheet
from gesturezoo.report.verdict import Verdict

DECODED_CLASSES, DECODED_EACH = 12, 3


def _scores(evaluation: Evaluation, metrics: dict[str, float]) -> Iterator[Section]:
    yield Section("Scores", evaluation.description, tables=[pd.DataFrame([metrics])])
    scores = table(evaluation.trials, evaluation.split)
    if (scores["setting"] == "active").any():
        rule = evaluation.classifier.rule_
        lead = "k per class is k × classes picks, made without seeing labels. Bars are standard errors over subjects."
        curves = figures.learning_curves(scores, f"active ({rule})")
        yield Section("Scores by labels", lead, [curves], [evaluation.summary])
    elif len(evaluation.summary) > 1:
        lead = "NBMA and WBMA are not told the subject." if (scores["setting"] == "nbma").any() else ""
        yield Section("Scores by setting", lead, tables=[evaluation.summary])
    each = table(evaluation.headline, evaluation.split).groupby(["split", "subject"], as_index=False)
    means = each[["labels", "tested", *SCORES]].mean().astype({"labels": int, "tested": int})
    yield Section("Scores by subject", "As in the first table.", tables=[means])
    together = Predictions.joined([trial.predictions for trial in evaluation.headline])
    lead = "The same tests together. A calibrated model lies on the diagonal; numbers count sequences."
    yield Section("Confusion and reliability", lead, [figures.confusion(together), figures.reliability(together)])


def _familiarity(evaluation: Evaluation) -> Iterator[Section]:
    measured: dict[str, list[Trial]] = {}
    for trial in evaluation.trials:
        if trial.familiarity is not None:
            measured.setdefault(trial.setting, []).append(trial)
    if measured:
        lead = (
            f"Rejecting a familiarity below {UNFAMILIAR} keeps out movements that the model has never seen. Every test "
            f"here is a real gesture, so about {UNFAMILIAR:.0%} should be rejected; many more means that these people "
            "are unlike those in training."
        )
        rows = [{"setting": setting} | rejection(trials) for setting, trials in measured.items()]
        yield Section("Familiarity", lead, tables=[pd.DataFrame(rows).rename(columns=figures.title)])


def _placements(classifier: Classifier) -> Iterator[Section]:
    rows = [
        {"subject": str(subject), "trained": subject in classifier.trained_subjects_}
        | {"sessions": listed(sessions, 3), "placement": found}
        for subject in classifier.subjects_
        for found, sessions in of_subject(classifier.fitted_, subject).items()
    ]
    if rows:
        lead = "How each session's sensor was placed, beside the commonest placement in training. Of the last fold."
        yield Section("Placements", lead, tables=[pd.DataFrame(rows)])


def _inference(classifier: Classifier, recordings: Recordings) -> Iterator[Section]:
    recorded = classifier.diagnostics()
    groups: dict[str, dict[str, np.ndarray]] = {}
    for name, values in recorded.items():
        if values.ndim and values.size:
            group, _, rest = name.rpartition("/")
            groups.setdefault(group, {})[rest] = values
    scales = groups.pop("subject", {})
    for group, series in groups.items():
        elbo = (
            "The ELBO is the log likelihood less the KL, which training weights by kl_weight. "
            if "elbo" in series
            else ""
        )
        lead = f"{elbo}Of the last fold."
        yield Section(f"{group.capitalize()}s" if group else "Inference", lead, [figures.traces(series)])
    if scales:
        n_trained = len(classifier.trained_subjects_)
        plots = [figures.by_subject(name, classifier.subjects_, values, n_trained) for name, values in scales.items()]
        yield Section("Subjects", "How far each lies from the shared model, by posterior mean.", plots)
    by_class = [np.flatnonzero(recordings.labels == label) for label in np.unique(recordings.labels)[:DECODED_CLASSES]]
    spaced = [rows[np.linspace(0, len(rows) - 1, DECODED_EACH).astype(int)] for rows in by_class]
    examples = recordings.take(np.concatenate(spaced))
    try:
        paths = classifier.decode(examples)
    except UsageError:  # it has no states
        return
    titles = [f"{label}, {subject}" for label, subject in zip(examples.labels, examples.subjects, strict=True)]
    plot = figures.states(examples.sequences, paths, titles)
    yield Section("Hidden states", "Three sequences of each class, coloured by state.", [plot])


def write_report(
    path: Path, verdict: Verdict, doubts: SuspectSheet | None, metrics: dict[str, float], record: dict[str, Any]
) -> None:
    evaluation, recordings = verdict.evaluation, verdict.recordings
    checked = doubts.sentence() if doubts else "The labels were not checked for mistakes; label_folds=2 does that."
    sections = [
        Section("Verdict", "", points=[*verdict.sentences(), checked]),
        *_scores(evaluation, metrics),
        *_familiarity(evaluation),
        *mistakes.mistakes(mistakes.tests(evaluation, recordings), recordings),
        *([mistakes.doubtful(doubts)] if doubts else []),
        *_placements(evaluation.classifier),
        *_inference(evaluation.classifier, recordings),
    ]
    write_run_page(path, sections, recordings, record)
