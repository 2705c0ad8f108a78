"""Pyro's AutoNormal."""

from dataclasses import dataclass
from typing import Any

from pyro.infer import autoguide
from torch import Tensor
from torch.distributions import Distribution

from gesturezoo.data.settings import require_positive
from gesturezoo.guides.base import Factor, Guide, Priors
from gesturezoo.guides.pyro_guide import PyroFactor
from gesturezoo.models.structure import Site


@dataclass(frozen=True)
class AutoNormal(Guide):
    initial_scale: float

    def __post_init__(self) -> None:
        require_positive("guide.initial_scale", self.initial_scale)

    def _build(self, model: Any, start: dict[str, Tensor]) -> Any:
        at_start = autoguide.init_to_value(values=start)
        return autoguide.AutoNormal(model, init_loc_fn=at_start, init_scale=float(self.initial_scale))

    def factor(self, priors: Priors) -> Factor:
        return PyroFactor(self._build, priors)

    def describe(self, site: Site, prior: Distribution) -> str:
        return "AutoNormal; sampled KL"
