"""What every inference scheme and every posterior provides.

The caller seeds torch and scopes Pyro's parameter store around each call, so nothing here does either.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NamedTuple

from torch import Tensor

from gesturezoo.data.settings import Settings
from gesturezoo.inference import acquisition
from gesturezoo.inference.runtime.run import Run
from gesturezoo.inference.terms import ClassTerms
from gesturezoo.models.batch import Examples, Inputs, Model, Ragged
from gesturezoo.models.chain import Weights, best_paths
from gesturezoo.models.errors import ModelError

State = dict[str, Tensor]


def nest(prefix: str, state: State) -> State:
    return {f"{prefix}/{name}": tensor for name, tensor in state.items()}


def part(state: State, prefix: str) -> State:
    """The inverse of `nest`: the tensors under `prefix`, by their own names."""
    return {name.removeprefix(f"{prefix}/"): tensor for name, tensor in state.items() if name.startswith(f"{prefix}/")}


def split(state: State) -> dict[str, State]:
    """Every `part`, by its prefix, in one pass."""
    parts: dict[str, State] = {}
    for name, tensor in state.items():
        prefix, _, own = name.partition("/")
        parts.setdefault(prefix, {})[own] = tensor
    return parts


class Who(NamedTuple):
    """Whose examples these are."""

    subject: int | None = None  # the training subjects first, then the personalized ones; None is a fresh one
    session: int | None = 0  # among the subject's own, those of training first; None is a fresh one
    name: str | None = None  # the subject's, fresh or not


class Support(NamedTuple):
    """A subject's support set: all the examples that they have given since training, perhaps none."""

    x: Inputs
    y: Tensor  # [examples] class indices, or UNLABELLED
    session: Tensor  # [examples], counted as in `Who`
    pseudo_logits: Callable[[ClassTerms], Tensor] = ClassTerms.log_density  # for a scheme that guesses missing labels


class Unsupported(ModelError):
    """A posterior cannot do what was asked. The message completes "model=NAME ..."."""


class Posterior(ABC):
    """A fitted model. It never changes: `personalize`, `add_class` and `forget` return another.

    A model without a subject plate is only ever given a fresh subject.
    """

    adapts: bool = False  # whether the model has a subject plate
    has_sessions: bool = True  # False if every session of a subject is alike, so that one call may serve them all
    uncertain: bool = True  # False for a point estimate
    generative: bool = False  # whether it models the features, and so takes UNLABELLED examples

    @abstractmethod
    def predict(self, x: Inputs, who: Who) -> Tensor:
        """`[draws, examples, classes]`, whose mean over the draws is the posterior predictive.

        The draws of `chains` chains lie end to end. Each sums to 1 over the classes or, under a generative model, to
        its importance weight given x. An example's do not depend on the other examples.
        """

    def class_terms(self, x: Inputs, who: Who) -> ClassTerms:
        """The terms of log p(x, class), for calibration to weigh."""
        return ClassTerms.of_probs(self.predict(x, who))

    def runs(self, x: Inputs, who: Who) -> Iterable[Run]:
        """A run of the model on these examples in each of the draws that a prediction averages."""
        raise Unsupported("predicts in closed form, and not by runs of its function")

    @property
    def chains(self) -> int:
        return 1

    @abstractmethod
    def draws(self, n: int) -> State:
        """Each latent site as `[chain, draw, ...]`, with at most `n` draws a chain.

        A site in the subject plate is `[chain, draw, subject, ...]`.
        """

    def values(self, draws: State, chain: int, draw: int) -> State:
        """What the model function is run with in one of `draws`: its sites, and any parameters and constants."""
        return {name: value[chain, draw] for name, value in draws.items()}

    def log_weights(self, examples: Examples, n: int) -> Tensor | None:
        """log p(θ, training examples) − log q(θ) in `n` draws, whose mean is the ELBO. None where q has no density."""
        return None

    @abstractmethod
    def state(self) -> State:
        """All that `Inference.restore` needs, diagnostics included. Keys are any strings."""

    def personalize(self, given: Support, who: Who) -> "Posterior":
        """Fit one subject, leaving every other posterior as it is. The first unused index adds a subject.

        `given` replaces that of an earlier call, and adds to what a training subject had in training.
        """
        raise Unsupported("has no subject plate, so it cannot personalize")

    def leave_one_out(self, given: Support, who: Who) -> Iterable[tuple[Tensor, ClassTerms]]:
        """Some rows of a labelled support set, and their terms given all its other examples, if that is cheap."""
        return ()

    def forget(self, subject: int) -> "Posterior":
        """Without all that is this subject's own. Later subjects move down by one, and are otherwise as they were."""
        raise Unsupported("has no subject plate, so there is nobody to forget")

    def add_class(self, given: Support, who: Who, model: Model) -> "Posterior":
        """As `personalize`, with examples of the first unused class index. `model` knows that class's name."""
        raise Unsupported("cannot add a class, which only inference=effects can; fit again with that class")

    def suggest(self, x: Inputs, n: int, who: Who, predict: Callable[[], Tensor]) -> list[int]:
        """The `n` examples most worth labelling, best first. `predict` gives their calibrated probabilities."""
        probs = predict()
        worth = acquisition.bald(probs)
        if not self.uncertain or worth.max() < 1e-12:  # the draws all agree, as a point estimate's do
            worth = 1 - acquisition.margin(probs.mean(0))
        return acquisition.diverse(worth, x, n)

    @property
    def acquisition(self) -> str:
        """The name of the rule that `suggest` follows."""
        return "BALD" if self.uncertain else "smallest margin"

    def hidden_chain(self, x: Inputs) -> tuple[Ragged, Weights]:
        """The features of `x`, and one set of weights, the same for any `x`, whose states `decode` reports."""
        raise Unsupported("has no hidden states to decode; the chain models do")

    def decode(self, x: Inputs) -> list[Tensor]:
        """The hidden state of every frame of every sequence: the Viterbi path under the predicted class."""
        return best_paths(*self.hidden_chain(x), self.predict(x, Who()).mean(0).argmax(-1))

    def diagnostics(self) -> State:
        """Traces for reports: `[iteration]` or `[chain, iteration]`, or `[subject]` under a key `subject/NAME`."""
        return {}

    def metrics(self) -> dict[str, float]:
        """Single figures about the fit, which `metrics.json` includes. `converged` is 1 or 0, where it is known."""
        return {}


class Checkpointer:
    """Where a long fit keeps its progress, a state for each name. This base keeps nothing. It can be pickled."""

    def last(self, name: str) -> State | None:
        """The state to go on from, if an earlier run of this very fit left one."""
        return None

    def offer(self, name: str, state: Callable[[], State], final: bool = False) -> None:
        """Called after every step. Keeps the state if it is `final` or enough time has passed since the last."""


NO_CHECKPOINTS = Checkpointer()


class Inference(Settings, ABC):
    """An inference scheme: settings only. `guide` is None for one that takes none."""

    group = "inference"
    refits: ClassVar[int | None] = 1  # how many of its folds calibration may refit without; None is all
    remedy: ClassVar[str] = "let it run longer"  # what to do if a fit has not converged

    @abstractmethod
    def fit(
        self, model: Model, guide: Any, examples: Examples, checkpointer: Checkpointer = NO_CHECKPOINTS
    ) -> Posterior:
        """A fit that goes on from `checkpointer` ends as one that was never stopped, torch's generator aside."""

    def refit(self, fitted: Any, model: Model, guide: Any, examples: Examples, checkpointer: Checkpointer) -> Posterior:
        """A fit to part of the examples that gave the posterior `fitted`, whose hyperparameters it may keep."""
        return self.fit(model, guide, examples, checkpointer)

    @abstractmethod
    def restore(self, model: Model, guide: Any, state: State) -> Posterior:
        """The posterior whose `state()` this is."""

    @abstractmethod
    def check(self, model: Model, guide: Any, examples: Examples) -> list[str]:
        """Refuse what `fit` would refuse, without fitting, and say a line at a time how the sites will be treated."""
