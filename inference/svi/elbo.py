"""The ELBO, in minibatches of one subject each."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import pyro
import torch
from torch import Tensor

from gesturezoo.guides.base import Block, Guide
from gesturezoo.guides.families import component
from gesturezoo.inference.base import State, Who
from gesturezoo.inference.runtime import enumeration
from gesturezoo.inference.runtime.hierarchy import Path, owner
from gesturezoo.inference.runtime.program import Program
from gesturezoo.inference.runtime.run import is_scaled
from gesturezoo.models.batch import Inputs
from gesturezoo.models.errors import ModelError
from gesturezoo.models.structure import Site


@dataclass(frozen=True)
class Group:
    """The examples of one subject, or of one session where the model has them."""

    who: Who
    path: Path  # of its innermost block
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
class ELBO:
    """The ELBO of some groups' examples, as a function of the blocks that are not `frozen`."""

    program: Program
    guide: Guide
    params: State  # trained with the shared block
    blocks: Mapping[Path, Block]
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
        batches = []
        for index, group in enumerate(self.groups):
            shuffled = group.rows[torch.randperm(len(group.rows))]
            batches += [(index, rows) for rows in shuffled.tensor_split(math.ceil(len(shuffled) / self.batch_size))]
        return [batches[i] for i in torch.randperm(len(batches))]

    def terms(self, index: int, rows: Tensor, n_batches: int, early: bool = False) -> tuple[Tensor, Tensor]:
        """A batch's part of the log likelihood and of the KL. An epoch's parts add up to the whole.

        What is observed outside the plate of examples is prior, so it counts in the KL. `early` in a fit, subjects are
        dealt out to a mixture's components, since one that has nobody would widen to its prior and never be chosen.
        """
        group, program = self.groups[index], self.program
        paths, blocks = group.paths, [self.blocks[path] for path in group.paths]
        particles = max(block.particles for block in blocks)
        each = rows.repeat(particles)
        batch = program.batch(self.x[each], None if self.y is None else self.y[each], group.who)
        with self.guide.effects(), pyro.validation_enabled(False):  # it was on when the model was read
            kl: list[Any] = [block.begin() for block in blocks]

            def latent(site: Site, msg: Any) -> Tensor:
                if paths[site.level] in self.frozen:
                    return blocks[site.level].sample(site, msg["fn"])
                if is_scaled(msg):
                    raise ModelError(f"site {site.name!r} is latent and scaled; set inference.kl_weight instead")
                dealt = early and site.is_mixture and site.local and () not in self.frozen
                value, term = blocks[site.level].train(site, component(msg["fn"], index) if dealt else msg["fn"])
                kl[site.level] = kl[site.level] + term
                return value

            run = program.run(batch, latent, self.params, training=() not in self.frozen)
            for name, depth in program.structure.factors.items():
                if depth < len(paths) and paths[depth] not in self.continued:
                    kl[depth] = kl[depth] - run.log_density(name).sum()
            log_likelihood = torch.zeros((), device=rows.device) if self.y is None else enumeration.log_likelihood(run)
        shares = [len(rows) / self.sizes[path] if path else 1 / n_batches for path in paths]
        parts = (share * term for path, share, term in zip(paths, shares, kl, strict=True) if path not in self.frozen)
        return log_likelihood / particles, torch.as_tensor(sum(parts), device=log_likelihood.device)

    @torch.enable_grad()  # without which a block need not compute its density
    def log_weight(self) -> float:
        """log p(θ, all the examples) − log q(θ), for one joint draw θ of all the blocks."""
        drawn: dict[tuple[Path, str], Tensor] = {}
        terms: dict[tuple[Path, str], Any] = {(path, ""): -self.blocks[path].begin() for path in self.sizes}

        def latent(paths: list[Path], site: Site, msg: Any) -> Tensor:
            if (key := (paths[site.level], site.name)) not in drawn:
                drawn[key], log_ratio = self.blocks[key[0]].sample_with_log_ratio(site, msg["fn"])
                terms[key] = -log_ratio
            return drawn[key]

        assert self.y is not None
        total: Any = 0.0
        for group in self.groups:
            batch = self.program.batch(self.x[group.rows], self.y[group.rows], group.who)
            with pyro.validation_enabled(False):
                run = self.program.run(batch, partial(latent, group.paths), self.params)
            for name, depth in self.program.structure.factors.items():
                terms[group.paths[depth], name] = run.log_density(name).sum()
            total = total + enumeration.log_likelihood(run)
        return float((total + sum(terms.values())).detach())

    def parameters(self) -> Block:
        """`params`, to train. A module's weights move in units of 1/√inputs, as a weight matrix with a prior does."""
        block = Block(self.params)
        for name, param in self.program.structure.params.items():
            block.rates[name] = param.first[0].numel() ** -0.5 if param.in_module and param.first.dim() > 1 else 1.0
        return block
