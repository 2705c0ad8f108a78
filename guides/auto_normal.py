"""Pyro's AutoNormal."""

from dataclasses import dataclass
from typing import Any

from pyro.infer import autoguide
from torch import Tensor
from torch.distributions import Distribution

from gesturezoo.data.settings import Positive, Settings
from gesturezoo.guides.base import Block, Guide, Priors
from gesturezoo.guides.pyro_guide import PyroBlock
from gesturezoo.models.structure import Site


@dataclass(frozen=True)
class AutoNormal(Guide, Settings):
    group = "guide"

    initial_scale: Positive

    def _build(self, model: Any, start: dict[str, Tensor]) -> Any:
        at_start = autoguide.init_to_value(values=start)
        return autoguide.AutoNormal(model, init_loc_fn=at_start, init_scale=float(self.initial_scale))

    def block(self, priors: Priors) -> Block:
        return PyroBlock(self._build, priors)

    def describe(self, site: Site, prior: Distribution) -> str:
        return "AutoNormal; sampled KL"
