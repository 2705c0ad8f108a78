"""Run a chain model at given values, and watch what it does."""

from collections.abc import Mapping
from typing import Any

import torch
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor

from gesturezoo.models.batch import LABEL, Batch, Model, Ragged
from gesturezoo.models.chain import CHAIN, Weights
from gesturezoo.models.errors import ModelError

NO_CHAIN = "the model never calls gesturezoo.models.chain.log_partition, so it has no hidden states"


class Given(Messenger):
    """Gives values by name to sites, parameters, statistics and choices, and keeps every message but the plates'."""

    def __init__(self, values: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.values = values
        self.messages: list[Any] = []

    def _process_message(self, msg: Any) -> None:
        if msg["name"] in self.values and not msg["is_observed"]:
            msg["value"] = self.values[msg["name"]]

    def _postprocess_message(self, msg: Any) -> None:
        if not site_is_subsample(msg):
            self.messages.append(msg)

    def of_type(self, kind: str) -> dict[str, Any]:
        return {msg["name"]: msg for msg in self.messages if msg["type"] == kind}

    def label(self) -> Any:
        if LABEL not in self.of_type("sample"):
            raise ModelError(f"the model has no site {LABEL!r}, at which to observe batch.y")
        return self.of_type("sample")[LABEL]


class _Reached(Exception):
    pass


class _UpToChain(Given):
    def _process_message(self, msg: Any) -> None:
        if msg["type"] == CHAIN:
            raise _Reached(*chain_arguments(*msg["args"], **msg["kwargs"]))
        super()._process_message(msg)


def chain_arguments(f: Ragged, weights: Weights) -> tuple[Ragged, Weights]:
    """Those of a call to `log_partition`, whether given by position or by name."""
    return f, weights


def chain_of(model: Model, batch: Batch, values: Mapping[str, Tensor]) -> tuple[Ragged, Weights]:
    """The features and weights that the model passes to `log_partition`, which is not computed."""
    try:
        with torch.no_grad(), _UpToChain(values):
            model(batch)
    except _Reached as reached:
        return chain_arguments(*reached.args)
    raise ModelError(NO_CHAIN)


def probabilities(model: Model, batch: Batch, values: Mapping[str, Tensor]) -> Tensor:
    """The label's distribution, `[examples, classes]`."""
    with torch.no_grad(), Given(values) as run:
        model(batch)
    return batch.class_probs(run.label()["fn"])[0].float()
