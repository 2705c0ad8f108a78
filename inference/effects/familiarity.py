"""How usual an example looks: the share of held-out people's ordinary examples that look stranger.

No one measure of strangeness serves all sensors. A density is misled where some recordings are just noisier, and a
ratio of distances where a new movement is a faint copy of a known one. So several cues are weighed by how well they
tell held-out subjects' examples from those of a class that the ridge was not shown.
"""

import logging
from typing import NamedTuple

import torch
from scipy.optimize import minimize
from torch import Tensor

from gesturezoo.inference.base import UNFAMILIAR
from gesturezoo.inference.effects.density import Density

log = logging.getLogger(__name__)

LEVELS = 200  # quantiles of the held-out examples that are kept
PAIRS = 4000  # of a known and an unknown example


def cues(density: Density, z: Tensor, tails: Tensor, barred: Tensor) -> Tensor:
    """`[examples, 5]`, each higher for a usual example, by the classes whose `barred` `[classes]` is 0 and not 1.

    They are the highest density in the scores and in the components; in each of those, how much nearer the nearest
    class is than the average one; and the nearness of the nearest class in plain scores.
    """
    fit, far = density.fit(z), 1e30 * barred[:, None]
    plain = density._replace(doubt=0 * density.doubt, noise=torch.ones_like(density.noise)).fit(z).distance[..., :1]
    average = (fit.distance * (1 - barred[:, None])).sum(1) / (1 - barred).sum()
    ratio = ((average + 1) / ((fit.distance + far).amin(1) + 1)).log()
    return torch.cat([(fit.log_densities(tails) - far).amax(1), ratio, -((plain + far).amin(1) + 1).log()], 1)


class Ordinary(NamedTuple):
    """Held-out examples, before or after their subjects' labels."""

    cues: Tensor
    unsettled: Tensor  # `Density.unsettled`, on average


class Reference(NamedTuple):
    """What turns cues into a familiarity.

    Calibration makes a person's examples look more usual, so their levels lie between those of held-out subjects before
    and after some labels, as far as their density is settled.
    """

    weights: Tensor  # [cues, 2]: the weighed cues, and the densities alone, which no ratio may overrule
    offset: Tensor  # [2]
    levels: Tensor  # [2, LEVELS + 1]: quantiles of the lower of those two, before and after
    unsettled: Tensor  # [2]
    least: Tensor  # []: 1 / (n + 1), since n examples cannot show that anything is rarer than that

    @classmethod
    def fit(
        cls, ordinary: list[Ordinary], unknown: Tensor, usual: list[float], trust: float, margin: float
    ) -> "Reference":
        """`unknown` are the cues of examples whose class was held out, perhaps none."""
        known = ordinary[0].cues
        centre, gain = known.mean(0), 1 / (known.std(0, correction=0) + 0.1)
        weights = known.new_tensor(usual)
        if len(unknown):
            gaps = known[torch.randint(len(known), (PAIRS,))] - unknown[torch.randint(len(unknown), (PAIRS,))]
            weights = _separating(gaps * gain, weights, trust)
        weights = gain[:, None] * torch.stack([weights, (torch.arange(len(usual)) < 2).to(weights)], 1)
        weights = weights / ((known @ weights).std(0, correction=0) + 0.1)
        offset = known.new_tensor([0.0, margin]) - centre @ weights
        levels = torch.stack([_levels((each.cues @ weights + offset).amin(1)) for each in ordinary])
        if (least := 1 / (len(known) + 1)) >= UNFAMILIAR:
            log.warning(
                "%d sequences are too few to call anything unfamiliar: none scores under %.2f", len(known), least
            )
        return cls(weights, offset, levels, torch.stack([each.unsettled for each in ordinary]), known.new_tensor(least))

    def __call__(self, cues: Tensor, unsettled: Tensor) -> Tensor:
        usual = (cues @ self.weights + self.offset).amin(1, keepdim=True)
        settled = ((self.unsettled[0] - unsettled) / (self.unsettled[0] - self.unsettled[1]).clamp(min=1e-3)).clamp(
            0, 1
        )
        levels = self.levels[0] + settled * (self.levels[1] - self.levels[0])
        low, high = levels[:-1], levels[1:]
        below = ((usual - low) / (high - low + 1e-9)).clamp(0, 1).sum(1)
        share = (below + 0.1 / (1 + (low[0] - usual[:, 0]).relu())) / (len(low) + 0.1)  # the strangest keep their order
        return self.least + (1 - self.least) * share


def _levels(values: Tensor) -> Tensor:
    """The lowest of n examples has 1 / (n + 1) of all others below it, and not none, so the ends reach further."""
    reach = 1 + 20 / len(values) ** 0.5
    ends = torch.stack([values.min() - reach, values.max() + 1])
    return torch.cat([values, ends]).quantile(torch.linspace(0, 1, LEVELS + 1).to(values))


def _separating(gaps: Tensor, usual: Tensor, trust: float) -> Tensor:
    """Weights of 0 or more, near `usual`, under which the most `gaps` `[pairs, cues]` are positive."""

    def loss(values: object) -> tuple[float, object]:
        weights = gaps.new_tensor(values).requires_grad_()
        with torch.enable_grad():
            wrong = torch.sigmoid(-4 * gaps @ weights / (weights.sum() + 1e-6)).mean()
            total = trust * (wrong + 0.01).log() + (weights - usual).square().sum()
            return float(total.detach()), torch.autograd.grad(total, weights)[0].cpu().numpy()

    return gaps.new_tensor(minimize(loss, usual.cpu().numpy(), jac=True, bounds=[(0, None)] * len(usual)).x)
