"""task=fit."""

from gesturezoo.cli.job import Job
from gesturezoo.cli.sources import labelled, require_cut
from gesturezoo.cli.tasks import spotting
from gesturezoo.modelfile.replacing import Holdings


def fit(job: Job) -> dict[str, float]:
    classifier, recordings = job.sources.classifier(), job.sources.recordings()
    if spotting.is_wanted(job, recordings):
        return spotting.fit(job, recordings)
    recordings = labelled(require_cut(recordings))
    job.outputs.path("model.h5", Holdings.planned(recordings).require_may_replace)
    job.save(classifier.fit(recordings))
    return classifier.metrics_
