"""The parts of a Laplace approximation: the mode of one block's sites, and a Gaussian around it.

The joint mode would put a scale such as γ several times too high, where it only serves to overfit. So the search also
pays the Occam factor of the weights that γ scales (MacKay 1992), and γ ends at the mode of its marginal posterior:

    ½ Σ log(1 + scale² · λ)        for the eigenvalues λ of the likelihood's curvature in those weights
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution, biject_to

from gesturezoo.guides.base import Block, Guide, Priors
from gesturezoo.guides.families import location_scale, rate_multiplier, standardised, step_size, typical, unstandardised
from gesturezoo.inference.base import State
from gesturezoo.models.structure import Site

ROOT, SLOPE, SEED = "covariance_root", "covariance_slope", "seed"


class Point(Block):
    """One value of each site, non-centred and unconstrained. `log_q` is its density under the Gaussian that drew it."""

    def __init__(self, tensors: State, log_q: Tensor | float = 0.0) -> None:
        super().__init__(tensors)
        self.log_q = log_q
        self.scales: State = {}  # of the priors, as the search last met them

    def begin(self) -> Tensor | float:
        return self.log_q

    def sample(self, site: Site, prior: Distribution) -> Tensor:
        return unstandardised(prior, biject_to(prior.support)(self.tensors[f"{site.name}.mode"]))

    def sample_with_log_ratio(self, site: Site, prior: Distribution) -> tuple[Tensor, Tensor]:
        free, transform = self.tensors[f"{site.name}.mode"], biject_to(prior.support)
        z = transform(free)
        log_prior = standardised(prior).log_prob(z).sum() + transform.log_abs_det_jacobian(free, z).sum()
        return unstandardised(prior, z), -log_prior

    def train(self, site: Site, prior: Distribution) -> tuple[Tensor, Tensor]:
        value, penalty = self.sample_with_log_ratio(site, prior)
        if (eigenvalues := self.tensors.get(f"{site.name}.eigenvalues")) is None or not (
            parts := location_scale(prior)
        ):
            return value, penalty
        self.scales[site.name] = scale.max() if (scale := parts[1].detach()).min() == scale.max() else scale
        return value, penalty + (parts[1].square() * eigenvalues).log1p().sum() / 2


class GaussianAtMode(Point):
    """A draw lies `slope @ outer + root @ ε` from the mode, where `outer` is how far the enclosing blocks' draws lie.

    A diagonal covariance has a vector for its root, and no slope.
    """

    @property
    def sizes(self) -> list[int]:
        """Of each site, in the order of a step's values."""
        return [self.tensors[name].numel() for name in self.rates]

    @property
    def size(self) -> int:
        return sum(self.sizes)

    def moved(self, step: Tensor, log_q: Tensor | float = 0.0) -> Point:
        """The point that lies `step`, a vector over all the sites' values, from the mode."""
        pieces = zip(self.rates, step.split(self.sizes), strict=True)
        moved = {name: self.tensors[name] + piece.view_as(self.tensors[name]) for name, piece in pieces}
        return Point(self.tensors | moved, log_q)

    def set_eigenvalues(self, precision: Tensor) -> None:
        """From the posterior precision of the non-centred values, or its diagonal, of which 1 is the prior's."""
        for name, places in zip(self.rates, torch.arange(self.size).split(self.sizes), strict=True):
            if (site := name.removesuffix(".mode")) in self.scales:
                scale, own = self.scales[site], precision[places]
                if precision.dim() == 2:  # eigenvalues have no order, so several scales take the diagonal
                    own = torch.linalg.eigvalsh(own[:, places]) if scale.numel() == 1 else own[:, places].diagonal()
                eigenvalues = (own - 1).relu().float().view_as(self.tensors[name])
                self.tensors[f"{site}.eigenvalues"] = eigenvalues / scale.square()

    def draw(self, index: int, outer: Tensor) -> tuple[Tensor, Tensor]:
        """The step of the draw `index`, and its log density. It is the same whenever it is asked for."""
        frozen = np.random.RandomState((int(self.tensors[SEED]) + index) % 2**32)  # so a file's answers never change
        noise = torch.from_numpy(frozen.standard_normal(self.size)).to(root := self.tensors[ROOT])
        log_q = -(noise @ noise + self.size * math.log(math.tau)) / 2
        if root.dim() == 1:
            return root * noise, log_q - root.log().sum()
        return self.tensors[SLOPE] @ outer + root @ noise, log_q - root.diagonal().log().sum()

    def load(self, saved: State) -> None:
        self.tensors |= {name: saved[name].clone() for name in (ROOT, SLOPE) if name in saved}
        super().load(saved)


class ModeFinder(Guide):
    """Blocks whose training ends at the mode. Shared weights start at random, to tell hidden units apart."""

    def block(self, priors: Priors) -> Block:
        block = GaussianAtMode({SEED: torch.randint(2**62, ())})
        for site, prior in priors.items():
            start, rate = biject_to(prior.support).inv(typical(standardised(prior))), 1.0
            if parts := location_scale(prior):
                rate = step_size(site, prior) / float(parts[1].mean())
                start = start if site.local else rate * torch.randn_like(start)
                if site.parents:
                    block.tensors[f"{site.name}.eigenvalues"] = torch.zeros(start.shape, device=start.device)
            block.tensors[f"{site.name}.mode"] = start.clone(memory_format=torch.contiguous_format)
            block.rates[f"{site.name}.mode"] = rate * rate_multiplier(priors)
            if site.only_spreads:
                block.late.add(f"{site.name}.mode")
        return block

    def describe(self, site: Site, prior: Distribution) -> str:
        return "Gaussian at the mode" + ", non-centred" * bool(location_scale(prior))
