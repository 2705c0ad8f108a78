"""`run.json`, which says what made the outputs beside it."""

import json
import platform
from pathlib import Path
from typing import Any

from gesturezoo.cli.outputs import write_json
from gesturezoo.data.files import locked
from gesturezoo.errors import UsageError
from gesturezoo.runs.provenance import versions

RECORD = "run.json"
ATTEMPT = ".attempt.json"  # of a sweep's job that has not finished, where an earlier one's outputs still stand


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text(encoding="utf-8")))
    except (ValueError, TypeError) as error:
        raise UsageError(f"{path} is damaged: {error}") from error


def latest(folder: Path) -> dict[str, Any]:
    """The record of the last job that began in a folder."""
    return read_json(folder / (ATTEMPT if (folder / ATTEMPT).exists() else RECORD))


def finished(folder: Path) -> dict[str, Any]:
    """The record of the job whose outputs are in a folder, or nothing."""
    try:
        record = read_json(folder / RECORD)
    except (UsageError, FileNotFoundError):
        return {}
    return record if record.get("status") == "finished" else {}


def initial(task: str, hydra: Any) -> dict[str, Any]:
    """The record of a job that has just begun."""
    return {
        "task": task,
        "began": hydra.callbacks.sweep.began,
        "overrides": [override.removeprefix("++") for override in hydra.overrides.task],
        "versions": {"python": platform.python_version()} | versions(),
        "status": "unfinished",
    }


def write_unfinished(folder: Path, record: dict[str, Any], in_sweep: bool) -> None:
    """Write the record of a job that has not finished. That of one whose outputs are there stands."""
    with locked(folder):
        if not finished(folder):
            write_json(folder / RECORD, record)
        elif in_sweep:
            write_json(folder / ATTEMPT, record)
