"""Tell whether a model function is the one that a saved posterior was fitted with.

Posteriors are stored relative to their priors, so under an edited model they would silently mean something else.
"""

import torch
from torch import Tensor
from torch.distributions import Distribution, biject_to

from gesturezoo.guides.base import Factor
from gesturezoo.inference.base import State
from gesturezoo.inference.execution import Draw, Program
from gesturezoo.models.batch import LABEL
from gesturezoo.models.errors import ModelError
from gesturezoo.models.structure import Site


def _pattern(shape: torch.Size, device: torch.device) -> Tensor:
    return 0.1 * (torch.arange(shape.numel(), device=device) % 101 + 1.0).sin().reshape(shape)


class _Patterned(Factor):
    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device

    def sample(self, site: Site, prior: Distribution) -> Tensor:
        transform = biject_to(prior.support)
        return transform(_pattern(torch.Size(transform.inverse_shape(site.shape)), self.device))


@torch.no_grad()
def _densities(program: Program) -> State:
    device = program.blank.mask.device
    params = {name: _pattern(value.shape, device) for name, (value, _) in program.structure.params.items()}
    draw = Draw(program, params, _Patterned(device), _Patterned(device)).run(program.blank)
    densities = {site.name: prior.log_prob(draw.values[site.name]).sum() for site, prior in draw.priors.items()}
    return densities | {LABEL: draw.label.log_prob(program.blank.y).sum()}


def fingerprint(program: Program) -> State:
    """Each site's log density at fixed values. It is NaN where the model draws random numbers of its own."""
    with torch.random.fork_rng(devices=[]):
        first, second = _densities(program), _densities(program)
    return {name: torch.where(density == second[name], density, torch.nan) for name, density in first.items()}


def require_unchanged(program: Program, saved: State) -> None:
    now = _densities(program)
    for name in now | saved:
        if name not in now or name not in saved or (now[name] - saved[name]).abs() > 1e-3 * (1 + saved[name].abs()):
            raise ModelError(f"site {name!r} has changed since the model was fitted; undo the edit, or fit it again")
