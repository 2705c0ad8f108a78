"""One job of the command line: its checked settings, its inputs and outputs, and its record."""

import json
import logging
import platform
import re
import time
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from threadpoolctl import threadpool_limits

from gesturezoo import options
from gesturezoo.data.files import located, replacing
from gesturezoo.errors import UsageError

if TYPE_CHECKING:
    from gesturezoo.classifier import Classifier
    from gesturezoo.data.recordings import Recordings

log = logging.getLogger(__name__)

PACKAGES = ("gesturezoo", "pyro-ppl", "torch", "numpy", "scikit-learn", "numba", "h5py", "hydra-core")
ALWAYS = ("task", "experiment", "threads")  # keys that every task uses


class Job:
    def __init__(self, config: DictConfig, hydra: Any) -> None:
        self.hydra, self.composed = hydra, config
        self.folder = Path(hydra.runtime.output_dir)
        self.follows_another = (self.folder / "run.json").exists()
        self.config: Any = {}
        self.in_sweep = hydra.mode == RunMode.MULTIRUN
        self.record: dict[str, Any] = {
            "task": OmegaConf.select(config, "task.name"),
            "began": hydra.callbacks.sweep.began,
            "overrides": [override.removeprefix("++") for override in hydra.overrides.task],
        }
        self.overridden = [re.split("[=@]", override.lstrip("+~"))[0] for override in hydra.overrides.task]

    def run(self) -> dict[str, float]:
        """Do the task. `run.json` says how far it got, and `metrics.json` is written only if it finishes."""
        start = time.perf_counter()
        try:
            self.note(status="unfinished")
            if self.in_sweep:
                (self.folder / "metrics.json").unlink(missing_ok=True)
            self.config = OmegaConf.to_container(self.composed, resolve=True)
            versions = {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}
            self.note(config=self.config, seed=self.config.get("seed"), versions=versions)
            self._check_keys()
            self._check_shadows()
            task = self.option("task").bound()
            with threadpool_limits(self.config["threads"]):
                metrics = (task(self) or {}) | {"seconds": time.perf_counter() - start}
            if self.in_sweep or "protocol" in self.config["task"]["uses"]:
                self._write_json("metrics.json", metrics)
        except Exception as error:
            self.note(status="failed", error=f"{type(error).__name__}: {error}")
            raise
        self.note(status="finished")
        return metrics

    def note(self, **facts: Any) -> None:
        """Add to `run.json`. Outside a sweep, an earlier run's record stands until its results are replaced."""
        self.record |= facts
        if self.in_sweep or not self.follows_another or self.record["status"] == "finished":
            self._write_json("run.json", self.record)

    def _write_json(self, name: str, content: dict[str, Any]) -> None:
        with replacing(self.folder / name) as temporary:
            temporary.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")

    def _check_keys(self) -> None:
        """Hydra takes `+typo=1`, and settings that the task would never read. Neither may pass for an edit."""
        known = options.top_level_keys()
        for key in self.config:
            if key not in known:
                raise UsageError(f"unknown key {key}; the keys are {', '.join(known)}")
        for key in known:
            if key not in self.config and key != "experiment":
                raise UsageError(f"{key} is missing; a model's or inference's YAML must begin with # @package _global_")
        task = self.config["task"]
        for key in self.overridden:
            # A user's own model, named again for a checkpoint, is checked when that is loaded.
            if key.split(".")[0] not in (*ALWAYS, *task["uses"]) and not (
                "checkpoint" in task["uses"] and key in options.GROUPS
            ):
                raise UsageError(f"{key} has no effect on task={task['name']}, which uses {', '.join(task['uses'])}")
        if type(self.config["threads"]) is not int or self.config["threads"] < 1:
            raise UsageError(f"threads must be a positive whole number, not {self.config['threads']!r}")

    def _check_shadows(self) -> None:
        folders = [
            Path(source.path) for source in self.hydra.runtime.config_sources if source.provider == "command-line"
        ]
        for group, name in self.hydra.runtime.choices.items():
            for folder in folders:
                if (own := folder / group / f"{name}.yaml").exists() and (options.CONF / group / own.name).is_file():
                    raise UsageError(f"{own} is hidden by the packaged {group}={name}; give it another name")

    def option(self, group: str) -> options.Option:
        return options.from_mapping(group, self.config[group])

    def classifier(self) -> "Classifier":
        """The configured classifier, unfitted but known to be workable."""
        from gesturezoo.classifier import Classifier

        self._limit_threads()
        classifier = Classifier(**{key: self.config[key] for key in (*options.GROUPS, "seed", "device", "averaging")})
        classifier.assemble()
        return classifier

    def checkpoint(self) -> "Classifier":
        from gesturezoo.classifier import load

        self._limit_threads()
        own = {
            group: self.config[group]
            for group in options.GROUPS
            if group in self.overridden or not self.option(group).is_packaged
        }
        if (path := located(self.config["checkpoint"], "checkpoint")).is_dir():
            raise UsageError(f"{path} is a folder; checkpoint names a file, such as {path / 'model.h5'}")
        classifier = load(path, device=self.config["device"], **own)
        return classifier.set_params(
            **{key: self.config[key] for key in ("seed", "averaging") if key in self.overridden}
        )

    def _limit_threads(self) -> None:
        """For the libraries that have been imported since the job began."""
        import torch

        threadpool_limits(self.config["threads"])
        torch.set_num_threads(self.config["threads"])

    def recordings(self, classifier: "Classifier | None" = None) -> "Recordings":
        """Read the data and any `labels`, as a fitted `classifier` needs them, and say what was read."""
        from gesturezoo.data.sheets import apply_labels

        if classifier is not None and "data" not in self.overridden and self.config["data"]["name"] == "shoulder":
            raise UsageError(f"task={self.config['task']['name']} needs recordings: add data=file data.path=PATH")
        recordings = self.option("data").build()
        if classifier is not None and classifier.fitted_.channels:
            recordings = recordings.with_channels(classifier.fitted_.channels)
        window = classifier and classifier.fitted_.window
        if window and (longest := max(map(len, recordings.sequences))) > 2 * window:
            raise UsageError(
                f"the model knows windows of {window} frames, and a sequence has {longest}; add data.window={window}"
            )
        if self.config["labels"] is not None:
            classes = () if classifier is None else classifier.classes_
            recordings = apply_labels(recordings, self.config["labels"], classes, self.config["data"].get("encoding"))
        log.info("%s", recordings.summary())
        self.note(data_sha256=recordings.digest())
        return recordings

    def labelled(self, classifier: "Classifier | None" = None) -> "Recordings":
        """The recordings that have labels."""
        recordings = self.recordings(classifier)
        labelled = recordings.take(recordings.labels != "")
        if not len(labelled):
            raise UsageError("no sequence has a label: fill in the label column, or pass labels=suggestions.csv")
        if len(labelled) < len(recordings):
            log.info("Using the %d sequences that have a label", len(labelled))
        return labelled

    def output(self, name: str) -> Path:
        """Where to write `name`, unless that would overwrite or add to an input."""
        path = self.folder / name
        for key, given in self._inputs():
            if (path.exists() and path.samefile(given)) or path.resolve().is_relative_to(given.resolve()):
                raise UsageError(f"{path} would be written over or into the input {key}; set hydra.run.dir elsewhere")
        return path

    def model_output(self, kept: Iterable[str]) -> Path:
        """Where to write a model with the labels of `kept`, unless one there has personal labels beyond them."""
        from gesturezoo.modelfile.file import personal_ids

        path = self.output("model.h5")
        if lost := set(personal_ids(path)).difference(kept):
            raise UsageError(
                f"{path} holds {len(lost)} personal labels that the new model would lack; set hydra.run.dir elsewhere"
            )
        return path

    def _inputs(self) -> Iterable[tuple[str, Path]]:
        named = {key: self.config[key] for key in ("checkpoint", "labels")} | {
            "data.path": self.config["data"].get("path")
        }
        paths = {key: Path(str(value)).expanduser() for key, value in named.items() if value is not None}
        return [(key, path) for key, path in paths.items() if path.exists()]
