"""Run a model function once, at given values, and keep what it did."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, nullcontext, suppress
from typing import Any

import pyro
import torch
from pyro.distributions.util import scale_and_mask
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor

from gesturezoo.inference.runtime.modules import OwnWeights, module_weight
from gesturezoo.models.batch import EXAMPLES, LABEL, SESSIONS, SUBJECTS, Batch, Model, Ragged
from gesturezoo.models.chain import CHAIN, Weights
from gesturezoo.models.constants import CHOICE, STATISTIC
from gesturezoo.models.errors import ModelError
from gesturezoo.models.structure import plates, unwrap

Answer = Callable[[Any], Tensor | None]  # from one of Pyro's messages to its value; None leaves that to Pyro
NAMED = ("sample", "param", STATISTIC, CHOICE)  # the types of message whose values go by name
PER_EXAMPLE = 3  # the level of a site in the plate of examples
NO_CHAIN = "the model never calls gesturezoo.models.chain.log_partition, so it has no hidden states"
NO_LABEL = f"the model must observe batch.y at a site named {LABEL!r}, inside pyro.plate({EXAMPLES!r}, ..., dim=-1)"


class Stop(Exception):
    """Raised by an answer to end the run there."""


def stop(msg: Any) -> None:
    raise Stop


class Run(Messenger):
    """`Run(model, batch, values, sample=..., linear=...)` runs the model at once.

    A latent site, parameter, statistic or choice takes its value from `values` by name, or else from the answer for
    its type of message, or else as Pyro would. `training` leaves a module's dropout on.
    """

    def __init__(
        self, model: Model, batch: Batch, values: Mapping[str, Tensor], training: bool = False, **answers: Answer
    ) -> None:
        super().__init__()
        self.batch, self._given, self._answers = batch, values, answers
        self.messages: list[Any] = []
        self.sites: dict[str, Any] = {}  # the messages of `pyro.sample`
        self.values: dict[str, Tensor] = {}  # all that another run needs to repeat this one
        self._weights = OwnWeights(training)
        with ExitStack() as self._contexts, suppress(Stop):
            self._contexts.enter_context(pyro.get_param_store().scope())
            if batch.mask.device.type != "cpu":  # priors written with plain numbers must land on the data's device
                self._contexts.enter_context(batch.mask.device)
            try:
                with self:
                    model(batch)
            except KeyError as error:
                if not error.args or error.args[0] not in batch.names:
                    raise
                raise ModelError(_unknown(error.args[0])) from error

    def _process_message(self, msg: Any) -> None:
        if site_is_subsample(msg):
            return
        name, kind = msg["name"], msg["type"]
        self.messages.append(msg)
        if (kind in NAMED and name in self.sites) or (kind == "sample" and name in self.values):
            raise ModelError(f"site {name!r} shares its name with another site or a parameter; give each its own")
        if kind == "sample":
            self.sites[name] = msg
            if name == LABEL and msg["value"] is None:  # a draw would make the random stream depend on the batch
                msg["value"] = self._given.get(LABEL, torch.zeros_like(self.batch.mask, dtype=torch.long))
        if msg["value"] is None and kind in NAMED:
            msg["value"] = self.values.get(name, self._given.get(name))
        if msg["value"] is None and kind in self._answers:
            msg["value"] = self._answers[kind](msg)
        if kind == "param" and (theirs := module_weight(msg)) is not None:
            if not self._weights.theirs:
                self._contexts.enter_context(self._weights)
            self.values[name] = own = theirs if msg["value"] is None else msg["value"]
            self._weights.stand_in(name, theirs, own)
            msg["value"] = theirs if "$$$" in name else own  # pyro.module would write any other into the module

    def _postprocess_message(self, msg: Any) -> None:
        if msg["type"] in NAMED and not (msg["is_observed"] or msg["name"] == LABEL or site_is_subsample(msg)):
            self.values.setdefault(msg["name"], msg["value"])

    def of_type(self, kind: str) -> list[Any]:
        return [msg for msg in self.messages if msg["type"] == kind]

    @property
    def label(self) -> Any:
        if LABEL not in self.sites:
            raise ModelError(NO_LABEL)
        return self.sites[LABEL]

    def probs(self) -> Tensor:
        """`[examples, classes]`, for a batch of one row."""
        return self.batch.class_probs(self.label["fn"])[0].float()

    def log_density(self, name: str) -> Tensor:
        """A site's terms, as the model scales and masks them. Padding never counts, whether or not it is masked."""
        site = self.sites[name]
        terms = scale_and_mask(site["fn"].log_prob(site["value"]), own_scale(site), site["mask"])
        if level(site) == PER_EXAMPLE and len(self.batch.mask) > 1:
            return terms.where(self.batch.mask, 0.0)
        if level(site) == 2 and site["is_observed"]:
            real = torch.zeros(len(self.batch.mask), self.batch.n_sessions, dtype=torch.bool, device=terms.device)
            return terms.where(real.scatter(1, self.batch.session, True), 0.0)
        return terms


def validated_once(run: Callable[[int], Run], n: int) -> Iterator[Run]:
    """`n` runs that differ only in their draws, of which Pyro need check no more than the first."""
    for index in range(n):
        with pyro.validation_enabled(False) if index else nullcontext():
            found = run(index)
        yield found


def level(site: Any) -> int:
    """0 outside the plates, 1 in that of subjects, 2 in that of sessions, and PER_EXAMPLE."""
    around = plates(site)
    return PER_EXAMPLE if EXAMPLES in around else 2 if SESSIONS in around else int(SUBJECTS in around)


def is_factor(site: Any) -> bool:
    """Whether an observed site adds to the density, as `pyro.deterministic` does not."""
    return site["is_observed"] and getattr(unwrap(site["fn"]), "_mask", None) is not False


def own_scale(site: Any) -> Any:
    """A site's scale, without that by which Pyro makes the batch's subjects stand for all the others."""
    for frame in site["cond_indep_stack"]:
        if frame.name == SUBJECTS:
            return site["scale"] * frame.size / frame.full_size
    return site["scale"]


def is_scaled(site: Any) -> bool:
    scale = own_scale(site)
    return bool(((scale - 1).abs() > 1e-6).any()) if isinstance(scale, Tensor) else abs(scale - 1) > 1e-9


def chain_arguments(msg: Any) -> tuple[Ragged, Weights]:
    """Those of a call to `log_partition`, whether given by position or by name."""
    return (lambda f, weights: (f, weights))(*msg["args"], **msg["kwargs"])


@torch.no_grad()
def chain_of(model: Model, batch: Batch, values: Mapping[str, Tensor]) -> tuple[Ragged, Weights]:
    """The features and weights that the model passes to `log_partition`, which is not computed."""
    if not (calls := Run(model, batch, values, chain=stop).of_type(CHAIN)):
        raise ModelError(NO_CHAIN)
    return chain_arguments(calls[0])


def _unknown(name: str | None) -> str:
    if name is None:
        return "the model looks its subjects up by batch.names, so it needs to be told the subject's name"
    return f"the model looks its subjects up by batch.names, and its table has no {name!r}; add that subject to it"
