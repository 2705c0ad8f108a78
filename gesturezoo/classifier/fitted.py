"""All that a fitted classifier knows. It never changes; personalizing makes another."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from gesturezoo.classifier.cache import EncodingCache
from gesturezoo.classifier.deferred import Deferred
from gesturezoo.classifier.encoding import Encoded, encode, in_blocks
from gesturezoo.classifier.people import Person, original
from gesturezoo.classifier.sensing import FittedSensor
from gesturezoo.data.features import Features, alignment, quality
from gesturezoo.data.features.projection import Projection
from gesturezoo.errors import DataError, UsageError
from gesturezoo.inference.base import Posterior, State, Unsupported, Who
from gesturezoo.inference.calibration.base import Calibration
from gesturezoo.inference.calibration.familiarity import Familiarity
from gesturezoo.inference.calibration.templates import Templates
from gesturezoo.inference.runtime.fingerprint import Fingerprint, fingerprint
from gesturezoo.inference.subject_network import SubjectNetwork
from gesturezoo.modelfile.replacing import FORGET, revision
from gesturezoo.models.batch import UNLABELLED, Inputs, WithClasses, vectors
from gesturezoo.runs.isolation import isolated
from gesturezoo.runs.options import Option
from gesturezoo.validation.expected import Expected
from gesturezoo.validation.inputs import Sequences
from gesturezoo.validation.names import Name, key, loose

LEAST_WEIGHT = 1e-3  # WBMA skips a subject with less than this fraction of the likeliest one's weight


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
    subject_network: Deferred[SubjectNetwork] | None  # of the training subjects; None without a subject plate
    sensing: FittedSensor
    invariant: "Fitted | None" = None  # the same pipeline on the sensor's invariants, where placements are inferred
    invariant_share: float = 0.0  # its weight where the placement is certain
    history: list[str] = field(default_factory=list)  # a revision for each personal change since the fit
    cache: EncodingCache = field(default_factory=EncodingCache)  # renewed when the classes or the templates change

    def encode(self, sequences: Sequences) -> Encoded:
        """The projected features of sequences in the usual placement, and what calibration measures beside them."""
        x = encode(self.features, self.feature_state, sequences, self.device, project=self.project)
        with torch.inference_mode():  # the copies below are ordinary tensors again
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
        """To each class's nearest template of the training set."""
        assert self.templates is not None
        return self.templates.nearest(trajectories, len(self.classes), n_trained=len(self.class_counts))

    def project(self, features: Inputs) -> Inputs:
        return self.projection.transform(self.projection_state, features)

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
        labelled = self.invariant is not None and not self.posterior.generative  # the others showed the placement
        given = person.support(self.device, labelled)._replace(pseudo_logits=pseudo_logits)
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
        changed = replace(self, classes=classes, model=model, people=people, posterior=posterior, history=history)
        return changed if added is None else replace(changed, cache=EncodingCache())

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
            subject_network=Deferred.of(self.subject_network().without(index)) if trained else self.subject_network,
            expected=self.expected.without(str(key(subject))),
            invariant=self.invariant and self.invariant.without(subject, seed),
            history=[*self.history, revision(FORGET)],
            cache=EncodingCache(),
        )

    @cached_property
    def _network_of_all(self) -> SubjectNetwork:
        """With an output for each personalized subject. Only a prediction for an unknown subject pays for it."""
        assert self.subject_network is not None
        newcomers = [vectors(person.support(self.device).x) for person in self.people[self.n_trained :]]
        return self.subject_network().with_subjects(newcomers)

    def subject_weights(self, x: Inputs, weighted: bool) -> Tensor:
        """`[examples, subjects]`: who may have made each, by the subject network or else equally."""
        weights = self._network_of_all.active.cpu().double().expand(len(x), -1)
        if weighted:
            probs = self._network_of_all.probs(vectors(x)).cpu()
            weights = (probs - LEAST_WEIGHT * probs.amax(-1, keepdim=True)).clamp(min=0).double()
        return weights / weights.sum(-1, keepdim=True)
