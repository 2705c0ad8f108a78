"""Small helpers for inference schemes: nested states and checked settings."""

from typing import Any

from gesturezoo.inference.base import State
from gesturezoo.models.errors import ModelError


def nest(prefix: str, state: State) -> State:
    return {f"{prefix}/{name}": tensor for name, tensor in state.items()}


def part(state: State, prefix: str) -> State:
    """What `nest(prefix, ...)` put in."""
    return {name.removeprefix(f"{prefix}/"): tensor for name, tensor in state.items() if name.startswith(f"{prefix}/")}


def require_positive(settings: Any, kind: type, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        if type(value) not in (kind, int) or not value > 0:
            wanted = "whole number" if kind is int else "number"
            raise ModelError(f"inference.{name} must be a positive {wanted}, not {value!r}")
