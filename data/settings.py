"""The one check of a setting's value. It lives here because every layer may import `data`."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any


class UsageError(ValueError):
    """An unknown option or setting, a value that it cannot have, or a combination that cannot work."""


def require_whole(key: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise UsageError(f"{key} must be a whole number of at least {least}, not {value!r}")


def require_positive(key: str, value: Any, below: float = float("inf")) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < below:
        wanted = "a positive number" if below == float("inf") else f"a number between 0 and {below:g}"
        raise UsageError(f"{key} must be {wanted}, not {value!r}")


def require_among(key: str, value: Any, allowed: Iterable[Any]) -> None:
    if value not in (allowed := list(allowed)):
        raise UsageError(f"{key} must be one of {', '.join(map(str, allowed))}, not {value!r}")
