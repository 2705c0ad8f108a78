"""The scikit-learn estimator."""

import copy
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from sklearn.metrics import accuracy_score

from gesturezoo.classifier import class_rates, personalization
from gesturezoo.classifier.base import Estimator
from gesturezoo.classifier.encoding import lay_out
from gesturezoo.classifier.fitted import Fitted
from gesturezoo.classifier.fitting import class_order
from gesturezoo.classifier.inference_data import inference_data
from gesturezoo.classifier.people import Person, original
from gesturezoo.classifier.placement import Placement, placement_of
from gesturezoo.classifier.prediction import Predictor, Query, Uncertainty
from gesturezoo.data.recordings import UNNAMED, Recordings
from gesturezoo.data.sensors.base import Sensor
from gesturezoo.data.settings import Count, require
from gesturezoo.errors import DataError, UsageError
from gesturezoo.modelfile import container, file, migrations, replacing
from gesturezoo.models.batch import Batch
from gesturezoo.runs import options
from gesturezoo.runs.isolation import usable_device
from gesturezoo.validation import inputs, names
from gesturezoo.validation.names import Name


class Classifier(replacing.SaveMixin, Estimator):
    """Trains on some people and adapts to a new one.

        clf = Classifier().fit(X, y, subjects=subjects)
        rows = clf.suggest(pool, n=5, subject="new")
        mine = clf.personalize([pool[i] for i in rows], their_labels, subject="new")
        mine.predict_proba(X_test, subjects="new")

    `X` is a list of `[frames, channels]` arrays or data frames, one 3-D array, or `Recordings`, which bring their own
    labels, subjects, sessions and rate. Input at another `rate` than the training set's is resampled.
    `sensor`, `features`, `projection`, `model`, `inference`, `guide` and `calibration` each take a name from `conf/`,
    a mapping with `name` and settings, or your own object.
    `classes` lists the labels in order, and without it they are sorted.
    `class_rates` says how common the classes are in use: "equal", "training", or as in `{"rest": 0.9}`.
    `averaging` is "wbma" or "nbma", for sequences whose subject is unknown.
    `layout="channels_first"` reads arrays as `[channels, frames]`. None stands for the default in `conf/`.
    """

    FORMAT = container.MODEL

    def fit(
        self,
        X: Any,
        y: Any = None,
        subjects: Any = None,
        sessions: Any = ...,
        rate: float | None = None,
        resume: str | Path | None = None,
    ) -> Self:
        """Train. With `resume`, a folder, a long fit keeps its progress there, and the same fit goes on from it."""
        pipeline, windowed = self.assemble(), False
        if isinstance(X, Recordings):
            y, subjects = X.labels if y is None else y, X.subjects if subjects is None else subjects
            windowed = bool((X.windows[:, 0] >= 0).all())
        sequences = pipeline.read(X, self.setting("layout"), rate)
        if self.layout is None:
            inputs.require_time_first(sequences)
        if subjects is None:
            warnings.warn(f"no subjects were given, so all sequences count as one subject, {UNNAMED!r}", stacklevel=2)
        if isinstance(rates := class_rates.checked(self.class_rates), dict):  # so that a misspelt label costs no fit
            labels = pipeline.classes or names.column(y, len(sequences), "label")
            class_rates.stated(rates, tuple(dict.fromkeys(names.keys(labels, "label"))))
        owners = UNNAMED if subjects is None else subjects
        self.fitted_ = pipeline.fit(sequences, y, owners, _sessions(X, sessions), windowed, resume)
        class_rates.weights(self.class_rates, self.fitted_)  # or a model that takes none would fail at first use
        return self

    def predict_proba(self, X: Any, subjects: Any = ..., sessions: Any = ..., rate: float | None = None) -> np.ndarray:
        """`[sequences, classes]`. `subjects` is one name for all, or one each, and so is `sessions`.

        A subject in the model gets their own posterior, another name gets a fresh subject from the hierarchy, and
        None gets the average over subjects. Left out, they are those that `Recordings` name, and otherwise None.
        A session that the model has not seen is a fresh one.
        """
        return self._query(X, subjects, sessions, rate).prediction()[0]

    def predict(self, X: Any, subjects: Any = ..., sessions: Any = ..., rate: float | None = None) -> np.ndarray:
        return self.classes_[self.predict_proba(X, subjects, sessions, rate).argmax(1)]

    def score(
        self,
        X: Any,
        y: Any,
        subjects: Any = ...,
        sample_weight: Any = None,
        sessions: Any = ...,
        rate: float | None = None,
    ) -> float:
        """Accuracy."""
        predicted = names.keys(self.predict(X, subjects, sessions, rate).tolist(), "label")
        truth = names.keys(names.column(y, len(predicted), "label"), "label")
        return float(accuracy_score(truth, predicted, sample_weight=sample_weight))

    def uncertainty(self, X: Any, subjects: Any = ..., sessions: Any = ..., rate: float | None = None) -> Uncertainty:
        """The entropy of each prediction, and its two parts."""
        return self._query(X, subjects, sessions, rate).prediction()[1]

    def predict_with_uncertainty(
        self, X: Any, subjects: Any = ..., sessions: Any = ..., rate: float | None = None
    ) -> tuple[np.ndarray, Uncertainty]:
        """`predict_proba` and `uncertainty` for the price of one."""
        return self._query(X, subjects, sessions, rate).prediction()

    def familiarity(self, X: Any, subjects: Any = ..., sessions: Any = ..., rate: float | None = None) -> np.ndarray:
        """From 0 to 1: the share of new people's real gestures that look stranger than each sequence.

        No sequence is refused for its values, since "unfamiliar" is the right answer to strange ones.
        """
        return self._query(X, subjects, sessions, rate, units=False).familiarity()

    def log_likelihood(
        self, X: Any, y: Any = None, subjects: Any = ..., sessions: Any = ..., rate: float | None = None
    ) -> np.ndarray:
        """`[chain, draw, sequence]`: the log probability of each label in each draw of the prediction."""
        query = self._query(X, subjects, sessions, rate)
        return query.log_likelihood(self._codes(_labels(X, y), query))

    def to_arviz(
        self,
        X: Any,
        y: Any = None,
        subjects: Any = ...,
        sessions: Any = ...,
        rate: float | None = None,
        draws: int = 200,
    ) -> Any:
        """The posterior, with these labels' likelihood and replicates in the same draws, before any calibration."""
        require("draws", draws, Count)
        query = self._query(X, subjects, sessions, rate)
        return inference_data(query, self._codes(_labels(X, y), query), int(draws))

    def batch(
        self, X: Any, y: Any = None, subjects: Any = ..., sessions: Any = ..., rate: float | None = None
    ) -> Batch:
        """What `model_` takes, for Pyro's own tools: a row for each of these subjects, in the order of `subjects_`."""
        fitted, query = self._fitted, self._query(X, subjects, sessions, rate)
        owners = [name or UNNAMED for name in query.subjects]
        known = {names.key(person.name): person for person in fitted.people if names.key(person.name) in set(owners)}
        people = [*known.values(), *(Person(name) for name in dict.fromkeys(owners) if name not in known)]
        codes = torch.zeros(len(owners), dtype=torch.long) if y is None else self._codes(y, query)
        examples, _ = lay_out(query.x, codes, len(fitted.classes), people, owners, query.sessions)
        batch = (examples if self.adapts_ else examples.pooled()).batch()
        batch = replace(batch, class_names=fitted.model.class_names, n_scores=fitted.model.n_scores)
        return replace(batch, y=None) if y is None else batch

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

    def personalize(self, X: Any, y: Any, subject: Name, session: Any = ..., rate: float | None = None) -> Self:
        """A new classifier that has also learned these sequences of one subject. Nobody else's posterior changes.

        `y`, or any of its entries, may be None. A sequence that is given again counts once, with its latest label.
        """
        given, seed = self.check(X, subject, rate), self.setting("seed")
        return self._with(personalization.personalize(self._fitted, given, y, subject, _sessions(X, session), seed))

    def add_class(self, X: Any, label: Name, subject: Name, session: Any = ..., rate: float | None = None) -> Self:
        """A new classifier with one more class at the end of `classes_`, from one subject's few examples of it."""
        given, label = self._sequences(X, rate), personalization.new_class(self._fitted, label)
        self.expects_.check_units(given, [names.key(subject)] * len(given))
        y, seed = [label] * len(given), self.setting("seed")
        sessions = _sessions(X, session)
        return self._with(personalization.personalize(self._fitted, given, y, subject, sessions, seed, label))

    def placement(self, subject: Name | None = None, session: Name | None = None) -> Placement:
        """How this session's sensor was placed, in words and as a matrix, and how sure that is."""
        if type(self._fitted.sensing.sensor) is Sensor:
            raise UsageError("sensor=any infers no placement; fit with sensor=imu, armband or landmarks")
        return placement_of(self._fitted, subject, names.key(session) or "")

    def forget(self, subject: Name) -> Self:
        """A new classifier without this subject. `docs/model-files.md` says what remains of one who trained it."""
        return self._with(self._fitted.without(subject, self.setting("seed")))

    def posterior(self, draws: int = 200) -> dict[str, np.ndarray]:
        """`{site: [chain, draw, ...]}`, as ArviZ reads it. A subject's site is `[chain, draw, subject, ...]`."""
        require("draws", draws, Count)
        with self._fitted.running(self.setting("seed"), "posterior"):
            return _arrays(self._fitted.posterior.draws(int(draws)))

    def diagnostics(self) -> dict[str, np.ndarray]:
        """What inference recorded: traces such as `elbo` or `states`, `subject/gamma`, and figures such as `r_hat`."""
        with self._fitted.running(self.setting("seed"), "posterior"):
            figures = {name: np.array(value) for name, value in self.metrics_.items()}
            return figures | _arrays(self._fitted.posterior.diagnostics())

    def decode(self, X: Any, rate: float | None = None) -> list[np.ndarray]:
        """For a chain model, the hidden state of each frame of each sequence, at the model's rate."""
        fitted = self._fitted
        sequences = self.without_input_checks()._sequences(X, rate)  # a path may be of any length
        self.expects_.check_units(sequences, [None] * len(sequences))
        if not len(sequences):
            return []
        x = Query.of(fitted, sequences, [None] * len(sequences), [""] * len(sequences), self.setting("seed")).x
        with fitted.running(self.setting("seed"), "predict"), torch.no_grad():
            paths = fitted.posterior.decode(x)
        if spread := getattr(fitted.features, "per_input_frame", None):  # where the features average frames down
            pairs = zip(paths, sequences.arrays, strict=True)
            paths = [spread(fitted.feature_state, path, len(x)) for path, x in pairs]
        return [path.cpu().numpy() for path in paths]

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

    def export(self, path: str | Path, subject: Name | None = None, session: Name | None = None) -> None:
        """Write an ONNX file for one subject. None, or a name that the model does not know, is a new person."""
        from gesturezoo.export.classifier import export

        export(self.for_export(subject, session), path)

    def for_export(self, subject: Name | None, session: Name | None) -> Predictor:
        fitted, class_weights = self._fitted, class_rates.weights(self.class_rates, self._fitted)
        return Predictor(
            fitted,
            fitted.who(subject, names.key(session) or ""),
            self.setting("seed"),
            class_weights,
            names.key(session) or "",
        )

    def contents(self) -> container.Contents:
        """What a model file holds. `restored` is the inverse."""
        settings = {name: options.plain(self.setting(name)) for name in ("seed", "averaging", "layout")}
        settings |= {"classes": class_order(self.classes), "class_rates": class_rates.checked(self.class_rates)}
        return file.packed(self._fitted, settings)

    def _with(self, fitted: Fitted) -> Self:
        other = copy.copy(self)
        other.fitted_ = fitted
        return other

    def _sequences(self, X: Any, rate: float | None) -> inputs.Sequences:
        expected = self.expects_
        sequences = expected.read(X, self.setting("layout"), rate)
        expected.check_lengths(sequences := sequences.at_rate(expected.rate))
        return sequences

    def _query(self, X: Any, subjects: Any, sessions: Any, rate: float | None, units: bool = True) -> Query:
        fitted, sequences = self._fitted, self._sequences(X, rate)
        if not len(sequences):
            raise DataError("there are no sequences to predict")
        if subjects is ...:
            subjects = [None if name == UNNAMED else name for name in X.subjects] if isinstance(X, Recordings) else None
        owners = [names.key(name) for name in names.column(subjects, len(sequences), "subject")]
        sessions = names.sessions(_sessions(X, sessions), len(sequences))
        if units:
            fitted.expected.check_units(sequences, owners)
        weighted, class_weights = self.setting("averaging") == "wbma", class_rates.weights(self.class_rates, fitted)
        return Query.of(fitted, sequences, owners, sessions, self.setting("seed"), weighted, class_weights)

    def _codes(self, y: Any, query: Query) -> torch.Tensor:
        if y is None:
            raise DataError("this needs the labels: pass y")
        return names.codes(names.keys(names.column(y, len(query.x), "label"), "label"), self._fitted.classes, "label")


def _labels(X: Any, given: Any) -> Any:
    return X.labels if given is None and isinstance(X, Recordings) else given


def _sessions(X: Any, given: Any) -> Any:
    return given if given is not ... else X.sessions if isinstance(X, Recordings) else None


def _arrays(tensors: dict[str, torch.Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def restored(path: str | Path, contents: container.Contents, own: dict[str, Any], device: str | None) -> Classifier:
    """The classifier whose `contents()` these are. `own` has the caller's objects by group; `path` is for errors."""
    fitted, settings = file.unpacked(path, contents, own, usable_device(device or options.default("device")))
    given = {group: option.given() for group, option in fitted.options.items()}
    return Classifier(device=device, **settings, **given)._with(fitted)


def load(path: str | Path, *, device: str | None = None, **own: Any) -> Classifier:
    """Read a model file. It runs no code, so a `model`, `guide` or other option of your own must be passed again."""
    for name in own.keys() - {*options.GROUPS}:
        raise UsageError(f"load takes device, {', '.join(options.GROUPS)}, not {name}")
    contents = migrations.read(path, container.MODEL, usable_device(device or options.default("device")))
    return restored(path, contents, own, device)
