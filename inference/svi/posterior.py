"""A variational posterior: a guide's block for the shared sites, and for each subject and session."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from gesturezoo.guides.base import Block, Guide, Priors
from gesturezoo.guides.families import is_positive
from gesturezoo.inference.base import State, Support, Who, nest
from gesturezoo.inference.runtime.hierarchy import Hierarchy, Path, packed, without
from gesturezoo.inference.svi.elbo import ELBO, Group, groups_of
from gesturezoo.inference.svi.schedule import Schedule
from gesturezoo.inference.svi.trainer import TrainerSettings
from gesturezoo.models.batch import Examples, Inputs

log = logging.getLogger(__name__)


def at_level(priors: Priors, level: int) -> Priors:
    return {site: prior for site, prior in priors.items() if site.level == level}


@dataclass(frozen=True)
class Variational(Hierarchy):
    settings: TrainerSettings
    guide: Guide
    shared: Block
    trained: dict[Path, Block]
    adapted: dict[Path, Block]  # takes precedence over `trained`
    history: State

    @property
    def uncertain(self) -> bool:  # type: ignore[override]
        return self.guide.uncertain

    def parts(self) -> dict[Path, Block]:
        return {(): self.shared, **self.trained, **self.adapted}

    def block(self, part: Any, index: int) -> Block:
        return part

    def new_block(self, blocks: Mapping[Path, Block], path: Path, who: Who) -> Block:
        outer = [blocks[path[:length]] for length in range(len(path))]
        return self.guide.block(at_level(self.program.priors(self.params, outer, who), len(path)))

    def elbo(self, blocks: Mapping[Path, Block], groups: list[Group], x: Inputs, y: Tensor | None) -> ELBO:
        return ELBO(self.program, self.guide, self.params, blocks, groups, x, y, self.settings.batch_size)

    def fit_prior(self, outer: list[Any], who: Who) -> list[Any]:
        x = self.program.blank.x[0]
        group = Group(who, (0,) * self.program.structure.depth, torch.arange(1, device=x.device))
        blocks = dict(zip(group.paths, outer, strict=False))
        for path in group.paths[len(outer) :]:
            blocks[path] = self.new_block(blocks, path, who)
        elbo = replace(self.elbo(blocks, [group], x, None), frozen=frozenset(group.paths[: len(outer)]))
        self.settings.train(elbo, Schedule(self.settings.fewest_steps))
        return list(blocks.values())[len(outer) :]

    def n_draws(self, who: Who) -> int:
        from_prior = len(self.lineage(who)) <= self.program.structure.depth
        return self.settings.draws if self.uncertain or from_prior else 1

    def personalize(self, given: Support, who: Who) -> "Variational":
        assert who.subject is not None
        others = {path: block for path, block in self.adapted.items() if path[0] != who.subject}
        new = replace(self, program=self.program.with_subject(who), count=max(self.count, who.subject + 1))
        if not len(given.y):
            return replace(new, adapted=others)
        groups = groups_of(self.program, torch.full_like(given.y, who.subject), given.session)
        blocks: dict[Path, Block] = {(): self.shared}
        for path in sorted({path for group in groups for path in group.paths[1:]}):
            known = path in self.trained
            blocks[path] = self.trained[path].continued() if known else new.new_block(blocks, path, who)
        elbo = new.elbo(blocks, groups, given.x, given.y)
        elbo = replace(elbo, frozen=frozenset([()]), continued=frozenset(self.trained))
        schedule = self.settings.schedule(self.settings.personalize_epochs, self.settings.fewest_personalize_epochs)
        if not self.settings.train(elbo, schedule)["converged"]:
            log.warning(
                "Personalizing has not converged; set inference.personalize_epochs=null, or raise inference.patience"
            )
            new = replace(new, history=self.history | {"converged": torch.tensor(False)})
        return replace(new, adapted=others | {path: block for path, block in blocks.items() if path})

    def forget(self, subject: int) -> "Variational":
        parts = {"trained": without(self.trained, subject), "adapted": without(self.adapted, subject)}
        return replace(self, **self.forgetting(subject), **parts)  # type: ignore[arg-type]

    def draws(self, n: int) -> dict[str, Tensor]:
        return {name: values[None] for name, values in self.joint_draws(range(n)).items()}

    def log_weights(self, examples: Examples, n: int) -> Tensor | None:
        groups = groups_of(self.program, examples.subject, examples.session)
        elbo, weights = self.elbo({}, groups, examples.x, examples.y), []
        for index in range(n if self.uncertain else 0):
            drawn = (zip(group.paths, self.blocks(self.lineage(group.who), index), strict=False) for group in groups)
            try:
                weights.append(replace(elbo, blocks=dict(chain(*drawn))).log_weight())
            except NotImplementedError:  # a user's block need not give its density
                return None
        return torch.tensor(weights, dtype=torch.float64) if weights else None

    def state(self) -> State:
        added = {path[0] for path in self.adapted} | set(range(self.program.n_subjects, self.count))
        state = self.program.state() | {"adapted": torch.tensor(sorted(added), dtype=torch.long)}
        state |= nest("params", self.params) | nest("shared", self.shared.tensors) | nest("history", self.history)
        for kind, blocks in (("trained", self.trained), ("adapted", self.adapted)):
            state |= packed(kind, {path: block.tensors for path, block in blocks.items()})
        return state

    @torch.no_grad()
    def diagnostics(self) -> dict[str, Tensor]:
        """The traces, and each subject's posterior mean of every positive site, such as γ."""
        means: dict[str, list[Tensor]] = {}
        for who in map(Who, range(self.count)):
            priors = at_level(self.program.priors(self.params, [self.shared], who), 1)
            scales = {site: prior for site, prior in priors.items() if is_positive(prior)}
            values = []
            for index in range(self.settings.draws if scales else 0):
                block = self.blocks(self.lineage(who), index)[1]
                block.begin()
                values.append([block.sample(site, prior).mean() for site, prior in scales.items()])
            for site, mean in zip(scales, torch.tensor(values).mean(0), strict=True):
                means.setdefault(f"subject/{site.name}", []).append(mean)
        return self.traces() | {name: torch.stack(values) for name, values in means.items()}

    def traces(self) -> State:
        """Each epoch's ELBO and its terms."""
        log_likelihood, kl = self.history["log_likelihood"], self.history["kl"]
        return {"elbo": log_likelihood - kl, "log_likelihood": log_likelihood, "kl": kl}

    def metrics(self) -> dict[str, float]:
        known = {"converged": float(self.history["converged"])} if "converged" in self.history else {}
        return super().metrics() | {"kl_weight": self.settings.weight(self.program)} | known
