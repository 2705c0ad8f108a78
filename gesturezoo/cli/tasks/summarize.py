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
from gesturezoo.report import figures
from gesturezoo.report.page import Section, as_text, write_page

REPLICATES = ("seed", "protocol.fold")  # what the spread is taken over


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


def _jobs(folder: Path, began: str | None) -> dict[Path, dict[str, Any]]:
    """The record in each job's folder. A job that a later sweep ran again counts once."""
    paths = sorted(folder.rglob("run.json"), key=lambda path: natural(str(path)))
    jobs = {path.parent: job for path in paths if "began" in (job := latest(path.parent))}
    jobs = {place: job for place, job in jobs.items() if job["task"] != "summarize" and began in (None, job["began"])}
    if not jobs:
        raise UsageError(f"{folder} holds no runs; pass a sweep's folder as runs=")
    by_age = sorted(jobs, key=lambda place: jobs[place]["began"])
    newest = {json.dumps(jobs[place].get("config", str(place)), sort_keys=True): place for place in by_age}
    return {place: job for place, job in jobs.items() if place in newest.values()}


def summarize_folder(folder: Path, began: str | None = None) -> list[str]:
    """Write and print the summary, and return a line for each job that did not finish. `began` picks one sweep."""
    jobs = _jobs(folder, began)
    done = {place: job["status"] == "finished" for place, job in jobs.items()}
    failures = [
        f"{place.relative_to(folder)} ({' '.join(job['overrides'])}): {job.get('error', 'unfinished')}"
        for place, job in jobs.items()
        if not done[place]
    ]
    settings = _settings(list(jobs.values()))
    varied = [key for key in settings if key not in REPLICATES and settings[key].nunique() > 1]
    files = [place / "metrics.json" for place in jobs]
    rows = [read_json(file) if done[file.parent] and file.exists() else {} for file in files]
    metrics = pd.DataFrame(rows, index=settings.index)
    by = [settings[key] for key in dict.fromkeys([*varied, "split"])]
    summary = pd.Series(done.values()).groupby(by, sort=False).agg(jobs="sum", failed=lambda ok: (~ok).sum())
    for name in metrics:
        summary[[f"{name}_mean", f"{name}_std"]] = metrics[name].groupby(by, sort=False).agg(["mean", "std"])
    summary = summary.reset_index()
    shown = summary.drop(columns=[f"{name}_{figure}" for name in metrics for figure in ("mean", "std")])
    for name in metrics:
        shown[name] = [
            "" if pd.isna(mean) else f"{mean:.3f}" + ("" if pd.isna(std) else f" ± {std:.3f}")
            for mean, std in zip(summary[f"{name}_mean"], summary[f"{name}_std"], strict=True)
        ]
    plotted = [name for name in ("f1", "nll") if name in metrics] or list(metrics)[:1]
    plots = [figures.sweep(summary, varied, plotted)] if plotted else []
    sections = [Section("Scores", "Mean ± standard deviation over seeds and folds.", plots, [shown])]
    if failures:
        lead = "Each has its log in its folder."
        sections.append(Section("Jobs that did not finish", lead, text="\n".join(failures)))
    with publishing(folder, {}) as outputs:
        write_sheet(outputs.path("summary.csv"), summary)
        write_page(outputs.path("summary.html"), f"Sweep of {len(jobs)} jobs", sections)
    print(f"\n{as_text(shown)}\n\nWrote {folder / 'summary.html'}", flush=True)
    if failures:
        print(f"{len(failures)} of {len(jobs)} jobs did not finish:", *failures, sep="\n  ", file=sys.stderr)
    return failures


def summarize(job: Job) -> None:
    summarize_folder(located(job.config["runs"], "runs"))
