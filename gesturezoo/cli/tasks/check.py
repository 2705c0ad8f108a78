"""task=check: what a model function says, and what inference will make of it."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from pyro.distributions import Unit

from gesturezoo.cli.job import Job
from gesturezoo.inference.acquisition import entropy
from gesturezoo.inference.runtime.read import fixed_value, is_flat
from gesturezoo.inference.runtime.run import Run
from gesturezoo.models.batch import LABEL, SUBJECTS, Batch, Examples, Model
from gesturezoo.models.structure import plates, unwrap
from gesturezoo.report.page import as_text
from gesturezoo.runs.isolation import isolated

log = logging.getLogger(__name__)

DRAWS, SHOWN_SUBJECTS, SHOWN_EXAMPLES = 30, 3, 8


def _draw(model: Model, batch: Batch) -> dict[str, Any]:
    """The sites and parameters of one run from the prior. A flat prior has no draws, and gets a fixed value."""
    run = Run(model, batch, {}, sample=lambda msg: fixed_value(msg) if is_flat(msg["fn"]) else None)
    return {msg["name"]: msg for msg in run.messages if msg["type"] in ("sample", "param")}


def _prior(node: Any) -> str:
    """The family, with each argument that is one number throughout."""
    if node["type"] == "param":
        return "none: a pyro.param"
    family = unwrap(node["fn"])
    arguments = []
    for name in getattr(family, "arg_constraints", {}):
        value = getattr(family, name, None)
        if isinstance(value, torch.Tensor) and value.numel() and name != "probs":
            arguments.append(f"{name}={float(value.max()):.3g}" if value.min() == value.max() else f"{name}=…")
    return f"{type(family).__name__}({', '.join(arguments)})"


def _few(examples: Examples, subjects: int) -> Batch:
    rows = torch.cat([own[:SHOWN_EXAMPLES] for own in examples.rows_by_subject()[:subjects]])
    return examples.take(rows).batch()


def describe(model: Model, examples: Examples) -> str:
    """The sites and the prior predictive, from `DRAWS` runs of the model on a few examples."""
    batch = _few(examples, 1)
    if any(SUBJECTS in plates(node) for node in _draw(model, batch).values()):
        batch = _few(examples, min(SHOWN_SUBJECTS, examples.n_subjects))
    sites = _draw(model, batch)
    sizes: dict[str, list[float]] = {name: [] for name in sites}
    probs = []
    for _ in range(DRAWS):
        nodes = _draw(model, replace(batch, y=None))
        for name, node in nodes.items():
            sizes[name].append(float(node["value"].detach().double().square().mean().sqrt()))
        probs.append(batch.class_probs(nodes[LABEL]["fn"])[batch.mask])
    table = pd.DataFrame(
        {
            "site": name,
            "kind": "param" if node["type"] == "param" else "observed" if node["is_observed"] else "latent",
            "plates": ", ".join(reversed(plates(node))) or "-",
            "shape": str(list(node["value"].shape)),
            "distribution, in one draw": _prior(node),
            "typical size": "-" if name == LABEL or not node["value"].numel() else f"{np.median(sizes[name]):.3g}",
        }
        for name, node in sites.items()
    )
    factors = any(isinstance(node["fn"], Unit) for node in sites.values())
    drawn = torch.cat(probs)
    shares = drawn.mean(0)
    return (
        f"Sites, for a batch of shape {list(batch.x.shape)}:\n{as_text(table)}\n\n"
        f"Prior predictive, over {DRAWS} draws{', without any pyro.factor' * factors}:\n"
        f"  the likeliest class has probability {drawn.amax(-1).mean():.2f} on average "
        f"(chance is {1 / batch.n_classes:.2f})\n"
        f"  entropy of a draw: {entropy(drawn).mean():.2f} nats of {np.log(batch.n_classes):.2f}\n"
        f"  class shares: {shares.min():.2f} to {shares.max():.2f}"
    )


def check(job: Job) -> None:
    pipeline = job.sources.classifier().assemble()
    chosen, _, device, seed, _ = pipeline
    recordings = job.sources.labelled()
    cells = pd.DataFrame({"subject": recordings.subjects, "label": recordings.labels})
    few = recordings.take(cells.groupby(["subject", "label"]).head(2).index)
    prepared, treatment = pipeline.check(few)
    with isolated(seed, "check", device), torch.no_grad():
        description = describe(prepared.model, prepared.examples)
    log.info("\n%s\n\n%s\n", ", ".join(f"{group}={option.name}" for group, option in chosen.items()), description)
    log.info("Every latent site is covered:\n%s", "\n".join(f"  {line}" for line in treatment))
