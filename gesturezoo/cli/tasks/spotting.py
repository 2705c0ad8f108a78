"""What task=evaluate, fit and personalize do for a spotter."""

import logging
from dataclasses import asdict

from gesturezoo.cli.job import Job
from gesturezoo.cli.objective import PREFIX
from gesturezoo.data.recordings import UNNAMED, Recordings
from gesturezoo.data.sheets import write_sheet
from gesturezoo.errors import UsageError
from gesturezoo.evaluation import leakage
from gesturezoo.modelfile import container, replacing
from gesturezoo.spotting.annotated import with_events
from gesturezoo.spotting.spotter import Spotter

log = logging.getLogger(__name__)


def _is_set(job: Job, *keys: str) -> list[str]:
    return [key for key in job.config.overridden if key.split(".")[0] in keys]


def _require_unset(job: Job, *keys: str) -> None:
    if given := _is_set(job, *keys):
        raise UsageError(f"{given[0]} has no effect on a spotter")


def is_evaluated(job: Job) -> bool:
    if not (chosen := job.config["protocol"]["name"] == "spotting") and (given := _is_set(job, "spotter")):
        raise UsageError(f"{given[0]} has no effect without protocol=spotting")
    return chosen


def is_wanted(job: Job, recordings: Recordings) -> bool:
    """Whether task=fit makes a spotter. Recordings that each have a label of their own make a classifier."""
    classifiable = recordings.labels.all() and len(set(recordings.labels)) > 1 and not job.config["data"].get("events")
    continuous = any(recordings.events or ()) and not classifiable
    return continuous or job.config["protocol"]["name"] == "spotting" or bool(_is_set(job, "spotter"))


def is_checkpoint(job: Job) -> bool:
    return container.kind_of(job.sources.checkpoint_path()) == container.SPOTTER


def checkpoint(job: Job) -> Spotter:
    job.sources.limit_threads()
    return Spotter.load(job.sources.checkpoint_path(), device=job.config["device"], **job.sources.own())


def _unfitted(job: Job) -> Spotter:
    spotter = Spotter(job.sources.classifier(), settings=job.config["spotter"])
    spotter.assemble()
    return spotter


def _with_events(job: Job, recordings: Recordings) -> Recordings:
    idle = job.config["data"].get("idle")
    recordings = with_events(recordings, idle if isinstance(idle, list | None) else [idle])
    if count := sum(not own for own in recordings.events or ()):
        log.info("Taking the %d recordings without an event to hold no gesture", count)
    return recordings


def evaluate(job: Job) -> dict[str, float]:
    from gesturezoo.spotting import report  # slow to import

    _require_unset(job, "label_folds")
    spotter, protocol, seed = _unfitted(job), job.config.option("protocol").build(), job.config["seed"]
    scores, page = job.outputs.path("scores.csv"), job.outputs.path("report.html")
    recordings = _with_events(job, job.sources.recordings())
    for caution in leakage.copied_subjects_caution(recordings):
        log.warning("%s", caution)
    validation = protocol.validate(spotter, recordings, seed) if job.validates else {}
    evaluation = protocol.run(spotter, recordings, seed)
    write_sheet(scores, evaluation.by_subject())
    log.info("\n%s\n", "\n".join(report.verdict(evaluation)))
    report.write_report(page, evaluation, recordings, job.record)
    return evaluation.metrics | {PREFIX + name: value for name, value in validation.items()}


def fit(job: Job, recordings: Recordings) -> dict[str, float]:
    _require_unset(job, "averaging")
    job.outputs.path("model.h5", replacing.Holdings.planned(recordings).require_may_replace)
    spotter = _unfitted(job).fit(_with_events(job, recordings))
    job.save(spotter)
    point = asdict(spotter.operating_point_)
    return {f"expected_{name}": value for name, value in point.items() if name.startswith(("found", "false_alarms"))}


def personalize(job: Job) -> None:
    _require_unset(job, "seed", "averaging", "unlabelled", "new_classes")
    spotter = checkpoint(job)
    job.outputs.path("model.h5")
    recordings = _with_events(job, job.sources.recordings(spotter.classifier_.expects_))
    if UNNAMED in set(recordings.subjects):
        raise UsageError("the recordings name no subject: add data.subject=NAME, and use that name again to spot")
    for subject in dict.fromkeys(recordings.subjects):
        own = recordings.take(recordings.subjects == subject)
        spotter = spotter.personalize(own, own.events, subject)
        log.info("Personalized %s with %d events", subject, sum(map(len, own.events or ())))
    job.save(spotter)
