"""How usual an example looks: the share of held-out people's ordinary examples that look stranger.

No one measure of strangeness serves all sensors. A density is misled where some recordings are just noisier, and a
ratio of distances where a new movement is a faint copy of a known one. So several cues are weighed by how well they
tell held-out subjects' examples from those of a class that the ridge was not shown.
"""

from typing import NamedTuple

import torch
from scipy.optimize import minimize
from torch import Tensor

from gesturezoo.inference.effects.density import Density, Fit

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
    return torch.cat([(Fit.log_densities(fit, tails) - far).amax(1), ratio, -((plain + far).amin(1) + 1).log()], 1)


class Reference(NamedTuple):
    """What turns cues into a familiarity."""

    weights: Tensor  # [cues, 2]: the weighed cues, and the densities alone, which no ratio may overrule
    offset: Tensor  # [2]
    levels: Tensor  # of the lower of those two, among held-out examples

    @classmethod
    def fit(cls, known: Tensor, unknown: Tensor, usual: list[float], trust: float, margin: float) -> "Reference":
        """From the cues of ordinary examples, and of some whose class was held out, perhaps none."""
        centre, gain = known.mean(0), 1 / (known.std(0, correction=0) + 0.1)
        weights = known.new_tensor(usual)
        if len(unknown):
            gaps = known[torch.randint(len(known), (PAIRS,))] - unknown[torch.randint(len(unknown), (PAIRS,))]
            weights = _separating(gaps * gain, weights, trust)
        weights = gain[:, None] * torch.stack([weights, (torch.arange(len(usual)) < 2).to(weights)], 1)
        weights = weights / ((known @ weights).std(0, correction=0) + 0.1)
        offset = known.new_tensor([0.0, margin]) - centre @ weights
        # The lowest of n examples has 1 / (n + 1) of all others below it, and not none.
        found = (known @ weights + offset).amin(1).sort().values
        found = torch.cat([found[:1] - 1, found, found[-1:] + 1])
        return cls(weights, offset, found.quantile(torch.linspace(0, 1, LEVELS + 1).to(found)))

    def __call__(self, cues: Tensor) -> Tensor:
        usual = (cues @ self.weights + self.offset).amin(1, keepdim=True)
        low, high = self.levels[:-1], self.levels[1:]
        below = ((usual - low) / (high - low + 1e-9)).clamp(0, 1).sum(1)
        return (below + 0.1 / (1 + (low[0] - usual[:, 0]).relu())) / (len(low) + 0.1)  # the strangest keep their order


def _separating(gaps: Tensor, usual: Tensor, trust: float) -> Tensor:
    """Weights of 0 or more, near `usual`, under which the most `gaps` `[pairs, cues]` are positive."""

    def loss(values: object) -> tuple[float, object]:
        weights = gaps.new_tensor(values).requires_grad_()
        with torch.enable_grad():
            wrong = torch.sigmoid(-4 * gaps @ weights / (weights.sum() + 1e-6)).mean()
            total = trust * (wrong + 0.01).log() + (weights - usual).square().sum()
            return float(total.detach()), torch.autograd.grad(total, weights)[0].cpu().numpy()

    return gaps.new_tensor(minimize(loss, usual.cpu().numpy(), jac=True, bounds=[(0, None)] * len(usual)).x)
