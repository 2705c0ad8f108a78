"""The tasks that use a model file: predict, suggest and personalize."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from gesturezoo.classifier import Classifier
from gesturezoo.data.errors import DataError
from gesturezoo.data.recordings import UNNAMED, Recordings, listed
from gesturezoo.data.sheets import meanings, write_sheet
from gesturezoo.errors import UsageError
from gesturezoo.job import Job

log = logging.getLogger(__name__)


def _identifiers(recordings: Recordings) -> pd.DataFrame:
    columns = {"subject": recordings.subjects, "session": recordings.sessions, "sequence": recordings.names}
    return pd.DataFrame({"id": recordings.ids(), **columns})


def predict(job: Job) -> None:
    classifier, path = job.checkpoint(), job.output("predictions.csv")
    recordings = job.recordings(classifier)
    known = set(map(str, classifier.subjects_))
    subjects = [None if name == UNNAMED and name not in known else name for name in recordings.subjects]
    if classifier.fitted_.posterior.adapts:
        if fresh := sorted({name for name in subjects if name is not None} - known):
            log.info("Not in the model, so predicted as new people without labels: %s", listed(fresh))
        if None in subjects:
            log.info("No subject is named, so predictions average over the model's subjects; data.subject names one")
    probs, uncertainty = classifier.predict_with_uncertainty(recordings, subjects)
    classes = classifier.classes_.astype(str)
    sheet = _identifiers(recordings).assign(
        prediction=classes[probs.argmax(1)],
        **{f"p_{label}": column for label, column in zip(classes, probs.T, strict=True)},
        epistemic=uncertainty.epistemic,
        aleatoric=uncertainty.aleatoric,
    )
    write_sheet(path, sheet)
    log.info("Wrote %s", path)


def suggest(job: Job) -> None:
    n, path = job.config["n"], job.output("suggestions.csv")
    if type(n) is not int or n < 1:
        raise UsageError(f"n must be a positive whole number, not {n!r}")
    if path.exists():
        raise UsageError(f"{path} exists, and may hold your labels; move it, or set hydra.run.dir elsewhere")
    classifier = job.checkpoint()
    if not classifier.fitted_.posterior.uncertain:
        log.info("A point estimate has no BALD score, so suggestions go by the smallest margin.")
    recordings = job.recordings(classifier)
    sheets = []
    for subject in dict.fromkeys(recordings.subjects):
        pool = recordings.take((recordings.subjects == subject) & (recordings.labels == ""))
        sheets.append(_identifiers(pool.take(classifier.suggest(pool, n, subject))))
    sheet = pd.concat(sheets).assign(label="")
    if sheet.empty:
        raise DataError("nothing is left to suggest: every sequence has a label, in the recordings or in the model")
    write_sheet(path, sheet)
    log.info("Wrote %d suggestions to %s", len(sheet), path)
    log.info(
        "Fill in its label column, and pass it as labels=. The labels: %s", listed(map(str, classifier.classes_), 99)
    )


def _in_the_models_words(recordings: Recordings, classifier: Classifier) -> Recordings:
    """Spell each label as the model does: a spreadsheet may have made 7 of 007."""
    classes = [str(label) for label in classifier.classes_]
    meant = {label: [label] if label in classes else meanings(label, classes) for label in set(recordings.labels)}
    for subject, name, label in zip(recordings.subjects, recordings.names, recordings.labels, strict=True):
        if len(meant[label]) != 1:
            raise DataError(
                f"sequence {name} of subject {subject} has the unknown label {label!r}; the model has {listed(classes)}"
            )
    return replace(recordings, labels=np.array([meant[label][0] for label in recordings.labels], dtype=object))


def personalize(job: Job) -> None:
    classifier, path = job.checkpoint(), job.output("model.h5")
    recordings = _in_the_models_words(job.labelled(classifier), classifier)
    if UNNAMED in set(recordings.subjects) and job.config["data"].get("subject") is None:
        raise UsageError("the recordings name no subject: add data.subject=NAME, and use that name again to predict")
    if (trained := np.isin(recordings.ids(), classifier.fitted_.trained_ids)).all():
        raise DataError("the model was trained on all of these labelled sequences, so there is nothing to add")
    if trained.any():
        log.info("Leaving out %d sequences that the model was trained on", trained.sum())
    for subject in dict.fromkeys(recordings.subjects[~trained]):
        own = recordings.take((recordings.subjects == subject) & ~trained)
        classifier = classifier.personalize(own, own.labels, subject)
        log.info("Personalized %s with %d labels", subject, len(own))
    classifier.save(path)
    log.info("Wrote %s", path)
