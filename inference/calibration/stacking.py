"""`calibration=stacking`, the default model's decision rule.

A model that takes its features to be independent is too sure of an example's class. So the logit of class c is

    score_weight · t(scores | c) + component_weight · t(components | c) + margin_weight · novelty · margin(c)
    + path_weight · path(c) + vigour_weight · vigour(c) + offset(c)

where t is a block's log density with Student-t tails, and the margin is how far the ridge's own score for c lies below
its best. The next two terms are minus the log distance, under dynamic time warping, to the class's nearest template. A
class that is then `gap` below the best has the odds (1 + gap / odds_df) ^ −odds_df. The model's own probabilities of
the labels are left out, so all classes count as equally common.

Where x is one block, as without a projection, the logit is inverse_temperature · t(x | c).
"""

import logging
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.distributions import LogNormal
from torch.nn.functional import pad

from gesturezoo.data.settings import Positive
from gesturezoo.inference.base import State
from gesturezoo.inference.calibration.base import Columns, HeldOut, HeldOutLikelihood, Prior, Temperature
from gesturezoo.inference.optimize import fit_calibration
from gesturezoo.inference.terms import ClassTerms

log = logging.getLogger(__name__)

ONE_BLOCK, TWO_BLOCKS = ["inverse_temperature"], ["score_weight", "component_weight", "margin_weight"]
ALIGNED = ["path_weight", "vigour_weight"]
UNALIGNED = 1.7  # on the densities of unlabelled examples, which are not aligned, for the weight that templates take
# Deviations by which each prior lies higher after one or two people, whose habits the model and the ridge take for
# signal. The shift gives way as one over their number.
FEW_PEOPLE = {
    "score_weight": -2.4,
    "component_weight": -2.7,
    "margin_weight": -4.4,
    "path_weight": 1.25,
    "vigour_weight": 1.45,
}
FALLBACKS = [0.5**k for k in range(1, 7)]  # the factors on all the weights that are tried, while they gain
FEWEST_SCORED = 30  # examples that a fallback must gain as much as, so that one or two errors do not cause it


@dataclass(frozen=True)
class Stacking(Temperature):
    score_weight: Prior
    component_weight: Prior
    margin_weight: Prior
    path_weight: Prior
    vigour_weight: Prior
    odds_df: Prior
    df: Positive
    fallback_gain: Positive
    unlabelled_weight: Positive

    def fit(self, held_out: list[HeldOut], people: int) -> State:
        """The posterior mode. The priors suit classes that can be told apart, so a fallback temperature may follow."""
        first = held_out[0].terms
        aligned = len(first.size) == 2 and first.similarity is not None
        names = (TWO_BLOCKS if len(first.size) == 2 else ONE_BLOCK) + ALIGNED * aligned
        likelihood = HeldOutLikelihood(self, held_out, people)
        priors = self.priors([*names, "odds_df"])
        for name in FEW_PEOPLE if aligned else ():
            shift = FEW_PEOPLE[name] * 2 / max(people, 2)
            priors[name] = LogNormal(priors[name].loc + shift * priors[name].scale, priors[name].scale)
        mode = fit_calibration(priors, likelihood).values
        flatter = {factor: mode | {name: factor * mode[name] for name in names} for factor in FALLBACKS}
        factor, at_mode, gain = 1.0, likelihood(mode), 0.0
        for trial in FALLBACKS:
            if (gained := float(likelihood(flatter[trial]) - at_mode)) <= gain:
                break
            factor, gain = trial, gained
        if gain * likelihood.n <= self.fallback_gain * likelihood.size * max(likelihood.n, FEWEST_SCORED):
            return mode
        log.warning("Held-out recordings were hard to tell apart, so the odds are flattened %g times", 1 / factor)
        return flatter[factor]

    def columns(self, terms: ClassTerms) -> Columns:
        densities, variances = terms.student_t(self.df), terms.epistemic[None, None]
        if len(terms.size) == 1:
            return Columns(densities, variances)
        others = (terms.novelty * _margin(terms.scores, terms.score_means))[..., None]
        if terms.similarity is not None:
            others = torch.cat([others, terms.similarity.to(others)], -1)
        values = torch.cat([densities, others.expand(len(densities), -1, -1, -1)], -1)
        return Columns(values, pad(variances, (0, others.shape[-1])), terms.offsets)

    def logits(self, state: State, columns: Columns, normals: Tensor) -> Tensor:
        logits = columns.weighted(_weights(state)[: columns.values.shape[-1]], normals)
        gap, odds_df = logits.amax(-1, keepdim=True) - logits, state["odds_df"].to(logits)
        return -odds_df * (1 + gap / odds_df).log()

    def pseudo_logits(self, state: State, terms: ClassTerms) -> Tensor:
        """Without the margin, and with less of the components, which mislead more easily than the scores."""
        densities = terms.student_t(self.df)
        weights = _weights(state).to(densities)[: len(terms.size)]
        weights[1:] *= self.unlabelled_weight
        return densities @ weights * (UNALIGNED if ALIGNED[0] in state else 1)


def _weights(state: State) -> Tensor:
    return torch.stack([state[name] for name in (*ONE_BLOCK, *TWO_BLOCKS, *ALIGNED) if name in state])


def _margin(scores: Tensor, score_means: Tensor) -> Tensor:
    """`[examples, classes]`: each score less the highest, in units of a usual winning score. 0 for an added class."""
    own = torch.eye(*score_means.shape, dtype=scores.dtype, device=scores.device)  # [classes, scores]
    unit = ((score_means * own).sum() / scores.shape[1]).clamp(min=1)
    return (scores - scores.amax(1, keepdim=True)) @ own.T / unit
