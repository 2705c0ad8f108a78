"""What every inference scheme and every posterior provides.

The caller seeds torch and scopes Pyro's parameter store around each call, so nothing here does either.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor

from gesturezoo.data.settings import Settings
from gesturezoo.inference import acquisition
from gesturezoo.models.batch import Examples, Inputs, Model, Ragged
from gesturezoo.models.chain import Weights, best_paths
from gesturezoo.models.errors import ModelError

State = dict[str, Tensor]
UNLABELLED = -1
UNFAMILIAR = 0.05  # the familiarity below which a sequence is rejected


def nest(prefix: str, state: State) -> State:
    return {f"{prefix}/{name}": tensor for name, tensor in state.items()}


def part(state: State, prefix: str) -> State:
    """What `nest(prefix, ...)` put in."""
    return {name.removeprefix(f"{prefix}/"): tensor for name, tensor in state.items() if name.startswith(f"{prefix}/")}


class Who(NamedTuple):
    """Whose examples these are."""

    subject: int | None = None  # the training subjects first, then the personalized ones; None is a fresh one
    session: int | None = 0  # among the subject's own, those of training first; None is a fresh one
    name: str | None = None  # the subject's, fresh or not


class Support(NamedTuple):
    """All that one subject has given since training, perhaps nothing."""

    x: Inputs
    y: Tensor  # [examples] class indices, or UNLABELLED
    session: Tensor  # [examples], counted as in `Who`


class Unsupported(ModelError):
    """A posterior cannot do what was asked. The message completes "model=NAME under inference=NAME ..."."""


class Posterior(ABC):
    """A fitted model. It never changes: `personalize`, `add_class` and `forget` return another.

    A model without a subject plate is only ever given a fresh subject.
    """

    adapts: bool = False  # whether the model has a subject plate
    has_sessions: bool = True  # False if every session of a subject is alike, so that one call may serve them all
    uncertain: bool = True  # False for a point estimate
    generative: bool = False  # whether it takes UNLABELLED examples, and has `add_class` and `familiarity`

    @abstractmethod
    def predict(self, x: Inputs, who: Who) -> Tensor:
        """Class probabilities `[draws, examples, classes]`, with the draws of `chains` chains end to end.

        An example's do not depend on the other examples.
        """

    @property
    def chains(self) -> int:
        return 1

    @abstractmethod
    def draws(self, n: int) -> dict[str, Tensor]:
        """Each latent site as `[chain, draw, ...]`, with at most `n` draws a chain.

        A site in the subject plate is `[chain, draw, subject, ...]`.
        """

    def inputs(self, x: Inputs) -> Inputs:
        """What the model function is given for these features."""
        return x

    @abstractmethod
    def state(self) -> State:
        """All that `Inference.restore` needs, diagnostics included. Keys are any strings."""

    def personalize(self, given: Support, who: Who) -> "Posterior":
        """Fit one subject, leaving every other posterior as it is. The first unused index adds a subject.

        `given` replaces that of an earlier call, and adds to what a training subject had in training.
        """
        raise Unsupported("has no subject plate, so it cannot personalize")

    def forget(self, subject: int) -> "Posterior":
        """Without all that is this subject's own. Later subjects move down by one, and are otherwise as they were."""
        raise Unsupported("has no subject plate, so there is nobody to forget")

    def add_class(self, given: Support, who: Who) -> "Posterior":
        """As `personalize`, with one class more: `given` has examples of the first unused class index."""
        raise Unsupported("cannot add a class: fit again with it, or use the default model")

    def familiarity(self, x: Inputs, who: Who) -> Tensor:
        """`[examples]`: the share of held-out people's ordinary sequences that look stranger."""
        raise Unsupported("does not model the features, so it has no familiarity; the default model does")

    def suggest(self, x: Inputs, n: int, who: Who) -> list[int]:
        """The `n` examples most worth labelling, best first."""
        probs = self.predict(x, who)
        worth = acquisition.bald(probs)
        if not self.uncertain or worth.max() < 1e-12:  # the draws all agree, as a point estimate's do
            worth = acquisition.closeness(probs.mean(0))
        return acquisition.spread(worth, x, n)

    @property
    def rule(self) -> str:
        """What reports call the rule that `suggest` follows."""
        return "BALD" if self.uncertain else "smallest margin"

    def hidden_chain(self, x: Inputs) -> tuple[Ragged, Weights]:
        """The features of `x`, and one set of weights, the same for any `x`, whose states `decode` reports."""
        raise Unsupported("has no hidden states to decode; the chain models do")

    def decode(self, x: Inputs) -> list[Tensor]:
        """The hidden state of every frame of every sequence: the best path under the predicted class."""
        return best_paths(*self.hidden_chain(x), self.predict(x, Who()).mean(0).argmax(-1))

    def diagnostics(self) -> dict[str, Tensor]:
        """Traces for reports: `[iteration]` or `[chain, iteration]`, or `[subject]` under a key `subject/NAME`."""
        return {}

    def metrics(self) -> dict[str, float]:
        """Single figures about the fit, which `metrics.json` includes."""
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

    @abstractmethod
    def fit(
        self, model: Model, guide: Any, examples: Examples, checkpointer: Checkpointer = NO_CHECKPOINTS
    ) -> Posterior:
        """A fit that goes on from `checkpointer` ends as one that was never stopped, torch's generator aside."""

    @abstractmethod
    def restore(self, model: Model, guide: Any, state: State) -> Posterior:
        """The posterior whose `state()` this is."""

    @abstractmethod
    def check(self, model: Model, guide: Any, examples: Examples) -> list[str]:
        """Refuse what `fit` would refuse, without fitting, and say a line at a time how the sites will be treated."""
