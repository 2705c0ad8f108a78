"""Stochastic variational inference, under any guide."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from tqdm import tqdm

from gesturezoo.data.settings import require_among, require_positive, require_whole
from gesturezoo.guides.base import Factor, Guide
from gesturezoo.guides.pyro_guide import PyroGuide
from gesturezoo.inference.base import NO_CHECKPOINTS, Checkpointer, Inference, Posterior, State, Who, part
from gesturezoo.inference.folds import calibrated
from gesturezoo.inference.runtime.hierarchy import Path, owner, unpacked
from gesturezoo.inference.runtime.program import Program
from gesturezoo.inference.svi.descent import Descent, Schedule
from gesturezoo.inference.svi.posterior import Variational, at_level
from gesturezoo.inference.svi.problem import Problem, groups_of
from gesturezoo.models.batch import Examples, Model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SVI(Inference):
    epochs: int | None
    fewest_epochs: int
    fewest_steps: int
    batch_size: int
    optimizer: str
    adam_memory: float
    rmsprop_memory: float
    learning_rate: float
    decay: bool
    kl_weight: float | None
    untempered: int
    least_kl_weight: float
    personalize_epochs: int
    folds: int
    draws: int
    progress: bool

    def __post_init__(self) -> None:
        for name in ("fewest_epochs", "fewest_steps", "batch_size", "untempered", "personalize_epochs", "draws"):
            require_whole(f"inference.{name}", getattr(self, name))
        require_whole("inference.epochs", 1 if self.epochs is None else self.epochs)
        require_whole("inference.folds", self.folds, least=2)
        require_positive("inference.learning_rate", self.learning_rate)
        require_positive("inference.kl_weight", 1 if self.kl_weight is None else self.kl_weight)
        for name in ("adam_memory", "rmsprop_memory", "least_kl_weight"):
            require_positive(f"inference.{name}", getattr(self, name), below=1)
        require_among("inference.optimizer", self.optimizer, ("adam", "rmsprop"))

    def weight(self, program: Program) -> float:
        """The KL's. Independent Gaussians over many values underfit, so by default it falls with their number."""
        if self.kl_weight is not None:
            return self.kl_weight
        size = max(sum(site.shape.numel() for site in program.structure.at(level)) for level in range(3))
        return max((self.untempered / max(size, self.untempered)) ** 4, self.least_kl_weight)

    def descend(
        self, problem: Problem, epochs: int, checkpointer: Checkpointer = NO_CHECKPOINTS, name: str = "svi"
    ) -> Iterator[tuple[float, float]]:
        """Train in place, yielding each epoch's log likelihood and KL divergence."""
        betas = (0.9, self.adam_memory) if self.optimizer == "adam" else (0.0, self.rmsprop_memory)
        schedule = Schedule(epochs, self.learning_rate, self.decay, betas, self.weight(problem.program))
        return Descent(problem, schedule, checkpointer, name).epochs()

    def start(self, program: Program, guide: Any, sessions: Sequence[Path] = ()) -> Variational:
        """The posterior before any training."""
        guide = guide if isinstance(guide, Guide) else PyroGuide(guide)
        params, count = program.first_params(), program.n_subjects if program.structure.depth else 0
        shared = guide.factor(at_level(program.priors(params, []), 0))
        alike = None if program.structure.reads_names else program.priors(params, [shared])
        trained: dict[Path, Factor] = {}
        for subject in range(count):
            trained[subject,] = guide.factor(at_level(alike or program.priors(params, [shared], Who(subject)), 1))
        for path in sessions:
            trained[path] = guide.factor(at_level(program.priors(params, [shared, trained[path[:1]]], owner(path)), 2))
        return Variational(program, params, count, self, guide, shared, trained, {}, {})

    def problem(self, program: Program, guide: Any, examples: Examples) -> tuple[Variational, Problem]:
        """The posterior before any training, and the ELBO that trains it."""
        groups = groups_of(program, examples.subject, examples.session)
        posterior = self.start(program, guide, [group.path for group in groups if len(group.path) == 2])
        return posterior, posterior.problem(posterior.parts(), groups, examples.x, examples.y)

    def fit(
        self, model: Model, guide: Any, examples: Examples, checkpointer: Checkpointer = NO_CHECKPOINTS
    ) -> Posterior:
        trial = partial(self._fit, guide, checkpointer, "svi-trial")
        program = calibrated(_program(model, examples), examples, self.folds, trial)
        return self._fit(guide, checkpointer, "svi", program, examples)

    def _fit(
        self, guide: Any, checkpointer: Checkpointer, name: str, program: Program, examples: Examples
    ) -> Variational:
        posterior, problem = self.problem(program, guide, examples)
        epochs = self.epochs or max(self.fewest_epochs, math.ceil(self.fewest_steps / problem.n_batches()))
        history, weight, steps = [], self.weight(program), self.descend(problem, epochs, checkpointer, name)
        with tqdm(steps, "SVI", total=epochs, unit="epoch", disable=not self.progress, leave=False) as bar:
            for log_likelihood, kl in bar:
                history.append((log_likelihood - weight * kl, log_likelihood, kl))
                bar.set_postfix_str(f"log likelihood {log_likelihood:.1f}, KL {kl:.1f}", refresh=False)
        log.info("SVI, epoch %d: log likelihood %.1f, KL %.1f at weight %g", epochs, *history[-1][1:], weight)
        traces = torch.tensor(history, dtype=torch.float64).T
        return replace(posterior, history=dict(zip(("elbo", "log_likelihood", "kl"), traces, strict=True)))

    def restore(self, model: Model, guide: Any, state: State) -> Posterior:
        trained, adapted = unpacked(state, "trained"), unpacked(state, "adapted")
        posterior = self.start(Program.restore(model, state), guide, [path for path in trained if len(path) == 2])
        params = Factor()
        params.tensors = posterior.params
        params.load(part(state, "params"))
        posterior.shared.load(part(state, "shared"))
        for path, factor in posterior.trained.items():
            factor.load(trained.get(path, {}))
        for path in sorted({path[:length] for path in adapted for length in (1, 2)}):
            posterior.adapted[path] = posterior.new_factor(posterior.parts(), path, owner(path))
            posterior.adapted[path].load(adapted.get(path, {}))
        count = max([posterior.count, *(state["adapted"] + 1).tolist()])
        return replace(posterior, count=count, history=part(state, "history"))

    def check(self, model: Model, guide: Any, examples: Examples) -> list[str]:
        posterior, problem = self.problem(_program(model, examples), guide, examples)
        problem.terms(*problem.minibatches()[0], problem.n_batches())
        priors = posterior.program.priors(posterior.params, [])
        return [
            *(f"{site.name}: {posterior.guide.describe(site, prior)}" for site, prior in priors.items()),
            *(f"{name}: chosen on held-out examples" for name in posterior.program.structure.held_out),
            *(f"{name}: prior, weighted as the KL is" for name in posterior.program.structure.factors),
            *(f"{name}: a parameter, trained with the shared sites" for name in posterior.params),
            f"the KL divergence has weight {self.weight(posterior.program):.3g}",
        ]


def _program(model: Model, examples: Examples) -> Program:
    return Program.of(model, examples).require("svi", params=True, random=True)
