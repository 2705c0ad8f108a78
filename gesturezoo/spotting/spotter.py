"""The estimator that finds gestures in continuous recordings."""

import copy
import logging
import warnings
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from tqdm import tqdm

from gesturezoo.classifier.estimator import Classifier
from gesturezoo.classifier.people import original
from gesturezoo.classifier.placement import Placement
from gesturezoo.data.recordings import UNNAMED, Recordings, listed
from gesturezoo.errors import DataError, UsageError
from gesturezoo.modelfile import container, replacing
from gesturezoo.runs import options
from gesturezoo.runs.isolation import usable_device
from gesturezoo.spotting import annotated, file, operating
from gesturezoo.spotting.grid import CandidateGrid, SpotterSettings
from gesturezoo.spotting.rule import Event, Rule
from gesturezoo.spotting.scorer import NOTHING, Scorer
from gesturezoo.spotting.stream import Stream, Stretch, check_units
from gesturezoo.spotting.training import ScorerTraining
from gesturezoo.validation import inputs, names
from gesturezoo.validation.names import NEW_PERSON, Name

log = logging.getLogger(__name__)


def _stored_events(recording: annotated.AnnotatedRecording) -> list[list]:
    """A recording's events as JSON holds them."""
    return [[int(start), int(stop), names.key(label)] for start, stop, label in recording.events]


class Spotter(replacing.SaveMixin, BaseEstimator):
    """Reports each gesture in a stream once, and says how many false alarms to expect.

        spotter = Spotter().fit(recordings, events, subjects=subjects, rate=50.0)
        mine = spotter.personalize(her_recordings, her_events, subject="ann")
        mine.spot(recording, subject="ann")
        mine.stream(subject="ann").push(frames)

    A recording is a `[frames, channels]` array or a data frame. `Recordings` bring their own events, subjects, sessions
    and rate. `events` has a list of `(start, stop, label)` for each recording, in frames: none for an idle recording,
    and one that spans a cut gesture. `classifier` is any `Classifier`, of which a copy is fitted. `false_alarms` asks
    for a rate a minute in place of the best F1, and `settings` changes those of `conf/spotter`.
    """

    FORMAT = container.SPOTTER
    fitted_: file.FittedSpotter

    def __init__(
        self,
        classifier: Classifier | None = None,
        false_alarms: float | None = None,
        seed: int | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.classifier = classifier
        self.false_alarms = false_alarms
        self.seed = seed
        self.settings = settings

    def assemble(self) -> tuple[Classifier, SpotterSettings]:
        """The unfitted classifier and the settings. Refuses what cannot work, before any data is needed."""
        if not isinstance(self.classifier, Classifier | None):
            raise UsageError(f"classifier must be a gesturezoo.Classifier, not {type(self.classifier).__name__}")
        classifier = Classifier() if self.classifier is None else clone(self.classifier)
        classifier.set_params(**{} if self.seed is None else {"seed": options.plain(self.seed)}).assemble()
        asked = {} if self.false_alarms is None else {"false_alarms": self.false_alarms}
        given = {"name": options.default("spotter"), **(self.settings or {}), **asked}
        return classifier, options.from_mapping("spotter", options.plain(given)).build()

    def fit(
        self, recordings: Any, events: Any = None, subjects: Any = None, sessions: Any = None, rate: float | None = None
    ) -> Self:
        classifier, settings = self.assemble()
        given = classifier.assemble().read(recordings, rate=rate)
        known = annotated.read(recordings, given, events, subjects, sessions)
        if given.rate is None:
            raise DataError("a spotter needs the frames a second: pass rate= or, on the command line, data.rate")
        if not (labels := {label for one in known for *_, label in one.events}) or NOTHING in labels:
            raise DataError(f"the label {NOTHING} is the spotter's own" if labels else "no recording has an event")
        if subjects is None and not isinstance(recordings, Recordings):
            warnings.warn(f"no subjects were given, so all recordings count as one subject, {UNNAMED!r}", stacklevel=2)
        grid = CandidateGrid.of(known, given.rate, settings)
        with tqdm(total=3 * settings.folds + 2, unit="stage", disable=not settings.progress, leave=False) as bar:

            def begin(stage: str) -> None:
                bar.n += 1  # the stage that is under way
                bar.set_description(stage)

            training = ScorerTraining(settings, grid, given.channels, classifier.setting("seed"), begin)
            rule, operating_point = operating.choose(training, classifier, known)
            scorer = training.scorer(classifier, known)
        trained: dict[str, dict[str, list]] = {}
        for identifier, one in zip(given.ids(), known, strict=True):
            trained.setdefault(str(names.key(one.subject)), {})[original(identifier)] = _stored_events(one)
        self.fitted_ = file.FittedSpotter(settings, training.seed, scorer, rule, operating_point, trained)
        log.log(logging.INFO if operating_point.person is None else logging.WARNING, "%s", operating_point)
        return self

    def personalize(
        self, recordings: Any, events: Any, subject: Name, session: Any = None, rate: float | None = None
    ) -> Self:
        """A new spotter that has also learned these recordings of one subject, in which every gesture is marked.

        Nobody else's events change. A recording that is given again counts once.
        """
        if (name := names.key(subject)) is None:
            raise DataError("personalize needs the subject's name")
        fitted, scorer, given = self._fitted, self.scorer(subject), self._sequences(recordings, rate)
        own, new = dict(fitted.given.get(name, {})), []
        known = annotated.read(recordings, given, events, subject, session, scorer.grid.rate)
        for row, (identifier, one) in enumerate(zip(map(original, given.ids()), known, strict=True)):
            marks = _stored_events(one)
            if unknown := {label for *_, label in marks} - {*names.keys(scorer.classes, "label")}:
                has = listed(map(str, scorer.classes))
                raise DataError(f"recording {row} has the unknown label {unknown.pop()!r}; the spotter has {has}")
            if own.get(identifier, marks) != marks:
                raise DataError(f"recording {row} was given before with other events; forget({name!r}), and begin anew")
            if not any(identifier in learned for learned in (own, *fitted.trained.values())):
                own[identifier] = marks
                new.append(one)
        if len(new) < len(known):
            log.warning("Leaving out %d recordings that the spotter has learned already", len(known) - len(new))
        if not new:
            return copy.copy(self)
        training = ScorerTraining(fitted.settings, scorer.grid, self.classifier_.expects_.channels, fitted.seed)
        mine = training.personalized(scorer, new, name)
        return self._with(
            scorer=replace(fitted.scorer, classifier=mine.classifier),
            given=fitted.given | {name: own},
            proposers=fitted.proposers | ({} if mine.proposer is scorer.proposer else {name: mine.proposer}),
        )

    def placement(self, subject: Name | None = None, session: Name | None = None) -> Placement:
        """As in `Classifier.placement`."""
        return self.classifier_.placement(subject, session)

    def forget(self, subject: Name) -> Self:
        """A new spotter without this subject, as in `Classifier.forget`."""
        fitted, name = self._fitted, str(names.key(subject))
        return self._with(
            scorer=replace(fitted.scorer, classifier=self.classifier_.forget(name)),
            given={other: own for other, own in fitted.given.items() if other != name},
            proposers={other: own for other, own in fitted.proposers.items() if other != name},
            trained={other: own for other, own in fitted.trained.items() if other != name},
        )

    def spot(
        self, recording: Any, subject: Name | None = None, session: Name | None = None, rate: float | None = None
    ) -> list[Event]:
        """The events of one recording, in its own frames: those of a `stream` that is given it and then closed.

        A subject whom the spotter does not know, or None, is taken as a new person.
        """
        if isinstance(recording, Recordings):
            if len(recording) != 1:
                raise DataError(f"spot takes one recording, not {len(recording)}; pick each with take([row])")
            subject = recording.subjects[0] if subject is None and recording.subjects[0] != UNNAMED else subject
            session = recording.sessions[0] if session is None else session
        given = self._sequences(recording if isinstance(recording, Recordings) else [recording], rate)
        scorer = self.scorer(subject, session)
        check_units(scorer, given.at_rate(scorer.grid.rate).arrays[0])
        return Stretch(scorer, self.rule_, given.rate, 0).push(given.arrays[0], last=True)

    def stream(self, subject: Name | None = None, session: Name | None = None, rate: float | None = None) -> Stream:
        """A live stream, whose `push(frames)` returns the events that those frames decide."""
        return Stream(self.scorer(subject, session), self.rule_, rate)

    def scorer(self, subject: Name | None = None, session: Name | None = None) -> Scorer:
        """What scores this subject's candidates."""
        fitted, name = self._fitted, names.key(subject) or NEW_PERSON
        own = fitted.proposers if self.classifier_.knows(name) else {}
        proposer = own.get(name, fitted.scorer.proposer)
        return replace(fitted.scorer, proposer=proposer, subject=name, session=names.key(session) or "")

    def contents(self) -> container.Contents:
        return file.packed(self._fitted)

    def export(self, path: str | Path, subject: Name | None = None, session: Name | None = None) -> None:
        """Write an ONNX file of one step of this subject's stream, which `examples/follow_stream.py` follows."""
        from gesturezoo.export.spotter import export

        export(self.scorer(subject, session), self.rule_, path)

    @classmethod
    def load(cls, path: str | Path, *, device: str | None = None, **own: Any) -> Self:
        """Read a model file. Your own `model`, `guide`, `inference` or `features` must be passed again."""
        if unknown := own.keys() - {*options.GROUPS}:
            raise UsageError(f"load takes device, {', '.join(options.GROUPS)}, not {listed(unknown)}")
        fitted = file.read(path, own, usable_device(device or options.default("device")))
        settings = asdict(fitted.settings)
        spotter = cls(clone(fitted.scorer.classifier), settings.pop("false_alarms"), fitted.seed, settings)
        spotter.fitted_ = fitted
        return spotter

    @property
    def expected_false_alarms_(self) -> float:
        """A minute, of a new person or, if `operating_point_.person` names one, of that person only."""
        return self.operating_point_.false_alarms

    @property
    def operating_point_(self) -> operating.OperatingPoint:
        return self._fitted.operating_point

    @property
    def rule_(self) -> Rule:
        return self._fitted.rule

    @property
    def classes_(self) -> np.ndarray:
        return np.array(self._fitted.scorer.classes)

    @property
    def classifier_(self) -> Classifier:
        """The fitted classifier of segments."""
        return self._fitted.scorer.classifier

    @property
    def _fitted(self) -> file.FittedSpotter:
        if not hasattr(self, "fitted_"):
            raise NotFittedError("this Spotter is not fitted: call fit(recordings, events), or Spotter.load(path)")
        return self.fitted_

    def _with(self, **changes: Any) -> Self:
        other = copy.copy(self)
        other.fitted_ = replace(self._fitted, **changes)
        return other

    def _sequences(self, recordings: Any, rate: float | None) -> inputs.Sequences:
        return self.classifier_.expects_.read(recordings, None, rate)
