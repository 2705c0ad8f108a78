"""The scikit-learn estimator."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags

from gesturezoo.classifier import class_rates, personalization
from gesturezoo.classifier.encoding import lay_out
from gesturezoo.classifier.fitting import class_order
from gesturezoo.classifier.inference_data import inference_data
from gesturezoo.classifier.people import Person
from gesturezoo.classifier.placement import Placement, placement_of
from gesturezoo.classifier.prediction import Predictor, Query
from gesturezoo.classifier.read_only import ReadOnlyClassifier, sessions_of
from gesturezoo.data.recordings import UNNAMED, Recordings
from gesturezoo.data.sensors.base import Sensor
from gesturezoo.data.settings import Count, require
from gesturezoo.errors import DataError, UsageError
from gesturezoo.modelfile import container, file, replacing
from gesturezoo.models.batch import Batch
from gesturezoo.runs import options
from gesturezoo.validation import inputs, names
from gesturezoo.validation.names import Name


class Classifier(replacing.SaveMixin, ReadOnlyClassifier, ClassifierMixin, BaseEstimator):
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
        self.fitted_ = pipeline.fit(sequences, y, owners, sessions_of(X, sessions), windowed, resume)
        class_rates.weights(self.class_rates, self.fitted_)  # or a model that takes none would fail at first use
        return self

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn, where `model__hidden=[32]` reaches a group's setting."""
        super().set_params(**{key: value for key, value in params.items() if "__" not in key})
        for key, value in params.items():
            group, _, setting = key.partition("__")
            if setting:
                chosen = options.resolve(**{name: getattr(self, name) for name in options.GROUPS})
                if group not in chosen or chosen[group].ready:
                    raise UsageError(f"{key} is not a setting: {group} is not chosen by a name or a mapping")
                setattr(self, group, chosen[group].given() | {setting: value})
        return self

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

    def log_likelihood(
        self, X: Any, y: Any = None, subjects: Any = ..., sessions: Any = ..., rate: float | None = None
    ) -> np.ndarray:
        """`[chain, draw, sequence]`: the log probability of each label in each draw of the prediction."""
        query = self.query(X, subjects, sessions, rate)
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
        query = self.query(X, subjects, sessions, rate)
        return inference_data(query, self._codes(_labels(X, y), query), int(draws))

    def batch(
        self, X: Any, y: Any = None, subjects: Any = ..., sessions: Any = ..., rate: float | None = None
    ) -> Batch:
        """What `model_` takes, for Pyro's own tools: a row for each of these subjects, in the order of `subjects_`."""
        fitted, query = self._fitted, self.query(X, subjects, sessions, rate)
        owners = [name or UNNAMED for name in query.subjects]
        known = {names.key(person.name): person for person in fitted.people if names.key(person.name) in set(owners)}
        people = [*known.values(), *(Person(name) for name in dict.fromkeys(owners) if name not in known)]
        codes = torch.zeros(len(owners), dtype=torch.long) if y is None else self._codes(y, query)
        examples, _ = lay_out(query.x, codes, len(fitted.classes), people, owners, query.sessions)
        batch = (examples if self.adapts_ else examples.pooled()).batch()
        batch = replace(batch, class_names=fitted.model.class_names, n_scores=fitted.model.n_scores)
        return replace(batch, y=None) if y is None else batch

    def personalize(self, X: Any, y: Any, subject: Name, session: Any = ..., rate: float | None = None) -> Self:
        """A new classifier that has also learned these sequences of one subject. Nobody else's posterior changes.

        `y`, or any of its entries, may be None. A sequence that is given again counts once, with its latest label.
        """
        given, seed = self.check(X, subject, rate), self.setting("seed")
        return self._with(personalization.personalize(self._fitted, given, y, subject, sessions_of(X, session), seed))

    def add_class(self, X: Any, label: Name, subject: Name, session: Any = ..., rate: float | None = None) -> Self:
        """A new classifier with one more class at the end of `classes_`, from one subject's few examples of it."""
        given, label = self._sequences(X, rate), personalization.new_class(self._fitted, label)
        self.expects_.check_units(given, [names.key(subject)] * len(given))
        y, seed = [label] * len(given), self.setting("seed")
        sessions = sessions_of(X, session)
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    def _codes(self, y: Any, query: Query) -> torch.Tensor:
        if y is None:
            raise DataError("this needs the labels: pass y")
        return names.codes(names.keys(names.column(y, len(query.x), "label"), "label"), self._fitted.classes, "label")


def _labels(X: Any, given: Any) -> Any:
    return X.labels if given is None and isinstance(X, Recordings) else given


def _arrays(tensors: dict[str, torch.Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def load(path: str | Path, *, device: str | None = None, **own: Any) -> Classifier:
    """Read a model file. It runs no code, so a `model`, `guide` or other option of your own must be passed again."""
    return Classifier.read(path, device, own)
