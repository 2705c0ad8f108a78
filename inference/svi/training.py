"""Gradient steps on the ELBO, one subject at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyro
import torch
from torch import Tensor

from gesturezoo.guides.base import Factor, Guide
from gesturezoo.inference.base import State
from gesturezoo.inference.runtime.execution import Objective, Program
from gesturezoo.models.batch import Inputs
from gesturezoo.models.errors import ModelError

OPTIMIZERS: dict[str, Callable[[list[dict]], torch.optim.Optimizer]] = {
    # A subject gets few steps, so the large gradients of a poor start must be forgotten soon.
    "adam": lambda groups: torch.optim.Adam(groups, betas=(0.9, 0.95), fused=True),
    "rmsprop": lambda groups: torch.optim.RMSprop(groups, foreach=True),
}


class Descent:
    """An optimizer for one factor alone, so that momentum never moves a subject who is not in the batch."""

    def __init__(self, optimizer: str, tensors: State, rates: dict[str, float]) -> None:
        by_rate: dict[float, list[Tensor]] = {}
        for name, rate in rates.items():
            by_rate.setdefault(rate, []).append(tensors[name].requires_grad_())
        groups = [{"params": params, "multiplier": rate} for rate, params in by_rate.items()]
        self.optimizer = OPTIMIZERS[optimizer](groups) if groups else None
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
    """One subject's factor and examples."""

    subject: int
    factor: Factor
    rows: Tensor


@dataclass(frozen=True)
class Problem:
    """The ELBO of some subjects' examples. With `frozen`, it is a function of their factors alone."""

    program: Program
    guide: Guide
    params: State
    shared: Factor
    groups: list[Group]
    x: Inputs
    y: Tensor
    batch_size: int
    frozen: bool

    def n_batches(self) -> int:
        return sum(math.ceil(len(group.rows) / self.batch_size) for group in self.groups)

    def minibatches(self) -> list[tuple[int, Tensor]]:
        """One epoch, shuffled: the group and rows of each batch. A subject's batches differ in size by one at most."""
        batches = [
            (index, rows)
            for index, group in enumerate(self.groups)
            for rows in group.rows[torch.randperm(len(group.rows))].tensor_split(
                math.ceil(len(group.rows) / self.batch_size)
            )
        ]
        return [batches[i] for i in torch.randperm(len(batches))]

    def terms(self, index: int, rows: Tensor, n_batches: int) -> tuple[Tensor, Tensor]:
        """A batch's part of the log likelihood and of the KL. An epoch's parts add up to the whole."""
        group = self.groups[index]
        batch = self.program.batch(self.x[rows], self.y[rows], group.subject)
        objective = Objective(self.program, self.params, self.shared, group.factor, self.frozen)
        with self.guide.effects(), pyro.validation_enabled(False):  # `inspect` has validated the model once
            objective.run(batch)
            return objective.terms(len(rows) / len(group.rows), 0.0 if self.frozen else 1 / n_batches)


def descend(
    problem: Problem, epochs: int, optimizer: str, learning_rate: float, decay: bool, kl_weight: float
) -> Iterator[tuple[float, float]]:
    """Train in place, yielding each epoch's log likelihood and KL divergence."""
    # Until a block this large has been freed, glibc gives each step's temporaries back to the system and faults them in
    # again, which takes a tenth of the time.
    torch.empty(30 * 2**20, dtype=torch.uint8, device="cpu")
    own = [Descent(optimizer, group.factor.tensors, group.factor.rates) for group in problem.groups]
    common = []
    if not problem.frozen:
        common.append(Descent(optimizer, problem.shared.tensors, problem.shared.rates))
        common.append(Descent(optimizer, problem.params, dict.fromkeys(problem.params, 1.0)))
    for epoch in range(epochs):
        rate = learning_rate * ((1 + math.cos(math.pi * epoch / epochs)) / 2 if decay else 1.0)
        batches, parts = problem.minibatches(), []
        for index, rows in batches:
            with torch.enable_grad():
                log_likelihood, kl = problem.terms(index, rows, len(batches))
                (kl_weight * kl - log_likelihood).backward()
            for descent in (own[index], *common):
                descent.step(rate)
            parts.append(torch.stack([log_likelihood.detach(), kl.detach()]))
        total = torch.stack(parts).double().sum(0)
        if not total.isfinite().all():
            raise ModelError(f"the ELBO is not finite in epoch {epoch + 1}; lower inference.learning_rate")
        yield float(total[0]), float(total[1])
    for descent in (*own, *common):
        descent.finish()
