"""task=suggest."""

import logging
from pathlib import Path

import numpy as np

from gesturezoo.cli.job import Job
from gesturezoo.cli.tasks.people import identifiers, introduce
from gesturezoo.data.recordings import listed
from gesturezoo.data.settings import require_whole
from gesturezoo.data.sheets import write_sheet
from gesturezoo.errors import DataError, UsageError
from gesturezoo.report.suggestions import write_suggestions

log = logging.getLogger(__name__)


def _require_absent(path: Path) -> None:
    if path.exists():
        raise UsageError(f"{path} exists, and may hold your labels; move it, or set hydra.run.dir elsewhere")


def suggest(job: Job) -> None:
    require_whole("n", job.config["n"])
    path = job.outputs.path("suggestions.csv", _require_absent)
    page = job.outputs.path("suggestions.html")
    classifier = job.sources.checkpoint()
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
