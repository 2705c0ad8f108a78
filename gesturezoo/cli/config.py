"""A job's settings, and the checks that Hydra leaves out."""

import re
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from gesturezoo.data.settings import Count, Positive, UsageError, require
from gesturezoo.runs import options

ALWAYS = ("task", "experiment", "threads", "save_every")  # keys that every task takes


class Config(dict[str, Any]):
    """The composed settings as plain values."""

    def __init__(self, composed: DictConfig, hydra: Any) -> None:
        super().__init__(OmegaConf.to_container(composed, resolve=True))  # type: ignore[arg-type]
        self.overridden = [re.split("[=@]", override.lstrip("+~"))[0] for override in hydra.overrides.task]
        self.overridden_groups = {key.partition(".")[0] for key in self.overridden}
        self._runtime = hydra.runtime

    def option(self, group: str) -> options.Option:
        return options.from_mapping(group, self[group])

    def inputs(self) -> dict[str, Path]:
        """The files and folders that the job reads, by the key that names them."""
        named = {key: self[key] for key in ("checkpoint", "labels")}
        named |= {f"data.{key}": self["data"].get(key) for key in ("path", "events", "subjects")}
        paths = {key: Path(str(value)).expanduser() for key, value in named.items() if value not in (None, "")}
        return {key: path for key, path in paths.items() if path.exists()}

    def check(self) -> None:
        """Hydra takes `+typo=1`, and settings that the task would never read. Neither may pass for an edit."""
        known = options.top_level_keys()
        for key in self:
            if key not in known:
                raise UsageError(f"unknown key {key}; the keys are {', '.join(known)}")
        for key in known:
            if key not in self and key != "experiment":
                raise UsageError(f"{key} is missing; a model's or inference's YAML must begin with # @package _global_")
        name, uses = self["task"]["name"], self["task"]["uses"]
        # A user's own model, named again for a checkpoint, is checked when that is loaded.
        again: tuple[str, ...] = options.GROUPS if "checkpoint" in uses else ()
        if self["protocol"]["name"] == "spotting" and name in ("fit", "personalize", "spot"):
            again = (*again, "protocol")
        for key in self.overridden:
            if key.split(".")[0] not in (*ALWAYS, *uses) and key not in again:
                raise UsageError(f"{key} has no effect on task={name}, which uses {', '.join(uses)}")
        require("threads", self["threads"], Count)
        require("save_every", self["save_every"], Positive)
        self._check_shadows()

    def _check_shadows(self) -> None:
        folders = [Path(source.path) for source in self._runtime.config_sources if source.provider == "command-line"]
        for group, name in self._runtime.choices.items():
            for folder in folders:
                if (own := folder / group / f"{name}.yaml").exists() and (options.CONF / group / own.name).is_file():
                    raise UsageError(f"{own} is hidden by the packaged {group}={name}; give it another name")
