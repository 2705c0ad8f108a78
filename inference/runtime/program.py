"""A model function as a scheme fits it: read, checked, and with the constants that the training set settles."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Distribution, biject_to, transform_to

from gesturezoo.guides.base import Block, Priors
from gesturezoo.guides.families import start_at, typical
from gesturezoo.inference.base import State, Who, nest, part
from gesturezoo.inference.runtime.checks import check_batching, check_sites, is_generative
from gesturezoo.inference.runtime.enumeration import class_terms, enumerated
from gesturezoo.inference.runtime.matching import Matcher
from gesturezoo.inference.runtime.read import Reading, fixed_value, is_flat
from gesturezoo.inference.runtime.run import Answer, Run, Stop
from gesturezoo.models.batch import LABEL, UNLABELLED, Batch, Examples, Inputs, Model, Ragged
from gesturezoo.models.errors import ModelError
from gesturezoo.models.structure import Site, Structure


def blank_batch(n_features: int, n_classes: int, ragged: bool, device: torch.device, name: str | None = None) -> Batch:
    """Two made-up examples of one subject, to run a model on for the sake of its sites."""
    x = torch.linspace(0, 1, 4 * n_features, device=device).reshape(4, n_features)
    inputs = Ragged.of(x.split(2)) if ragged else x[:2]
    return replace(Batch.of_one(inputs, torch.arange(2, device=device) % n_classes, n_classes), names=(name,))


class Typical(Block):
    """Gives each site a typical value of its prior."""

    def sample(self, site: Site, prior: Distribution) -> Tensor:
        return typical(prior)


@dataclass(frozen=True)
class Program:
    model: Model
    structure: Structure
    blank: Batch
    n_subjects: int  # in training; 1 for a pooled model
    names: tuple[str, ...]  # of those and the personalized ones, if the model reads them
    constants: State  # statistics, choices, and the sites that held-out data chose
    generative: bool  # whether it models the features given the label
    random: str = ""  # the first site that the model's own randomness moves; known only before a fit
    start: State = field(default_factory=dict)  # of a fit, for some shared sites and parameters

    @classmethod
    def of(cls, model: Model, examples: Examples, chosen: State | None = None) -> "Program":
        """Refuses what no scheme could honour. `chosen` gives the position of each `choice`."""
        x, constants = examples.x, dict(chosen or {})
        blank = blank_batch(x.shape[-1], examples.n_classes, isinstance(x, Ragged), x.device, *examples.names[:1])
        reading = Reading(model, blank, constants)
        check_sites(reading)
        structure = reading.structure
        constants |= _statistics(model, examples, structure.statistics, constants)
        random = check_batching(model, structure, examples, constants)
        generative = is_generative(model, blank, constants)
        n_subjects, names = examples.n_subjects if structure.depth else 1, examples.names * structure.reads_names
        blank = replace(blank, names=names[:1] or (None,))
        return cls(model, structure, blank, n_subjects, names, constants, generative, random)

    @classmethod
    def read(cls, model: Model, blank: Batch, constants: State) -> "Program":
        """Of a model that has been checked before, as if it had one subject."""
        choices = {name: value for name, value in constants.items() if not value.is_floating_point()}
        structure = Reading(model, blank, choices).structure
        return cls(model, structure, blank, 1, (), constants, is_generative(model, blank, constants))

    @classmethod
    def restore(cls, model: Model, state: State) -> "Program":
        n_features, n_classes, ragged, n_subjects = state["shape"].tolist()
        names = tuple(json.loads(bytes(state["names"].tolist())))
        blank = blank_batch(n_features, n_classes, bool(ragged), state["shape"].device, *names[:1])
        return replace(cls.read(model, blank, part(state, "constants")), n_subjects=n_subjects, names=names)

    def state(self) -> State:
        blank = self.blank
        shape = torch.tensor([blank.n_features, blank.n_classes, isinstance(blank.x, Ragged), self.n_subjects])
        names = torch.tensor(list(json.dumps(self.names).encode()), dtype=torch.uint8)
        return {"shape": shape, "names": names} | nest("constants", self.constants)

    def require(
        self, match: Matcher, *, params: bool = False, subjects: bool = True, generative: bool = False
    ) -> "Program":
        """Refuse noise of the model's own, and what the flags say that a scheme cannot take."""
        for name in () if params else self.structure.params:
            match.refuse(name, "it is a pyro.param, and has no prior")
        for site in () if subjects else self.structure.at(1) + self.structure.at(2):
            match.refuse(site.name, "it is a subject's, and this scheme pools them all")
        if self.random:
            match.refuse(self.random, "it changes from run to run, as under dropout")
        if self.generative and not generative:
            match.refuse(LABEL, "another site depends on it, but predictions would come from this one alone")
        return self

    def with_subject(self, who: Who) -> "Program":
        new = self.structure.reads_names and who.subject == len(self.names)
        return replace(self, names=(*self.names, who.name)) if new else self  # type: ignore[arg-type]

    def without_subject(self, subject: int) -> "Program":
        names = self.names[:subject] + self.names[subject + 1 :]
        blank = replace(self.blank, names=names[:1] or (None,))
        return replace(self, blank=blank, n_subjects=self.n_subjects - (subject < self.n_subjects), names=names)

    def batch(self, x: Inputs, y: Tensor | None, who: Who, session: Tensor | None = None) -> Batch:
        """Examples of one subject, in one session unless each has its own. Any UNLABELLED ones are enumerated.

        A fresh subject gets the index after the training subjects'.
        """
        batch = Batch.of_one(x, y, self.blank.n_classes)
        if session is not None:
            batch = replace(batch, session=session[None], n_sessions=int(session.max()) + 1)
        if self.generative:
            batch = enumerated(batch)
        if not self.structure.depth:
            return batch
        index = self.n_subjects if who.subject is None else who.subject
        name = self.names[index] if who.subject is not None and index < len(self.names) else who.name
        size = max(self.n_subjects, index + 1)
        return replace(batch, subjects=batch.subjects + index, n_subjects=size, names=(name,))

    def without_data(self, who: Who) -> Batch:
        """A batch that is all padding."""
        batch = self.batch(self.blank.x[0], self.blank.y[0], who)  # type: ignore[index]
        return replace(batch, mask=~batch.mask)

    def first_params(self) -> State:
        """Each `pyro.param` as it starts, unconstrained, and as the caller's own."""
        params = self.structure.params.items()
        return {name: transform_to(p.constraint).inv(self.start.get(name, p.first)).clone() for name, p in params}

    def run(
        self,
        batch: Batch,
        latent: Callable[[Site, Any], Tensor],
        params: Mapping[str, Tensor] | None = None,
        training: bool = False,
        **answers: Answer,
    ) -> Run:
        """One run, with each latent site's value from `latent(site, msg)`, and `params` unconstrained."""
        structure = self.structure

        def sample(msg: Any) -> Tensor:
            if msg["name"] in structure.held_out:
                return biject_to(msg["fn"].support)(torch.zeros(()))
            if msg["name"] not in structure.sites:
                raise ModelError(f"site {msg['name']!r} is latent in some runs of the model and not in others")
            if msg["name"] in self.start:
                start_at(msg["fn"], self.start[msg["name"]])
            return latent(structure.sites[msg["name"]], msg)

        return Run(self.model, batch, self.fixed(params or {}), training, sample=sample, **answers)

    def fixed(self, params: Mapping[str, Tensor]) -> State:
        """The values that are not drawn: the constants, and these unconstrained `params` as the model sees them."""
        declared = self.structure.params
        return self.constants | {name: transform_to(declared[name].constraint)(v) for name, v in params.items()}

    def draw(self, batch: Batch, params: State, blocks: Sequence[Block], kept: State | None = None) -> Run:
        """One joint draw from a block for each level. The sites in `kept` take those values instead."""
        kept = kept or {}
        for level, block in enumerate(blocks):
            if not any(site.name in kept for site in self.structure.at(level)):
                block.begin()

        def latent(site: Site, msg: Any) -> Tensor:
            return kept[site.name] if site.name in kept else blocks[site.level].sample(site, msg["fn"])

        return self.run(batch, latent, params)

    def logits(self, run: Run) -> Tensor:
        """`[examples, classes]` from the label's site: its own `class_logits`, once their held-out sites are set."""
        stated = self.structure.held_out.keys() <= self.constants.keys()
        return run.batch.class_logits(run.label["fn"], stated)[0]

    def probs(self, run: Run) -> Tensor:
        return self.logits(run).softmax(-1)

    def log_probs(self, x: Inputs, who: Who) -> tuple[Tensor, Run]:
        """log p(class | x) `[examples, classes]` at the `constants`, and its run. Other sites come from the prior."""

        def from_prior(msg: Any) -> None:
            if is_flat(msg["fn"]):
                raise ModelError(f"site {msg['name']!r} has a flat prior, which cannot be drawn from")

        unknown = torch.full((len(x),), UNLABELLED, device=x.device) if self.generative else None
        run = Run(self.model, self.batch(x, unknown, who), self.constants, sample=from_prior)
        if not self.generative:
            return replace(self, constants=run.values).logits(run).log_softmax(-1), run
        terms = class_terms([run], 0, new_subject=False, new_session=False)
        return (terms.label + terms.log_density())[0].log_softmax(-1), run

    @torch.no_grad()
    def priors(self, params: State, outer: Sequence[Block], who: Who = Who(0)) -> Priors:  # noqa: B008
        """Every site's prior, in a draw from the `outer` levels' blocks and at typical values of the others."""
        run = self.draw(self.without_data(who), params, [*outer, *[Typical()] * (3 - len(outer))])
        return {site: run.sites[name]["fn"] for name, site in self.structure.sites.items()}


@torch.no_grad()
def _statistics(model: Model, examples: Examples, names: tuple[str, ...], chosen: State) -> State:
    """From a run on the whole training set, which ends with the last of them."""
    found: State = {}

    def compute(msg: Any) -> Tensor:
        found[msg["name"]] = msg["fn"](*msg["args"])
        if found.keys() >= set(names):
            raise Stop
        return found[msg["name"]]

    if names:
        batch = examples.pooled().batch()
        x = batch.x.compact() if isinstance(batch.x, Ragged) else batch.x
        Run(model, replace(batch, x=x), chosen, sample=fixed_value, statistic=compute)
    return found
