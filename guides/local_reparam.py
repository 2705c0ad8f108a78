"""The mean-field family, trained by sampling each example's pre-activations instead of the weights.

The ELBO has the same expectation and a less noisy gradient (Kingma, Salimans and Welling 2015). Weights that
the model uses in any other way than one call of `linear` are sampled.
"""

from contextlib import AbstractContextManager
from typing import Any

import torch
from pyro.poutine.messenger import Messenger
from torch import Tensor
from torch.distributions import Distribution, constraints

from gesturezoo.guides.families import support
from gesturezoo.guides.gaussian import Gaussian, draw
from gesturezoo.guides.mean_field import GaussianFactor, MeanField
from gesturezoo.models.errors import ModelError
from gesturezoo.models.structure import Site


class Unsampled(Tensor):
    """Stands for weights that are never drawn. Computing with it is refused, so no edit can use a wrong value."""

    site: str
    q: Gaussian

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__self__", None) is Tensor.shape:
            return args[0].q.offset.shape
        given = [*args, *(kwargs or {}).values()]
        flat = [item for value in given for item in (value if isinstance(value, list | tuple) else [value])]
        site = next(item.site for item in flat if isinstance(item, cls))
        raise ModelError(
            f"guide=local_reparam never draws site {site!r}, whose gradient comes through linear alone, "
            "but the model also computes with its value; use guide=mean_field"
        )


class Preactivations(Messenger):
    """Answers `linear(site, a, w)` with a draw from Normal(a · mean, a² · variance)."""

    def _pyro_linear(self, msg: Any) -> None:
        a, w = msg["args"]
        if not isinstance(w, Unsampled):
            return
        mean, variance, spread = w.q.moments.mean, w.q.moments.variance, w.q.spread
        if spread.dim():
            variance, spread = variance * spread.square(), spread.new_ones(())
        shape = (-1, *w.shape[-2:])
        msg["value"], msg["done"] = draw(a @ mean.reshape(shape), spread, (a * a) @ variance.reshape(shape)), True


class LocalFactor(GaussianFactor):
    def realise(self, site: Site, q: Gaussian) -> Tensor:
        if not site.only_linear:
            return q.rsample()
        weights = torch.empty(0).as_subclass(Unsampled)
        weights.site, weights.q = site.name, q
        return weights


class LocalReparam(MeanField):
    def blank(self) -> GaussianFactor:
        return LocalFactor(self.centred)

    def effects(self) -> AbstractContextManager:
        return Preactivations()

    def describe(self, site: Site, prior: Distribution) -> str:
        local = site.only_linear and support(prior) is constraints.real
        return super().describe(site, prior) + ("; local reparameterization" if local else "")
