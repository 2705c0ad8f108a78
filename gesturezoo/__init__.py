"""Classify sequences that differ from person to person."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gesturezoo.classifier.estimator import Classifier, load
    from gesturezoo.diagnosis.run import diagnose
    from gesturezoo.spotting.rule import Event
    from gesturezoo.spotting.spotter import Spotter

__all__ = ["Classifier", "Event", "Spotter", "diagnose", "load"]
_HOMES = {"Event": "spotting.rule", "Spotter": "spotting.spotter", "diagnose": "diagnosis.run"}

# A clone links models/, data/ and the rest into this folder. Where git cannot make links, as on Windows, it leaves
# small files in their place, and the subpackages are found beside this folder instead.
if Path(__file__).with_name("models").is_file():
    __path__.append(str(Path(__file__).parents[1]))


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `--help` and `task=convert` should not pay.
    if name in __all__:
        return getattr(import_module(f"gesturezoo.{_HOMES.get(name, 'classifier.estimator')}"), name)
    raise AttributeError(f"module 'gesturezoo' has no attribute {name!r}")
