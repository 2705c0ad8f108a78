"""Tell whether a model function is the one that a saved posterior was fitted with.

Under an edited prior, network or likelihood, the same posterior would silently mean something else.
"""

from typing import Any

import numpy as np
import pyro
import torch
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor
from torch.distributions import biject_to

from gesturezoo.models.batch import Batch, Model, Ragged
from gesturezoo.models.errors import ModelError

Fingerprint = dict[str, list[float]]
EXAMPLES, TOLERANCE = 4, 2e-4


def _pattern(shape: Any) -> Tensor:
    return torch.tensor(
        np.random.RandomState(0).standard_normal(tuple(shape))
    ).float()  # a stream that NumPy has frozen


class _Densities(Messenger):
    """Gives each continuous latent site fixed values, and notes every site's log density."""

    def __init__(self) -> None:
        super().__init__()
        self.densities: Fingerprint = {}

    def _pyro_sample(self, msg: Any) -> None:
        fn = msg["fn"]
        if msg["value"] is None and not site_is_subsample(msg) and not fn.support.is_discrete:
            transform, like = biject_to(fn.support), fn.sample()
            msg["value"] = transform(0.1 * _pattern(transform.inverse_shape(like.shape)).to(like))

    def _pyro_post_sample(self, msg: Any) -> None:
        if not site_is_subsample(msg):
            density = msg["fn"].log_prob(msg["value"]).flatten()
            self.densities[msg["name"]] = (density if len(density) <= EXAMPLES else density.sum()[None]).tolist()


@torch.no_grad()
def _densities(model: Model, n_features: int, n_classes: int, ragged: bool) -> Fingerprint:
    x = _pattern((3 * EXAMPLES, n_features))
    batch = Batch.of_one(
        Ragged.of(x.split(3)) if ragged else x[:EXAMPLES], torch.arange(EXAMPLES) % n_classes, n_classes
    )
    with pyro.get_param_store().scope(), _Densities() as noted:
        model(batch)
    return noted.densities


def fingerprint(model: Model, n_features: int, n_classes: int, ragged: bool) -> Fingerprint:
    """Each site's log density at fixed values and inputs; nothing where the model's own randomness moves it."""
    first, second = (_densities(model, n_features, n_classes, ragged) for _ in range(2))
    return {name: values if values == second[name] else [] for name, values in first.items()}


def require_unchanged(saved: Fingerprint, now: Fingerprint) -> None:
    for name in now | saved:
        if name in now and name in saved:
            if not saved[name]:
                continue
            allowed = TOLERANCE * (1 + np.abs(saved[name]).max())
            if len(now[name]) == len(saved[name]) and np.allclose(now[name], saved[name], rtol=0, atol=allowed):
                continue
        raise ModelError(f"site {name!r} has changed since the model was fitted; undo the edit, or fit it again")
