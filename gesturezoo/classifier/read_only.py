"""What a fitted classifier answers. It needs no scikit-learn, whose import would be a third of a command's time."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from gesturezoo.classifier import class_rates, personalization
from gesturezoo.classifier.base import Estimator
from gesturezoo.classifier.fitted import Fitted
from gesturezoo.classifier.people import original
from gesturezoo.classifier.prediction import Query, Uncertainty
from gesturezoo.data.recordings import UNNAMED, Recordings
from gesturezoo.errors import DataError, UsageError
from gesturezoo.modelfile import container, file, migrations
from gesturezoo.runs import options
from gesturezoo.runs.isolation import usable_device
from gesturezoo.validation import inputs, names
from gesturezoo.validation.names import Name


class ReadOnlyClassifier(Estimator):
    """The part of `Classifier` that learns nothing."""

    @classmethod
    def read(cls, path: str | Path, device: str | None, own: dict[str, Any]) -> Self:
        """From a model file. `own` has the caller's objects, by group."""
        for name in own.keys() - {*options.GROUPS}:
            raise UsageError(f"load takes device, {', '.join(options.GROUPS)}, not {name}")
        contents = migrations.read(path, container.MODEL, usable_device(device or options.default("device")))
        return cls.restored(path, contents, own, device)

    @classmethod
    def restored(cls, path: str | Path, contents: container.Contents, own: dict[str, Any], device: str | None) -> Self:
        """The classifier whose `contents()` these are. `path` is for errors."""
        fitted, settings = file.unpacked(path, contents, own, usable_device(device or options.default("device")))
        given = {group: option.given() for group, option in fitted.options.items()}
        return cls(device=device, **settings, **given)._with(fitted)

    def predict_proba(self, X: Any, subjects: Any = ..., sessions: Any = ..., rate: float | None = None) -> np.ndarray:
        """`[sequences, classes]`. `subjects` is one name for all, or one each, and so is `sessions`.

        A subject in the model gets their own posterior, another name gets a fresh subject from the hierarchy, and
        None gets the average over subjects. Left out, they are those that `Recordings` name, and otherwise None.
        A session that the model has not seen is a fresh one.
        """
        return self.query(X, subjects, sessions, rate).prediction()[0]

    def predict(self, X: Any, subjects: Any = ..., sessions: Any = ..., rate: float | None = None) -> np.ndarray:
        return self.classes_[self.predict_proba(X, subjects, sessions, rate).argmax(1)]

    def uncertainty(self, X: Any, subjects: Any = ..., sessions: Any = ..., rate: float | None = None) -> Uncertainty:
        """The entropy of each prediction, and its two parts."""
        return self.query(X, subjects, sessions, rate).prediction()[1]

    def predict_with_uncertainty(
        self, X: Any, subjects: Any = ..., sessions: Any = ..., rate: float | None = None
    ) -> tuple[np.ndarray, Uncertainty]:
        """`predict_proba` and `uncertainty` for the price of one."""
        return self.query(X, subjects, sessions, rate).prediction()

    def familiarity(self, X: Any, subjects: Any = ..., sessions: Any = ..., rate: float | None = None) -> np.ndarray:
        """From 0 to 1: the share of new people's real gestures that look stranger than each sequence.

        No sequence is refused for its values, since "unfamiliar" is the right answer to strange ones.
        """
        return self.query(X, subjects, sessions, rate, units=False).familiarity()

    def suggest(
        self,
        X: Any,
        n: int = 1,
        subject: Name | None = None,
        strategy: str = "active",
        session: Name | None = None,
        rate: float | None = None,
    ) -> np.ndarray:
        """Positions of the `n` sequences most worth labelling, best first, or with `strategy="random"` of any `n`.

        A subject who is not in the model is taken as a fresh one. No sequence that the model has been given with a
        label is suggested, so there are fewer than `n` if the pool runs out.
        """
        if session is None and isinstance(X, Recordings) and len(set(X.sessions)) == 1:
            session = X.sessions[0]
        who = self._fitted.who(subject, names.key(session) or "")
        pool = self.check(X, subject, rate)
        return personalization.suggest(
            self._fitted, pool, n, who, strategy, self.setting("seed"), names.key(session) or ""
        )

    def check(self, X: Any, subjects: Any = None, rate: float | None = None) -> inputs.Sequences:
        """`X` as the model reads it, or the error that predicting would raise."""
        sequences = self._sequences(X, rate)
        self.expects_.check_units(sequences, [names.key(x) for x in names.column(subjects, len(sequences), "subject")])
        return sequences

    def trained_on(self, X: Recordings) -> np.ndarray:
        """Whether each sequence was in the training set."""
        return np.isin([*map(original, X.ids())], [*self._fitted.training_labels(None, anyones=True)])

    def doubted(self, X: Any, rate: float | None = None) -> np.ndarray:
        """Whether each sequence was given to `personalize` with a label that looks wrong, and is not learned from."""
        doubted = [original(name) for person in self._fitted.people for name in person.doubted]
        return np.isin([*map(original, self._sequences(X, rate).ids())], doubted)

    def without_input_checks(self) -> Self:
        """A copy that takes sequences of any length and size, for a caller who has checked their recording."""
        return self._with(replace(self._fitted, expected=replace(self.expects_, longest=None, units=None)))

    def _with(self, fitted: Fitted) -> Self:
        other = copy.copy(self)
        other.fitted_ = fitted
        return other

    def _sequences(self, X: Any, rate: float | None) -> inputs.Sequences:
        expected = self.expects_
        sequences = expected.read(X, self.setting("layout"), rate)
        expected.check_lengths(sequences := sequences.at_rate(expected.rate))
        return sequences

    def query(
        self, X: Any, subjects: Any = ..., sessions: Any = ..., rate: float | None = None, units: bool = True
    ) -> Query:
        """These sequences, encoded once for several questions. `units=False` leaves out the check of units."""
        fitted, sequences = self._fitted, self._sequences(X, rate)
        if not len(sequences):
            raise DataError("there are no sequences to predict")
        if subjects is ...:
            subjects = [None if name == UNNAMED else name for name in X.subjects] if isinstance(X, Recordings) else None
        owners = [names.key(name) for name in names.column(subjects, len(sequences), "subject")]
        sessions = names.sessions(sessions_of(X, sessions), len(sequences))
        if units:
            fitted.expected.check_units(sequences, owners)
        weighted, class_weights = self.setting("averaging") == "wbma", class_rates.weights(self.class_rates, fitted)
        return Query.of(fitted, sequences, owners, sessions, self.setting("seed"), weighted, class_weights)


def sessions_of(X: Any, given: Any) -> Any:
    """Those `given` or, if they were left out, those that `Recordings` bring."""
    return given if given is not ... else X.sessions if isinstance(X, Recordings) else None
