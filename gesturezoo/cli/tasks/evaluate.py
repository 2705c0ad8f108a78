"""task=evaluate."""

import logging
from functools import partial
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode

from gesturezoo.cli.job import Job
from gesturezoo.cli.objective import PREFIX
from gesturezoo.cli.tasks import spotting
from gesturezoo.data.recordings import Recordings, without_copied_subjects
from gesturezoo.data.settings import Several, require
from gesturezoo.data.sheets import write_sheet
from gesturezoo.evaluation import leakage, suspects
from gesturezoo.evaluation.scores import table
from gesturezoo.report import sheet
from gesturezoo.report.evaluation import write_report
from gesturezoo.report.page import as_text
from gesturezoo.report.verdict import Verdict
from gesturezoo.runs import options

log = logging.getLogger(__name__)


def _label_folds(given: Any) -> int:
    """A sweep's jobs would each check the same labels."""
    if given is None:
        return 0 if HydraConfig.get().mode == RunMode.MULTIRUN else 2
    if given != 0:
        require("label_folds, unless it is 0,", given, Several)
    return given


def _write_suspects(job: Job, found: suspects.Suspects, recordings: Recordings) -> sheet.SuspectSheet:
    """Under a name where no label of the user's is lost."""
    given = job.config.inputs().get("labels")
    answers = sheet.answered(given, job.config["data"].get("encoding")) if given else set()
    doubts = sheet.SuspectSheet(found, recordings, answers, sheet.free_name(job.outputs.folder, answers, given))
    path = job.outputs.path(doubts.name, partial(sheet.require_free, answers=answers))
    write_sheet(path, doubts.table())
    job.outputs.path(sheet.seal(path).name).write_bytes(sheet.digest(path))
    return doubts


def _protocol(job: Job, recordings: Recordings, configured: Any) -> Any:
    """One person cannot be held out. So unless a protocol was asked for, they are tested on their later takes."""
    usual = options.packaged("protocol", options.default("protocol"))
    asked = job.config.overridden_groups & {"protocol", "experiment"} or job.config.option("protocol") != usual
    if asked or len(set(without_copied_subjects(recordings).subjects)) > 1:
        return configured
    log.info("The recordings are of one person, so the test is of their later takes (protocol=known_subjects)")
    option = options.packaged("protocol", "known_subjects")
    job.record["config"]["protocol"] = option.given()
    return option.build()


def evaluate(job: Job) -> dict[str, float]:
    if spotting.is_evaluated(job):
        return spotting.evaluate(job)
    classifier, protocol = job.sources.classifier(), job.config.option("protocol").build()
    scores, report = job.outputs.path("scores.csv"), job.outputs.path("report.html")
    folds = _label_folds(job.config["label_folds"])
    recordings, seed, validation = job.sources.labelled(), job.config["seed"], {}
    protocol = _protocol(job, recordings, protocol)
    for caution in leakage.cautions(recordings):
        log.warning("%s", caution)
    if job.validates:
        log.info("Validating, without anything that the test will use")
        validation = protocol.validate(classifier, recordings, seed)
    evaluation = protocol.run(classifier, recordings, seed)
    metrics = evaluation.metrics | evaluation.classifier.metrics_ | {"converged": float(evaluation.converged)}
    verdict = Verdict(evaluation, recordings)
    job.record["by_subject"] = verdict.by_person(evaluation.headline)[["f1", "nll"]].to_dict("index")
    write_sheet(scores, table(evaluation.trials, evaluation.split))
    log.info("\n%s\n\n%s\n", as_text(evaluation.summary), verdict.headline())
    for advice in verdict.what_to_record():
        log.info("%s", advice)
    doubts = _write_suspects(job, suspects.find(classifier, recordings, folds, seed), recordings) if folds else None
    if doubts:
        log.info("%s", doubts.sentence())
    write_report(report, verdict, doubts, metrics, job.record)
    return metrics | {PREFIX + name: value for name, value in validation.items()}
