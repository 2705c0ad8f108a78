"""Stochastic variational inference, under any guide."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gesturezoo.data.seeding import seeded
from gesturezoo.data.settings import Count, Several
from gesturezoo.guides.base import Block, Guide
from gesturezoo.guides.pyro_guide import PyroGuide
from gesturezoo.inference.base import NO_CHECKPOINTS, Checkpointer, Inference, Posterior, State, Who, part
from gesturezoo.inference.beam.start import Init, with_beam_start
from gesturezoo.inference.driver import seeds
from gesturezoo.inference.held_out import with_held_out_sites
from gesturezoo.inference.runtime.hierarchy import Path, owner, unpacked
from gesturezoo.inference.runtime.program import Program
from gesturezoo.inference.svi.elbo import ELBO, groups_of
from gesturezoo.inference.svi.ensemble import Ensemble
from gesturezoo.inference.svi.posterior import Variational, at_level
from gesturezoo.inference.svi.trainer import TrainerSettings
from gesturezoo.models.batch import Examples, Model
from gesturezoo.models.errors import ModelError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SVI(TrainerSettings, Inference):
    chains: Count
    init: Init
    epochs: Count | None
    fewest_epochs: Count
    folds: Several
    progress: bool

    remedy = "set inference.epochs=null, or raise inference.patience"

    def start(self, program: Program, guide: Any, sessions: Sequence[Path] = ()) -> Variational:
        """The posterior before any training."""
        guide = guide if isinstance(guide, Guide) else PyroGuide(guide)
        params, count = program.first_params(), program.n_subjects if program.structure.depth else 0
        shared = guide.block(at_level(program.priors(params, []), 0))
        alike = None if program.structure.reads_names else program.priors(params, [shared])
        trained: dict[Path, Block] = {}
        for subject in range(count):
            trained[subject,] = guide.block(at_level(alike or program.priors(params, [shared], Who(subject)), 1))
        for path in sessions:
            trained[path] = guide.block(at_level(program.priors(params, [shared, trained[path[:1]]], owner(path)), 2))
        return Variational(program, params, count, self, guide, shared, trained, {}, {})

    def elbo(self, program: Program, guide: Any, examples: Examples) -> tuple[Variational, ELBO]:
        """The posterior before any training, and the ELBO that trains it."""
        groups = groups_of(program, examples.subject, examples.session)
        posterior = self.start(program, guide, [group.path for group in groups if len(group.path) == 2])
        if posterior.uncertain and any(block.is_point for block in posterior.parts().values()):
            raise ModelError(
                f"the guide {getattr(guide, '__name__', guide)} collapses to a point, and would pass for a posterior "
                "with no uncertainty. Use guide=map or, if a point is meant, give it the attribute uncertain = False"
            )
        return posterior, posterior.elbo(posterior.parts(), groups, examples.x, examples.y)

    def fit(
        self, model: Model, guide: Any, examples: Examples, checkpointer: Checkpointer = NO_CHECKPOINTS
    ) -> Posterior:
        trial = partial(self._fit, guide, checkpointer, "svi-trial")
        program = with_beam_start(Program.of(model, examples), self.init, examples, checkpointer, self.progress)
        program = with_held_out_sites(program, examples, self.folds, trial)
        if self.chains == 1:
            return self._fit(guide, checkpointer, "svi", program, examples)
        members = []
        for index, seed in enumerate(seeds(self.chains)):
            with seeded(seed, examples.y.device):
                members.append(self._fit(guide, checkpointer, f"svi-{index}", program, examples))
        return Ensemble(tuple(members))

    def _fit(
        self, guide: Any, checkpointer: Checkpointer, name: str, program: Program, examples: Examples
    ) -> Variational:
        posterior, elbo = self.elbo(program, guide, examples)
        fewest = max(self.fewest_epochs, math.ceil(self.fewest_steps / elbo.n_batches()))
        history = self.train(elbo, self.schedule(self.epochs, fewest), checkpointer, name, self.progress)
        last = len(history["kl"]), history["log_likelihood"][-1], history["kl"][-1]
        log.info("Epoch %d: log likelihood %.1f, the prior's term %.1f at weight %g", *last, self.weight(program))
        return replace(posterior, history=history)

    def restore(self, model: Model, guide: Any, state: State) -> Posterior:
        if self.chains == 1:
            return self._restore(model, guide, state)
        return Ensemble(tuple(self._restore(model, guide, part(state, f"chain/{i}")) for i in range(self.chains)))

    def _restore(self, model: Model, guide: Any, state: State) -> Variational:
        trained, adapted = unpacked(state, "trained"), unpacked(state, "adapted")
        posterior = self.start(Program.restore(model, state), guide, [path for path in trained if len(path) == 2])
        Block(posterior.params).load(part(state, "params"))
        posterior.shared.load(part(state, "shared"))
        for path, block in posterior.trained.items():
            block.load(trained.get(path, {}))
        for path in sorted({path[:length] for path in adapted for length in (1, 2)}):
            posterior.adapted[path] = posterior.new_block(posterior.parts(), path, owner(path))
            posterior.adapted[path].load(adapted.get(path, {}))
        count = max([posterior.count, *(state["adapted"] + 1).tolist()])
        return replace(posterior, count=count, history=part(state, "history"))

    def check(self, model: Model, guide: Any, examples: Examples) -> list[str]:
        posterior, elbo = self.elbo(Program.of(model, examples), guide, examples)
        elbo.terms(*elbo.minibatches()[0], elbo.n_batches())
        priors = posterior.program.priors(posterior.params, [])
        return [
            *(f"{site.name}: {posterior.guide.describe(site, prior)}" for site, prior in priors.items()),
            *(f"{name}: chosen on held-out examples" for name in posterior.program.structure.held_out),
            *(f"{name}: prior, weighted as the KL is" for name in posterior.program.structure.factors),
            *(f"{name}: a parameter, trained with the shared sites" for name in posterior.params),
            f"the KL divergence has weight {self.weight(posterior.program):.3g}",
        ]
