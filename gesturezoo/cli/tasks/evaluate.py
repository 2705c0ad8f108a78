"""task=evaluate."""

import logging

from gesturezoo.cli.job import Job
from gesturezoo.cli.objective import PREFIX
from gesturezoo.data.sheets import write_sheet
from gesturezoo.evaluation.scores import table
from gesturezoo.report.evaluation import write_report
from gesturezoo.report.page import as_text

log = logging.getLogger(__name__)


def evaluate(job: Job) -> dict[str, float]:
    classifier, protocol = job.sources.classifier(), job.config.option("protocol").build()
    scores, report = job.outputs.path("scores.csv"), job.outputs.path("report.html")
    recordings, seed, validation = job.sources.labelled(), job.config["seed"], {}
    if job.validates:
        log.info("Validating, without anything that the test will use")
        validation = protocol.validate(classifier, recordings, seed)
    evaluation = protocol.run(classifier, recordings, seed)
    metrics = evaluation.metrics | evaluation.classifier.metrics_
    write_sheet(scores, table(evaluation.trials, evaluation.split))
    log.info("\n%s\n", as_text(evaluation.summary))
    log.info("F1 %.3f, NLL %.3f. %s", metrics["f1"], metrics["nll"], evaluation.description)
    write_report(report, evaluation, metrics, recordings, job.record)
    return metrics | {PREFIX + name: value for name, value in validation.items()}
