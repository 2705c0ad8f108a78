"""What the sampler sees of a model: one log density over unconstrained values."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.distributions import biject_to

from gesturezoo.guides.families import location_scale, standardised, typical, unstandardised
from gesturezoo.inference.base import State
from gesturezoo.inference.runtime import enumeration
from gesturezoo.inference.runtime.program import Program
from gesturezoo.inference.runtime.run import own_scale
from gesturezoo.models.batch import Batch
from gesturezoo.models.structure import Site

START_SPREAD = 0.3  # of a chain's first values: apart enough for R-hat, and well within the prior


@dataclass
class Target:
    """The density that the sampler moves in, over unconstrained values.

    Each location-scale site is standardised, which removes the funnel between γ and the weights. The sites in `fixed`
    take those standardised values, and are not sampled.
    """

    program: Program
    batch: Batch
    fixed: State
    progress: float = 0.0  # through the warm-up

    def start(self) -> State:
        """Near each prior's median, and elsewhere in every chain."""
        free: State = {}

        def latent(site: Site, msg: Any) -> Tensor:
            if site.name in self.fixed:
                return unstandardised(msg["fn"], self.fixed[site.name])
            transform, middle = biject_to(msg["fn"].support), typical(standardised(msg["fn"]))
            free[site.name] = transform.inv(middle) + START_SPREAD * torch.randn_like(transform.inv(middle))
            return unstandardised(msg["fn"], transform(free[site.name]))

        self.program.run(self.batch, latent)
        return free

    def at(self, free: State) -> tuple[Tensor, State]:
        """The log density, and the standardised values."""
        terms, values = [], {}

        def latent(site: Site, msg: Any) -> Tensor:
            prior, scale = msg["fn"], own_scale(msg)
            if site.name in self.fixed:
                return unstandardised(prior, self.fixed[site.name])
            transform = biject_to(prior.support)
            values[site.name] = z = transform(free[site.name])
            weight = self.program.structure.prior_weight(self.progress) if site.is_mixture else 1.0
            terms.append((weight * scale * standardised(prior).log_prob(z)).sum())
            terms.append(transform.log_abs_det_jacobian(free[site.name], z).sum())
            if not site.local and (parts := location_scale(prior)):  # poutine.scale does not scale the Jacobian
                terms.append(((1 - scale) * parts[1].log().expand_as(z).reshape(*prior.batch_shape, -1).sum(-1)).sum())
            return unstandardised(prior, z)

        run = self.program.run(self.batch, latent)
        sites = self.program.structure.sites
        first = min((sites[name].level for name in free), default=0)
        factors = [name for name, depth in self.program.structure.factors.items() if depth >= first]
        terms += [run.log_density(name).sum() for name in factors]
        if self.batch.mask.any():
            terms.append(enumeration.log_likelihood(run))
        return torch.stack(terms).sum(), values
