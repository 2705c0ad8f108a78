"""`inference=lbfgs`: the posterior mode, with each `choice` in the model made on validation data."""

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pyro
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.distributions import biject_to
from tqdm import tqdm

from gesturezoo.data.settings import Count, Positive, Several
from gesturezoo.inference.base import NO_CHECKPOINTS, Checkpointer, Inference, Posterior, State, Who, nest, part
from gesturezoo.inference.held_out import hold_out
from gesturezoo.inference.optimize import maximize
from gesturezoo.inference.runtime.matching import Matcher
from gesturezoo.inference.runtime.program import Program
from gesturezoo.inference.runtime.read import fixed_value
from gesturezoo.inference.runtime.run import Run, chain_of
from gesturezoo.models.batch import LABEL, Batch, Examples, Inputs, Model, Ragged
from gesturezoo.models.chain import Weights
from gesturezoo.models.errors import ModelError

match = Matcher("lbfgs")


class LocalMode(NamedTuple):
    """The mode that one start led to."""

    free: State  # the latent sites, unconstrained
    sites: State
    constants: State  # choices and statistics
    losses: list[float]
    converged: bool


@dataclass(frozen=True)
class LBFGS(Inference):
    iterations: Count
    restarts: Count
    spread: Positive
    folds: Several
    progress: bool

    remedy = "raise inference.iterations"

    def fit(
        self, model: Model, guide: Any, examples: Examples, checkpointer: Checkpointer = NO_CHECKPOINTS
    ) -> Posterior:
        candidates, held = _candidates(_program(model, examples)), hold_out(examples, self.folds)
        with threadpool_limits(1, "blas"):  # the products are small, and two libraries' threads would contend
            if len(candidates) > 1 and held.any():
                fits, validation = self._fit_all(model, examples.take(~held), candidates), _batch(examples.take(held))
                runs = (Run(model, validation, fit.constants | fit.sites) for fit in fits)
                scores = np.reshape([float(run.log_density(LABEL).sum()) for run in runs], (-1, self.restarts))
                winner = int(np.median(scores, 1).argmax())  # the best of all the fits would be mostly the luckiest
                start = fits[winner * self.restarts + int(scores[winner].argmax())].free
                best = self._optimise(_program(model, examples, candidates[winner]), _batch(examples), start)
            else:
                fits = self._fit_all(model, examples, [candidates[len(candidates) // 2]])
                best = min(fits, key=lambda fit: fit.losses[-1])
        states = chain_of(model, _batch(examples), best.constants | best.sites)[1].x.shape[-1]
        loss, health = torch.tensor(best.losses), {"converged": torch.tensor(best.converged)}
        return MAPEstimate(model, best.sites, best.constants, health, loss, examples.n_classes, states)

    def restore(self, model: Model, guide: Any, state: State) -> Posterior:
        sites, constants, health = (part(state, name) for name in ("sites", "constants", "health"))
        return MAPEstimate(model, sites, constants, health, state["loss"], int(state["classes"]), int(state["states"]))

    def check(self, model: Model, guide: Any, examples: Examples) -> list[str]:
        program = _program(model, examples)
        for chosen in _candidates(program):
            _program(model, examples, chosen)
        choices = program.structure.choices
        lines = [f"{name}: chosen from {values} on validation data" for name, values in choices.items()]
        return lines + [f"{name}: set to its posterior mode" for name in program.structure.sites]

    def _fit_all(self, model: Model, examples: Examples, candidates: list[State]) -> list[LocalMode]:
        programs = [_program(model, examples, chosen) for chosen in candidates]  # so that a bad one fails at once
        fits, batch = [], _batch(examples)
        bar = tqdm([one for one in programs for _ in range(self.restarts)], "L-BFGS", disable=not self.progress)
        for program in bar:
            choices = program.structure.choices
            bar.set_postfix({name: values[int(program.constants[name])] for name, values in choices.items()})
            run = program.run(program.blank, lambda _, msg: fixed_value(msg))
            like = {n: biject_to(run.sites[n]["fn"].support).inv(run.values[n]) for n in program.structure.sites}
            fits.append(self._optimise(program, batch, {n: self.spread * torch.randn_like(v) for n, v in like.items()}))
        return fits

    def _optimise(self, program: Program, batch: Batch, start: State) -> LocalMode:
        def at(free: State) -> Run:
            return program.run(batch, lambda site, msg: biject_to(msg["fn"].support)(free[site.name]))

        def log_joint(free: State) -> Tensor:
            run = at(free)
            return torch.stack([run.log_density(name).double().sum() for name in run.sites]).sum()

        with pyro.validation_enabled(False):
            mode = maximize(log_joint, start, self.iterations, batch.n_examples)
        run = at(mode.values)
        for name in run.sites:
            if not run.log_density(name).sum().isfinite():
                match.refuse(name, "its log density is not finite")
        sites, losses = {name: run.values[name] for name in start}, [-value for value in mode.trace]
        return LocalMode(mode.values, sites, program.constants, losses, mode.converged)


@dataclass(frozen=True)
class MAPEstimate(Posterior):
    model: Model
    sites: State
    constants: State
    health: State
    loss: Tensor  # minus the log joint density, at each iteration of the last fit
    n_classes: int
    states: int

    uncertain = False

    def runs(self, x: Inputs, who: Who) -> list[Run]:
        return [Run(self.model, Batch.of_one(x, None, self.n_classes), self.constants | self.sites)]

    @torch.no_grad()
    def predict(self, x: Inputs, who: Who) -> Tensor:
        return self.runs(x, who)[0].probs()[None]

    def hidden_chain(self, x: Inputs) -> tuple[Ragged, Weights]:
        return chain_of(self.model, Batch.of_one(x, None, self.n_classes), self.constants | self.sites)

    def draws(self, n: int) -> dict[str, Tensor]:
        return {name: value[None, None].clone() for name, value in self.sites.items()}

    def values(self, draws: State, chain: int, draw: int) -> State:
        return self.constants | self.sites

    def diagnostics(self) -> dict[str, Tensor]:
        return {"loss": self.loss}

    def metrics(self) -> dict[str, float]:
        return {"states": float(self.states)} | {name: float(value) for name, value in self.health.items()}

    def state(self) -> State:
        sizes = {"classes": torch.tensor(self.n_classes), "states": torch.tensor(self.states)}
        parts = nest("sites", self.sites) | nest("constants", self.constants) | nest("health", self.health)
        return parts | sizes | {"loss": self.loss}


def _program(model: Model, examples: Examples, chosen: State | None = None) -> Program:
    if not isinstance(examples.x, Ragged):
        raise ModelError("inference=lbfgs fits chain models, which need features=frames")
    program = Program.of(model, examples, chosen).require(match, subjects=False)
    for name in program.structure.held_out:
        match.refuse(name, "it is held_out; list its candidates with choice() instead")
    chain_of(model, program.blank, program.run(program.blank, lambda _, msg: fixed_value(msg)).values)
    return program


def _candidates(program: Program) -> list[State]:
    """Every combination of the model's choices."""
    choices = program.structure.choices
    positions = product(*(torch.arange(len(values)) for values in choices.values()))
    return [dict(zip(choices, position, strict=True)) for position in positions]


def _batch(examples: Examples) -> Batch:
    """All examples as one row, with the frames gathered once rather than at every evaluation."""
    return Batch.of_one(examples.x.compact(), examples.y, examples.n_classes)
