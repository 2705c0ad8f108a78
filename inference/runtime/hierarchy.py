"""A posterior with one part for the shared sites, one for each subject and one for each session."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any, TypeVar

import torch
from torch import Tensor

from gesturezoo.data.seeding import seeded
from gesturezoo.guides.base import Block
from gesturezoo.inference.base import Posterior, State, Unsupported, Who, nest, part, split
from gesturezoo.inference.runtime import enumeration
from gesturezoo.inference.runtime.program import Program
from gesturezoo.inference.runtime.run import Run, chain_of, validated_once
from gesturezoo.inference.terms import ClassTerms
from gesturezoo.models.batch import UNLABELLED, Inputs, Ragged, n_scores
from gesturezoo.models.chain import CHAIN, Weights

Path = tuple[int, ...]  # whose a part is: () for everyone's, (subject,), or (subject, session)
Part = TypeVar("Part")
MEAN_OF = 64  # draws, for a guide's mean


def owner(path: Path) -> Who:
    return Who(path[0] if path else None, path[1] if len(path) > 1 else 0)


def packed(prefix: str, parts: Mapping[Path, State]) -> State:
    nested = (nest(f"{prefix}/{'.'.join(map(str, path))}", own) for path, own in parts.items())
    return {name: tensor for own in nested for name, tensor in own.items()}


def unpacked(state: State, prefix: str) -> dict[Path, State]:
    """What `packed` put in, less the parts that were empty."""
    return {tuple(map(int, key.split("."))): own for key, own in split(part(state, prefix)).items()}


def without(parts: Mapping[Path, Part], subject: int) -> dict[Path, Part]:
    """The parts of all other subjects, of whom the later ones move down by one."""
    return {(g - (g > subject), *rest): own for (g, *rest), own in parts.items() if g != subject}


@dataclass(frozen=True)
class Hierarchy(Posterior):
    """A subject or session without a part follows the prior.

    Where a `pyro.factor` is part of that prior, it cannot be drawn from, so it is fitted as if to no examples.
    """

    program: Program
    params: State  # the model's own `pyro.param`s, unconstrained
    count: int  # of subjects, trained or personalized

    @abstractmethod
    def parts(self) -> Mapping[Path, Any]: ...

    @abstractmethod
    def block(self, part: Any, index: int) -> Block:
        """What a part is in one of the posterior's draws."""

    @abstractmethod
    def fit_prior(self, outer: list[Any], who: Who) -> list[Any]:
        """A part for each level within the `outer` ones, fitted to no examples."""

    @abstractmethod
    def n_draws(self, who: Who) -> int:
        """How many draws a prediction averages."""

    @property
    def generative(self) -> bool:  # type: ignore[override]
        return self.program.generative

    @property
    def adapts(self) -> bool:  # type: ignore[override]
        return self.program.structure.depth > 0

    @property
    def has_sessions(self) -> bool:  # type: ignore[override]
        return self.program.structure.depth > 1

    @cached_property
    def _fitted_priors(self) -> dict[Any, list[Any]]:
        return {}

    def lineage(self, who: Who) -> list[Any]:
        """The shared part, then the subject's and the session's as far as there are any."""
        structure, parts = self.program.structure, self.parts()
        paths = [(), (who.subject,), (who.subject, who.session)][: structure.depth + 1]
        known = [parts[path] for path in takewhile(parts.__contains__, paths)]  # type: ignore[index]
        if max(structure.factors.values(), default=0) < len(known):
            return known
        key = paths[len(known) - 1], structure.reads_names and self.program.without_data(who).names
        if key not in self._fitted_priors:
            with seeded(0, self.program.blank.mask.device):  # so that it does not matter which call came first
                self._fitted_priors[key] = self.fit_prior(known, who)
        return known + self._fitted_priors[key]

    def blocks(self, lineage: Sequence[Any], index: int) -> list[Block]:
        return [self.block(own, index) for own in lineage] + [Block()] * (3 - len(lineage))

    def runs(self, x: Inputs, who: Who) -> Iterator[Run]:
        unknown = torch.full((len(x),), UNLABELLED, device=x.device) if self.generative else None
        lineage, batch = self.lineage(who), self.program.batch(x, unknown, who)

        def drawn(index: int) -> Run:
            return self.program.draw(batch, self.params, self.blocks(lineage, index))

        return validated_once(drawn, self.n_draws(who))

    @torch.no_grad()
    def predict(self, x: Inputs, who: Who) -> Tensor:
        if self.generative:
            return self.class_terms(x, who).posterior_predictive()
        return torch.stack([self.program.probs(run) for run in self.runs(x, who)])

    @torch.no_grad()
    def class_terms(self, x: Inputs, who: Who) -> ClassTerms:
        if not self.generative:
            return super().class_terms(x, who)
        new_subject = (who.subject,) not in self.parts()
        new_session = who[:2] not in self.parts() if self.has_sessions else new_subject
        return enumeration.class_terms(self.runs(x, who), n_scores(self.program.model), new_subject, new_session)

    @torch.no_grad()
    def hidden_chain(self, x: Inputs) -> tuple[Ragged, Weights]:
        """At a guide's mean, or in a sampler's first draw: states may permute between its draws."""
        program, blocks = self.program, self.blocks(self.lineage(Who()), 0)
        runs = [program.draw(program.without_data(Who()), self.params, blocks) for _ in range(MEAN_OF)]
        if not runs[0].of_type(CHAIN):
            return super().hidden_chain(x)
        means = {name: torch.stack([run.values[name] for run in runs]).mean(0) for name in program.structure.sites}
        return chain_of(program.model, program.batch(x, None, Who()), runs[0].values | means)

    @torch.no_grad()
    def joint_draws(self, indices: Sequence[int]) -> State:
        """Each site as `[draw, ...]`, `[draw, subject, ...]` or `[draw, subject, session, ...]`."""
        draws: State = {}
        for row, index in enumerate(indices):
            for name, where, value in self._joint_draw(index):
                if name not in draws:
                    plates = (self.count, self._sessions)[: len(where)]
                    draws[name] = value.new_empty(len(indices), *plates, *value.shape)
                draws[name][(row, *where)] = value
        held_out = self.program.structure.held_out.keys() & self.program.constants.keys()
        return draws | {name: self.program.constants[name].expand(len(indices)) for name in sorted(held_out)}

    def values(self, draws: State, chain: int, draw: int) -> State:
        return self.program.fixed(self.params) | super().values(draws, chain, draw)

    @property
    def _sessions(self) -> int:
        """The most that a subject has. Those who have fewer are filled up with fresh ones."""
        return 1 + max((path[1] for path in self.parts() if len(path) == 2), default=0)

    def _joint_draw(self, index: int) -> Iterator[tuple[str, Path, Tensor]]:
        program, structure = self.program, self.program.structure
        kept: State = {}
        for subject in range(max(self.count, 1)):
            for session in range(self._sessions):
                who, new = Who(subject, session), 2 if session else 1 if subject else 0  # the outermost new level
                kept = {name: value for name, value in kept.items() if structure.sites[name].level < new}
                run = program.draw(program.without_data(who), self.params, self.blocks(self.lineage(who), index), kept)
                kept = {name: run.values[name] for name in structure.sites}
                for name, site in structure.sites.items():
                    if site.level >= new:
                        dim = site.subject_dim
                        value = kept[name] if dim is None else kept[name].select(dim, 0).squeeze(dim + 1)
                        yield name, (subject, session)[: site.level], value

    def forgetting(self, subject: int) -> dict[str, Any]:
        """The values that this base class's fields take once a subject is forgotten."""
        if not self.adapts:
            super().forget(subject)
        if self.count == 1:
            raise Unsupported("cannot forget its only subject: delete the model instead")
        return {"program": self.program.without_subject(subject), "count": self.count - 1}

    def metrics(self) -> dict[str, float]:
        return {name: float(v) for name, v in self.program.constants.items() if name in self.program.structure.held_out}
