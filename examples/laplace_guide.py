"""A guide written by hand: independent Laplace distributions in unconstrained space.

PYTHONPATH=examples gesturezoo --config-dir examples/conf model=hbnn guide=laplace
"""

from collections.abc import Callable

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from torch.distributions import biject_to


def laplace(model: Callable[[], None], initial_scale: float) -> Callable[[], None]:
    """`model` takes no arguments and samples the sites to cover: the shared ones, or one subject's."""
    sites = dict(poutine.trace(model).get_trace().iter_stochastic_nodes())

    def guide() -> None:
        for name, site in sites.items():
            transform = biject_to(site["fn"].support)
            start = transform.inv(site["value"])
            loc = pyro.param(f"{name}.loc", start / 2)
            scale = pyro.param(f"{name}.scale", torch.full_like(start, initial_scale), dist.constraints.positive)
            pyro.sample(name, dist.TransformedDistribution(dist.Laplace(loc, scale).to_event(loc.dim()), transform))

    return guide
