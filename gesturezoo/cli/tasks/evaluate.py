"""task=evaluate."""

import logging

from gesturezoo.cli.job import Job
from gesturezoo.data.sheets import write_sheet
from gesturezoo.evaluation.scores import table
from gesturezoo.report.evaluation import write_report
from gesturezoo.report.page import as_text

log = logging.getLogger(__name__)


def evaluate(job: Job) -> dict[str, float]:
    classifier, protocol = job.classifier(), job.option("protocol").build()
    scores, report = job.output("scores.csv"), job.output("report.html")
    recordings = job.labelled()
    evaluation = protocol.run(classifier, recordings, job.config["seed"])
    metrics = evaluation.metrics | evaluation.classifier.fitted_.posterior.metrics()
    write_sheet(scores, table(evaluation.trials, evaluation.split))
    log.info("\n%s\n", as_text(evaluation.summary))
    log.info("F1 %.3f, NLL %.3f. %s", metrics["f1"], metrics["nll"], evaluation.description)
    write_report(report, evaluation, metrics, recordings, job.record)
    log.info("Wrote %s", report)
    return metrics
