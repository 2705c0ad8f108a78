"""task=convert."""

from gesturezoo.cli.job import Job
from gesturezoo.data import store


def convert(job: Job) -> None:
    store.write(job.outputs.path("data.h5"), job.sources.recordings())
