"""A point estimate, by Pyro's AutoDelta."""

from dataclasses import dataclass
from typing import Any

from pyro.infer import autoguide
from torch import Tensor
from torch.distributions import Distribution

from gesturezoo.guides.base import Block, Guide, Priors
from gesturezoo.guides.pyro_guide import PyroBlock
from gesturezoo.models.structure import Site


def _build(model: Any, start: dict[str, Tensor]) -> Any:
    return autoguide.AutoDelta(model, init_loc_fn=autoguide.init_to_value(values=start))


@dataclass(frozen=True)
class MAP(Guide):
    """Holds γ at its prior's median: the density is unbounded as γ → 0 with Wg = W0. Other sites are all fitted."""

    uncertain = False

    def block(self, priors: Priors) -> Block:
        return PyroBlock(_build, priors, held={site.name for site in priors if site.only_spreads})

    def describe(self, site: Site, prior: Distribution) -> str:
        return "held at the prior's median" if site.only_spreads else "point estimate"
