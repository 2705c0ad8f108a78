"""What every inference scheme and every posterior provides.

The caller seeds torch and scopes Pyro's parameter store around each call, so nothing here does either.
"""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor

from gesturezoo.inference import acquisition
from gesturezoo.models.batch import Examples, Inputs, Model
from gesturezoo.models.errors import ModelError

State = dict[str, Tensor]


class Posterior(ABC):
    """A fitted model. It never changes: `personalize` returns another.

    Subjects are indices: the training subjects first, then the personalized ones. `None` is a fresh subject
    drawn from the hierarchy, and is all that a model without a subject plate is ever given.
    """

    adapts: bool = False  # whether the model has a subject plate
    uncertain: bool = True  # False for a point estimate

    @abstractmethod
    def predict(self, x: Inputs, subject: int | None) -> Tensor:
        """Class probabilities `[draws, examples, classes]`. An example's do not depend on the other examples."""

    @abstractmethod
    def draws(self, n: int) -> dict[str, Tensor]:
        """Each latent site as `[chain, draw, ...]`, with at most `n` draws a chain.

        A site in the subject plate is `[chain, draw, subject, ...]`.
        """

    @abstractmethod
    def state(self) -> State:
        """All that `Inference.restore` needs, diagnostics included. Keys are any strings."""

    def personalize(self, x: Inputs, y: Tensor, subject: int) -> "Posterior":
        """Fit one subject, leaving every other posterior as it is. The first unused index adds a subject.

        `x` and `y` are all that the subject has labelled since training, perhaps nothing: they replace those of
        an earlier call, and add to what a training subject had in training.
        """
        raise NotImplementedError

    def suggest(self, x: Inputs, n: int, subject: int | None) -> list[int]:
        """The `n` examples most worth labelling, best first."""
        probs = self.predict(x, subject)
        worth = acquisition.bald(probs)
        if not self.uncertain or worth.max() < 1e-12:  # the draws all agree, as a point estimate's do
            worth = acquisition.closeness(probs.mean(0))
        return acquisition.spread(worth, x, n)

    @property
    def rule(self) -> str:
        """What reports call the rule that `suggest` follows."""
        return "BALD" if self.uncertain else "smallest margin"

    def decode(self, x: Inputs) -> list[Tensor]:
        """The hidden state of every frame of every sequence."""
        raise ModelError("decode needs model=ihcrf, or model=hcrf with inference=lbfgs")

    def diagnostics(self) -> dict[str, Tensor]:
        """Traces for reports: `[iteration]` or `[chain, iteration]`, or `[subject]` under a key `subject/NAME`."""
        return {}

    def metrics(self) -> dict[str, float]:
        """Single figures about the fit, which `metrics.json` includes."""
        return {}


class Inference(ABC):
    """Settings only, as a frozen dataclass whose fields are the keys of its YAML file.

    `guide` is None for a scheme that takes none.
    """

    @abstractmethod
    def fit(self, model: Model, guide: Any, examples: Examples) -> Posterior: ...

    @abstractmethod
    def restore(self, model: Model, guide: Any, state: State) -> Posterior:
        """The posterior whose `state()` this is."""

    @abstractmethod
    def check(self, model: Model, guide: Any, examples: Examples) -> list[str]:
        """Refuse what `fit` would refuse, without fitting, and say a line at a time how the sites will be treated."""
