"""A fit as ArviZ reads it. The model function is run at each posterior draw, so every group has the same draws."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gesturezoo.classifier.fitted import Fitted
from gesturezoo.classifier.prediction import Query
from gesturezoo.errors import DataError, UsageError
from gesturezoo.inference.base import State, Who
from gesturezoo.inference.runtime.program import Program, blank_batch
from gesturezoo.models.batch import LABEL
from gesturezoo.models.structure import Site
from gesturezoo.validation.names import key

PLATES = ("subject", "session")


def arviz() -> ModuleType:
    logging.getLogger("arviz").setLevel(logging.WARNING)  # it logs which of its own packages it lacks
    try:
        import arviz
    except ModuleNotFoundError as error:
        raise UsageError('this needs ArviZ: from a clone, pip install ".[arviz]"') from error
    return arviz


def from_groups(groups: dict[str, dict[str, Any]], **names: Any) -> Any:
    """An `InferenceData` before ArviZ 1.0, and since then a `DataTree`."""
    if arviz().__version__.startswith("0."):
        return arviz().from_dict(**groups, **names)
    return arviz().from_dict(groups, **names)


def _program(fitted: Fitted, values: State, more_features: int = 0, more_classes: int = 0) -> Program:
    n_features, n_classes = fitted.shapes["n_features"] + more_features, len(fitted.classes) + more_classes
    blank = blank_batch(n_features, n_classes, fitted.shapes["ragged"], fitted.device, key(fitted.people[0].name))
    choices = {name: value for name, value in values.items() if not value.is_floating_point()}
    return Program.read(fitted.model, blank, choices)


def _dimensions(fitted: Fitted, program: Program, draws: State) -> dict[str, list[str]]:
    """Each site's plates, and the axis that grows with the classes or the features, as one more of them shows."""
    sites, sizes = program.structure.sites, {"class_name": len(fitted.classes), "feature": program.blank.n_features}
    found = {name: [f"{name}_dim_{axis}" for axis in range(draws[name].dim() - 2)] for name in sites}
    for name, site in sites.items():
        found[name][: site.level] = PLATES[: site.level]
    for dimension, more in (("class_name", (0, 1)), ("feature", (1, 0))):
        with suppress(ValueError, RuntimeError, LookupError):  # a model may be written for these sizes alone
            for name, grown in _program(fitted, program.constants, *more).structure.sites.items():
                for axis in range(-1, -1 - len(found[name]) + sites[name].level, -1):
                    size = sizes[dimension]
                    grows = (draws[name].shape[axis], grown.shape[axis]) == (size, size + 1)
                    if grows and dimension not in found[name]:
                        found[name][axis] = dimension
    return found


def _own(sites: dict[str, Site], values: State, who: Who) -> State:
    """Of one draw's values, the shared ones and those of this subject and session, as far as they have any."""
    own = {}
    for name, value in values.items():
        path: Any = who[: sites[name].level] if name in sites else ()
        if None not in path:
            own[name] = sites[name].with_plates(value[path]) if path else value
    return own


def _log_probs(query: Query, program: Program, draws: State) -> Iterator[Tensor]:
    """`[sequences, classes]` in each draw, chain after chain. A fresh subject or session is drawn from the prior."""
    sites, groups = program.structure.sites, query.groups()
    for chain, draw in product(*map(range, next(iter(draws.values())).shape[:2])):
        values = query.fitted.posterior.values(draws, chain, draw)
        log_probs = torch.empty(len(query.x), len(query.fitted.classes))
        of_subject: dict[str | None, State] = {}
        for who, rows in groups.items():
            given = _own(sites, values, who) | of_subject.get(who.name, {})
            found, run = replace(program, constants=given).log_probs(query.x[rows], who)
            of_subject[who.name] = {site.name: run.values[site.name] for site in program.structure.at(1)}
            log_probs[rows] = found.float().cpu()
        yield log_probs


@torch.no_grad()
def inference_data(query: Query, y: Tensor, n: int) -> Any:
    fitted, _ = query.fitted, arviz()
    if fitted.posterior.adapts and None in query.subjects:
        if len(fitted.people) > 1:
            raise DataError("to_arviz needs each sequence's subject; a name that the model lacks is a fresh one")
        query = replace(query, subjects=[name or key(fitted.people[0].name) for name in query.subjects])
    with fitted.running(query.seed, "posterior"):
        draws = fitted.posterior.draws(n)
        program = _program(fitted, fitted.posterior.values(draws, 0, 0))
        log_probs = torch.stack([*_log_probs(query, program, draws)])
        log_probs = log_probs.unflatten(0, (fitted.posterior.chains, -1))
        replicated = torch.distributions.Categorical(logits=log_probs).sample()
        dimensions = _dimensions(fitted, program, draws)
    given = log_probs[..., torch.arange(len(y)), y]
    groups = {
        "posterior": {name: value.cpu().numpy() for name, value in draws.items()},
        "posterior_predictive": {LABEL: replicated.numpy(), "probability": log_probs.exp().numpy()},
        "log_likelihood": {LABEL: given.double().numpy()},
        "observed_data": {LABEL: y.numpy()},
        "constant_data": {"subject_of": np.array([name or "" for name in query.subjects])},
    }
    dimensions |= {LABEL: ["sequence"], "subject_of": ["sequence"], "probability": ["sequence", "class_name"]}
    coordinates = {"subject": [key(person.name) for person in fitted.people], "class_name": [*fitted.model.class_names]}
    return from_groups(groups, coords=coordinates, dims=dimensions)
