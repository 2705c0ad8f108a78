"""What a job hands to Hydra's sweeper. One that chooses settings by it must never see a test score."""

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
    direction = config.hydra.sweeper.get("direction")
    for right, scores in _BETTER.items():
        if str(config.objective).startswith(scores) and getattr(direction, "name", direction) not in (None, right):
            raise UsageError(f"objective={config.objective} needs hydra.sweeper.direction={right}")


def _optimizes(hydra: Any) -> bool:
    return not hydra.sweeper["_target_"].endswith(".BasicSweeper")


def is_wanted(config: Config, hydra: Any) -> bool:
    """Whether to pay for validation: under a sweeper that optimizes, or when `objective` is set."""
    return _optimizes(hydra) or "objective" in config.overridden


def value(config: Config, metrics: dict[str, float], validated: bool) -> float | None:
    if not validated:
        return None
    if (key := f"{PREFIX}{config['objective']}") not in metrics:
        scores = ", ".join(name.removeprefix(PREFIX) for name in metrics if name.startswith(PREFIX))
        raise UsageError(f"objective must be one of {scores}, not {config['objective']!r}")
    return metrics[key]
