"""task=fit."""

import logging

from gesturezoo.job import Job

log = logging.getLogger(__name__)


def fit(job: Job) -> dict[str, float]:
    classifier, path = job.classifier(), job.output("model.h5")
    classifier.fit(job.labelled()).save(path)
    log.info("Wrote %s", path)
    return classifier.fitted_.posterior.metrics()
