"""From a training set to a `Fitted`: the features, the projection, the posterior, and then its calibration."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gesturezoo.classifier.deferred import Deferred
from gesturezoo.classifier.encoding import encode, lay_out
from gesturezoo.classifier.fitted import Fitted
from gesturezoo.classifier.people import Person
from gesturezoo.classifier.sensing import FittedSensor, placement_groups
from gesturezoo.data.features import alignment, quality
from gesturezoo.data.features.projection import CrossFit
from gesturezoo.data.features.resample import sample
from gesturezoo.data.folds import subjects_by_class
from gesturezoo.data.identity import copies
from gesturezoo.data.recordings import Recordings
from gesturezoo.data.seeding import numpy_generator
from gesturezoo.errors import DataError, UsageError
from gesturezoo.inference.base import Checkpointer, Posterior, State
from gesturezoo.inference.calibration.templates import Templates, chosen
from gesturezoo.inference.calibration.validation import Alignment, calibrate
from gesturezoo.inference.runtime.fingerprint import fingerprint, shapes_of
from gesturezoo.inference.subject_network import SubjectNetwork
from gesturezoo.models.batch import Examples, WithClasses, vectors
from gesturezoo.runs import options, resuming
from gesturezoo.runs.isolation import isolated
from gesturezoo.validation import inputs, names
from gesturezoo.validation.expected import Expected
from gesturezoo.validation.inputs import Sequences, Tensors
from gesturezoo.validation.names import Name

log = logging.getLogger(__name__)

# The weight of the model of invariants beside a sure placement: if both err alike on held-out people, and at most.
EQUAL_SHARE, MOST_SHARE = 0.35, 0.5
PRIOR_ERRORS = 5  # added to each model's, so that a few do not decide that weight


class Labelled(NamedTuple):
    """A checked training set, in the usual placement."""

    sequences: Sequences
    y: Tensor
    owners: list[Name]
    sessions: list[str]
    classes: list[Name]
    people: list[Person]
    sensing: FittedSensor


class TrainingSet(NamedTuple):
    """As an inference scheme is given it, and what was learned on the way there."""

    classes: list[Name]
    people: list[Person]
    feature_state: State
    cross_fit: CrossFit
    model: WithClasses
    examples: Examples


class Pipeline(NamedTuple):
    """A classifier's settings, known to work together."""

    chosen: dict[str, options.Option]
    parts: dict[str, Any]  # what each group's option stands for
    device: torch.device
    seed: int
    classes: list[Name] | None  # in the user's order

    def read(self, X: Any, layout: str | None = None, rate: float | None = None) -> Sequences:
        """`X` as this kind of sensor takes it."""
        return inputs.sequences(X, layout, rate, has_points=self.parts["sensor"].has_points)

    def sensed(self, sequences: Sequences, y: Any, subjects: Any, sessions: Any) -> Labelled:
        """Check a training set, fit the sensor to it, and bring its sessions into one placement."""
        if line := options.borrowed(self.chosen):
            log.warning("%s", line)
        if not len(sequences):
            raise DataError("there are no sequences to fit")
        if y is None:
            raise DataError("fit requires y to be passed, but the target y is None")
        labels, owners = names.column(y, len(sequences), "label"), names.column(subjects, len(sequences), "subject")
        classes, people = _classes(labels, self.classes), _people(owners)
        y, sessions = names.codes(labels, classes, "label"), names.sessions(sessions, len(sequences))
        who = names.codes(owners, [person.name for person in people], "subject").numpy()
        group = placement_groups(who, np.array(sessions), y.numpy())
        with isolated(self.seed, "sensor", self.device):
            sensing = FittedSensor.fit(self.parts["sensor"], sequences, y.numpy(), who, self.device)
            sequences = sensing.normalised(sequences)
            sensing, beliefs = sensing.with_models(sequences, y, len(classes), group)
        if beliefs:
            sequences = sensing.undo_each(sequences, ([belief.matrix for belief in beliefs[own]] for own in group))
            for subject, session, own in zip(who, sessions, group, strict=True):
                people[subject].placements[session] = beliefs[own]
        return Labelled(sequences, y, owners, sessions, classes, people, sensing)

    def sensed_recordings(self, recordings: Recordings) -> Labelled:
        return self.sensed(self.read(recordings), recordings.labels, recordings.subjects, recordings.sessions)

    def prepare(self, labelled: Labelled) -> TrainingSet:
        """Fit the features and the projection."""
        sequences, codes, owners, sessions, classes, people, _ = labelled
        people = [replace(person, trained={}) for person in people]
        features, projection = self.parts["features"], self.parts["projection"]
        state = features.fit(Tensors(sequences.arrays, self.device))
        no_features = torch.empty(len(codes), 0, device=self.device)
        examples, people = lay_out(no_features, codes, len(classes), people, owners, sessions)
        for identifier, subject, code in zip(sequences.ids(), examples.subject.tolist(), codes.tolist(), strict=True):
            people[subject].trained[identifier] = code
        examples = replace(examples, copies=torch.from_numpy(copies(sequences.arrays)).to(self.device))
        with isolated(self.seed, "projection", self.device), torch.no_grad():
            features_of = partial(encode, features, state, sequences, self.device)
            cross_fit = projection.fit_lazily(features_of, examples.y, len(classes), examples.groups())
        examples = replace(examples, x=cross_fit.x, own_x=cross_fit.own_x)
        model = WithClasses.of(self.parts["model"], classes, projection.n_scores(cross_fit.state))
        return TrainingSet(classes, people, state, cross_fit, model, examples)

    def prepare_recordings(self, recordings: Recordings) -> TrainingSet:
        return self.prepare(self.sensed_recordings(recordings))

    def check(self, recordings: Recordings) -> tuple[TrainingSet, list[str]]:
        """Refuse what `fit` would refuse, and say a line at a time how inference would treat the sites."""
        with isolated(self.seed, "check", self.device):
            prepared = self.prepare_recordings(recordings)
            return prepared, self.parts["inference"].check(prepared.model, self.parts["guide"], prepared.examples)

    def fit(
        self, sequences: Sequences, y: Any, subjects: Any, sessions: Any, windowed: bool, resume: str | Path | None
    ) -> Fitted:
        """Where placements are inferred, the same pipeline is fitted once more, to the sensor's invariants."""
        labelled = self.sensed(sequences, y, subjects, sessions)
        sensing = labelled.sensing
        ordinary = sequences if sensing.normalises or not sensing.models else sensing.scattered(sequences)
        fitted, errors = self._fit(labelled, Expected.of(ordinary, windowed, len(labelled.people)), resume)
        if not sensing.models:
            return fitted
        invariants, plain = sensing.invariants(labelled.sequences), options.packaged("sensor", "any")
        people = [Person(person.name) for person in labelled.people]
        labelled = labelled._replace(
            sequences=invariants, people=people, sensing=FittedSensor(plain.build(), {}, (), self.device)
        )
        expected = Expected.of(replace(invariants, has_points=False), windowed, len(people))
        invariant, their_errors = self._replace(chosen=self.chosen | {"sensor": plain})._fit(labelled, expected, resume)
        share = min(EQUAL_SHARE * (errors / their_errors) ** 2, MOST_SHARE)
        return replace(fitted, invariant=invariant, invariant_share=share)

    def _fit(self, labelled: Labelled, expected: Expected, resume: str | Path | None) -> tuple[Fitted, float]:
        """The fit, and its projection's errors on held-out people."""
        sequences = labelled.sequences
        guide, inference, calibration = (self.parts[group] for group in ("guide", "inference", "calibration"))

        def checkpointer(examples: Examples) -> Checkpointer:
            return resuming.checkpointer_for(resume, self.chosen, self.seed, examples, model.class_names)

        def refit(fewer: Examples) -> Posterior:
            if inference.refits:
                log.info("Fitting again to %d of the sequences, to calibrate on the others", len(fewer.y))
            with isolated(self.seed, "refit", self.device):  # a resumed one would leave the generator elsewhere
                return inference.refit(posterior, model, guide, fewer, checkpointer(fewer))

        with isolated(self.seed, "fit", self.device):
            classes, people, feature_state, cross_fit, model, examples = self.prepare(labelled)
            posterior = inference.fit(model, guide, examples, checkpointer(examples))
        with isolated(self.seed, "calibration", self.device):
            frames = Tensors(sequences.arrays, self.device)
            signals = _signals(frames) if posterior.generative else {}
            each = calibration.templates if posterior.generative and model.n_scores else 0
            aligned = _alignment(signals, frames, examples, cross_fit.rows, each) if each else None
            calibration_state, familiarity = calibrate(
                calibration, posterior, examples, cross_fit, refit, inference.refits, aligned
            )
        x = vectors(examples.x if examples.own_x is None else examples.own_x)
        network = partial(_subject_network, x, examples.subject, len(people), self.seed)
        with isolated(self.seed, "fingerprint", self.device):
            shapes = shapes_of(model, examples)
            model_fingerprint = fingerprint(model.model, shapes, examples.names[0])
        if not posterior.metrics().get("converged", True):
            log.warning("inference=%s has not converged; %s", self.chosen["inference"].name, inference.remedy)
        if posterior.adapts and not posterior.uncertain:
            log.info("A point estimate has no BALD score, so suggestions go by the smallest margin.")
        fitted = Fitted(
            options=self.chosen,
            device=self.device,
            classes=classes,
            class_counts=examples.y.bincount(minlength=len(classes)).tolist(),
            class_subjects=subjects_by_class(examples.y.cpu().numpy(), examples.groups().subject).tolist(),
            people=people,
            n_trained=len(people),
            unowned=frozenset(),
            expected=expected,
            shapes=shapes,
            fingerprint=model_fingerprint,
            model=model,
            features=self.parts["features"],
            feature_state=feature_state,
            projection=self.parts["projection"],
            projection_state=cross_fit.state,
            posterior=posterior,
            calibration=calibration,
            calibration_state=calibration_state,
            familiarity=familiarity,
            signals=signals,
            templates=aligned.templates if aligned and "path_weight" in calibration_state else None,
            subject_network=Deferred(network) if posterior.adapts else None,
            sensing=labelled.sensing,
        )
        wrong = (examples.x[:, : model.n_scores].argmax(1) != examples.y).sum() if model.n_scores else 0
        return fitted, float(wrong) + PRIOR_ERRORS


def _subject_network(x: Tensor, subject: Tensor, n_subjects: int, seed: int) -> SubjectNetwork:
    with isolated(seed, "recogniser", x.device), torch.inference_mode(False):
        return SubjectNetwork.fit(x, subject, n_subjects)


def _signals(frames: Tensors) -> State:
    """The channels' scales, and the highest of each signal quality index, in a sample of the training set."""
    scales = alignment.fit(few := sample(frames))
    return scales | {"usual_quality": quality.highest(quality.indices(scales, few))}


def _alignment(scales: State, frames: Tensors, examples: Examples, among: Tensor, each: int) -> Alignment:
    """With at most `each` templates a class, from the rows `among`."""

    def trajectories(rows: Tensor) -> Tensor:
        return alignment.trajectories(scales, [frames[row] for row in rows.tolist()])

    y, subject = (column[among].cpu().numpy() for column in (examples.y, examples.subject))
    rows = among[chosen(y, subject, each, numpy_generator())]
    return Alignment(trajectories, rows, Templates(trajectories(rows), examples.y[rows], examples.subject[rows]))


def class_order(classes: Any) -> list[Name] | None:
    """The argument `classes`, checked."""
    if classes is None:
        return None
    listed = names.column(classes, len(classes), "class") if hasattr(classes, "__len__") else []
    keys = [names.key(name) for name in listed]
    if isinstance(classes, str | set) or len(keys) < 2 or None in keys or len(set(keys)) < len(keys):
        raise UsageError(f"classes must be a list of two or more different labels, not {classes!r}")
    return listed


def _classes(labels: list[Any], order: list[Name] | None) -> list[Name]:
    """Sorted, or in the given `order`. There the labels keep their own type, so that "7" for 7 changes nothing."""
    found = names.distinct(labels, "label")
    if len(found) < 2:
        raise DataError(f"every sequence has the label {found[0]!r}; fitting needs two classes or more")
    if order is None:
        return found
    by_key = {names.key(label): label for label in found}
    for label in by_key.keys() - set(map(names.key, order)):
        raise DataError(f"the label {label!r} is not among classes={order}")
    for name in order:
        if names.key(name) not in by_key:
            log.warning("No training sequence has the class %r, so the model knows only its prior", name)
    return [by_key.get(names.key(name), str(name) if isinstance(found[0], str) else name) for name in order]


def _people(owners: list[Any]) -> list[Person]:
    spelled: dict[str, Name] = {}
    for name in names.distinct(owners, "subject"):
        if (other := spelled.setdefault(names.loose(name), name)) != name:
            raise DataError(f"the subject {name!r} is also spelled {other!r}; use one spelling, or distinct names")
    return [Person(name) for name in spelled.values()]
