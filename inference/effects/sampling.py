"""Posterior draws of every site. Those of the effects follow Matheron's rule: a prior draw, plus a correction."""

import torch
from torch import Tensor

from gesturezoo.inference.base import State
from gesturezoo.inference.effects.algebra import (
    EVERYONE,
    SESSION,
    SUBJECT,
    ClassMeans,
    Statistics,
    Variances,
    solve_cells,
)
from gesturezoo.inference.effects.form import Form, Shares
from gesturezoo.inference.effects.unlabelled import concentration_weights

MOST_VALUES = 2**28  # in the draws of one effect: 1 GB


def effects(sites: State, shared: ClassMeans, people: list[Statistics], variances: Variances, n: int) -> State:
    """Each effect as `[draw, ...]`, `[draw, subject, ...]` or `[draw, subject, session, ...]`.

    `sites` has each effect's variance under LEVEL/NAME. Subjects with fewer sessions are filled up with fresh ones.
    """
    n_classes, sessions = len(variances.noise), max(1, *(len(statistics.count) for statistics in people))
    n = max(1, min(n, MOST_VALUES // (len(people) * sessions * variances.noise.numel())))
    levels: list[State] = [{}, {}, {}]
    for key, variance in sites.items():
        while variance.dim() == 2 and len(variance) < n_classes:
            variance = torch.cat([variance, variance.mean(0, keepdim=True)])
        levels[int(key[0])][key[2:]] = variance

    values, vectors = torch.linalg.eigh(shared.covariance.dense())
    scatter = torch.einsum("kcd,nkd->nkc", vectors * values.relu().sqrt()[:, None], _draw(torch.ones_like(values), n))
    means = (shared.mean + scatter).mT
    found = {name: _draw(variance, n) for name, variance in levels[EVERYONE].items()}
    residuals = means - sum(_by_class(found[name], variance) for name, variance in levels[EVERYONE].items())
    inverse = torch.linalg.pinv(variances.covariance(EVERYONE).dense(), hermitian=True)
    solved = torch.einsum("kcd,ndk->nck", inverse, residuals)
    found = {name: (found[name] + _moved(solved, variance)).float() for name, variance in levels[EVERYONE].items()}

    for subject, statistics in enumerate(people):
        for name, value in _own(levels, means, statistics.grown(sessions, n_classes), variances).items():
            if name not in found:
                found[name] = value.new_empty(n, len(people), *value.shape[1:], dtype=torch.float32)
            found[name][:, subject] = value
    return found


def shares(prior: Shares, people: list[Statistics], n: int) -> State:
    """Each subject's class shares, and the site that their concentration depends on, as `[draw, subject, ...]`."""
    if prior.site is None:
        return {}
    counts = torch.stack([statistics.count.sum(0) for statistics in people]).double()
    weights = torch.stack([concentration_weights(count, prior.concentrations) for count in counts])
    chosen = torch.multinomial(weights, n, replacement=True).T
    drawn = torch.distributions.Dirichlet(counts + prior.concentrations[chosen, None]).sample().float()
    return {prior.site: drawn} | {name: values.flatten()[chosen] for name, values in prior.grid.items()}


def scales(form: Form, modes: State, n: int) -> State:
    """Each scale's mode, `n` times. Where a scale has a value for each class, an added class gets the others' mean."""
    found = {}
    for name, value in modes.items():
        for dim, size in enumerate(form.program.structure.sites[name].shape):
            value = torch.cat([value, *[value.mean(dim, keepdim=True)] * (size - value.shape[dim])], dim)
        found[name] = value.expand(n, *value.shape)
    return found


def _own(levels: list[State], means: Tensor, statistics: Statistics, variances: Variances) -> State:
    """One subject's effects and those of their sessions, given each draw of the shared `means`."""
    n, count, own = len(means), statistics.count.double(), levels[SUBJECT] | levels[SESSION]
    drawn = {name: _draw(variance, n, len(count) if name in levels[SESSION] else 1) for name, variance in own.items()}
    each = count.clamp(min=1e-30)[..., None]
    residuals = statistics.total / each - means[:, None] - _draw(variances.noise / each, n)
    prior_effects = sum(_by_class(drawn[name], variance) for name, variance in own.items())
    solved = solve_cells(residuals - prior_effects, count, variances)
    moved = {name: drawn[name][:, 0] + _moved(solved.sum(1), variance) for name, variance in levels[SUBJECT].items()}
    return moved | {name: drawn[name] + _moved(solved, variance) for name, variance in levels[SESSION].items()}


def _draw(variance: Tensor, *shape: int) -> Tensor:
    return variance.sqrt() * torch.randn(*shape, *variance.shape).to(variance)


def _by_class(value: Tensor, variance: Tensor) -> Tensor:
    return value if variance.dim() == 2 else value[..., None, :]


def _moved(solved: Tensor, variance: Tensor) -> Tensor:
    return variance * (solved if variance.dim() == 2 else solved.sum(-2))
