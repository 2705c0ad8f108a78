"""One job of the command line: what a task is given, and how it is run."""

import hashlib
import json
import logging
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from threadpoolctl import threadpool_limits

from gesturezoo.cli import objective, record
from gesturezoo.cli.config import Config
from gesturezoo.cli.outputs import Outputs, publishing, write_json
from gesturezoo.cli.sources import Sources
from gesturezoo.data.files import replacing
from gesturezoo.data.settings import Incompatible
from gesturezoo.runs import options, provenance

if TYPE_CHECKING:
    from gesturezoo.modelfile.replacing import SaveMixin

log = logging.getLogger(__name__)

PROGRESS = ".progress"  # the folder of a killed job's fits


@dataclass(frozen=True)
class Job:
    config: Config
    sources: Sources
    outputs: Outputs
    record: dict[str, Any]
    validates: bool  # whether a sweeper will choose by this job's result

    def save(self, model: "SaveMixin") -> None:
        model.save(self.outputs.path("model.h5", model.require_may_replace))


def run(composed: DictConfig, hydra: Any) -> float | None:
    """Do the task, and return what a sweeper is to be given."""
    folder, in_sweep = Path(hydra.runtime.output_dir), hydra.mode == RunMode.MULTIRUN
    facts, start = record.initial(OmegaConf.select(composed, "task.name"), hydra), time.perf_counter()
    try:
        config = Config(composed, hydra)
        facts |= {"config": dict(config), "seed": config.get("seed")}
        config.check()
        validates = objective.is_wanted(config, hydra)
        if in_sweep:
            facts["work_sha256"] = _work_digest(config, validates)
            if _is_done(folder, facts):
                return objective.value(config, record.read_json(folder / "metrics.json"), hydra)
        record.write_unfinished(folder, facts, in_sweep)
        with publishing(folder, config.inputs()) as outputs:
            job = Job(config, Sources(config, facts), outputs, facts, validates)
            metrics = _perform(job, folder) | {"seconds": time.perf_counter() - start}
            result = objective.value(config, metrics, hydra)
            made = [name for name in outputs.written() if not name.startswith(".")]
            if in_sweep or "protocol" in config["task"]["uses"]:
                write_json(outputs.path("metrics.json"), metrics)
            hydra_files = {"config": composed, "hydra": {"hydra": hydra}, "overrides": hydra.overrides.task}
            for name, content in hydra_files.items():
                with replacing(outputs.path(f".hydra/{name}.yaml")) as temporary:
                    temporary.write_text(OmegaConf.to_yaml(content), encoding="utf-8")
            write_json(outputs.path(record.RECORD), facts | {"status": "finished", "outputs": outputs.written()})
    except Exception as error:
        status = "skipped" if in_sweep and isinstance(error, Incompatible) else "failed"
        failure = {"status": status, "error": f"{type(error).__name__}: {error}"}
        record.write_unfinished(folder, facts | failure, in_sweep)
        raise
    for name in made:
        log.info("Wrote %s", folder / name)
    (folder / record.ATTEMPT).unlink(missing_ok=True)
    shutil.rmtree(folder / PROGRESS, ignore_errors=True)
    return result


def _perform(job: Job, folder: Path) -> dict[str, float]:
    task = job.config.option("task").bound()
    with threadpool_limits(job.config["threads"]), provenance.resuming(folder / PROGRESS, job.config["save_every"]):
        return task(job) or {}


def _work_digest(config: Config, validates: bool) -> str:
    """Of all that decides a job's outputs: its settings, its inputs and the code."""
    code = provenance.code_digest(config.option(group) for group in (*options.GROUPS, "data", "protocol", "task"))
    described = [config, validates, code, provenance.files_digest(config.inputs().values())]
    return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()


def _is_done(folder: Path, facts: dict[str, Any]) -> bool:
    """Whether an earlier sweep finished this very job here. If so, it now counts as part of this sweep."""
    earlier = record.finished(folder)
    if earlier.get("work_sha256") != facts["work_sha256"] or not all((folder / x).exists() for x in earlier["outputs"]):
        return False
    log.info("Skipping %s, which finished earlier", folder)
    write_json(folder / record.RECORD, earlier | {key: facts[key] for key in ("began", "overrides")})
    (folder / record.ATTEMPT).unlink(missing_ok=True)
    return True
