"""task=convert."""

import logging

from gesturezoo.data import store
from gesturezoo.job import Job

log = logging.getLogger(__name__)


def convert(job: Job) -> None:
    path = job.output("data.h5")
    store.write(path, job.recordings())
    log.info("Wrote %s", path)
