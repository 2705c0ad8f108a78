"""task=export."""

from gesturezoo.cli.job import Job
from gesturezoo.cli.tasks import spotting
from gesturezoo.errors import UsageError
from gesturezoo.export.file import require_replaceable
from gesturezoo.spotting.spotter import Spotter


def export(job: Job) -> None:
    subject, session = (None if job.config[key] is None else str(job.config[key]) for key in ("subject", "session"))
    if subject is None and session is not None:
        raise UsageError("session has no effect without subject: add subject=NAME")
    model = spotting.checkpoint(job) if spotting.is_checkpoint(job) else job.sources.checkpoint()
    if isinstance(model, Spotter) and "seed" in job.config.overridden:
        raise UsageError("seed has no effect on a fitted spotter")
    model.export(job.outputs.path("model.onnx", require_replaceable), subject, session)
