"""Everyone's class means, and for each person the counts and totals from which their own follow."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from gesturezoo.inference.base import UNLABELLED, Posterior, State, Support, Who, nest, part
from gesturezoo.inference.effects import cells, familiarity, pool, sampling, suggesting
from gesturezoo.inference.effects.cells import Cells, Gaussian, Variances
from gesturezoo.inference.effects.coordinates import Affine
from gesturezoo.inference.effects.density import Density
from gesturezoo.inference.effects.familiarity import Reference
from gesturezoo.inference.effects.groups import one_class
from gesturezoo.models.batch import Inputs, vectors
from gesturezoo.models.tempered import Temper

NOBODY = -1


class Person(NamedTuple):
    trained: Cells
    given: Cells  # since training, with or without labels
    labels: Tensor  # [classes] how many of each they have labelled, in training or since

    @classmethod
    def of(cls, trained: Cells) -> "Person":
        return cls(trained, Cells(trained.count[:0], trained.total[:0]), trained.count.sum(0))


class Added(NamedTuple):
    """The classes that were added after training, as their first examples show them to everyone else."""

    mean: Tensor  # [coordinates, added]
    variance: Tensor
    teacher: Tensor  # [added]: who gave those examples, and must not count them twice; or NOBODY


class Settings(NamedTuple):
    """What fitting has settled, besides the Gaussians."""

    concentrations: Tensor
    normals: Tensor  # [draws, classes]: the same for every prediction
    heats: Tensor  # [rounds]: the part of the sharpness with which each round guesses unlabelled examples' classes
    guessing: Tensor  # a further factor on that of the components
    hedge: Tensor  # the power of `pool.hedged`
    blind: Tensor  # whether a training session held one class


@dataclass(frozen=True)
class EffectsPosterior(Posterior):
    coordinates: Affine
    variances: Variances
    shared: Gaussian  # an added class has its prior here
    temper: Temper
    reference: Reference
    settings: Settings
    added: Added
    sites: State  # the value of each scale, and under `effect/LEVEL/NAME` each effect's variance
    people: tuple[Person, ...]

    adapts = generative = True

    @property
    def rule(self) -> str:
        return "doubt settled"

    def inputs(self, x: Inputs) -> Tensor:
        return self.coordinates(vectors(x))

    def density(self, who: Who) -> Density:
        """A session that holds one class counts as a fresh one, since its name would give that class away."""
        key = who[:2] if who.subject is not None else (None, None)
        if key not in self._densities:
            own, session = self._cells(who.subject), who.session
            lone = one_class(own.count)
            if (
                session is not None
                and session < len(lone)
                and lone[session]
                and (self.settings.blind or lone.sum() > 1)
            ):
                session = None
            [self._densities[key]] = self._after(own, who.subject, [session])
        return self._densities[key]

    def predict(self, x: Inputs, who: Who) -> Tensor:
        return self.density(who).fit(self.inputs(x)).probs(self.temper, self.settings.normals).float()

    def familiarity(self, x: Inputs, who: Who) -> Tensor:
        density, z = self.density(who), self.inputs(x)
        cues = familiarity.cues(density, z, self.temper.tails, 0 * density.mean[:, 0])
        return self.reference(cues, density.unsettled).float()

    def suggest(self, x: Inputs, n: int, who: Who) -> list[int]:
        density, z = self.density(who), self.inputs(x)
        probs = density.fit(z).probs(self.temper, self.settings.normals).mean(0)
        return suggesting.choose(z, probs, density, self._person(who.subject).labels, n)

    def personalize(self, given: Support, who: Who) -> "EffectsPosterior":
        assert who.subject is not None
        trained, known = self._person(who.subject).trained, given.y != UNLABELLED
        z = self.inputs(given.x) if len(given.y) else self.coordinates.offset[None][:0]
        own = Cells.of(z[known], one_hot(given.y[known], self._n_classes), given.session[known])
        so_far = trained.plus(own)
        if not known.all():

            def densities(guessed: Cells, sessions: list[int]) -> list[Density]:
                return self._after(so_far.plus(guessed), who.subject, sessions)

            settings = self.settings
            temper = self.temper._replace(component_sharpness=settings.guessing * self.temper.component_sharpness)
            z, session = z[~known], given.session[~known]
            guessed = pool.infer(z, session, densities, temper, settings.concentrations, settings.heats.tolist())
            own = own.plus(pool.hedged(guessed, float(settings.hedge)))
        person = Person(trained, own, so_far.count.sum(0))
        return replace(self, people=(*self.people[: who.subject], person, *self.people[who.subject + 1 :]))

    def add_class(self, given: Support, who: Who) -> "EffectsPosterior":
        variances, (mean, covariance) = self.variances.with_class(), self.shared
        covariance = pad(covariance, (0, 1, 0, 1))
        covariance[:, -1, -1] = variances.own[cells.EVERYONE, -1] + variances.common[cells.EVERYONE]
        normals, before = self.settings.normals, self.added
        grown = replace(
            self,
            variances=variances,
            shared=Gaussian(pad(mean, (0, 1)), covariance),
            settings=self.settings._replace(normals=torch.cat([normals, normals[:, -1:].roll(1, 0)], 1)),
            added=Added(
                pad(before.mean, (0, 1)), pad(before.variance, (0, 1)), pad(before.teacher, (0, 1), value=who.subject)
            ),
        ).personalize(given, who)
        said = cells.evidence(grown._cells(who.subject), variances).through(variances.covariance(cells.SUBJECT))
        taught = grown._shared_for(who.subject).given(said)
        grown.added.mean[:, -1], grown.added.variance[:, -1] = taught.mean[:, -1], taught.covariance[:, -1, -1]
        return grown

    def forget(self, subject: int) -> "EffectsPosterior":
        teacher = self.added.teacher
        added = self.added._replace(
            teacher=torch.where(teacher == subject, NOBODY, teacher - (teacher > subject).long())
        )
        return replace(self, added=added, people=self.people[:subject] + self.people[subject + 1 :])

    def draws(self, n: int) -> dict[str, Tensor]:
        people = [self._cells(subject) for subject in range(len(self.people))]
        found = sampling.effects(part(self.sites, "effect"), self._shared_for(None), people, self.variances, n)
        n = len(next(iter(found.values())))
        found |= {name: value.expand(n, *value.shape) for name, value in part(self.sites, "scale").items()}
        return {name: value[None] for name, value in found.items()}

    def diagnostics(self) -> dict[str, Tensor]:
        shared, own = self._shared_for(None), map(self._cells, range(len(self.people)))
        apart = (cells.subject_means(shared, each, self.variances).mean - shared.mean for each in own)
        return {"subject/distance": torch.stack([(v.square() / self.variances.noise.T).mean().sqrt() for v in apart])}

    def metrics(self) -> dict[str, float]:
        return {name: float(value) for name, value in part(self.sites, "scale").items() if not value.dim()}

    def state(self) -> State:
        state = nest("sites", self.sites)
        for name in PARTS:
            state |= nest(name, getattr(self, name)._asdict())
        people = [self._person(subject) for subject in range(len(self.people))]
        for name in ("trained", "given"):
            own = [getattr(person, name) for person in people]
            state |= nest(name, Cells(*map(torch.cat, zip(*own, strict=True)))._asdict())
            state[f"{name}/sessions"] = torch.tensor([len(each.count) for each in own])
        return state | {"labels": torch.stack([person.labels for person in people])}

    @classmethod
    def restore(cls, state: State) -> "EffectsPosterior":
        def each(name: str) -> list[Cells]:
            sizes = state[f"{name}/sessions"].tolist()
            return list(map(Cells, state[f"{name}/count"].split(sizes), state[f"{name}/total"].split(sizes)))

        parts = {name: kind(**part(state, name)) for name, kind in PARTS.items()}
        people = tuple(map(Person, each("trained"), each("given"), state["labels"]))
        return cls(**parts, sites=part(state, "sites"), people=people)

    @cached_property
    def _densities(self) -> dict[tuple, Density]:
        return {}

    @property
    def _n_classes(self) -> int:
        return len(self.variances.noise)

    def _person(self, subject: int | None) -> Person:
        """With a place for every class, those added since they were last seen too."""
        if subject is None or subject >= len(self.people):
            nothing = self.coordinates.offset.new_zeros(0, *self.variances.noise.shape)
            return Person.of(Cells(nothing[..., 0], nothing))
        trained, given, labels = self.people[subject]
        trained, given = (own.grown(0, self._n_classes) for own in (trained, given))
        return Person(trained, given, pad(labels, (0, self._n_classes - len(labels))))

    def _cells(self, subject: int | None) -> Cells:
        return Cells.plus(*self._person(subject)[:2])

    def _shared_for(self, subject: int | None) -> Gaussian:
        mean, covariance = (value.clone() for value in self.shared)
        first = self._n_classes - len(self.added.teacher)
        for index, teacher in enumerate(self.added.teacher.tolist()):
            if teacher != subject:
                mean[:, first + index] = self.added.mean[:, index]
                covariance[:, first + index, first + index] = self.added.variance[:, index]
        return Gaussian(mean, covariance)

    def _after(self, own: Cells, subject: int | None, sessions: list) -> list[Density]:
        means = cells.subject_means(self._shared_for(subject), own, self.variances)
        n_scores = self._n_classes - len(self.added.teacher)
        return [Density.of(means, own, s, self.variances, n_scores) for s in sessions]


PARTS = {
    "coordinates": Affine,
    "variances": Variances,
    "shared": Gaussian,
    "temper": Temper,
    "reference": Reference,
    "settings": Settings,
    "added": Added,
}
