"""All that a fitted classifier knows. It never changes; personalizing makes another."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any

import torch
from torch import Tensor

from gesturezoo.classifier.encoding import Encoded, encode, in_blocks
from gesturezoo.classifier.people import Person, original
from gesturezoo.data.features import Features, alignment, quality
from gesturezoo.data.features.projection import Projection
from gesturezoo.errors import DataError, UsageError
from gesturezoo.inference.base import Posterior, State, Unsupported, Who
from gesturezoo.inference.calibration.base import Calibration
from gesturezoo.inference.calibration.familiarity import UNFAMILIAR, Familiarity
from gesturezoo.inference.calibration.templates import Templates, nearness
from gesturezoo.inference.runtime.fingerprint import Fingerprint, fingerprint
from gesturezoo.inference.subject_network import SubjectNetwork
from gesturezoo.inference.terms import ClassTerms
from gesturezoo.modelfile.replacing import FORGET, revision
from gesturezoo.models.batch import UNLABELLED, Inputs, WithClasses, vectors
from gesturezoo.runs.isolation import isolated
from gesturezoo.runs.options import Option
from gesturezoo.validation.expected import Expected
from gesturezoo.validation.inputs import Sequences
from gesturezoo.validation.names import Name, key, loose

POOREST = (
    2.0  # a poor signal alone leaves a familiarity of UNFAMILIAR to this power: a tracker may freeze in a real take
)
LEAST_WEIGHT = 1e-3  # WBMA skips a subject with less than this fraction of the likeliest one's weight


def reweighted(probs: Tensor, class_weights: Tensor | None) -> Tensor:
    """Bayes' rule on the mean of the draws, each of which then sums to its importance weight."""
    if class_weights is None:
        return probs
    probs = probs * class_weights.to(probs)
    return probs / probs.sum(-1, keepdim=True).mean(0)


@dataclass(frozen=True)
class Fitted:
    options: dict[str, Option]
    device: torch.device
    classes: list[Name]
    class_counts: list[int]  # in the training set
    class_subjects: list[int]  # how many of its subjects recorded each
    people: list[Person]  # those of the training set, then the personalized ones
    n_trained: int
    unowned: frozenset[str]  # identifiers of training sequences whose subject a model file does not say
    expected: Expected
    shapes: dict[str, Any]  # of the training set, for `fingerprint`
    fingerprint: Fingerprint
    model: WithClasses
    features: Features
    feature_state: State
    projection: Projection
    projection_state: State
    posterior: Posterior
    calibration: Calibration
    calibration_state: State
    familiarity: Familiarity | None  # None for a model of the labels alone
    signals: State  # with a familiarity: the channels' scales for `alignment`, and the `usual_quality`
    templates: Templates | None  # of the training set, where the calibration stacks them
    subject_network: SubjectNetwork | None  # of the training subjects; None without a subject plate
    history: list[str] = field(default_factory=list)  # a revision for each personal change since the fit

    def encode(self, sequences: Sequences) -> Encoded:
        """The features, projected, and what calibration measures beside them."""
        x = self.project(encode(self.features, self.feature_state, sequences, self.device))
        blocks = [self.measure(block) for block in in_blocks(sequences, self.device)] if self.signals else [{}]
        return Encoded(x, {name: torch.cat([block[name] for block in blocks]) for name in blocks[0]})

    def measure(self, frames: Sequence[Tensor]) -> State:
        """The `measures` of `Encoded`."""
        found = {"quality": quality.indices(self.signals, frames)} if self.signals else {}
        if self.templates is not None:
            found["trajectory"] = alignment.trajectories(self.signals, frames)
            found["distance"] = self.distances(found["trajectory"])
        return found

    def distances(self, trajectories: Tensor) -> Tensor:
        """To each class's templates. A training class that has none, as after `forget`, lies at the others' mean."""
        assert self.templates is not None
        found, has = self.templates.nearest(trajectories, len(self.classes)), self.templates.y.unique()
        lacking = [y < len(self.class_counts) and y not in has for y in range(len(self.classes))]
        if not (len(has) and any(lacking)):
            return found
        mean = found.index_select(1, has).mean(1, keepdim=True)
        return torch.where(torch.tensor(lacking, device=self.device)[:, None], mean, found)

    def project(self, features: Inputs) -> Inputs:
        return self.projection.transform(self.projection_state, features)

    def predict(self, encoded: Encoded, who: Who, class_weights: Tensor | None = None) -> Tensor:
        """Calibrated probabilities `[draws, examples, classes]`, as `Posterior.predict` describes them."""
        if not self.calibration_state:
            return reweighted(self.posterior.predict(encoded.x, who), class_weights)
        terms = self.posterior.class_terms(encoded.x, who)._replace(offsets=self.class_offsets(who))
        if "distance" in (measures := encoded.measures):
            terms = terms._replace(
                nearness=nearness(measures["distance"], self.own_templates(who), measures["trajectory"], terms.novelty)
            )
        probs = self.calibration.probs(self.calibration_state, terms)
        if self.has_outliers:
            familiarity = self.best_familiarity(encoded, who, terms)[:, None]
            known = (familiarity / UNFAMILIAR).clamp(max=1) ** self.calibration.outlier_power  # that it is of any class
            probs = known * probs + (1 - known) / len(self.classes)
        return reweighted(probs, class_weights)

    def familiarity_of(self, encoded: Encoded, who: Who, terms: ClassTerms | None = None) -> Tensor:
        """By the model's `terms`, or lower for a poor signal."""
        if self.familiarity is None:
            raise Unsupported("does not model the features, so it has no familiarity; the default model does")
        found = self.familiarity(terms or self.posterior.class_terms(encoded.x, who), encoded.x)
        if "quality" not in encoded.measures:
            return found
        poor = self.quality_excess(encoded, who).square().clamp(max=POOREST)
        return torch.minimum(found, (math.log(UNFAMILIAR) * poor).exp())

    def quality_excess(self, encoded: Encoded, who: Who) -> Tensor:
        """Above 1 for a poor signal. What a person has labelled is no poor signal for them."""
        own = [] if who.subject is None else self.people[who.subject].measured("quality")
        return quality.excess(encoded.measures["quality"], torch.stack([self.signals["usual_quality"], *own]).amax(0))

    @property
    def has_outliers(self) -> bool:
        """Whether a sequence may be of none of the classes."""
        return self.familiarity is not None and self.calibration.outlier_power > 0

    def best_familiarity(self, encoded: Encoded, who: Who, terms: ClassTerms | None = None) -> Tensor:
        """For this subject or for a new one: what is strange only for them is still one of the classes."""
        own = self.familiarity_of(encoded, who, terms)
        return own if who.subject is None else own.maximum(self.familiarity_of(encoded, Who(None, None, who.name)))

    def own_templates(self, who: Who) -> Templates | None:
        """Of a subject's latest labels. They count only once every class has some, as `nearness` explains."""
        own = None if who.subject is None else self.people[who.subject].templates(self.calibration.templates)
        return own if own and own.covers(len(self.classes)) else None

    def class_offsets(self, who: Who) -> Tensor:
        """A class that fewer people recorded fits others worse. That ends once the subject has examples of it."""
        person = Person("") if who.subject is None else self.people[who.subject]
        theirs = {*person.trained.values(), *(one.y for one in person.believed(labelled=True).values())}
        offsets = torch.zeros(len(self.classes))
        for y, subjects in enumerate(self.class_subjects):
            if subjects and y not in theirs:
                offsets[y] = self.calibration.lone_class_offset * (1 / subjects - 1 / max(self.class_subjects))
        return offsets.to(self.device)

    @contextmanager
    def running(self, seed: int, purpose: str) -> Iterator[None]:
        """The context of every call of the posterior: its own random stream, and refusals that name the model."""
        try:
            with isolated(seed, purpose, self.device):
                yield
        except Unsupported as error:
            model, inference = (self.options[group].name for group in ("model", "inference"))
            raise UsageError(f"under inference={inference}, model={model} {error}") from error

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {loose(person.name): index for index, person in enumerate(self.people)}

    def index(self, subject: Name | None) -> int | None:
        """A subject's place, or None for one who is not in the model. Another spelling of someone is refused."""
        if subject is None or key(subject) is None or not self.posterior.adapts:
            return None
        exact = (index for index, person in enumerate(self.people) if key(person.name) == key(subject))
        if (index := self._positions.get(loose(subject))) is None or key(self.people[index].name) == key(subject):
            return index
        if (other := next(exact, None)) is None:
            spelled = self.people[index].name
            raise DataError(f"the model has the subject {spelled}, not {subject}; use that or another name")
        return other

    def who(self, subject: Name | None, session: str = "") -> Who:
        index = self.index(subject)
        sessions = self.people[index].sessions if index is not None and self.posterior.has_sessions else ()
        return Who(index, sessions.index(session) if session in sessions else None, key(subject))

    def training_labels(self, subject: Name | None, anyones: bool) -> dict[str, int | None]:
        """The class, if it is known, of each sequence that this subject gave for training, or else that anyone did."""
        own = [person for person in self.people if anyones or key(person.name) == key(subject)]
        labels: dict[str, int | None] = dict.fromkeys(map(original, self.unowned)) if anyones else {}
        return labels | {original(name): y for person in own for name, y in person.trained.items()}

    def personalized(self, person: Person, index: int, seed: int, added: Name | None = None) -> "Fitted":
        """With all that this person has given, and perhaps with an `added` class. `index` is their place."""
        pseudo_logits = partial(self.calibration.pseudo_logits, self.calibration_state)
        given = person.support(self.device)._replace(pseudo_logits=pseudo_logits)
        who = Who(index, None, key(person.name))
        classes = self.classes if added is None else [*self.classes, added]
        model = WithClasses.of(self.model.model, classes, self.model.n_scores)
        with self.running(seed, "personalize"):
            if not self.posterior.adapts:
                raise Unsupported("has no subject plate, so it cannot personalize or add a class")
            if not self.posterior.generative and (given.y == UNLABELLED).any():
                raise Unsupported(
                    "cannot learn from sequences that have no label; leave them out, or use the default model"
                )
            if added is None:
                posterior = self.posterior.personalize(given, who)
            else:
                posterior = self.posterior.add_class(given, who, model)
        people = [*self.people[:index], person, *self.people[index + 1 :]]
        history = [*self.history, revision("personalize")]
        return replace(self, classes=classes, model=model, people=people, posterior=posterior, history=history)

    def without(self, subject: Name, seed: int) -> "Fitted":
        if not self.posterior.adapts:
            raise UsageError(f"model={self.options['model'].name} has no subject plate, so it has nobody to forget")
        if (index := self.index(subject)) is None:
            raise DataError(f"the model has no subject {subject!r} to forget")
        if index == 0 and self.n_trained == 1:
            raise DataError(f"{subject} is the only training subject, so the model is all theirs; delete it instead")
        people = [*self.people[:index], *self.people[index + 1 :]]
        with self.running(seed, "personalize"):
            posterior = self.posterior.forget(index)
            of_the_first = fingerprint(self.model.model, self.shapes, key(people[0].name))
        assert self.subject_network is not None
        trained = index < self.n_trained
        return replace(
            self,
            people=people,
            fingerprint=of_the_first,
            n_trained=self.n_trained - trained,
            unowned=frozenset() if trained else self.unowned,
            posterior=posterior,
            templates=self.templates and self.templates.without(index),
            subject_network=self.subject_network.without(index) if trained else self.subject_network,
            expected=self.expected.without(str(key(subject))),
            history=[*self.history, revision(FORGET)],
        )

    @cached_property
    def _network_of_all(self) -> SubjectNetwork:
        """With an output for each personalized subject. Only a prediction for an unknown subject pays for it."""
        assert self.subject_network is not None
        newcomers = (vectors(person.support(self.device).x) for person in self.people[self.n_trained :])
        return reduce(SubjectNetwork.with_subject, newcomers, self.subject_network)

    def subject_weights(self, x: Inputs, weighted: bool) -> Tensor:
        """`[examples, subjects]`: who may have made each, by the subject network or else equally."""
        weights = self._network_of_all.active.cpu().double().expand(len(x), -1)
        if weighted:
            probs = self._network_of_all.probs(vectors(x)).cpu()
            weights = (probs - LEAST_WEIGHT * probs.amax(-1, keepdim=True)).clamp(min=0).double()
        return weights / weights.sum(-1, keepdim=True)
