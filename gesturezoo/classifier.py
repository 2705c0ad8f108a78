"""The scikit-learn estimator."""

import copy
import logging
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score

from gesturezoo import inputs, options
from gesturezoo.data.errors import DataError
from gesturezoo.data.recordings import UNNAMED, Recordings
from gesturezoo.encoding import prepare
from gesturezoo.errors import UsageError
from gesturezoo.fitted import Fitted, Labelled, split_rows
from gesturezoo.inference.acquisition import split_entropy
from gesturezoo.inference.base import Who
from gesturezoo.inference.runtime.fingerprint import fingerprint
from gesturezoo.inference.subject_network import SubjectNetwork
from gesturezoo.inputs import Name
from gesturezoo.isolation import isolated, usable_device
from gesturezoo.modelfile import file as modelfile
from gesturezoo.models.batch import Ragged, vectors

log = logging.getLogger(__name__)


class Uncertainty(NamedTuple):
    """Predictive entropy in nats, for each sequence."""

    total: np.ndarray
    epistemic: np.ndarray  # what more labels could remove: the BALD score
    aleatoric: np.ndarray  # what they could not


class Classifier(ClassifierMixin, BaseEstimator):
    """Trains on some people and adapts to a new one.

        clf = Classifier().fit(X, y, subjects=subjects)
        rows = clf.suggest(pool, n=5, subject="new")
        mine = clf.personalize([pool[i] for i in rows], their_labels, subject="new")
        mine.predict_proba(X_test, subjects="new")

    `X` is a list of `[frames, channels]` arrays or data frames, one 3-D array, or `Recordings`.
    `model`, `guide`, `inference` and `features` each take a name from `conf/`, a mapping with `name` and settings,
    or your own object. `averaging` is "wbma" or "nbma", for sequences whose subject is unknown.
    None stands for the default in `conf/`.
    """

    def __init__(
        self,
        model: Any = None,
        guide: Any = None,
        inference: Any = None,
        features: Any = None,
        seed: int | None = None,
        device: str | None = None,
        averaging: str | None = None,
    ) -> None:
        self.model = model
        self.guide = guide
        self.inference = inference
        self.features = features
        self.seed = seed
        self.device = device
        self.averaging = averaging

    def setting(self, name: str) -> Any:
        """`seed`, `device` or `averaging`, with the default filled in."""
        value = options.default(name) if getattr(self, name) is None else getattr(self, name)
        if name == "averaging" and value not in ("wbma", "nbma"):
            raise UsageError(f"averaging must be wbma or nbma, not {value!r}")
        return value

    def set_params(self, **params: Any) -> "Classifier":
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

    def assemble(self) -> tuple[dict[str, options.Option], dict[str, Any], torch.device]:
        """Each group's option and object, and the device. Refuses what cannot work, before any data is needed."""
        chosen = options.resolve(**{group: getattr(self, group) for group in options.GROUPS})
        self.setting("averaging")
        options.check_device(chosen, str(self.setting("device")))
        return (
            chosen,
            {group: option.build() for group, option in chosen.items()},
            usable_device(self.setting("device")),
        )

    def fit(self, X: Any, y: Any = None, subjects: Any = None) -> "Classifier":
        """Train. `Recordings` bring their own labels and subjects."""
        chosen, parts, device = self.assemble()
        if isinstance(X, Recordings):
            y, subjects = X.labels if y is None else y, X.subjects if subjects is None else subjects
        sequences = inputs.sequences(X)
        with self._isolated("fit", device):
            classes, people, feature_state, examples = prepare(parts["features"], sequences, y, subjects, device)
            posterior = parts["inference"].fit(parts["model"], parts["guide"], examples)
            network = (
                SubjectNetwork.fit(vectors(examples.x), examples.subject, len(people)) if posterior.adapts else None
            )
            probe = {
                "n_features": examples.x.shape[-1],
                "n_classes": len(classes),
                "ragged": isinstance(examples.x, Ragged),
            }
            model_fingerprint = fingerprint(parts["model"], **probe)
        if posterior.adapts and not posterior.uncertain:
            log.info("A point estimate has no BALD score, so suggestions go by the smallest margin.")
        self.fitted_ = Fitted(
            options=chosen,
            device=device,
            classes=classes,
            subjects=people,
            n_trained=len(people),
            n_channels=sequences.arrays[0].shape[1],
            channels=sequences.channels,
            window=len(X.sequences[0]) if isinstance(X, Recordings) and (X.windows[:, 0] >= 0).all() else None,
            probe=probe,
            fingerprint=model_fingerprint,
            trained_ids=[name for name in sequences.ids if name],
            features=parts["features"],
            feature_state=feature_state,
            posterior=posterior,
            recogniser=network,
            labelled={},
        )
        return self

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of `predict_proba`'s columns."""
        return np.array(self._fitted.classes)

    @property
    def subjects_(self) -> list[Name]:
        """The training subjects and then the personalized ones, in the order of `posterior`'s subject axis."""
        return list(self._fitted.subjects)

    def predict_proba(self, X: Any, subjects: Any = ...) -> np.ndarray:
        """`[sequences, classes]`. `subjects` is one name for all, or one each.

        A subject in the model gets their own posterior, another name gets a fresh subject from the hierarchy, and
        None gets the average over subjects. Left out, they are those that `Recordings` name, and otherwise None.
        """
        return self._predict(X, subjects)[0].numpy()

    def predict(self, X: Any, subjects: Any = ...) -> np.ndarray:
        return self.classes_[self.predict_proba(X, subjects).argmax(1)]

    def score(self, X: Any, y: Any, subjects: Any = ..., sample_weight: Any = None) -> float:
        """Accuracy."""
        predicted = inputs.keys(self.predict(X, subjects).tolist(), "label")
        truth = inputs.keys(inputs.column(y, len(predicted), "label"), "label")
        return float(accuracy_score(truth, predicted, sample_weight=sample_weight))

    def uncertainty(self, X: Any, subjects: Any = ...) -> Uncertainty:
        """The entropy of each prediction, and its two parts."""
        return self.predict_with_uncertainty(X, subjects)[1]

    def predict_with_uncertainty(self, X: Any, subjects: Any = ...) -> tuple[np.ndarray, Uncertainty]:
        """`predict_proba` and `uncertainty` for the price of one."""
        mean, aleatoric = self._predict(X, subjects)
        return mean.numpy(), Uncertainty(*(part.numpy() for part in split_entropy(mean, aleatoric)))

    def suggest(self, X: Any, n: int = 1, subject: Name | None = None, strategy: str = "active") -> np.ndarray:
        """Positions of the `n` sequences most worth labelling, best first, or with `strategy="random"` of any `n`.

        A subject who is not in the model is taken as a fresh one. Of `Recordings`, none that the model has already
        been given with a label is suggested. There are fewer than `n` if the pool runs out.
        """
        fitted, sequences = self._fitted, self._sequences(X)
        if strategy not in ("active", "random"):
            raise UsageError(f"strategy must be active or random, not {strategy!r}")
        if not isinstance(n, int | np.integer) or n < 0:
            raise UsageError(f"n must be a whole number, zero or more, not {n!r}")
        seen = fitted.known_ids()
        rows = np.array([row for row, name in enumerate(sequences.ids) if name not in seen], dtype=int)
        if not (n := min(int(n), len(rows))):
            return rows[:0]
        with self._isolated("predict"), torch.no_grad():
            if strategy == "random":
                return rows[torch.randperm(len(rows))[:n].numpy()]
            x = fitted.encode(sequences)[torch.from_numpy(rows)]
            return rows[fitted.posterior.suggest(x, n, Who(*fitted.indices([subject])))]

    def personalize(self, X: Any, y: Any, subject: Name) -> "Classifier":
        """A new classifier that has also learned these labels of one subject. Nobody else's posterior changes."""
        fitted, sequences = self._fitted, self._sequences(X)
        if not fitted.posterior.adapts:
            raise UsageError(f"model={fitted.options['model'].name} has no subject plate, so it cannot personalize")
        if inputs.key(subject) is None:
            raise DataError("personalize needs the subject's name")
        labels = inputs.codes(inputs.column(y, len(sequences), "label"), fitted.classes, "label").tolist()
        if any(sequences.ids) and (trained := np.isin(sequences.ids, fitted.trained_ids)).any():
            raise DataError(f"sequence {trained.argmax()} was in the training set; leave it out, or fit again")
        new = Labelled(split_rows(fitted.encode(sequences)) if labels else [], labels, sequences.ids)
        adapted = copy.copy(self)
        adapted.fitted_ = fitted.personalized(new, inputs.column([subject], 1, "subject")[0], self.setting("seed"))
        return adapted

    def posterior(self, draws: int = 200) -> dict[str, np.ndarray]:
        """`{site: [chain, draw, ...]}`, as ArviZ reads it. A subject's site is `[chain, draw, subject, ...]`."""
        if not isinstance(draws, int | np.integer) or draws < 1:
            raise UsageError(f"draws must be a positive whole number, not {draws!r}")
        with self._isolated("posterior"):
            return _arrays(self._fitted.posterior.draws(int(draws)))

    def diagnostics(self) -> dict[str, np.ndarray]:
        """What inference recorded: traces such as `elbo` or `states`, `subject/gamma`, and figures such as `r_hat`."""
        posterior = self._fitted.posterior
        with self._isolated("posterior"):
            figures = {name: np.array(value) for name, value in posterior.metrics().items()}
            return figures | _arrays(posterior.diagnostics())

    def decode(self, X: Any) -> list[np.ndarray]:
        """For a chain model, the hidden state of each frame of each sequence."""
        sequences = self._sequences(X)
        with self._isolated("predict"), torch.no_grad():
            paths = self._fitted.posterior.decode(self._fitted.encode(sequences)) if len(sequences) else []
        return [path.cpu().numpy() for path in paths]

    def save(self, path: str | Path) -> None:
        """Write a model file. An earlier file at `path` stays whole until the new one is."""
        modelfile.write(path, self._fitted, {name: options.plain(self.setting(name)) for name in ("seed", "averaging")})

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fitted_")

    @property
    def _fitted(self) -> Fitted:
        if not hasattr(self, "fitted_"):
            raise NotFittedError("this Classifier is not fitted: call fit(X, y, subjects), or gesturezoo.load(path)")
        return self.fitted_

    def _isolated(self, purpose: str, device: torch.device | None = None) -> AbstractContextManager:
        return isolated(self.setting("seed"), purpose, device or self._fitted.device)

    def _sequences(self, X: Any) -> inputs.Sequences:
        return inputs.sequences(X, self._fitted.n_channels, self._fitted.channels)

    def _predict(self, X: Any, subjects: Any) -> tuple[torch.Tensor, torch.Tensor]:
        fitted, sequences = self._fitted, self._sequences(X)
        if not len(sequences):
            raise DataError("there are no sequences to predict")
        if subjects is ...:
            subjects = [None if name == UNNAMED else name for name in X.subjects] if isinstance(X, Recordings) else None
        owners = inputs.column(subjects, len(sequences), "subject")
        return fitted.predict(
            fitted.encode(sequences), owners, self.setting("averaging") == "wbma", self.setting("seed")
        )


def _arrays(tensors: dict[str, torch.Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def load(
    path: str | Path,
    *,
    model: Any = None,
    guide: Any = None,
    inference: Any = None,
    features: Any = None,
    device: str | None = None,
) -> Classifier:
    """Read a model file. It runs no code, so whatever was your own in `Classifier(...)` must be passed again."""
    own = {"model": model, "guide": guide, "inference": inference, "features": features}
    fitted, settings = modelfile.read(path, own, usable_device(device or options.default("device")))
    classifier = Classifier(
        device=device, **settings, **{group: option.given() for group, option in fitted.options.items()}
    )
    classifier.fitted_ = fitted
    return classifier
