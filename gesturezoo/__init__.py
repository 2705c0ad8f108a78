"""Classify sequences that differ from person to person."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gesturezoo.classifier import Classifier, load

__all__ = ["Classifier", "load"]


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `--help` and `task=convert` should not pay.
    if name in __all__:
        return getattr(import_module("gesturezoo.classifier"), name)
    raise AttributeError(f"module 'gesturezoo' has no attribute {name!r}")
