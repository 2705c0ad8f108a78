"""Tell whether a model function is the one that a saved posterior was fitted with.

Under an edited prior, network or likelihood, the same posterior would silently mean something else.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pyro
import torch
from torch import Tensor

from gesturezoo.inference.runtime.modules import modules_unchanged
from gesturezoo.inference.runtime.read import fixed_value, pattern
from gesturezoo.inference.runtime.run import Run
from gesturezoo.models.batch import LABEL, Batch, Model, Ragged
from gesturezoo.models.errors import ModelError

Fingerprint = dict[str, list[float]]
EXAMPLES, TOLERANCE = 4, 2e-4


def _fixed_param(msg: Any) -> Tensor:
    """Where a parameter starts is no part of a fitted model, and a module's start is random."""
    first = msg["args"][1] if len(msg["args"]) > 1 else None
    first = first if isinstance(first, torch.nn.Parameter) else msg["fn"](*msg["args"], **msg["kwargs"])
    constraint = (
        pyro.get_param_store().get_state()["constraints"].get(msg["name"], torch.distributions.constraints.real)
    )
    return torch.distributions.transform_to(constraint)(0.3 + 0.1 * pattern(first.shape).to(first))


@torch.no_grad()
def _densities(model: Model, batch: Batch, version: int) -> Fingerprint:
    with modules_unchanged():
        run = Run(model, batch, {}, False, sample=fixed_value, **{"param": _fixed_param} if version > 1 else {})
    densities = {}
    for name, site in run.sites.items():
        if version > 1 or not site["infer"].get("held_out"):
            density = site["fn"].log_prob(site["value"]).flatten()
            densities[name] = (density if len(density) <= EXAMPLES else density.sum()[None]).tolist()
    if version > 1:
        densities[LABEL] += batch.class_logits(run.label["fn"])[0, 0].tolist()
    return densities


def fingerprint(
    model: Model, n_features: int, n_classes: int, ragged: bool, name: str | None = None, version: int = 2
) -> Fingerprint:
    """Each site's log density at fixed values and inputs; nothing where the model's own randomness moves it.

    `name` is a subject whom the model can look up. Version 1 has parameters where they start, and nothing of what
    held-out data choose.
    """
    x = pattern((3 * EXAMPLES, n_features))
    x = Ragged.of(x.split(3)) if ragged else x[:EXAMPLES]  # type: ignore[assignment]
    batch = replace(Batch.of_one(x, torch.arange(EXAMPLES) % n_classes, n_classes), names=(name,))
    first, second = (_densities(model, batch, version) for _ in range(2))
    return {site: values if values == second[site] else [] for site, values in first.items()}


def require_unchanged(saved: Fingerprint, now: Fingerprint) -> None:
    for name in now | saved:
        if name in now and name in saved:
            if not saved[name]:
                continue
            allowed = TOLERANCE * (1 + np.abs(saved[name]).max())
            if len(now[name]) == len(saved[name]) and np.allclose(now[name], saved[name], rtol=0, atol=allowed):
                continue
        raise ModelError(f"site {name!r} has changed since the model was fitted; undo the edit, or fit it again")
