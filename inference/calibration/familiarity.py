"""Familiarity: the share of held-out people's ordinary examples that look stranger than a given one.

No one out-of-distribution score serves all sensors. A density is misled where some recordings are just noisier, and a
ratio of distances where a new movement is a faint copy of a known one. So five such cues are weighed by how well they
tell held-out subjects' examples from those of a class that is held out too.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from gesturezoo.inference.calibration.base import Calibration
from gesturezoo.inference.terms import ClassTerms, log_mean_exp
from gesturezoo.models.batch import Inputs, Ragged

UNFAMILIAR = 0.05  # the familiarity below which a sequence is rejected
DF = 30.0  # of the Student-t densities, whose tails keep one wild feature from deciding
QUANTILES = 200  # of the held-out examples' scores that are kept
PAIRS = 4000  # of a known and an unknown example, that the weights are fitted to
LEAST_SPREAD = 0.1  # added to a deviation before dividing by it, since a cue may be constant
STEEPNESS = 4.0  # of the sigmoid that stands for a pair's being in the wrong order, in deviations
LEAST_WRONG = 0.01  # added to the share of such pairs, so that nothing is gained by making few into fewer
TAIL = 0.1  # of a quantile, spread over the scores below the lowest, so that the strangest keep their order
REACH = 20  # over √n, the deviations by which the lowest quantile lies further out: few examples say little of the tail
FAR = 1e30
# The prior on what people and days differ by beyond what training shows: a log-normal squared distance a feature, in
# predictive variances, over the number of people. Its medians in the scores and the components, and its log deviation.
UNSEEN_DISTANCE, UNSEEN_SPREAD = (0.7, 0.35), 1.1
KNOWN_SESSION = 2.0  # times that, since a known session predicts narrowly, and its later takes drift all the same
FEWEST = 64  # examples of a held-out subject; fewer are repeated, each time with another draw from that prior


def with_unseen_differences(terms: ClassTerms, x: Inputs, people: int) -> tuple[ClassTerms, Inputs]:
    """Held-out examples, moved by draws from that prior. It carries a fit to one person, and gives way to more."""
    rows = torch.arange(len(x), device=x.device).repeat(math.ceil(FEWEST / len(x)))
    medians = terms.distance.new_tensor(UNSEEN_DISTANCE)[-len(terms.size) :] / people
    medians = medians * (1 + (1 - terms.novelty) * (KNOWN_SESSION - 1))
    more = medians * (UNSEEN_SPREAD * torch.randn(len(rows), 1)).exp().to(medians)
    log_det = terms.log_det.expand_as(terms.distance)[:, rows]
    scores = terms.scores[rows]
    if scores.shape[1]:
        variance = (log_det[..., 0].mean() / terms.size[0]).exp()
        scores = scores + (variance * more[:, :1]).sqrt() * torch.randn(scores.shape).to(scores)
    distance = terms.distance[:, rows] + (more * terms.size)[:, None]
    return terms._replace(distance=distance, log_det=log_det, scores=scores), x[rows]


class Cues(NamedTuple):
    values: Tensor  # [examples, 5], each higher for a usual example
    epistemic: Tensor  # []: the fraction of the predictive variance that labels could remove

    @classmethod
    def of(cls, terms: ClassTerms, x: Inputs, df: Tensor | float = DF, barred: int | None = None) -> "Cues":
        """For the scores and for the components: the highest density, and how much nearer the nearest class is than
        the average one. Last, the distance to the nearest class in plain scores. The class `barred` is left out.
        """
        n_classes = terms.distance.shape[2]
        out = terms.distance.new_zeros(n_classes, 1, dtype=torch.float64)
        if barred is not None:
            out[barred] = 1
        density = log_mean_exp(terms.student_t(df))[0]
        if isinstance(x, Ragged):
            density = density / x.lengths[:, None, None]
        distance = terms.distance.mean(0)
        average, nearest = (distance * (1 - out)).sum(1) / (1 - out).sum(), (distance + FAR * out).amin(1)
        by_block = [(density - FAR * out).amax(1), ((average + 1) / (nearest + 1)).log()]
        plain = torch.zeros_like(distance[..., :1])
        if (scores := terms.scores).shape[1]:
            squares = scores.square().sum(1, keepdim=True) + terms.score_means.square().sum(1)
            plain = (squares - 2 * scores @ terms.score_means.T.to(scores)).relu()[..., None]
        values = [*(cue.expand(-1, 2) for cue in by_block), -((plain + FAR * out).amin(1) + 1).log()]
        return cls(torch.cat(values, 1), terms.epistemic.sum(1).mean() / terms.size.sum())


class Familiarity(NamedTuple):
    """The empirical distribution of held-out examples' weighted cues.

    Labels make a person's examples look more usual. So the quantiles lie between those of held-out subjects before and
    after some labels, as far as the epistemic fraction does.
    """

    weights: Tensor  # [cues, 2]: for all cues together, and for the densities alone, which no ratio may overrule
    offset: Tensor  # [2]
    quantiles: Tensor  # [2, QUANTILES + 1]: of the lower of those two scores, before and after
    epistemic: Tensor  # [2]: before and after
    least: Tensor  # []: the lowest familiarity
    df: Tensor

    @classmethod
    def fit(cls, settings: Calibration, before: list[Cues], after: list[Cues], unknown: list[Cues]) -> "Familiarity":
        """`unknown` are of examples whose class was held out, perhaps none."""
        stages = before, after or before
        values = [torch.cat([cues.values for cues in stage]) for stage in stages]
        known = values[0]
        gain = 1 / (known.std(0, correction=0) + LEAST_SPREAD)
        weights = known.new_tensor(settings.cue_weights)
        if unknown:
            strange = torch.cat([cues.values for cues in unknown])
            gaps = known[torch.randint(len(known), (PAIRS,))] - strange[torch.randint(len(strange), (PAIRS,))]
            weights = _separating(gaps * gain, weights, settings.cue_evidence)
        weights = gain[:, None] * torch.stack([weights, weights.new_tensor([1, 1, 0, 0, 0])], 1)
        weights = weights / ((known @ weights).std(0, correction=0) + LEAST_SPREAD)
        offset = known.new_tensor([0.0, settings.density_margin]) - known.mean(0) @ weights
        quantiles = torch.stack([_quantiles((each @ weights + offset).amin(1)) for each in values])
        epistemic = torch.stack([torch.stack([cues.epistemic for cues in stage]).mean() for stage in stages])
        return cls(weights, offset, quantiles, epistemic, known.new_zeros(()), known.new_tensor(DF))

    def __call__(self, terms: ClassTerms, x: Inputs) -> Tensor:
        cues = Cues.of(terms, x, self.df)
        score = (cues.values @ self.weights + self.offset).amin(1, keepdim=True)
        before, after = self.epistemic
        progress = ((before - cues.epistemic) / (before - after).clamp(min=1e-3)).clamp(0, 1)
        quantiles = self.quantiles[0] + progress * (self.quantiles[1] - self.quantiles[0])
        low, high = quantiles[:-1], quantiles[1:]
        below = ((score - low) / (high - low + 1e-9)).clamp(0, 1).sum(1)
        tail = TAIL / (1 + (low[0] - score[:, 0]).relu())
        return (self.least + (1 - self.least) * (below + tail) / (len(low) + TAIL)).float().clamp(max=1)


def _quantiles(scores: Tensor) -> Tensor:
    """The lowest of n examples has 1 / (n + 1) of all others below it, and not none, so the ends reach further."""
    reach = 1 + REACH / len(scores) ** 0.5
    ends = torch.stack([scores.min() - reach, scores.max() + 1])
    return torch.cat([scores, ends]).quantile(torch.linspace(0, 1, QUANTILES + 1).to(scores))


def _separating(gaps: Tensor, usual: Tensor, evidence: float) -> Tensor:
    """Weights of 0 or more, near `usual`, under which most `gaps` `[pairs, cues]` are positive: a smoothed AUC."""
    from scipy.optimize import minimize  # slow to import, and a prediction needs none of it

    def loss(values: object) -> tuple[float, object]:
        weights = gaps.new_tensor(values).requires_grad_()
        with torch.enable_grad():
            wrong = torch.sigmoid(-STEEPNESS * gaps @ weights / (weights.sum() + 1e-6)).mean()
            total = evidence * (wrong + LEAST_WRONG).log() + (weights - usual).square().sum()
            return float(total.detach()), torch.autograd.grad(total, weights)[0].cpu().numpy()

    return gaps.new_tensor(minimize(loss, usual.cpu().numpy(), jac=True, bounds=[(0, None)] * len(usual)).x)
