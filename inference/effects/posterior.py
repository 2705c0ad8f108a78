"""Everyone's class means, and for each subject the sufficient statistics from which their own follow."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from gesturezoo.data.features.derived import once_for
from gesturezoo.data.folds import holds_one_class
from gesturezoo.inference import acquisition
from gesturezoo.inference.base import Posterior, State, Support, Who, nest, part
from gesturezoo.inference.effects import algebra, sampling, unlabelled
from gesturezoo.inference.effects.algebra import EVERYONE, SUBJECT, ClassMeans, Statistics, Variances
from gesturezoo.inference.effects.form import Form
from gesturezoo.inference.effects.low_rank import LowRankMatrix
from gesturezoo.inference.effects.predictive import Predictive
from gesturezoo.inference.runtime.program import Program, blank_batch
from gesturezoo.inference.terms import ClassTerms
from gesturezoo.models.batch import UNLABELLED, Inputs, Model, n_scores, vectors

NOBODY = -1
MOST_CACHED = 2**22  # classes × features in all the predictives that are kept for the next call


class Subject(NamedTuple):
    pooled: Statistics  # what the shared means have learned from them
    trained: Statistics  # their training examples, as their own effects learn from them
    given: Statistics  # since training, with or without labels
    labels: Tensor  # [classes]: how many of each they have labelled, in training or since


class AddedClasses(NamedTuple):
    """The means of the classes that were added after training, as their first examples show them to everyone else."""

    mean: Tensor  # [features, added]
    variance: Tensor
    teacher: Tensor  # [added]: who gave those examples, and must not count them twice; or NOBODY


class Constants(NamedTuple):
    """What a fit settles beside the Gaussians."""

    concentrations: Tensor  # equally likely values of that of the Dirichlet on a subject's class shares
    normals: Tensor  # [draws, classes]: the same for every prediction
    sessions_name_classes: Tensor  # whether a training session held one class


@dataclass(frozen=True)
class EffectsPosterior(Posterior):
    model: Model
    annealing: list[float]
    discount: float
    variances: Variances
    shared: ClassMeans  # an added class has its prior here
    added: AddedClasses
    constants: Constants
    sites: State  # under `scale/NAME` each scale's value, and under `effect/LEVEL/NAME` each effect's variance
    subjects: tuple[Subject, ...]

    adapts = generative = True

    @property
    def acquisition(self) -> str:
        return "density-weighted uncertainty"

    def predictive(self, who: Who) -> Predictive:
        """A session that holds one class counts as a fresh one, since its name would give that class away."""
        if who.subject is None:
            return self._fresh_predictive()
        if (found := self._cache.get(key := who[:2])) is None:
            (own, means), session = self._subject_means(who.subject), who.session
            lone = holds_one_class(own.count.cpu().numpy())
            if session in lone.nonzero()[0].tolist() and (self.constants.sessions_name_classes or lone.sum() > 1):
                session = None
            if len(self._cache) * self.variances.noise.numel() > MOST_CACHED:
                self._cache.popitem()  # the newest, so that a pass over everyone finds the others again
            [found] = self._of_sessions(own, means, [session])
            self._cache[key] = found
        return found

    def class_terms(self, x: Inputs, who: Who) -> ClassTerms:
        return self.predictive(who).terms(vectors(x))

    def predict(self, x: Inputs, who: Who) -> Tensor:
        return self.class_terms(x, who).posterior_predictive()

    def suggest(self, x: Inputs, n: int, who: Who, predict: Callable[[], Tensor]) -> list[int]:
        standardised = vectors(x) / self.predictive(who).variance.mean(0).sqrt()
        labelled = self._subject(who.subject).labels > 0
        return acquisition.representative(standardised, predict().mean(0), labelled, n)

    def personalize(self, given: Support, who: Who) -> "EffectsPosterior":
        assert who.subject is not None
        before, known = self._subject(who.subject), given.y != UNLABELLED
        x = vectors(given.x) if len(given.y) else self.variances.noise[:0].float()
        own = Statistics.of(x[known], one_hot(given.y[known], self._n_classes), given.session[known])
        labelled = before.trained.plus(own)
        if not known.all():
            guessed = unlabelled.pseudo_labelled(
                x[~known],
                given.session[~known],
                lambda guess, sessions: self._predictives(labelled.plus(guess), who.subject, sessions),
                given.pseudo_logits,
                self.constants.concentrations,
                self.annealing,
            )
            own = own.plus(unlabelled.discounted(guessed, self.discount))
        after = before._replace(given=own, labels=labelled.count.sum(0))
        return replace(self, subjects=(*self.subjects[: who.subject], after, *self.subjects[who.subject + 1 :]))

    def leave_one_out(self, given: Support, who: Who) -> Iterator[tuple[Tensor, ClassTerms]]:
        x, shares, sessions = vectors(given.x), one_hot(given.y, self._n_classes), given.session.unique().tolist()
        own = self._subject(who.subject).trained.plus(Statistics.of(x, shares, given.session))
        for session, predictive in zip(sessions, self._predictives(own, who.subject, sessions), strict=True):
            for rows in (given.session == session).nonzero()[:, 0].split(unlabelled.BLOCK):
                yield rows, predictive.leave_one_out(x[rows], shares[rows])

    def add_class(self, given: Support, who: Who, model: Model) -> "EffectsPosterior":
        variances, normals = self.variances.with_class(), self.constants.normals
        shared = ClassMeans(
            pad(self.shared.mean, (0, 1)), LowRankMatrix(*(pad(x, (0, 1)) for x in self.shared.covariance))
        )
        shared.covariance.diagonal[:, -1] = variances.own[EVERYONE, -1] + variances.common[EVERYONE]
        added = AddedClasses(*(pad(values, (0, 1)) for values in self.added))
        added.teacher[-1] = who.subject  # type: ignore[assignment]
        constants = self.constants._replace(normals=torch.cat([normals, normals[:, -1:].roll(1, 0)], 1))
        grown = replace(self, model=model, variances=variances, shared=shared, added=added, constants=constants)
        grown = grown.personalize(given, who)
        information = algebra.information_of(grown._statistics(who.subject), variances)
        taught = grown._shared_for(who.subject).given(information.through(variances.covariance(SUBJECT)))
        added.mean[:, -1], added.variance[:, -1] = taught.mean[:, -1], taught.covariance.diag()[:, -1]
        return grown

    def forget(self, subject: int) -> "EffectsPosterior":
        teacher = self.added.teacher
        teacher = torch.where(teacher == subject, NOBODY, teacher - (teacher > subject).long())
        others = self.subjects[:subject] + self.subjects[subject + 1 :]
        return replace(self, added=self.added._replace(teacher=teacher), subjects=others)

    def draws(self, n: int) -> State:
        people = [self._statistics(subject) for subject in range(len(self.subjects))]
        found = sampling.effects(part(self.sites, "effect"), self._shared_for(None), people, self.variances, n)
        n, (n_classes, n_features) = len(next(iter(found.values()))), self.variances.noise.shape
        blank = blank_batch(n_features, n_classes, False, self.variances.noise.device)
        form = Form.of(Program.read(self.model, blank, {}))
        found |= sampling.shares(form.shares(), people, n) | sampling.scales(form, part(self.sites, "scale"), n)
        return {name: value[None] for name, value in found.items()}

    def diagnostics(self) -> State:
        """How far each subject's class means are from the shared ones, in standard deviations of the noise."""
        shared, distances = self._shared_for(None).mean, []
        for subject in range(len(self.subjects)):
            own = self._subject_means(subject)[1].mean
            distances.append(((own - shared).square() / self.variances.noise.T).mean().sqrt())
        return {"subject/distance": torch.stack(distances)}

    def metrics(self) -> dict[str, float]:
        figures = part(self.sites, "scale") | part(self.sites, "health")
        return {name: float(value) for name, value in figures.items() if not value.dim()}

    def state(self) -> State:
        state = nest("sites", self.sites) | {"shared/mean": self.shared.mean}
        state |= nest("shared/covariance", self.shared.covariance._asdict())
        for name in PARTS:
            state |= nest(name, getattr(self, name)._asdict())
        subjects = [self._subject(index) for index in range(len(self.subjects))]
        for name in Subject._fields[:3]:
            counts, totals = zip(*(getattr(subject, name) for subject in subjects), strict=True)
            sessions = torch.tensor([len(count) for count in counts])
            state |= nest(name, {"count": torch.cat(counts), "total": torch.cat(totals), "sessions": sessions})
        return state | {"labels": torch.stack([subject.labels for subject in subjects])}

    @classmethod
    def restore(cls, model: Model, annealing: list[float], discount: float, state: State) -> "EffectsPosterior":
        def each(name: str) -> list[Statistics]:
            sizes = state[f"{name}/sessions"].tolist()
            return list(map(Statistics, state[f"{name}/count"].split(sizes), state[f"{name}/total"].split(sizes)))

        parts: dict[str, Any] = {name: kind(**part(state, name)) for name, kind in PARTS.items()}
        parts["shared"] = ClassMeans(state["shared/mean"], LowRankMatrix(**part(state, "shared/covariance")))
        subjects = tuple(map(Subject, each("pooled"), each("trained"), each("given"), state["labels"]))
        return cls(model, annealing, discount, **parts, sites=part(state, "sites"), subjects=subjects)

    @once_for(lambda self: self.shared.mean)
    def _fresh_predictive(self) -> Predictive:
        """Nobody's personal examples change it, so the posteriors that differ only in those share one."""
        return self._predictives(self._statistics(None), None, [None])[0]

    @cached_property
    def _cache(self) -> dict[tuple, Predictive]:
        return {}

    @cached_property
    def _latest_means(self) -> dict[int, tuple[Statistics, ClassMeans]]:
        return {}

    def _subject_means(self, subject: int) -> tuple[Statistics, ClassMeans]:
        """A subject's statistics and class means. The latest subject's are kept, since each session needs them."""
        if (found := self._latest_means.get(subject)) is None:
            own = self._statistics(subject)
            found = own, algebra.subject_means(self._shared_for(subject), own, self.variances)
            self._latest_means.clear()
            self._latest_means[subject] = found
        return found

    @property
    def _n_classes(self) -> int:
        return len(self.variances.noise)

    def _subject(self, index: int | None) -> Subject:
        """With a place for every class, even those added since they were last seen. A fresh one has nothing."""
        if index is None or index >= len(self.subjects):
            total = self.variances.noise[None][:0].float()
            nothing = Statistics(total[..., 0], total)
            return Subject(nothing, nothing, nothing, nothing.count.sum(0))
        pooled, trained, given, labels = self.subjects[index]
        pooled, trained, given = (own.grown(0, self._n_classes) for own in (pooled, trained, given))
        return Subject(pooled, trained, given, pad(labels, (0, self._n_classes - len(labels))))

    def _statistics(self, index: int | None) -> Statistics:
        subject = self._subject(index)
        return subject.trained.plus(subject.given)

    def _shared_for(self, subject: int | None) -> ClassMeans:
        """Everyone's class means, without what this subject has taught them."""
        mean, covariance = algebra.cavity(self.shared, self._subject(subject).pooled, self.variances)
        before = (self._n_classes - len(self.added.teacher), 0)
        taught = pad(self.added.teacher != (len(self.subjects) if subject is None else subject), before)
        mean = torch.where(taught, pad(self.added.mean, before), mean)
        diagonal = torch.where(taught, pad(self.added.variance, before), covariance.diagonal)
        return ClassMeans(mean, covariance._replace(diagonal=diagonal))

    def _predictives(self, own: Statistics, subject: int | None, sessions: list) -> list[Predictive]:
        """For each of these sessions, were `own` all that the subject has given."""
        return self._of_sessions(own, algebra.subject_means(self._shared_for(subject), own, self.variances), sessions)

    def _of_sessions(self, own: Statistics, subject_means: ClassMeans, sessions: list) -> list[Predictive]:
        concentrations, normals, _ = self.constants
        shares = unlabelled.expected_shares(own.count.sum(0).double(), concentrations)
        fresh = len(own.count)
        rows = [fresh if session is None else min(session, fresh) for session in sessions]
        asked = Statistics(*(part[rows] for part in own.grown(max(rows) + 1, self._n_classes)))
        means, variances = algebra.session_means(subject_means, asked, self.variances)
        return [
            Predictive(mean, variance, self.variances.noise, shares, novelty, normals, n_scores(self.model))
            for mean, variance, novelty in zip(means, variances, (-asked.count.sum(1)).exp(), strict=True)
        ]


PARTS: dict[str, Any] = {"variances": Variances, "added": AddedClasses, "constants": Constants}
