"""What an exported file must pass before it is put in place."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

from gesturezoo.classifier import decision
from gesturezoo.classifier.fitted import Fitted
from gesturezoo.data.files import replacing
from gesturezoo.errors import UsageError
from gesturezoo.export.tracing import Untraceable
from gesturezoo.inference.base import Who
from gesturezoo.validation.names import Name

log = logging.getLogger(__name__)

TOLERANCE = 0.01  # of a probability
FAR = 1e4  # spreads from zero, where float32 leaves a channel three digits
_FAILURES = (
    runtime.Fail,
    runtime.InvalidArgument,
    runtime.InvalidGraph,
    runtime.NotImplemented,
    runtime.RuntimeException,
)


def require_replaceable(path: str | Path) -> None:
    """A slip of the name must not cost a model file, which an exported one cannot stand in for."""
    path = Path(path).expanduser()
    if path.is_file() and path.stat().st_size and (path.suffix.lower() != ".onnx" or h5py.is_hdf5(path)):
        raise UsageError(f"{path} is not an exported model, so it is not replaced; export to a name such as model.onnx")


class Inexact(Exception):
    """The file runs, but does not give the model's answers."""


@contextmanager
def refusing(fitted: Fitted) -> Iterator[None]:
    """Names the model and its features where they turn out to be beyond a graph."""
    model, features = (fitted.options[group].name for group in ("model", "features"))
    refusal = f"model={model} with features={features} cannot be exported"
    try:
        yield
    except (Untraceable, *_FAILURES) as error:
        raise UsageError(
            f"{refusal}: {error}. Every packaged model can under its own inference, and so can edits in plain torch "
            "that do not branch on a sequence's values"
        ) from error
    except Inexact as error:
        (level, size), cause = fitted.expected.scales(), "It computes in float32, and draws no random numbers"
        if len(coarse := np.flatnonzero((size > 0) & (np.abs(level) > FAR * size))):
            name = (fitted.expected.channels or range(len(level)))[coarse[0]]
            cause = f"Channel {name} moves too little around {level[coarse[0]]:g} for float32; subtract that, and refit"
        raise UsageError(f"{refusal}: the file's {error}. {cause}") from error


def invented(fitted: Fitted, lengths: list[int]) -> list[np.ndarray]:
    """Slow and quick movements of about the size of those of training, of which a model keeps none."""
    (level, size), rng, sequences = fitted.expected.scales(), np.random.default_rng(0), []
    for length in lengths:
        pace, phase = rng.uniform(0, 15, (2, len(size)))
        waves = np.sin(np.linspace(0, 1, length)[:, None] * pace + phase)
        noise = rng.normal(0, rng.choice([0.03, 0.3, 1]), waves.shape)
        sequences.append((level + size * (waves + noise + rng.normal(0, 0.3, len(size)))).astype(np.float32))
    return sequences


def require_close(what: str, theirs: Any, ours: Any, tolerance: float = TOLERANCE) -> None:
    if not np.allclose(theirs, ours, rtol=0, atol=tolerance):
        gap = np.abs(np.subtract(theirs, ours)).max()
        raise Inexact(f"{what} would differ from the model's by {gap:.2g}")


def metadata(fitted: Fitted, classes: list[Name]) -> dict[str, Any]:
    return {"classes": classes, "channels": fitted.expected.channels, "rate": fitted.expected.rate}


def write(path: str | Path, model: bytes, fitted: Fitted, who: Who) -> None:
    with replacing(path, require_replaceable) as temporary:
        temporary.write_bytes(model)
    whom = "everyone" if not fitted.posterior.adapts else "a new person" if who.subject is None else who.name
    log.info("Exported %.1f MB for %s", len(model) / 1e6, whom)


def log_templates(fitted: Fitted, who: Who) -> None:
    """Say whose takes a file holds, since it is made to be handed on."""
    owners = set() if fitted.templates is None else {*fitted.templates.subject.tolist()}
    owners |= {who.subject} if decision.own_templates(fitted, who) else set()
    if (invariant := fitted.invariant) and invariant.templates is not None:
        owners |= {*invariant.templates.subject.tolist()}
    if names := [str(person.name) for index, person in enumerate(fitted.people) if index in owners]:
        message = (
            "It holds templates, which are coarse copies of takes, of %s. calibration.templates=0 fits without any"
        )
        log.warning(message, ", ".join(names))
