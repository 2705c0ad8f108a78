"""task=diagnose."""

import logging
from typing import Any

from gesturezoo.cli.job import Job
from gesturezoo.data.sheets import write_sheet
from gesturezoo.diagnosis import run
from gesturezoo.report.diagnosis import sections, shown
from gesturezoo.report.page import as_text, write_run_page

log = logging.getLogger(__name__)


def diagnose(job: Job, **settings: Any) -> None:
    table, sites, page = (job.outputs.path(name) for name in ("diagnosis.csv", "sites.csv", "diagnosis.html"))
    classifier, recordings = job.sources.classifier(), job.sources.labelled()
    found = run.diagnose(classifier, recordings, **settings)
    write_sheet(table, found.table)
    write_sheet(sites, found.by_quantity)
    write_run_page(page, [*sections(found)], recordings, job.record)
    log.info("\n%s\n\n%s\n", as_text(shown(found.table)), "\n".join(found.sentences()))
