"""Values that fitting settles and the posterior keeps."""

from collections.abc import Callable, Sequence
from typing import Any

import pyro
import torch
from pyro.distributions import TorchDistribution
from pyro.poutine.runtime import effectful
from torch import Tensor

from gesturezoo.models.errors import ModelError

STATISTIC = "statistic"  # the types of the messages that Pyro's handlers see
CHOICE = "choice"


def statistic(name: str, compute: Callable[[], Tensor]) -> Tensor:
    """A summary of the batch, which is computed once on the training set and reused for every prediction."""
    return _statistic(compute, name=name)


def held_out(name: str, prior: TorchDistribution) -> Tensor:
    """One number that is chosen by its prior and by how well held-out examples are then predicted.

    To Pyro's own tools it is an ordinary latent site.
    """
    mark: Any = {"held_out": True}
    return pyro.sample(name, prior, infer=mark)


def choice(name: str, candidates: Any) -> Any:
    """A setting given as a value or a list. `lbfgs` chooses on validation data; other schemes take the middle one."""
    if not isinstance(candidates, Sequence):
        return candidates
    if not candidates:
        raise ModelError(f"model.{name} must be a value or a list of candidates, not an empty list")
    return candidates[int(_position(candidates, name=name))]


@effectful(type=STATISTIC)
def _statistic(compute: Callable[[], Tensor]) -> Tensor:
    return compute()


@effectful(type=CHOICE)
def _position(candidates: Sequence[Any]) -> Tensor:
    return torch.tensor(len(candidates) // 2)
