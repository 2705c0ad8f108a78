"""`calibration=none` and `calibration=temperature`, and what every calibration provides."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, NamedTuple

import pyro.distributions as dist
import torch
from pydantic import Field
from torch import Tensor

from gesturezoo.data.folds import stratified_sample
from gesturezoo.data.seeding import numpy_generator
from gesturezoo.data.settings import Count, NonNegative, Positive, Settings, Several, Whole
from gesturezoo.inference.base import State
from gesturezoo.inference.optimize import fit_calibration
from gesturezoo.inference.terms import ClassTerms, jitter, log_mean_exp, with_mean

Prior = Annotated[list[Positive], Field(min_length=2, max_length=2)]  # a log-normal's median and log deviation

# The held-out predictions that the parameters are fitted to: so many probabilities, within this range of examples.
PROBABILITIES, SCORED = 48_000, (500, 4000)
PAIR_WORTH, TAKE_WORTH = 20, 0.05  # in examples: each pair of people shows how they differ, and a take only little
LEAST_PROBABILITY = 1e-5  # added to each label's in the fit, so that one wrong label cannot decide it


class HeldOut(NamedTuple):
    """Predictions of examples that the posterior had not seen, and their labels."""

    terms: ClassTerms
    y: Tensor


class Columns(NamedTuple):
    """The terms that a calibration weighs, one in each place of the last dimension."""

    values: Tensor  # [draws, examples, classes, terms], in nats
    variances: Tensor  # [1, examples or 1, classes, terms]: of those values, where the class means are uncertain
    offsets: Tensor | float = 0.0  # [classes]: added to their weighted sum

    def predictive(self) -> "Columns":
        """With the draws averaged out of each term."""
        return self._replace(values=log_mean_exp(self.values))

    def weighted(self, weights: Tensor, normals: Tensor) -> Tensor:
        """Their weighted sum `[draws, examples, classes]`."""
        variance = self.variances @ weights.to(self.variances).square()
        return self.values @ weights.to(self.values) + self.offsets + jitter(variance, normals.to(variance))


@dataclass(frozen=True)
class Calibration(Settings):
    """`calibration=none`: the posterior predictive as it is. These settings serve the familiarity too."""

    group = "calibration"

    folds: Several
    labels_each: Annotated[list[Count], Field(min_length=1)]
    cue_weights: Annotated[list[Positive], Field(min_length=5, max_length=5)]
    cue_evidence: Positive
    density_margin: Positive
    _: KW_ONLY  # what only stacking sets
    templates: Whole = 0
    lone_class_offset: NonNegative = 0.0
    outlier_power: NonNegative = 0.0
    label_noise: Annotated[float, Field(ge=0, lt=0.5)] = 0.0

    def fit(self, held_out: list[HeldOut], people: int) -> State:
        """The calibration parameters, from the predictions of that many `people`: 0 if nothing could be held out."""
        return {}

    def probs(self, state: State, terms: ClassTerms) -> Tensor:
        """`[draws, examples, classes]`, in the form of `Posterior.predict`."""
        return terms.posterior_predictive()

    def pseudo_logits(self, state: State, terms: ClassTerms) -> Tensor:
        """What stands for log p(x | class), where a scheme guesses the labels of unlabelled examples."""
        return terms.log_density()


@dataclass(frozen=True)
class Temperature(Calibration):
    """Temperature scaling: the posterior predictive to the power `inverse_temperature`, normalised."""

    inverse_temperature: Prior
    evidence: Positive

    def fit(self, held_out: list[HeldOut], people: int) -> State:
        likelihood = HeldOutLikelihood(self, held_out, people)
        return fit_calibration(self.priors(["inverse_temperature"]), likelihood).values

    def priors(self, names: list[str]) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in names}
        return {name: dist.LogNormal(math.log(median), spread) for name, (median, spread) in settings.items()}

    def columns(self, terms: ClassTerms) -> Columns:
        log_joint = terms.label + terms.log_density()
        return Columns(log_joint[..., None], terms.epistemic.sum(-1)[None, None, :, None])

    def logits(self, state: State, columns: Columns, normals: Tensor) -> Tensor:
        return columns.weighted(state["inverse_temperature"][None], normals)

    def probs(self, state: State, terms: ClassTerms) -> Tensor:
        """The calibrated posterior predictive. Posterior draws, if the terms have any, only say how it may vary."""
        columns = self.columns(terms)
        logits = self.logits(state, columns.predictive(), terms.normals)
        if len(columns.values) == 1:
            return logits.softmax(-1).float()
        return with_mean(logits.log_softmax(-1), self.logits(state, columns, terms.normals).log_softmax(-1))

    def pseudo_logits(self, state: State, terms: ClassTerms) -> Tensor:
        return state["inverse_temperature"] * terms.log_density()


class HeldOutLikelihood:
    """The log likelihood of held-out labels, as a function of the calibration parameters.

    Every class counts alike. The predictions are of a few people, and far from independent, so all together they
    count as at most `evidence` examples, and far fewer where there are only one or two people.
    """

    def __init__(self, calibration: Temperature, held_out: list[HeldOut], people: int) -> None:
        each = [calibration.columns(terms).predictive() for terms, _ in held_out]
        values = torch.cat([columns.values for columns in each], 1)
        variances = torch.cat([columns.variances.expand_as(columns.values) for columns in each], 1)
        y = torch.cat([labels for _, labels in held_out])
        most = min(max(PROBABILITIES // values.shape[2], SCORED[0]), SCORED[1])
        rows = stratified_sample(y.cpu().numpy(), most, numpy_generator())
        self.calibration, self.normals, self.y = calibration, held_out[0].terms.normals, y[rows]
        self.columns = Columns(values[:, rows].float(), variances[:, rows].float())
        self.n = n = len(rows) / 2 if people else 0  # most are scored twice: before and after some labels
        self.size = min(calibration.evidence, n, PAIR_WORTH * people * (people - 1) / 2 + TAKE_WORTH * n)
        weight = 1 / self.y.bincount()[self.y]
        self.weight = weight * self.size / weight.sum()

    def __call__(self, state: State) -> Tensor:
        probs = self.calibration.logits(state, self.columns, self.normals).softmax(-1).mean(0)
        return self.weight @ (probs.gather(1, self.y[:, None])[:, 0] + LEAST_PROBABILITY).log()
