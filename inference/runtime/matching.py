"""What a scheme for one family of models checks of a run, before it trusts its own algebra.

A site is judged by its density at probe values and never by its class, which an edit may have kept.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from torch import Tensor

from gesturezoo.inference.runtime.run import Run, is_factor, is_scaled
from gesturezoo.models.batch import EXAMPLES, LABEL, SESSIONS, SUBJECTS
from gesturezoo.models.errors import ModelError
from gesturezoo.models.structure import plates, unwrap

REACH = (0.0, 1.0, 30.0)  # standard deviations at which a Normal is probed; heavier tails show only far out


@dataclass(frozen=True)
class Matcher:
    scheme: str
    instead: str | None = "svi"  # the scheme that takes what this one refuses

    def refuse(self, site: str, reason: str) -> NoReturn:
        advice = f"; use inference={self.instead}" if self.instead else ""
        raise ModelError(f"inference={self.scheme} cannot honour site {site!r}: {reason}{advice}")

    def require_plain(self, run: Run, observed: Collection[str]) -> None:
        """No site is scaled or in a plate of its own, and none but those `observed` adds to the likelihood."""
        for name, site in run.sites.items():
            if is_factor(site) and name not in observed:
                self.refuse(name, f"only {' and '.join(map(repr, observed))} may be observed")
            if is_scaled(site):
                self.refuse(name, "it is scaled")
            if plates(site).keys() - {SUBJECTS, SESSIONS, EXAMPLES}:
                self.refuse(name, "it is in a plate of its own")

    def require_observed(self, run: Run, name: str) -> None:
        """The site observes `batch.y` if it is the label, and otherwise `batch.x`, and leaves out only padding."""
        site, field = run.sites[name], "y" if name == LABEL else "x"
        unmasked = site["mask"] is None or (torch.as_tensor(site["mask"]) | ~run.batch.mask).all()
        if not (same(site["value"], getattr(run.batch, field), 0) and unmasked):
            self.refuse(name, f"it must observe batch.{field}, masked by batch.mask alone")

    def require_density(self, site: Any, values: list[Tensor], density: Callable[[Tensor], Tensor], name: str) -> None:
        """The site's log density at each of `values` is `density` there, summed over the event. It is then `name`."""
        for value in values:
            try:
                found = site["fn"].log_prob(value)
                expected = density(value).reshape(*found.shape, -1).sum(-1)
            except (ValueError, RuntimeError):  # another support, or another shape
                self.refuse(site["name"], f"its density must be {name}")
            if not torch.allclose(found.double(), expected.double(), rtol=1e-4, atol=1e-3):
                self.refuse(site["name"], f"its density must be {name}")

    def normal(self, site: Any) -> tuple[Tensor, Tensor]:
        """The mean and standard deviation of a site whose density is that of independent Normals."""
        try:
            loc, scale = site["fn"].mean, site["fn"].stddev
        except NotImplementedError:
            self.refuse(site["name"], "its density must be Normal")
        with torch.no_grad():
            signs = torch.arange(loc.numel(), device=loc.device).view(loc.shape).cos()
            values = [loc + reach * signs * scale for reach in REACH]
            self.require_density(site, values, lambda value: normal_density(value, loc, scale), "Normal")
        return loc, scale

    def dirichlet(self, site: Any) -> Tensor:
        """The concentration of a site whose density is a Dirichlet's."""
        alpha = getattr(unwrap(site["fn"]), "concentration", None)
        if not isinstance(alpha, Tensor) or not alpha.dim():
            self.refuse(site["name"], "its density must be Dirichlet")

        def density(value: Tensor) -> Tensor:
            return ((alpha - 1) * value.log() - alpha.lgamma()).sum(-1) + alpha.sum(-1).lgamma()

        self.require_density(site, simplex_probes(alpha), density, "Dirichlet")
        return alpha


def normal_density(value: Tensor, loc: Tensor, scale: Tensor) -> Tensor:
    return -((value - loc) / scale).square() / 2 - scale.log() - math.log(2 * math.pi) / 2


def simplex_probes(like: Tensor) -> list[Tensor]:
    """Points of this shape whose last dimension sums to 1: the middle, and one far from it."""
    wave = torch.arange(like.numel()).view(like.shape).to(like).cos()
    return [(reach * wave).softmax(-1) for reach in (0, 3)]


def same(a: Any, b: Tensor, tolerance: float = 1e-5) -> bool:
    """Whether `a` is a tensor like `b`, to within `tolerance` of each value's size or of their mean size."""
    if not isinstance(a, Tensor) or a.shape != b.shape:
        return False
    a, b = a.double(), b.double()
    return bool(((a - b).abs() <= tolerance * (b.abs() + b.abs().mean())).all())
