"""A part of a fit that few users need, and so is worked out at its first use."""

from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class Deferred(Generic[Value]):
    """Calling it gives the value. Its ingredients are let go then, and a pickle never holds them."""

    def __init__(self, make: Callable[[], Value]) -> None:
        self._make = make

    @classmethod
    def of(cls, value: Value) -> "Deferred[Value]":
        return cls(partial(_same, value))

    def __call__(self) -> Value:
        value = self._make()
        self._make = partial(_same, value)
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return Deferred.of, (self(),)


def _same(value: Value) -> Value:
    return value
