"""Tell whether a model function is the one that a saved posterior was fitted with.

Under an edited prior, network or likelihood, the same posterior would silently mean something else.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyro
import torch
from torch import Tensor

from gesturezoo.inference.runtime.modules import modules_unchanged
from gesturezoo.inference.runtime.read import fixed_noise, fixed_value
from gesturezoo.inference.runtime.run import Run
from gesturezoo.models.batch import LABEL, Batch, Examples, Model, Ragged, WithClasses
from gesturezoo.models.errors import ModelError

Fingerprint = dict[str, list[float]]
EXAMPLES, TOLERANCE = 4, 2e-4


def _fixed_param(msg: Any) -> Tensor:
    """Where a parameter starts is no part of a fitted model, and a module's start is random."""
    first = msg["args"][1] if len(msg["args"]) > 1 else None
    first = first if isinstance(first, torch.nn.Parameter) else msg["fn"](*msg["args"], **msg["kwargs"])
    declared = pyro.get_param_store().get_state()["constraints"]
    constraint = declared.get(msg["name"], torch.distributions.constraints.real)
    return torch.distributions.transform_to(constraint)(0.3 + 0.1 * fixed_noise(first.shape).to(first))


def summary(site: Any) -> list[float]:
    """A site's log density, term by term if it has few."""
    density = site["fn"].log_prob(site["value"]).flatten()
    return (density if len(density) <= EXAMPLES else density.sum()[None]).tolist()


def _densities(model: Model, batch: Batch) -> Fingerprint:
    run = Run(model, batch, {}, sample=fixed_value, param=_fixed_param)
    densities = {name: summary(site) for name, site in run.sites.items()}
    densities[LABEL] += batch.class_logits(run.label["fn"])[0, 0].tolist()
    return densities


@torch.no_grad()
def fingerprint(
    model: Model, shapes: dict[str, Any], name: str | None, densities: Callable[..., Fingerprint] = _densities
) -> Fingerprint:
    """Each site's log density at fixed values and inputs; nothing where the model's own randomness moves it.

    `shapes` describes the training set as `shapes_of` does, and `name` is a subject whom the model can look up.
    """
    x: Any = fixed_noise((3 * EXAMPLES, shapes["n_features"]))
    x = Ragged.of(x.split(3)) if shapes["ragged"] else x[:EXAMPLES]
    batch = Batch.of_one(x, torch.arange(EXAMPLES) % shapes["n_classes"], shapes["n_classes"])
    batch = replace(batch, names=(name,), class_names=tuple(shapes["class_names"]), n_scores=shapes["n_scores"])
    with modules_unchanged(), pyro.validation_enabled(False):
        first, second = densities(model, batch), densities(model, batch)
    return {site: values if values == second[site] else [] for site, values in first.items()}


def shapes_of(model: WithClasses, examples: Examples) -> dict[str, Any]:
    sizes = {"n_features": examples.x.shape[-1], "n_classes": examples.n_classes, "n_scores": model.n_scores}
    return sizes | {"ragged": isinstance(examples.x, Ragged), "class_names": list(model.class_names)}


def require_unchanged(saved: Fingerprint, now: Fingerprint) -> None:
    for name in now | saved:
        if name in now and name in saved:
            if not saved[name]:
                continue
            allowed = TOLERANCE * (1 + np.abs(saved[name]).max())
            if len(now[name]) == len(saved[name]) and np.allclose(now[name], saved[name], rtol=0, atol=allowed):
                continue
        raise ModelError(f"site {name!r} has changed since the model was fitted; undo the edit, or fit it again")
