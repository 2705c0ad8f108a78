"""What a job hands to Hydra's sweeper. One that chooses settings by it must never see a test score."""

from typing import Any

from gesturezoo.cli.config import Config
from gesturezoo.errors import UsageError

PREFIX = "validation_"
_LOWER_IS_BETTER = ("nll", "ece", "false_alarms", "delay")
_HIGHER_IS_BETTER = ("f1", "accuracy")


def is_wanted(config: Config, hydra: Any) -> bool:
    """Whether to pay for validation: under a sweeper that optimizes, or when `objective` is set."""
    optimizes = not hydra.sweeper["_target_"].endswith(".BasicSweeper")
    if optimizes and "objective" not in config["task"]["uses"]:
        raise UsageError(f"task={config['task']['name']} has no score for a sweeper to optimize; use task=evaluate")
    name, direction = str(config["objective"]), hydra.sweeper.get("direction")
    right = (
        "minimize" if name.startswith(_LOWER_IS_BETTER) else "maximize" if name.startswith(_HIGHER_IS_BETTER) else ""
    )
    if direction is not None and right and getattr(direction, "name", direction) != right:
        raise UsageError(f"objective={name} needs hydra.sweeper.direction={right}")
    return optimizes or "objective" in config.overridden


def value(config: Config, metrics: dict[str, float], validated: bool) -> float | None:
    if not validated:
        return None
    if (key := f"{PREFIX}{config['objective']}") not in metrics:
        scores = ", ".join(name.removeprefix(PREFIX) for name in metrics if name.startswith(PREFIX))
        raise UsageError(f"objective must be one of {scores}, not {config['objective']!r}")
    return metrics[key]
