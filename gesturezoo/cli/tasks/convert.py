"""task=convert."""

import logging

from gesturezoo.cli.job import Job
from gesturezoo.data import store

log = logging.getLogger(__name__)


def convert(job: Job) -> None:
    path = job.output("data.h5")
    store.write(path, job.recordings())
    log.info("Wrote %s", path)
