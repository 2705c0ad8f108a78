"""Any Pyro guide as a block: an autoguide class, or a function from a model to a guide."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyro
import torch
from pyro import poutine
from pyro.distributions import Delta
from pyro.distributions.transforms import AffineAutoregressive
from pyro.infer import autoguide
from pyro.nn import AutoRegressiveNN
from pyro.poutine.util import prune_subsample_sites
from torch import Tensor
from torch.distributions import Distribution

from gesturezoo.data.seeding import seeded
from gesturezoo.data.settings import Count, Positive, Settings
from gesturezoo.guides.base import Block, Guide, Priors
from gesturezoo.guides.families import (
    location_scale,
    rate_multiplier,
    standardised,
    step_size,
    support,
    typical,
    unstandardised,
)
from gesturezoo.models.errors import ModelError
from gesturezoo.models.structure import Site, unwrap

Build = Callable[[Callable[[], None], dict[str, Tensor]], Callable[[], Any]]


def _prior_model(priors: dict[str, Any]) -> None:
    for name, prior in priors.items():
        pyro.sample(name, prior)


class PyroBlock(Block):
    """Runs a Pyro guide in a parameter store of its own.

    The guide is built for a model without arguments or plates that samples this block's sites. There, a
    location-scale site is measured from its prior's location, in steps that suit it (`step_size`). So every guide
    gets the non-centred form, and one learning rate serves every layer.
    """

    def __init__(self, build: Build, priors: Priors, held: Collection[str] = ()) -> None:
        super().__init__()
        self.build, self.rate = build, rate_multiplier(priors)
        self.priors: dict[str, Distribution] = {}  # as the guide's model has them
        self.start: dict[str, Tensor] = {}
        for site, prior in priors.items():
            value, parts = typical(prior), location_scale(prior)
            if site.name in held:
                self.tensors[f"{site.name}.held"] = value.clone()
                continue
            shrink = 1.0 if parts is None else step_size(site, prior) / float(parts[1].mean())
            self.tensors[f"{site.name}.shrink"] = value.new_tensor(shrink)
            if parts is not None:
                value = torch.zeros_like(value) if site.local else torch.randn_like(value)
            standard = standardised(prior, 1 / shrink)
            self.priors[site.name] = standard.to_event(len(standard.batch_shape))
            self.start[site.name] = value
        self.values: dict[str, Tensor] = {}
        self._build(torch.randint(2**62, ()))

    def _build(self, seed: Tensor) -> None:
        """The seed is kept, since a guide may draw more than its parameters: a flow draws the order of its inputs."""
        model = partial(_prior_model, self.priors)
        device = next(iter(self.start.values()), seed).device
        with seeded(int(seed), device), pyro.get_param_store().scope() as self.store:
            self.guide = self.build(model, self.start) if self.priors else model
            self._check(nodes := self._trace(), self.start)
        self.is_point = bool(nodes) and all(isinstance(unwrap(node["fn"]), Delta) for node in nodes.values())
        if isinstance(self.guide, torch.nn.Module):
            self.guide.eval()  # or Pyro warns at every draw that its parameters are no longer trained
        params = {f"param.{name}": param for name, param in self.store["params"].items()}
        kept = {name: value for name, value in self.tensors.items() if not name.startswith("param.")}
        once = {id(param): name for name, param in params.items()}.values()  # a module may register one twice
        self.tensors = kept | params | {"seed": seed}
        self.rates = {name: self.rate / self._fan_in(params[name]) for name in once}

    def _fan_in(self, param: Tensor) -> int:
        """Adam moves every entry of a matrix alike, so a flow's network needs smaller steps in them."""
        return param.shape[-1] if param.dim() > 1 and isinstance(self.guide, autoguide.AutoNormalizingFlow) else 1

    def load(self, saved: dict[str, Tensor]) -> None:
        for name in [name for name in self.priors if f"{name}.held" in saved]:  # the file says which sites were held
            self.tensors[f"{name}.held"] = self.start.pop(name).clone()
            del self.priors[name], self.tensors[f"{name}.shrink"]
        self._build(saved["seed"].clone())
        super().load(saved)

    def _trace(self) -> dict[str, Any]:
        with poutine.block():
            trace = prune_subsample_sites(poutine.trace(self.guide).get_trace())
        return {name: node for name, node in trace.nodes.items() if node["type"] == "sample"}

    @staticmethod
    def _check(nodes: dict[str, Any], start: dict[str, Tensor]) -> None:
        for name, value in start.items():
            if name not in nodes or nodes[name]["value"].shape != value.shape:
                raise ModelError(f"the guide must sample site {name!r}, with shape {list(value.shape)}")
        for name, node in nodes.items():
            if name not in start and not node["infer"].get("is_auxiliary"):
                raise ModelError(f"the guide samples {name!r}, which is not a site of the model that it was given")
            if not node["fn"].has_rsample:
                raise ModelError(f"the guide's distribution at site {name!r} has no rsample, so it has no gradient")

    def begin(self) -> Tensor | float:
        with pyro.get_param_store().scope(self.store):
            nodes = self._trace()
        self.values = {name: node["value"] for name, node in nodes.items()}
        if not torch.is_grad_enabled():
            return 0.0
        return sum(node["fn"].log_prob(node["value"]).sum() for node in nodes.values())

    def sample(self, site: Site, prior: Distribution) -> Tensor:
        if site.name not in self.values:
            return self.tensors[f"{site.name}.held"]
        return unstandardised(prior, self.values[site.name] * self.tensors[f"{site.name}.shrink"])

    def train(self, site: Site, prior: Distribution) -> tuple[Tensor, Tensor]:
        value = self.sample(site, prior)
        held, bounds = site.name not in self.values, vars(support(prior)).values()
        if site.parents and (held or any(isinstance(bound, Tensor) for bound in bounds)):
            raise ModelError(
                f"this guide fixes the {'value' if held else 'range'} of site {site.name!r}, which should follow "
                f"{', '.join(map(repr, site.parents))}; use guide=mean_field"
            )
        if held:
            return value, value.new_zeros(())
        standard = standardised(prior, 1 / self.tensors[f"{site.name}.shrink"])
        return value, -standard.log_prob(self.values[site.name]).sum()

    sample_with_log_ratio = train


@dataclass(frozen=True)
class PyroGuide(Guide):
    """Wraps `factory(model) -> guide`, such as `AutoLowRankMultivariateNormal`."""

    factory: Callable[[Callable[[], None]], Callable[[], Any]]

    @property
    def uncertain(self) -> bool:  # type: ignore[override]
        """False for Pyro's `AutoDelta`, and for a factory that says so itself."""
        kind = getattr(self.factory, "func", self.factory)  # of a partial
        return kind is not autoguide.AutoDelta and getattr(kind, "uncertain", True)

    def block(self, priors: Priors) -> Block:
        return PyroBlock(lambda model, start: self.factory(model), priors)

    def describe(self, site: Site, prior: Distribution) -> str:
        return "covered by your guide; sampled KL"


@dataclass(frozen=True)
class AutoNormal(Guide, Settings):
    group = "guide"

    initial_scale: Positive

    def block(self, priors: Priors) -> Block:
        return PyroBlock(partial(_autoguide, autoguide.AutoNormal, init_scale=float(self.initial_scale)), priors)

    def describe(self, site: Site, prior: Distribution) -> str:
        return "AutoNormal; sampled KL"


@dataclass(frozen=True)
class LowRank(AutoNormal):
    """A Gaussian over each block, whose covariance is a diagonal plus `rank` directions."""

    rank: Count

    def block(self, priors: Priors) -> Block:
        kind = autoguide.AutoLowRankMultivariateNormal
        return PyroBlock(partial(_autoguide, kind, init_scale=float(self.initial_scale), rank=self.rank), priors)

    def describe(self, site: Site, prior: Distribution) -> str:
        return "AutoLowRankMultivariateNormal; sampled KL"


@dataclass(frozen=True)
class Flow(Guide, Settings):
    """An inverse autoregressive flow over each block (Kingma et al. 2016), which starts as the identity."""

    group = "guide"

    width: Count
    max_values: Count

    def block(self, priors: Priors) -> Block:
        if (size := sum(site.shape.numel() for site in priors)) > self.max_values:
            raise ModelError(
                f"guide=flow would cover {size:,} values at once, above guide.max_values={self.max_values}. Shrink "
                "the model (with features=resample features.size=24), raise it, or use guide=low_rank"
            )
        return PyroBlock(lambda model, start: autoguide.AutoNormalizingFlow(model, self._transform), priors)

    def _transform(self, size: int) -> Any:
        network = AutoRegressiveNN(size, [max(self.width, size)], skip_connections=True, nonlinearity=torch.nn.Tanh())
        for weights in torch.nn.ModuleList([network.layers[-1], network.skip_layer]).parameters():  # type: ignore[list-item]
            torch.nn.init.zeros_(weights)
        return AffineAutoregressive(network)

    def describe(self, site: Site, prior: Distribution) -> str:
        return "inverse autoregressive flow; sampled KL"


@dataclass(frozen=True)
class MAP(Guide):
    """Pyro's AutoDelta, with γ held at its prior's median, since the density is unbounded as γ → 0 with Wg = W0."""

    uncertain = False

    def block(self, priors: Priors) -> Block:
        held = {site.name for site in priors if site.only_spreads}
        return PyroBlock(partial(_autoguide, autoguide.AutoDelta), priors, held)

    def describe(self, site: Site, prior: Distribution) -> str:
        return "held at the prior's median" if site.only_spreads else "point estimate"


def _autoguide(kind: type, model: Callable[[], None], start: dict[str, Tensor], **settings: float) -> Any:
    return kind(model, init_loc_fn=autoguide.init_to_value(values=start), **settings)
