"""Joint draws of the effects: each is a draw from the prior, corrected by how it misses the examples."""

import torch
from torch import Tensor

from gesturezoo.inference.base import State
from gesturezoo.inference.effects.cells import EVERYONE, SESSION, SUBJECT, Cells, Gaussian, Variances, pulls

MOST_VALUES = 2**28  # in the draws of one effect: 1 GB


def effects(sites: State, shared: Gaussian, people: list[Cells], variances: Variances, n: int) -> State:
    """Each as `[draw, ...]`, `[draw, subject, ...]` or `[draw, subject, session, ...]`.

    `sites` has each effect's variance under LEVEL/NAME. Subjects with fewer sessions are filled up with fresh ones.
    """
    n_classes, sessions = len(variances.noise), max(1, *(len(cells.count) for cells in people))
    n = max(1, min(n, MOST_VALUES // (len(people) * sessions * variances.noise.numel())))
    levels: list[State] = [{}, {}, {}]
    for key, variance in sites.items():
        while variance.dim() == 2 and len(variance) < n_classes:
            variance = torch.cat([variance, variance.mean(0, keepdim=True)])
        levels[int(key[0])][key[2:]] = variance

    values, vectors = torch.linalg.eigh(shared.covariance)
    scatter = torch.einsum("kcd,nkd->nkc", vectors * values.relu().sqrt()[:, None], _draw(torch.ones_like(values), n))
    means = (shared.mean + scatter).mT
    found = {name: _draw(variance, n) for name, variance in levels[EVERYONE].items()}
    misses = means - sum(_by_class(found[name], variance) for name, variance in levels[EVERYONE].items())
    pull = torch.einsum("kcd,ndk->nck", torch.linalg.pinv(variances.covariance(EVERYONE), hermitian=True), misses)
    found = {name: (found[name] + _moved(pull, variance)).float() for name, variance in levels[EVERYONE].items()}

    for subject, cells in enumerate(people):
        for name, value in _own(levels, means, cells.grown(sessions, n_classes), variances).items():
            if name not in found:
                found[name] = value.new_empty(n, len(people), *value.shape[1:], dtype=torch.float32)
            found[name][:, subject] = value
    return found


def _own(levels: list[State], means: Tensor, cells: Cells, variances: Variances) -> State:
    n, count, own = len(means), cells.count.double(), levels[SUBJECT] | levels[SESSION]
    drawn = {name: _draw(variance, n, len(count) if name in levels[SESSION] else 1) for name, variance in own.items()}
    each = count.clamp(min=1e-30)[..., None]
    misses = cells.total / each - means[:, None] - _draw(variances.noise / each, n)
    pull = pulls(misses - sum(_by_class(drawn[name], variance) for name, variance in own.items()), count, variances)
    moved = {name: drawn[name][:, 0] + _moved(pull.sum(1), variance) for name, variance in levels[SUBJECT].items()}
    return moved | {name: drawn[name] + _moved(pull, variance) for name, variance in levels[SESSION].items()}


def _draw(variance: Tensor, *shape: int) -> Tensor:
    return variance.sqrt() * torch.randn(*shape, *variance.shape).to(variance)


def _by_class(value: Tensor, variance: Tensor) -> Tensor:
    return value if variance.dim() == 2 else value[..., None, :]


def _moved(pull: Tensor, variance: Tensor) -> Tensor:
    return variance * (pull if variance.dim() == 2 else pull.sum(-2))
