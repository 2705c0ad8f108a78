"""task=predict and task=suggest, which apply a model file to recordings and write a sheet."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from gesturezoo.classifier.read_only import ReadOnlyClassifier
from gesturezoo.cli.job import Job
from gesturezoo.data.recordings import UNNAMED, Recordings, listed
from gesturezoo.data.settings import Count, require
from gesturezoo.data.sheets import write_sheet
from gesturezoo.errors import DataError, UsageError
from gesturezoo.inference.calibration.familiarity import UNFAMILIAR

log = logging.getLogger(__name__)


def identifiers(recordings: Recordings) -> pd.DataFrame:
    columns = {"subject": recordings.subjects, "session": recordings.sessions, "sequence": recordings.names}
    return pd.DataFrame({"id": recordings.ids(), **columns})


def introduce(recordings: Recordings, classifier: ReadOnlyClassifier, unnamed: str = "taken as a new person") -> None:
    """Say who the model takes each subject to be."""
    if not classifier.adapts_:
        return
    kind = dict.fromkeys(map(str, classifier.subjects_), "Personalized earlier")
    kind |= dict.fromkeys(map(str, classifier.trained_subjects_), "In the model's training set")
    kind[UNNAMED] = f"Without a name (data.subject gives one), so {unnamed}"
    kinds: dict[str, list[str]] = {}
    for name in dict.fromkeys(recordings.subjects):
        kinds.setdefault(kind.get(name, "New to the model"), []).append(name)
    for words, names in kinds.items():
        log.info("%s: %s", words, listed(names))


def predict(job: Job) -> None:
    classifier, path = job.sources.checkpoint_as(ReadOnlyClassifier), job.outputs.path("predictions.csv")
    recordings = job.sources.sequences(classifier)
    query = classifier.query(recordings)
    probs, uncertainty = query.prediction()
    introduce(recordings, classifier, unnamed="averaged over the model's subjects")
    classes = classifier.classes_.astype(str)
    sheet = identifiers(recordings).assign(
        prediction=classes[probs.argmax(1)],
        **{f"p_{label}": column for label, column in zip(classes, probs.T, strict=True)},
        epistemic=uncertainty.epistemic,
        aleatoric=uncertainty.aleatoric,
    )
    if classifier.generative_:
        sheet["familiarity"] = query.familiarity()
        strange = (sheet["familiarity"] < UNFAMILIAR).mean()
        log.info(f"{strange:.0%} have a familiarity below {UNFAMILIAR}; of real gestures, about {UNFAMILIAR:.0%} do")
    write_sheet(path, sheet)


def _require_absent(path: Path) -> None:
    if path.exists():
        raise UsageError(f"{path} exists, and may hold your labels; move it, or set hydra.run.dir elsewhere")


def suggest(job: Job) -> None:
    from gesturezoo.report.sketches import write_suggestions  # slow to import

    require("n", job.config["n"], Count)
    path = job.outputs.path("suggestions.csv", _require_absent)
    page = job.outputs.path("suggestions.html")
    classifier = job.sources.checkpoint_as(ReadOnlyClassifier)
    recordings, picks = job.sources.sequences(classifier), []
    for subject in dict.fromkeys(recordings.subjects):
        pool = np.flatnonzero((recordings.subjects == subject) & (recordings.labels == ""))
        picks.append(pool[classifier.suggest(recordings.take(pool), job.config["n"], subject)])
    introduce(recordings, classifier)
    if not len(chosen := recordings.take(np.concatenate(picks))):
        raise DataError("nothing is left to suggest: every sequence has a label, in the recordings or in the model")
    write_sheet(path, identifiers(chosen).assign(file=chosen.files, label=""))
    write_suggestions(page, chosen, [*map(str, classifier.classes_)])
    log.info("Picked %d sequences, by %s. suggestions.html plots them", len(chosen), classifier.rule_)
    labels = listed(map(str, classifier.classes_), 99)
    log.info("Fill in the label column of suggestions.csv, and pass it as labels=. The labels: %s", labels)
