"""Any Pyro guide as a factor: an autoguide class, or a function from a model to a guide."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyro
import torch
from pyro import poutine
from pyro.poutine.util import prune_subsample_sites
from torch import Tensor
from torch.distributions import Distribution

from gesturezoo.guides.base import Factor, Guide, Priors
from gesturezoo.guides.families import (
    is_positive,
    location_scale,
    pace,
    standardised,
    step_size,
    typical,
    unstandardised,
)
from gesturezoo.models.errors import ModelError
from gesturezoo.models.structure import Site

Build = Callable[[Callable[[], None], dict[str, Tensor]], Callable[[], Any]]


def _prior_model(priors: dict[str, Any]) -> None:
    for name, prior in priors.items():
        pyro.sample(name, prior)


class PyroFactor(Factor):
    """Runs a Pyro guide in a parameter store of its own.

    The guide is built for a model without arguments or plates that samples this factor's sites. There, a
    location-scale site is measured from its prior's location, in steps that suit it (`step_size`). So every guide
    gets the non-centred form, and one learning rate serves every layer.
    """

    def __init__(self, build: Build, priors: Priors, hold_scales: bool) -> None:
        super().__init__()
        seen, start = {}, {}
        for site, prior in priors.items():
            value, parts = typical(prior), location_scale(prior)
            if hold_scales and is_positive(prior):
                self.tensors[f"{site.name}.held"] = value.clone()
                continue
            shrink = 1.0 if parts is None else step_size(site, prior) / float(parts[1].mean())
            self.tensors[f"{site.name}.shrink"] = value.new_tensor(shrink)
            if parts is not None:
                value = torch.zeros_like(value) if site.local else torch.randn_like(value)
            standard = standardised(prior, 1 / shrink)
            seen[site.name], start[site.name] = standard.to_event(len(standard.batch_shape)), value
        self.guide = build(partial(_prior_model, seen), start) if seen else partial(_prior_model, {})
        self.values: dict[str, Tensor] = {}
        with pyro.get_param_store().scope() as self.store:
            self._check(self._trace(), start)
        for name, param in self.store["params"].items():
            self.tensors[f"param.{name}"], self.rates[f"param.{name}"] = param, pace(priors)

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
        if site.name not in self.values:
            return value, value.new_zeros(())
        standard = standardised(prior, 1 / self.tensors[f"{site.name}.shrink"])
        return value, -standard.log_prob(self.values[site.name]).sum()


@dataclass(frozen=True)
class PyroGuide(Guide):
    """Wraps `factory(model) -> guide`, such as `AutoLowRankMultivariateNormal`."""

    factory: Callable[[Callable[[], None]], Callable[[], Any]]

    def factor(self, priors: Priors) -> Factor:
        return PyroFactor(lambda model, start: self.factory(model), priors, hold_scales=False)

    def describe(self, site: Site, prior: Distribution) -> str:
        return "covered by your guide; sampled KL"
