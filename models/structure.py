"""What a model's sites are, as guides and inference schemes are told. `inference/runtime` reads it from a run."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.distributions import Distribution, Independent, constraints


@dataclass(frozen=True)
class Site:
    """A latent site, as it is for one subject and session."""

    name: str
    shape: torch.Size
    subject_dim: int | None  # where the subject plate is in `shape`, counted from the right; None outside it
    feeds_linear: bool  # whether the model names it in a call of `linear`
    level: int = 0  # 0 if all share it, 1 if it is a subject's, 2 if it is a session's
    parents: tuple[str, ...] = ()  # the latent sites and parameters that its prior is computed from
    only_linear: bool = False  # whether its one use is in that call, which each example meets once
    only_spreads: bool = False  # whether its one use is to scale subjects' sites, as γ does
    only_locates: bool = False  # whether its one use is as the untouched mean of one Normal `only_linear` site
    is_mixture: bool = False

    @property
    def local(self) -> bool:
        return self.subject_dim is not None

    def with_plates(self, value: Tensor) -> Tensor:
        """One subject's or session's value in a posterior's draws, with the plates' axes that the model expects."""
        assert self.subject_dim is not None
        if self.shape[self.subject_dim + 1] == 1:
            value = value.unsqueeze(self.subject_dim + 1)
        return value.unsqueeze(self.subject_dim)


class Param(NamedTuple):
    first: Tensor  # the value that it starts from
    constraint: constraints.Constraint
    in_module: bool


@dataclass(frozen=True)
class Structure:
    sites: dict[str, Site]  # the latent sites to infer
    held_out: dict[str, Distribution]  # the priors of those that are chosen on held-out data instead
    params: dict[str, Param]
    factors: dict[str, int]  # the level of each `pyro.factor` or other observation outside the plate of examples
    statistics: tuple[str, ...]
    choices: dict[str, list[Any]]
    reads_names: bool  # whether the model looks at `batch.names`

    @property
    def depth(self) -> int:
        """0 for a pooled model, 1 with subjects, and 2 with sessions too."""
        return max((site.level for site in self.sites.values()), default=0)

    def prior_weight(self, progress: float) -> float:
        """What priors count for, this far through a search. Gradients cannot leave a mixture's component, so there
        they start weak, and the data choose it."""
        return 0.01 ** max(0.0, 1 - 2 * progress) if any(site.is_mixture for site in self.sites.values()) else 1.0

    def at(self, level: int) -> list[Site]:
        return [site for site in self.sites.values() if site.level == level]


def plates(site: Any) -> dict[str, int | None]:
    """The plates around a site, each with its dimension."""
    return {frame.name: frame.dim for frame in site["cond_indep_stack"]}


def unwrap(distribution: Distribution) -> Any:
    """A distribution without its `to_event`."""
    while isinstance(distribution, Independent):
        distribution = distribution.base_dist
    return distribution
