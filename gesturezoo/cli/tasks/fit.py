"""task=fit."""

import logging

from gesturezoo.cli.job import Job

log = logging.getLogger(__name__)


def fit(job: Job) -> dict[str, float]:
    classifier, recordings = job.classifier(), job.labelled()
    path = job.model_output(recordings.ids())
    classifier.fit(recordings).save(path)
    log.info("Wrote %s", path)
    return classifier.fitted_.posterior.metrics()
