"""Data drawn from a model's prior, and simulation-based calibration (SBC; Talts et al. 2018).

Fitted to such data, an exact posterior ranks the true values uniformly among its draws. The class probabilities are
ranked too, since they mean the same however hidden units or states are numbered (Modrák et al. 2023).
"""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.distributions import Categorical

from gesturezoo.inference.base import Posterior, State
from gesturezoo.inference.runtime.enumeration import observed_per_example
from gesturezoo.inference.runtime.program import Program
from gesturezoo.inference.runtime.run import Run
from gesturezoo.inference.svi.elbo import Group, groups_of
from gesturezoo.models.batch import Examples
from gesturezoo.models.errors import ModelError

PREDICTIONS = "class probabilities"
DRAWS = 39  # among which a value is ranked: its 40 places divide into tenths and twentieths
MOST_RANKED = 2000  # values of one site, in one simulation


class Simulated(NamedTuple):
    examples: Examples
    groups: list[Group]
    values: list[State]  # the true ones, for each group
    probs: list[Tensor]  # likewise


def _features(program: Program, group: Group, run: Run, examples: Examples) -> tuple[Tensor, Tensor]:
    """Labels, and then features given them, from a model of the features."""
    batch = program.batch(examples.x[group.rows], examples.y[group.rows], group.who)
    y = Run(program.model, batch, run.values).label["fn"].sample().flatten()
    run = Run(program.model, replace(batch, y=y[None]), run.values)
    for name in observed_per_example(run):
        if run.sites[name]["value"] is batch.x:
            return run.sites[name]["fn"].sample()[0], y
    raise ModelError("no site observes batch.x itself, so there is no way to draw features")


@torch.no_grad()
def simulate(program: Program, examples: Examples) -> Simulated:
    """The same people with labels from the prior and, if the model has them, features."""
    structure, groups = program.structure, groups_of(program, examples.subject, examples.session)
    for name in structure.factors:
        raise ModelError(f"the prior has the factor {name!r}, so it cannot be drawn from")
    x, y = examples.x.clone() if program.generative else examples.x, examples.y.clone()
    kept: dict[tuple[int, ...], State] = {(): program.fixed(program.first_params())}
    values, probs = [], []
    for group in groups:
        given = {name: value for path in group.paths for name, value in kept.get(path, {}).items()}
        log_probs, run = replace(program, constants=given).log_probs(x[group.rows], group.who)
        for path in group.paths:
            inner = {name for name, site in structure.sites.items() if site.level > len(path)}
            kept[path] = {name: value for name, value in run.values.items() if name not in inner}
        if program.generative:
            x[group.rows], y[group.rows] = _features(program, group, run, examples)
            log_probs = replace(program, constants=run.values).log_probs(x[group.rows], group.who)[0]
        else:
            y[group.rows] = Categorical(logits=log_probs).sample()
        values.append(run.values)
        probs.append(log_probs.softmax(-1).float())
    return Simulated(replace(examples, x=x, y=y, own_x=None), groups, values, probs)


def _ranks(truth: Tensor, draws: Tensor) -> Tensor:
    """From 0 to 1, for values `[n]` and their draws `[draws, n]`. Ties are broken at random."""
    below, tied = (draws < truth).sum(0), (draws == truth).sum(0)
    return ((below + torch.rand_like(truth) * (tied + 1)) / (len(draws) + 1)).float().cpu()


@torch.no_grad()
def ranks(program: Program, simulated: Simulated, posterior: Posterior) -> State:
    """Those of the class probabilities, and of each site whose draws are of its size."""
    draws, found = posterior.draws(DRAWS), {PREDICTIONS: {}}  # type: ignore[var-annotated]
    for group, values, truth in zip(*simulated[1:], strict=True):
        probs = posterior.predict(simulated.examples.x[group.rows], group.who)
        probs = probs / probs.sum(-1, keepdim=True)
        found[PREDICTIONS][group.path] = _ranks(truth.flatten().float(), probs.flatten(1))
        for name, site in program.structure.sites.items():
            path, true = group.path[: site.level], values[name].flatten()
            drawn = draws[name].flatten(0, 1).movedim(0, -1)[path]
            if drawn[..., 0].numel() == len(true) and path not in found.setdefault(name, {}):
                found[name][path] = _ranks(true, drawn.reshape(len(true), -1).T)
    together = {name: torch.cat([*each.values()]) for name, each in found.items()}
    return {name: values[torch.randperm(len(values))[:MOST_RANKED]] for name, values in together.items()}
