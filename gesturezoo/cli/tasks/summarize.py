"""task=summarize: one table and plot for a sweep, whether or not it has finished."""

import json
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from gesturezoo.cli.job import Job
from gesturezoo.cli.outputs import publishing
from gesturezoo.cli.record import latest, read_json
from gesturezoo.data.files import located
from gesturezoo.data.recordings import natural
from gesturezoo.data.sheets import write_sheet
from gesturezoo.errors import UsageError
from gesturezoo.report.page import Section, as_text, write_page
from gesturezoo.report.sweep import SweepSummary

REPLICATES = ("seed", "protocol.fold")  # what the spread is taken over

Jobs = dict[Path, dict[str, Any]]  # the record in each job's folder


def _flat(config: dict[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in config.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": str(value)}
    return flat


def _settings(records: list[dict[str, Any]]) -> pd.DataFrame:
    """Each job's value of every key that some job overrides, whether it overrides it too or leaves the default."""
    given = [dict(override.lstrip("+~").partition("=")[::2] for override in job["overrides"]) for job in records]
    keys = dict.fromkeys(key for own in given for key in own)
    rows = []
    for job, own in zip(records, given, strict=True):
        config = _flat(job.get("config", {}))
        row = {key: config.get(key) or own.get(key) or config.get(f"{key}.name", "") for key in keys}
        has_protocol = "protocol" in config.get("task.uses", "")
        rows.append(row | {"split": config.get("protocol.split", "") if has_protocol else ""})
    return pd.DataFrame(rows).drop(columns="protocol.split", errors="ignore")


def _jobs(folder: Path, began: str | None) -> Jobs:
    """A job that a later sweep ran again counts once."""
    paths = sorted(folder.rglob("run.json"), key=lambda path: natural(str(path)))
    jobs = {path.parent: job for path in paths if "began" in (job := latest(path.parent))}
    jobs = {place: job for place, job in jobs.items() if job["task"] != "summarize" and began in (None, job["began"])}
    if not jobs:
        raise UsageError(f"{folder} holds no runs; pass a sweep's folder as runs=")
    by_age = sorted(jobs, key=lambda place: jobs[place]["began"])
    newest = {json.dumps(jobs[place].get("config", str(place)), sort_keys=True): place for place in by_age}
    return {place: job for place, job in jobs.items() if place in newest.values()}


def _listed(folder: Path, jobs: Jobs) -> list[str]:
    return [
        f"{place.relative_to(folder)} ({' '.join(job['overrides'])}): {job.get('error', 'unfinished')}"
        for place, job in jobs.items()
    ]


def _metrics(jobs: Jobs) -> pd.DataFrame:
    """A row for each job, which is empty unless it has finished."""
    files = [(place / "metrics.json", job["status"] == "finished") for place, job in jobs.items()]
    return pd.DataFrame([read_json(file) if done and file.exists() else {} for file, done in files], range(len(jobs)))


def _by_subject(jobs: Jobs, names: pd.Series) -> pd.DataFrame:
    """Each job's scores of each subject. Those of one `test` were made on the same data, divided in the same way."""
    rows = []
    for job, name in zip(jobs.values(), names, strict=True):
        for subject, scores in job.get("by_subject", {}).items() if job["status"] == "finished" else ():
            protocol = job["config"]["protocol"]
            test = f"{job['data_sha256']} {protocol['name']} {protocol.get('split')}"
            rows.append({"test": test, "setting": name, "seed": job["seed"], "subject": subject} | scores)
    return pd.DataFrame(rows)


def summarize_folder(folder: Path, began: str | None = None) -> list[str]:
    """Write and print the summary, and return a line for each job that did not finish. `began` picks one sweep."""
    everything = _jobs(folder, began)
    # A sweep in which nothing could work has failed.
    jobs = {place: job for place, job in everything.items() if job["status"] != "skipped"} or everything
    skipped = _listed(folder, {place: job for place, job in everything.items() if place not in jobs})
    failures = _listed(folder, {place: job for place, job in jobs.items() if job["status"] != "finished"})
    settings = _settings(list(jobs.values()))
    varied = [key for key in settings if key not in REPLICATES and settings[key].nunique() > 1]
    done = pd.Series([job["status"] == "finished" for job in jobs.values()])
    names = pd.Series([" ".join(f"{key}={row[key]}" for key in varied) for row in settings.to_dict("records")])
    summary = SweepSummary(settings, varied, done, _metrics(jobs), _by_subject(jobs, names))

    sections = summary.sections()
    if failures:
        lead = "Each has its log in its folder."
        sections.append(Section("Jobs that did not finish", lead, text="\n".join(failures)))
    if skipped:
        sections.append(Section("Skipped", "These combinations cannot work.", text="\n".join(skipped)))
    with publishing(folder, {}) as outputs:
        write_sheet(outputs.path("summary.csv"), summary.table)
        write_page(outputs.path("summary.html"), f"Sweep of {len(jobs)} jobs", sections)
    if skipped:
        print(f"\nSkipped {len(skipped)} jobs whose options cannot work together:", *skipped, sep="\n  ")
    print(
        "", as_text(summary.shown()), "", *summary.sentences(), f"Wrote {folder / 'summary.html'}", sep="\n", flush=True
    )
    if failures:
        print(f"{len(failures)} of {len(jobs)} jobs did not finish:", *failures, sep="\n  ", file=sys.stderr)
    return failures


def summarize(job: Job) -> None:
    summarize_folder(located(job.config["runs"], "runs"))
