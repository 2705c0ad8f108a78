"""The Classifier's settings, and what can be read off a fitted one."""

from typing import Any, Literal

import numpy as np

from gesturezoo.classifier import class_rates
from gesturezoo.classifier.fitted import Fitted
from gesturezoo.classifier.fitting import Pipeline, class_order
from gesturezoo.data.settings import Whole, require
from gesturezoo.models.batch import Model
from gesturezoo.runs import options
from gesturezoo.runs.isolation import usable_device
from gesturezoo.validation.expected import Expected
from gesturezoo.validation.names import Name

_KINDS = {
    "seed": Whole,
    "averaging": Literal["wbma", "nbma"],
    "layout": Literal["channels_last", "channels_first"] | None,
}


class Estimator:
    fitted_: Fitted

    def __init__(
        self,
        model: Any = None,
        guide: Any = None,
        inference: Any = None,
        features: Any = None,
        seed: int | None = None,
        device: str | None = None,
        averaging: str | None = None,
        layout: str | None = None,
        projection: Any = None,
        calibration: Any = None,
        classes: Any = None,
        class_rates: Any = None,
        sensor: Any = None,
    ) -> None:
        self.model = model
        self.guide = guide
        self.inference = inference
        self.features = features
        self.seed = seed
        self.device = device
        self.averaging = averaging
        self.layout = layout
        self.projection = projection
        self.calibration = calibration
        self.classes = classes
        self.class_rates = class_rates
        self.sensor = sensor

    def setting(self, name: str) -> Any:
        """`seed`, `device`, `averaging` or `layout`, with the default filled in."""
        value = getattr(self, name)
        value = options.default(name) if value is None and name != "layout" else value
        require(name, value, _KINDS.get(name, Any))
        return value

    def assemble(self) -> Pipeline:
        """Each group's option and object. Refuses what cannot work, before any data is needed."""
        chosen = options.resolve(**{group: getattr(self, group) for group in options.GROUPS})
        self.setting("averaging")
        class_rates.checked(self.class_rates)
        options.check_device(chosen, str(self.setting("device")))
        parts = {group: option.build() for group, option in chosen.items()}
        device = usable_device(self.setting("device"))
        return Pipeline(chosen, parts, device, self.setting("seed"), class_order(self.classes))

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of `predict_proba`'s columns."""
        classes = self._fitted.classes
        return np.array(classes, dtype=object if len({isinstance(label, str) for label in classes}) > 1 else None)

    @property
    def subjects_(self) -> list[Name]:
        """The training subjects and then the personalized ones, in the order of `posterior`'s subject axis."""
        return [person.name for person in self._fitted.people]

    def knows(self, subject: Name) -> bool:
        """Whether this subject has a posterior of their own. Another spelling of one who has is refused."""
        return self._fitted.index(subject) is not None

    @property
    def trained_subjects_(self) -> list[Name]:
        return self.subjects_[: self._fitted.n_trained]

    @property
    def labelled_(self) -> dict[Name, list[Name]]:
        """The labels that each subject has given since training."""
        fitted = self._fitted
        return {person.name: [fitted.classes[y] for y in person.labels().values()] for person in fitted.people}

    @property
    def model_(self) -> Model:
        """The model function with its settings applied, which takes a `batch`."""
        return self._fitted.model.model

    @property
    def expects_(self) -> Expected:
        """The `channels`, `n_channels` and `rate` of the training set, and what else input is held to."""
        return self._fitted.expected

    @property
    def adapts_(self) -> bool:
        """Whether the model has a subject plate, and so can personalize."""
        return self._fitted.posterior.adapts

    @property
    def generative_(self) -> bool:
        """Whether it models the features, and so learns without labels and has a familiarity."""
        return self._fitted.posterior.generative

    @property
    def rule_(self) -> str:
        """The name of the rule that `suggest` follows."""
        return self._fitted.posterior.acquisition

    @property
    def metrics_(self) -> dict[str, float]:
        """Single figures about the fit, the calibration parameters among them."""
        calibration = {name: float(value) for name, value in self._fitted.calibration_state.items()}
        return self._fitted.posterior.metrics() | calibration

    @property
    def converged_(self) -> bool:
        """False if the fit, or a personalization since, is known to have stopped short."""
        return bool(self._fitted.posterior.metrics().get("converged", True))

    @property
    def _fitted(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            from sklearn.exceptions import NotFittedError

            raise NotFittedError("this Classifier is not fitted: call fit(X, y, subjects), or gesturezoo.load(path)")
        return self.fitted_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fitted_")
