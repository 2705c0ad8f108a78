"""The mean-field family, trained by sampling each example's pre-activations instead of the weights.

The ELBO has the same expectation and a less noisy gradient (Kingma, Salimans and Welling 2015). Weights that
the model uses in any other way than one call of `linear` are sampled.

Where W0 only locates Wg, it is integrated out: its variance is added to that of Wg, and the KL is averaged over it.
"""

from contextlib import AbstractContextManager
from typing import Any

import torch
from pyro.poutine.messenger import Messenger
from torch import Tensor
from torch.distributions import Distribution, constraints
from torch.utils.weak import WeakTensorKeyDictionary

from gesturezoo.guides.base import Block, Priors
from gesturezoo.guides.dense import DenseGaussian
from gesturezoo.guides.families import noted, support
from gesturezoo.guides.mean_field import MeanField, Q
from gesturezoo.models.errors import ModelError
from gesturezoo.models.structure import Site

_UNDRAWN = WeakTensorKeyDictionary()  # the Gaussian of each shared site that the model was given only the mean of


class Unsampled(Tensor):
    """Stands for weights that are never drawn. Computing with it is refused, so no edit can use a wrong value."""

    site: str
    q: Q

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__self__", None) is Tensor.shape:
            return args[0].q.shape
        given = [*args, *(kwargs or {}).values()]
        flat = [item for value in given for item in (value if isinstance(value, list | tuple) else [value])]
        site = next(item.site for item in flat if isinstance(item, cls))
        raise ModelError(
            f"guide=local_reparam never draws site {site!r}, whose gradient comes through linear alone, "
            "but the model also computes with its value; use guide=mean_field"
        )


class Preactivations(Messenger):
    """Answers `linear(site, a, w)` as if each example had a draw of `w` of its own."""

    def _pyro_linear(self, msg: Any) -> None:
        a, w = msg["args"]
        if isinstance(w, Unsampled):
            msg["value"], msg["done"] = w.q.products(a), True


class LocalReparam(MeanField):
    def block(self, priors: Priors) -> Block:
        """A covariance is learned from what is left of the gradient once the antithetic pairs have cancelled."""
        block = super().block(priors)
        if any(site.only_linear and f"{site.name}.off_diagonal" in block.tensors for site in priors):
            block.particles = 2
        return block

    def estimate(self, site: Site, q: Q, prior: Distribution) -> tuple[Tensor, Tensor]:
        # A small site's diagonal Gaussian may locate a dense one, which cannot take on its variance.
        passes_on = isinstance(q, DenseGaussian) or site.shape.numel() > self.dense
        if site.only_locates and not site.local and passes_on and not self.centred:
            mean = q.mean.clone()
            _UNDRAWN[mean] = q
            return mean, q.kl(prior)
        if not site.only_linear:
            return super().estimate(site, q, prior)
        q.around = noted(prior, _UNDRAWN)
        weights = torch.empty(0).as_subclass(Unsampled)
        weights.site, weights.q = site.name, q
        return weights, q.kl(prior)

    def effects(self) -> AbstractContextManager:
        return Preactivations()

    def describe(self, site: Site, prior: Distribution) -> str:
        local = site.only_linear and support(prior) is constraints.real
        return super().describe(site, prior) + ("; local reparameterization" if local else "")
