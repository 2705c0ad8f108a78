"""Gradient steps on the ELBO, one subject at a time."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyro
import torch
from torch import Tensor

from gesturezoo.guides.base import Factor, Guide
from gesturezoo.inference.base import State, Who
from gesturezoo.inference.runtime.hierarchy import Path, owner
from gesturezoo.inference.runtime.program import Program
from gesturezoo.inference.runtime.run import PER_EXAMPLE, is_scaled, level
from gesturezoo.models.batch import Inputs
from gesturezoo.models.errors import ModelError
from gesturezoo.models.structure import Site

Optimizer = Callable[[list[dict]], torch.optim.Optimizer]


class Descent:
    """An optimizer for one factor alone, so that momentum never moves a subject who is not in the batch."""

    def __init__(self, optimizer: Optimizer, tensors: State, rates: dict[str, float]) -> None:
        by_rate: dict[float, list[Tensor]] = {}
        for name, rate in rates.items():
            by_rate.setdefault(rate, []).append(tensors[name].requires_grad_())
        groups = [{"params": params, "multiplier": rate} for rate, params in by_rate.items()]
        self.optimizer = optimizer(groups) if groups else None
        self.trained = [tensors[name] for name in rates]

    def step(self, learning_rate: float) -> None:
        if self.optimizer is not None:
            for group in self.optimizer.param_groups:
                group["lr"] = learning_rate * group["multiplier"]
            self.optimizer.step()
        for tensor in self.trained:
            tensor.grad = None

    def finish(self) -> None:
        for tensor in self.trained:
            tensor.requires_grad_(False)


@dataclass(frozen=True)
class Group:
    """The examples of one subject, or of one session where the model has them."""

    who: Who
    path: Path  # of its innermost factor
    rows: Tensor

    @property
    def paths(self) -> list[Path]:
        return [self.path[:length] for length in range(len(self.path) + 1)]


def groups_of(program: Program, subject: Tensor, session: Tensor) -> list[Group]:
    rows: dict[Path, list[int]] = {}
    for row, path in enumerate(zip(subject.tolist(), session.tolist(), strict=True)):
        rows.setdefault(path[: program.structure.depth], []).append(row)
    return [Group(owner(path), path, torch.tensor(rows[path], device=subject.device)) for path in sorted(rows)]


@dataclass(frozen=True)
class Problem:
    """The ELBO of some groups' examples, as a function of the factors that are not `frozen`."""

    program: Program
    guide: Guide
    params: State  # trained with the shared factor
    factors: Mapping[Path, Factor]
    groups: list[Group]
    x: Inputs
    y: Tensor | None  # None leaves the prior alone to be fitted
    batch_size: int
    frozen: frozenset[Path] = frozenset()
    continued: frozenset[Path] = frozenset()  # whose prior is an earlier posterior, which has met every `pyro.factor`

    def n_batches(self) -> int:
        return sum(math.ceil(len(group.rows) / self.batch_size) for group in self.groups)

    @cached_property
    def sizes(self) -> dict[Path, int]:
        """How many examples each subject and session has."""
        sizes: dict[Path, int] = {}
        for group in self.groups:
            sizes |= {path: sizes.get(path, 0) + len(group.rows) for path in group.paths}
        return sizes

    def minibatches(self) -> list[tuple[int, Tensor]]:
        """One epoch, shuffled: the group and rows of each batch. A group's batches differ in size by one at most."""
        batches = [
            (index, rows)
            for index, group in enumerate(self.groups)
            for rows in group.rows[torch.randperm(len(group.rows))].tensor_split(
                math.ceil(len(group.rows) / self.batch_size)
            )
        ]
        return [batches[i] for i in torch.randperm(len(batches))]

    def terms(self, index: int, rows: Tensor, n_batches: int) -> tuple[Tensor, Tensor]:
        """A batch's part of the log likelihood and of the KL. An epoch's parts add up to the whole.

        What is observed outside the plate of examples is prior, so it counts in the KL.
        """
        group, program = self.groups[index], self.program
        paths, factors = group.paths, [self.factors[path] for path in group.paths]
        batch = program.batch(self.x[rows], None if self.y is None else self.y[rows], group.who)
        with self.guide.effects(), pyro.validation_enabled(False):  # it was on when the model was read
            kl: list[Any] = [factor.begin() for factor in factors]

            def latent(site: Site, msg: Any) -> Tensor:
                if paths[site.level] in self.frozen:
                    return factors[site.level].sample(site, msg["fn"])
                if is_scaled(msg):
                    raise ModelError(f"site {site.name!r} is latent and scaled; set inference.kl_weight instead")
                value, term = factors[site.level].train(site, msg["fn"])
                kl[site.level] = kl[site.level] + term
                return value

            run = program.run(batch, latent, self.params, training=() not in self.frozen)
            for name, depth in program.structure.factors.items():
                if depth < len(paths) and paths[depth] not in self.continued:
                    kl[depth] = kl[depth] - run.log_density(name).sum()
            seen = [name for name, site in run.sites.items() if level(site) == PER_EXAMPLE and self.y is not None]
            log_likelihood = sum((run.log_density(name).sum() for name in seen), torch.zeros((), device=rows.device))
        shares = [len(rows) / self.sizes[path] if path else 1 / n_batches for path in paths]
        parts = (share * term for path, share, term in zip(paths, shares, kl, strict=True) if path not in self.frozen)
        return log_likelihood, torch.as_tensor(sum(parts), device=log_likelihood.device)


def descend(
    problem: Problem, epochs: int, optimizer: Optimizer, learning_rate: float, decay: bool, kl_weight: float
) -> Iterator[tuple[float, float]]:
    """Train in place, yielding each epoch's log likelihood and KL divergence."""
    # Until a block this large has been freed, glibc gives each step's temporaries back to the system and faults them in
    # again, which takes a tenth of the time.
    torch.empty(30 * 2**20, dtype=torch.uint8, device="cpu")
    trained = {path: problem.factors[path] for path in problem.sizes if path not in problem.frozen}
    descents = {path: [Descent(optimizer, factor.tensors, factor.rates)] for path, factor in trained.items()}
    if () in descents:
        descents[()].append(Descent(optimizer, problem.params, _rates(problem.program)))
    for epoch in range(epochs):
        rate = learning_rate * ((1 + math.cos(math.pi * epoch / epochs)) / 2 if decay else 1.0)
        weight = kl_weight * problem.program.structure.prior_weight((epoch + 1) / epochs)
        batches, parts = problem.minibatches(), []
        for index, rows in batches:
            with torch.enable_grad():
                log_likelihood, kl = problem.terms(index, rows, len(batches))
                if (loss := weight * kl - log_likelihood).requires_grad:
                    loss.backward()
            for path in problem.groups[index].paths:
                for descent in descents.get(path, ()):
                    descent.step(rate)
            parts.append(torch.stack([log_likelihood.detach(), kl.detach()]))
        total = torch.stack(parts).double().sum(0)
        if not total.isfinite().all():
            raise ModelError(f"the ELBO is not finite in epoch {epoch + 1}; lower inference.learning_rate")
        yield float(total[0]), float(total[1])
    for descent in (descent for own in descents.values() for descent in own):
        descent.finish()


def _rates(program: Program) -> dict[str, float]:
    """A module's weights move in units of 1/√inputs, as a weight matrix with a prior does."""
    params = program.structure.params
    inputs = {name: p.first[0].numel() for name, p in params.items() if p.in_module and p.first.dim() > 1}
    return {name: inputs.get(name, 1) ** -0.5 for name in params}
