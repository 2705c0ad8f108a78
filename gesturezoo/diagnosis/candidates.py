"""The classifiers that a diagnosis compares. They differ in their inference alone, and none is calibrated."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sklearn.base import clone

from gesturezoo.classifier.estimator import Classifier
from gesturezoo.data.recordings import Recordings
from gesturezoo.data.settings import Incompatible
from gesturezoo.errors import ModelError
from gesturezoo.runs import options

SMALLER_FEATURES = (24, 12, 6)  # the sizes that are offered, in turn, for a model too large for NUTS
NARROW = 8  # hidden units or components, in such an offer


def _as_mapping(given: Any) -> Any:
    return {"name": given} if isinstance(given, str) else given


def _label(classifier: Classifier, **entries: Any) -> str:
    """As the command line would choose it, with the settings that its entries for `guide` and `inference` have."""
    chosen = classifier.assemble().chosen
    guide, inference = chosen["guide"], chosen["inference"]
    name = guide.name if guide.name != "own" else guide.function().__name__
    label = f"inference={inference.name}" if guide.name == "none" else f"guide={name}"
    for group, entry in entries.items():
        settings = entry if isinstance(entry, Mapping) else {}
        label += "".join(f" {group}.{key}={value}" for key, value in settings.items() if key not in options.RESERVED)
    return label


def variant(classifier: Classifier, inference: Any, guide: Any, draws: int) -> Classifier:
    """Under another scheme or guide. The settings that the classifier has for that scheme stay."""
    own, settings = classifier.assemble().chosen["inference"], _as_mapping(inference)
    if isinstance(settings, Mapping):
        settings = (own.given() if own.name == settings.get("name") else {}) | dict(settings)
        if settings.get("name") in ("svi", "laplace"):
            settings["draws"] = draws
        if settings.get("name") in ("svi", "laplace", "beam", "lbfgs"):
            settings["progress"] = False  # a diagnosis has a bar of its own
    return clone(classifier).set_params(inference=settings, guide=guide, calibration="none")


def candidates(
    classifier: Classifier, guides: Sequence[Any], schemes: Sequence[Any], draws: int
) -> tuple[dict[str, Classifier], dict[str, str]]:
    """The classifier's own inference and the others, by label; and why any other cannot work. NUTS is left out."""
    chosen = classifier.assemble().chosen
    own = variant(classifier, chosen["inference"].given(), chosen["guide"].given(), draws)
    found, skipped = {_label(own): own}, {}
    for inference, guide in [("svi", guide) for guide in guides] + [(scheme, None) for scheme in schemes]:
        try:
            other = variant(classifier, inference, guide, draws)
            found.setdefault(_label(other, guide=guide, inference=inference), other)
        except Incompatible as error:
            skipped[f"guide={guide}" if guide else f"inference={inference}"] = str(error)
    found.pop("inference=nuts", None)
    return found, skipped


def _smaller(chosen: dict[str, options.Option]) -> Iterator[dict[str, Any]]:
    """Settings of ever smaller versions of a model, as `set_params` takes them."""
    narrow: dict[str, Any] = {}
    if chosen["model"].settings.get("hidden"):
        narrow["model__hidden"] = [NARROW]
    if "components" in chosen["projection"].settings:
        narrow["projection__components"] = NARROW
    for key in {"states", "max_states"} & chosen["model"].settings.keys():
        narrow[f"model__{key}"] = 3
    if narrow:
        yield narrow
    for size in SMALLER_FEATURES if chosen["features"].kind == "vectors" else ():
        yield narrow | {"features": "resample", "features__size": size}


def smaller_version(reference: Classifier, train: Recordings) -> str:
    """The overrides of the largest version of the model that NUTS takes, or nothing."""
    for settings in _smaller(reference.assemble().chosen):
        try:
            clone(reference).set_params(**settings).assemble().check(train)
        except ModelError:
            continue
        overrides = (f"{key.replace('__', '.')}={value}" for key, value in settings.items())
        return " ".join(f"'{override}'" if "[" in override else override for override in overrides)
    return ""
