"""What a job hands to Hydra's sweeper. One that chooses settings by it must never see a test score."""

import math
from typing import Any

from omegaconf import DictConfig

from gesturezoo.cli.config import Config
from gesturezoo.errors import UsageError

PREFIX = "validation_"
_BETTER = {"maximize": ("f1", "accuracy"), "minimize": ("nll", "ece", "false_alarms", "delay")}


def check_sweeper(config: DictConfig) -> None:
    """Before any job starts."""
    if not _optimizes(config.hydra):
        return
    if "objective" not in config.task.uses:
        raise UsageError(f"task={config.task.name} has no score for a sweeper to optimize; use task=evaluate")
    for right, scores in _BETTER.items():
        if str(config.objective).startswith(scores) and _direction(config.hydra) not in (None, right):
            raise UsageError(f"objective={config.objective} needs hydra.sweeper.direction={right}")


def _direction(hydra: Any) -> str | None:
    direction = hydra.sweeper.get("direction")
    return getattr(direction, "name", direction)


def _optimizes(hydra: Any) -> bool:
    return not hydra.sweeper["_target_"].endswith(".BasicSweeper")


def is_wanted(config: Config, hydra: Any) -> bool:
    """Whether to pay for validation: under a sweeper that optimizes, or when `objective` is set."""
    return _optimizes(hydra) or "objective" in config.overridden


def worst(hydra: Any) -> float:
    """What a failed job returns. Optuna takes NaN for an error of its own, which ends the search."""
    return -math.inf if _direction(hydra) == "maximize" else math.inf


def value(config: Config, metrics: dict[str, float], hydra: Any) -> float | None:
    """The validation score that `objective` names, if one is wanted."""
    if not is_wanted(config, hydra):
        return None
    if (key := f"{PREFIX}{config['objective']}") not in metrics:
        scores = ", ".join(name.removeprefix(PREFIX) for name in metrics if name.startswith(PREFIX))
        raise UsageError(f"objective must be one of {scores}, not {config['objective']!r}")
    return worst(hydra) if math.isnan(metrics[key]) else metrics[key]
