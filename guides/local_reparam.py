"""The mean-field family, trained by sampling each example's pre-activations instead of the weights.

The ELBO has the same expectation and a less noisy gradient (Kingma, Salimans and Welling 2015).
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


def _refusal(site: str, fault: str) -> ModelError:
    return ModelError(
        f"guide=local_reparam cannot train site {site!r}: {fault}. It needs the site's untouched value passed once "
        f"to linear({site!r}, a, w), with one row of a for each example; guide=mean_field has no such need"
    )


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
        raise _refusal(next(item.site for item in flat if isinstance(item, cls)), "the model computes with its value")


class Preactivations(Messenger):
    """Answers `linear(site, a, w)` with a draw from Normal(a · mean, a² · variance)."""

    def __init__(self) -> None:
        super().__init__()
        self.used: set[str] = set()

    def _pyro_linear(self, msg: Any) -> None:
        a, w = msg["args"]
        if not isinstance(w, Unsampled):
            return
        if w.site in self.used or a.dim() > 3:
            raise _refusal(w.site, "an example meets it more than once")
        self.used.add(w.site)
        mean, variance, spread = w.q.moments.mean, w.q.moments.variance, w.q.spread
        if spread.dim():
            variance, spread = variance * spread.square(), spread.new_ones(())
        shape = (-1, *w.shape[-2:])
        msg["value"], msg["done"] = draw(a @ mean.reshape(shape), spread, (a * a) @ variance.reshape(shape)), True


class LocalFactor(GaussianFactor):
    def realise(self, site: Site, q: Gaussian) -> Tensor:
        if not site.feeds_linear:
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
        local = site.feeds_linear and support(prior) is constraints.real
        return super().describe(site, prior) + ("; local reparameterization" if local else "")
