"""task=fit, personalize, forget and export, which each write a model."""

import logging
from dataclasses import replace

import numpy as np

from gesturezoo.classifier.estimator import Classifier
from gesturezoo.classifier.placement import of_subject
from gesturezoo.cli.job import Job
from gesturezoo.cli.sources import labelled, require_cut
from gesturezoo.cli.tasks import spotting
from gesturezoo.cli.tasks.predict import introduce
from gesturezoo.data.recordings import UNNAMED, Recordings, listed
from gesturezoo.data.settings import require
from gesturezoo.data.sheets import meanings
from gesturezoo.errors import DataError, UsageError
from gesturezoo.modelfile.replacing import Holdings
from gesturezoo.spotting.spotter import Spotter

log = logging.getLogger(__name__)


def fit(job: Job) -> dict[str, float]:
    classifier, recordings = job.sources.classifier(), job.sources.recordings()
    if spotting.is_wanted(job, recordings):
        return spotting.fit(job, recordings)
    recordings = labelled(require_cut(recordings))
    job.outputs.path("model.h5", Holdings.planned(recordings).require_may_replace)
    job.save(classifier.fit(recordings))
    return classifier.metrics_


def _respelled(recordings: Recordings, classes: list[str]) -> Recordings:
    """Spell each label as the model does: a spreadsheet may have made 7 of 007."""
    written = set(recordings.labels)
    meant = {label: [label] if label in ("", *classes) else meanings(label, classes) for label in written}
    for subject, name, label in zip(recordings.subjects, recordings.names, recordings.labels, strict=True):
        if len(meant[label]) != 1:
            raise DataError(
                f"sequence {name} of subject {subject} has the unknown label {label!r}; the model has "
                f"{listed(classes)}, and new_classes adds to them"
            )
    return replace(recordings, labels=np.array([meant[label][0] for label in recordings.labels], dtype=object))


def _with_classes(classifier: Classifier, recordings: Recordings, new: list[str]) -> Classifier:
    """Add each new class from the first subject who has it. Other subjects' examples come with their other labels."""
    for label in new:
        if not (own := recordings.labels == label).any():
            raise DataError(f"no sequence has the label {label!r}, which new_classes names")
        subject = recordings.subjects[own][0]
        classifier = classifier.add_class(recordings.take(own & (recordings.subjects == subject)), label, subject)
        log.info("Added the class %s", label)
    return classifier


def personalize(job: Job) -> None:
    if spotting.is_checkpoint(job):
        return spotting.personalize(job)
    before, new = job.sources.checkpoint(), job.config["new_classes"]
    new = [str(label) for label in (new if isinstance(new, list) else [new])]
    require("unlabelled", job.config["unlabelled"], bool)
    job.outputs.path("model.h5")
    recordings = _respelled(job.sources.sequences(before, new), [*map(str, before.classes_), *new])
    takes_unlabelled = before.generative_ or before.fitted_.invariant is not None  # which show a placement
    if not (job.config["unlabelled"] and takes_unlabelled):
        if not takes_unlabelled and not recordings.labels.any():
            raise UsageError(
                f"no sequence has a label, and model={before.model['name']} cannot learn without: fill in the label "
                "column, or pass labels=suggestions.csv"
            )
        recordings = labelled(recordings)
    if UNNAMED in set(recordings.subjects):
        raise UsageError("the recordings name no subject: add data.subject=NAME, and use that name again to predict")
    if (trained := before.trained_on(recordings)).all():
        raise DataError("the model was trained on all of these sequences, so there is nothing to add")
    classifier = _with_classes(before, recordings, new)
    for subject in dict.fromkeys(recordings.subjects[~trained]):
        own = recordings.take(recordings.subjects == subject)
        classifier = classifier.personalize(own, own.labels, subject)
        labels, held = own.labels != "", {str(name): y for name, y in classifier.labelled_.items()}[subject]
        more = f" and {np.sum(~labels)} sequences without" * (not labels.all())
        message = "Personalized %s with %d labels%s, which makes %d since training"
        log.info(message, subject, labels.sum(), more, len(held))
        for found, sessions in of_subject(classifier.fitted_, subject).items():
            log.info("Placement%s: %s", f" in {listed(sessions, 3)}" if any(sessions) else "", found)
        if (doubted := classifier.doubted(own)).any():
            log.warning("Look again at the labels of %s", listed(map(str, own.names[doubted])))
    introduce(recordings, before)
    job.save(classifier)


def forget(job: Job) -> None:
    if job.config["subject"] is None:
        raise UsageError("subject is not set: add subject=NAME")
    before = spotting.checkpoint(job) if spotting.is_checkpoint(job) else job.sources.checkpoint()
    job.save(before.forget(str(job.config["subject"])))
    log.info("Removed %s. The checkpoint still has them: delete it once you have the new file", job.config["subject"])


def export(job: Job) -> None:
    from gesturezoo.export.file import require_replaceable  # which needs an extra

    subject, session = (None if job.config[key] is None else str(job.config[key]) for key in ("subject", "session"))
    if subject is None and session is not None:
        raise UsageError("session has no effect without subject: add subject=NAME")
    model = spotting.checkpoint(job) if spotting.is_checkpoint(job) else job.sources.checkpoint()
    for key in {"seed", "class_rates"} & job.config.overridden_groups if isinstance(model, Spotter) else ():
        raise UsageError(f"{key} has no effect on a fitted spotter")
    model.export(job.outputs.path("model.onnx", require_replaceable), subject, session)
