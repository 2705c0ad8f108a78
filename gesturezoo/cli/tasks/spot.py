"""task=spot."""

import io
import json
import logging
import sys
from typing import Any

import pandas as pd

from gesturezoo.cli.job import Job
from gesturezoo.cli.tasks.predict import introduce
from gesturezoo.cli.tasks.spotting import checkpoint
from gesturezoo.data.sheets import write_sheet
from gesturezoo.errors import UsageError
from gesturezoo.spotting.lines import follow
from gesturezoo.spotting.rule import Event

log = logging.getLogger(__name__)

FIELDS = ("start", "stop", "label", "probability", "decided", "start_seconds", "stop_seconds", "decided_seconds")


def _fields(event: Event, rate: float) -> dict[str, Any]:
    seconds = {f"{name}_seconds": round(getattr(event, name) / rate, 4) for name in ("start", "stop", "decided")}
    return event._asdict() | {"probability": round(event.probability, 4)} | seconds


def spot(job: Job) -> None:
    data = job.config["data"]
    is_bundled = "data" in job.config.overridden and data["name"] != "file"
    if data.get("path") == "-" or not (data.get("path") or is_bundled):
        return _follow(job)
    if job.config["subject"] is not None:
        raise UsageError("subject names the person on standard input; for a file, use data.subject")
    spotter, path = checkpoint(job), job.outputs.path("events.csv")
    recordings, rows = job.sources.recordings(spotter.classifier_.expects_, resampled=False), []
    introduce(recordings, spotter.classifier_)
    rate = recordings.rate or spotter.scorer().grid.rate
    for row, whose in enumerate(zip(recordings.subjects, recordings.sessions, recordings.names, strict=True)):
        rows += [(*whose, *_fields(event, rate).values()) for event in spotter.spot(recordings.take([row]))]
    write_sheet(path, pd.DataFrame(rows, columns=["subject", "session", "sequence", *FIELDS]))
    log.info("Found %d gestures. %s", len(rows), spotter.operating_point_)


def _follow(job: Job) -> None:
    """Standard output carries the events and nothing else."""
    for handler in logging.getLogger().handlers:
        if isinstance(handler, logging.StreamHandler) and handler.stream is sys.stdout:
            handler.setStream(sys.stderr)
    data = job.config["data"]
    given = [key for key in job.config.overridden if key.startswith("data.")]
    if unused := [key for key in given if key not in ("data.path", "data.rate", "data.subject")]:
        raise UsageError(f"{unused[0]} has no effect on standard input, which takes data.rate and subject")
    if sys.stdin.isatty() and data.get("path") != "-":
        raise UsageError("task=spot needs frames: pipe them in, or add data=file data.path=PATH")
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace")
    spotter = checkpoint(job)
    subject = next((str(name) for name in (job.config["subject"], data.get("subject")) if name is not None), None)
    known = subject is not None and spotter.classifier_.knows(subject)
    log.info("Following %s on standard input. %s", subject if known else "a new person", spotter.operating_point_)
    for event, rate in follow(sys.stdin, spotter, subject, data.get("rate")):
        print(json.dumps(_fields(event, rate)), flush=True)
