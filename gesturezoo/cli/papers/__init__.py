"""The experiments of the two papers. Each is a task that leaves scores.csv and figure.png."""

import logging

import pandas as pd
from matplotlib.figure import Figure

from gesturezoo.cli.job import Job
from gesturezoo.data.files import replacing
from gesturezoo.data.sheets import write_sheet
from gesturezoo.report.page import as_text, render

log = logging.getLogger(__name__)


def publish(job: Job, scores: pd.DataFrame, summary: pd.DataFrame, figure: Figure) -> None:
    write_sheet(job.outputs.path("scores.csv"), scores)
    with replacing(job.outputs.path("figure.png")) as temporary:
        temporary.write_bytes(render(figure, "png"))
    log.info("\n%s\n", as_text(summary))
