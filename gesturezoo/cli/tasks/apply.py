"""The tasks that use a model file: predict, suggest and personalize."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from gesturezoo.classifier import Classifier
from gesturezoo.cli.job import Job
from gesturezoo.data.errors import DataError
from gesturezoo.data.recordings import UNNAMED, Recordings, fold, listed
from gesturezoo.data.sheets import meanings, write_sheet
from gesturezoo.errors import UsageError

log = logging.getLogger(__name__)


def _identifiers(recordings: Recordings) -> pd.DataFrame:
    columns = {"subject": recordings.subjects, "session": recordings.sessions, "sequence": recordings.names}
    return pd.DataFrame({"id": recordings.ids(), **columns})


def _introduce(recordings: Recordings, classifier: Classifier, unnamed: str = "taken as a new person") -> None:
    """Say who the model takes each subject to be, and refuse another spelling of someone it knows."""
    if not classifier.fitted_.posterior.adapts:
        return
    known = [str(name) for name in classifier.subjects_]
    spellings = {fold(name): name for name in known}
    kinds: dict[str, list[str]] = {}
    for name in dict.fromkeys(recordings.subjects):
        if name == UNNAMED:
            kind = f"Without a name (data.subject gives one), so {unnamed}"
        elif name in known:
            kind = (
                "In the model's training set"
                if known.index(name) < classifier.fitted_.n_trained
                else "Personalized earlier"
            )
        elif fold(name) in spellings:
            raise DataError(f"the model has the subject {spellings[fold(name)]}, not {name}; use that or another name")
        else:
            kind = "New to the model"
        kinds.setdefault(kind, []).append(name)
    for kind, names in kinds.items():
        log.info("%s: %s", kind, listed(names))


def predict(job: Job) -> None:
    classifier, path = job.checkpoint(), job.output("predictions.csv")
    recordings = job.recordings(classifier)
    _introduce(recordings, classifier, unnamed="averaged over the model's subjects")
    probs, uncertainty = classifier.predict_with_uncertainty(recordings)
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
    _introduce(recordings, classifier)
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
    classifier = job.checkpoint()
    recordings = _in_the_models_words(job.labelled(classifier), classifier)
    path = job.model_output({*classifier.fitted_.known_ids(), *recordings.ids()})
    if UNNAMED in set(recordings.subjects):
        raise UsageError("the recordings name no subject: add data.subject=NAME, and use that name again to predict")
    if (trained := np.isin(recordings.ids(), classifier.fitted_.trained_ids)).all():
        raise DataError("the model was trained on all of these labelled sequences, so there is nothing to add")
    if trained.any():
        log.info("Leaving out %d sequences that the model was trained on", trained.sum())
    recordings = recordings.take(~trained)
    _introduce(recordings, classifier)
    for subject in dict.fromkeys(recordings.subjects):
        own = recordings.take(recordings.subjects == subject)
        classifier = classifier.personalize(own, own.labels, subject)
        [index] = classifier.fitted_.indices([subject])
        held = len(classifier.fitted_.labelled[index or 0].y)
        log.info("Personalized %s with %d labels, which makes %d since training", subject, len(own), held)
    classifier.save(path)
    log.info("Wrote %s", path)
