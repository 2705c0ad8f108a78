"""The covariance at the mode: the inverse Hessian for a small model, and the diagonal Fisher's for a large one.

Given the shared sites, subjects are independent, and so are a subject's sessions given the subject's sites. So the
Hessian is eliminated from the inside out. A block with the precision D, and B against the blocks around it, has

    step | outer ~ Normal(−D⁻¹ B outer, D⁻¹)

and leaves the Schur complement −Bᵀ D⁻¹ B to them. That is the whole Hessian's inverse, at a cost linear in subjects.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gesturezoo.data.seeding import seeded
from gesturezoo.inference.base import State
from gesturezoo.inference.laplace.mode import ROOT, SLOPE
from gesturezoo.inference.runtime.enumeration import observed_per_example
from gesturezoo.inference.runtime.hierarchy import Path
from gesturezoo.inference.svi.elbo import ELBO, Group
from gesturezoo.models.batch import UNLABELLED

STEP = 0.03  # of the central differences, in prior deviations: above float32's rounding, and across a ReLU's kinks
LEAST_PRECISION = 0.25  # beside the prior's 1, since a search may end near a saddle


class Curvature(NamedTuple):
    block: Any
    precision: Tensor  # of its values given the outer blocks', or the diagonal of that
    covariance: State  # as the block keeps it


def _moved(elbo: ELBO, group: Group, step: Tensor) -> dict[Path, Any]:
    blocks: list[Any] = [elbo.blocks[path] for path in group.paths]
    pieces = step.split([block.size for block in blocks])
    return {path: block.moved(piece) for path, block, piece in zip(group.paths, blocks, pieces, strict=True)}


def _zero(elbo: ELBO, group: Group) -> Tensor:
    """A step of no length in the sites that a group's examples depend on."""
    blocks: list[Any] = [elbo.blocks[path] for path in group.paths]
    return torch.zeros(sum(block.size for block in blocks), device=elbo.x.device, requires_grad=True)


def is_small(elbo: ELBO, most: int) -> bool:
    return len(_zero(elbo, elbo.groups[0])) <= most


def _hessian(elbo: ELBO, index: int, kl_weight: float) -> Tensor:
    """Of one group's share of minus the log joint. Differences of gradients serve models without a second one too."""
    group = elbo.groups[index]

    def gradient(step: Tensor) -> Tensor:
        with seeded(0, step.device):  # so that dropout is the same on both sides
            there = replace(elbo, blocks=_moved(elbo, group, step))
            log_likelihood, penalty = there.terms(index, group.rows, len(elbo.groups))
        return torch.autograd.grad(penalty - log_likelihood / kl_weight, step)[0]

    zero = _zero(elbo, group)
    steps = STEP * torch.eye(len(zero), device=zero.device)
    hessian = torch.stack([gradient(zero + step) - gradient(zero - step) for step in steps]).double() / (2 * STEP)
    return (hessian + hessian.T) / 2


@torch.enable_grad()
def full(elbo: ELBO, kl_weight: float) -> Iterator[Curvature]:
    precisions = {group.path: _hessian(elbo, index, kl_weight) for index, group in enumerate(elbo.groups)}
    for path in sorted(elbo.sizes.keys() - elbo.frozen, key=len, reverse=True):
        block: Any = elbo.blocks[path]
        precision, outer = precisions[path], len(precisions[path]) - block.size
        values, vectors = torch.linalg.eigh(precision[outer:, outer:])
        covariance = vectors / values.abs().clamp(min=LEAST_PRECISION) @ vectors.T
        slope = -covariance @ precision[outer:, :outer]
        root = torch.linalg.cholesky(covariance).contiguous()  # as a model file gives it back
        yield Curvature(block, precision[outer:, outer:], {ROOT: root.float(), SLOPE: slope.float()})
        if path:
            complement = precision[:outer, :outer] + precision[:outer, outer:] @ slope
            precisions[path[:-1]] = precisions.get(path[:-1], 0) + complement


def _fisher(elbo: ELBO, group: Group, probes: int) -> Tensor:
    """The diagonal, as the mean square of the score of observations that the model itself draws."""
    zero = _zero(elbo, group)
    fisher = torch.zeros_like(zero)
    if elbo.y is None or not len(labelled := group.rows[elbo.y[group.rows] != UNLABELLED]):
        return fisher
    blocks = list(_moved(elbo, group, zero).values())
    run = elbo.program.draw(elbo.program.batch(elbo.x[labelled], elbo.y[labelled], group.who), elbo.params, blocks)
    observed = [run.sites[name]["fn"] for name in observed_per_example(run)]
    for _ in range(probes):
        terms = torch.cat([each.log_prob(each.sample()).flatten() for each in observed])
        signs = torch.randn_like(terms).sign()  # a `pyro.factor` has no draws, so its scores would not cancel
        fisher += torch.autograd.grad(signs @ terms, zero, retain_graph=True)[0].square()
    return fisher / probes


@torch.enable_grad()
def diagonal(elbo: ELBO, kl_weight: float, probes: int) -> Iterator[Curvature]:
    """The prior counts as a standard normal, which a non-centred Normal is."""
    precisions: dict[Path, Tensor] = {}
    for group in elbo.groups:
        blocks: list[Any] = [elbo.blocks[path] for path in group.paths]
        pieces = _fisher(elbo, group, probes).split([block.size for block in blocks])
        for path, fisher in zip(group.paths, pieces, strict=True):
            precisions[path] = precisions.get(path, 1.0) + fisher / kl_weight
    for path in precisions.keys() - elbo.frozen:
        yield Curvature(elbo.blocks[path], precisions[path], {ROOT: precisions[path].rsqrt()})
