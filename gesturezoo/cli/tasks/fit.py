"""task=fit."""

from functools import partial

from gesturezoo.cli.job import Job
from gesturezoo.cli.sources import labelled, require_cut
from gesturezoo.cli.tasks import spotting
from gesturezoo.modelfile.replacing import require_nothing_lost


def fit(job: Job) -> dict[str, float]:
    classifier, recordings = job.sources.classifier(), job.sources.recordings()
    if spotting.is_wanted(job, recordings):
        return spotting.fit(job, recordings)
    recordings = labelled(require_cut(recordings))
    path = job.outputs.path("model.h5", partial(require_nothing_lost, fitted=None, kept=frozenset(recordings.ids())))
    classifier.fit(recordings).save(path)
    return classifier.metrics_
