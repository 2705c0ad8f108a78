"""Gradient steps on a `Problem`, with a state that can be saved after any of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from gesturezoo.guides.base import Factor
from gesturezoo.inference.base import NO_CHECKPOINTS, Checkpointer, State, nest, part
from gesturezoo.inference.svi.problem import Problem
from gesturezoo.models.errors import ModelError

BRISK_REACH = 0.25  # a scale's gradient is forgotten by the time that its log has moved this far


@dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    decay: bool
    betas: tuple[float, float]  # Adam's; without momentum it is RMSprop
    kl_weight: float

    def rate(self, epoch: int) -> float:
        return self.learning_rate * ((1 + math.cos(math.pi * epoch / self.epochs)) / 2 if self.decay else 1.0)


class Optimizer:
    """For one factor alone, so that momentum never moves a subject who is not in the batch."""

    def __init__(self, factor: Factor, betas: tuple[float, float]) -> None:
        self.trained = {name: factor.tensors[name].requires_grad_() for name in factor.rates}
        alike: dict[tuple[float, bool], list[Tensor]] = {}
        for name, tensor in self.trained.items():
            alike.setdefault((factor.rates[name], name in factor.brisk), []).append(tensor)
        groups = [{"params": params, "multiplier": rate, "brisk": brisk} for (rate, brisk), params in alike.items()]
        self.adam = torch.optim.Adam(groups, betas=betas, fused=True)

    def step(self, learning_rate: float) -> None:
        for group in self.adam.param_groups:
            group["lr"] = learning_rate * group["multiplier"]
            if group["brisk"]:  # its gradient grows as a power of the scale, and a long memory would stall it
                group["betas"] = (0.0, min(self.adam.defaults["betas"][1], math.exp(-group["lr"] / BRISK_REACH)))
        self.adam.step()
        for tensor in self.trained.values():
            tensor.grad = None

    def state(self) -> State:
        moments = ((name, self.adam.state.get(tensor, {})) for name, tensor in self.trained.items())
        return {f"{kind}/{name}": value for name, own in moments for kind, value in own.items()}

    def load(self, state: State) -> None:
        for key, value in state.items():
            kind, _, name = key.partition("/")
            self.adam.state[self.trained[name]][kind] = value.clone()


def _generators(device: torch.device) -> State:
    return {"cpu": torch.get_rng_state()} | ({} if device.type == "cpu" else {"cuda": torch.cuda.get_rng_state(device)})


def _set_generators(state: State, device: torch.device) -> None:
    torch.set_rng_state(state["cpu"].cpu().clone())
    if "cuda" in state:
        torch.cuda.set_rng_state(state["cuda"].cpu(), device)


class Descent:
    """Trains a problem's factors and parameters in place, going on from what `checkpointer` has under `name`."""

    def __init__(
        self, problem: Problem, schedule: Schedule, checkpointer: Checkpointer = NO_CHECKPOINTS, name: str = "svi"
    ) -> None:
        self.problem, self.schedule, self.checkpointer, self.name = problem, schedule, checkpointer, name
        self.device = problem.x.device
        self.factors = {_key(path): problem.factors[path] for path in problem.sizes if path not in problem.frozen}
        if _key(()) in self.factors:
            self.factors["params"] = problem.parameters()
        self.history: list[tuple[float, float]] = []  # each finished epoch's log likelihood and KL divergence
        self.batches: list[tuple[int, Tensor]] = []  # what is left of this epoch
        self.total = torch.zeros(2, dtype=torch.float64, device=self.device)  # of this epoch so far
        saved = checkpointer.last(name)
        if saved is not None:
            self._load(saved)
        self.optimizers = {key: Optimizer(own, schedule.betas) for key, own in self.factors.items() if own.rates}
        for key, optimizer in self.optimizers.items():
            optimizer.load(part(saved or {}, f"moments/{key}"))

    def epochs(self) -> Iterator[tuple[float, float]]:
        """Train, yielding the history as it grows."""
        # Until a block this large has been freed, glibc gives each step's temporaries back to the system and faults
        # them in again, which takes a tenth of the time.
        torch.empty(30 * 2**20, dtype=torch.uint8, device="cpu")
        yield from list(self.history)
        n_batches = self.problem.n_batches()
        while len(self.history) < self.schedule.epochs:
            self.batches = self.batches or self.problem.minibatches()
            self._step(*self.batches.pop(0), n_batches)
            if not self.batches:
                yield self._end_epoch()
            self.checkpointer.offer(self.name, self.state, final=len(self.history) == self.schedule.epochs)
        for optimizer in self.optimizers.values():
            for tensor in optimizer.trained.values():
                tensor.requires_grad_(False)

    def _step(self, index: int, rows: Tensor, n_batches: int) -> None:
        progress = (len(self.history) + 1) / self.schedule.epochs
        weight = self.schedule.kl_weight * self.problem.program.structure.prior_weight(progress)
        with torch.enable_grad():
            log_likelihood, kl = self.problem.terms(index, rows, n_batches, early=progress < 0.3)
            if (loss := weight * kl - log_likelihood).requires_grad:
                loss.backward()
        for key in ("params", *map(_key, self.problem.groups[index].paths)):
            if key in self.optimizers:
                self.optimizers[key].step(self.schedule.rate(len(self.history)))
        self.total = self.total + torch.stack([log_likelihood.detach(), kl.detach()])

    def _end_epoch(self) -> tuple[float, float]:
        if not self.total.isfinite().all():
            raise ModelError(f"the ELBO is not finite in epoch {len(self.history) + 1}; lower inference.learning_rate")
        self.history.append((float(self.total[0]), float(self.total[1])))
        self.total = torch.zeros_like(self.total)
        return self.history[-1]

    def state(self) -> State:
        """A finished descent leaves out the optimizers' moments, which are two thirds of it."""
        state = {"history": torch.tensor(self.history, dtype=torch.float64), "total": self.total}
        state |= nest("generators", _generators(self.device))
        if self.batches:
            state["batches"] = torch.tensor([(index, len(rows)) for index, rows in self.batches])
            state["rows"] = torch.cat([rows for _, rows in self.batches])
        for key, factor in self.factors.items():
            state |= nest(f"factors/{key}", factor.tensors)
        for key, optimizer in self.optimizers.items() if len(self.history) < self.schedule.epochs else ():
            state |= nest(f"moments/{key}", optimizer.state())
        return {name: tensor.detach().clone() for name, tensor in state.items()}

    def _load(self, saved: State) -> None:
        for key, factor in self.factors.items():
            factor.load(part(saved, f"factors/{key}"))
        self.history, self.total = list(map(tuple, saved["history"].tolist())), saved["total"]
        if "batches" in saved:
            indices, sizes = saved["batches"].T.tolist()
            self.batches = list(zip(indices, saved["rows"].split(sizes), strict=True))
        _set_generators(part(saved, "generators"), self.device)


def _key(path: tuple[int, ...]) -> str:
    return ".".join(map(str, path)) or "shared"
