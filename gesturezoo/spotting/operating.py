"""Choosing a spotter's threshold by cross-validation, and stating what to expect of it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import stats
from scipy.ndimage import uniform_filter1d
from torch import Tensor
from torch.distributions import LogNormal, Normal

from gesturezoo.classifier.estimator import Classifier
from gesturezoo.data import folds
from gesturezoo.errors import DataError, UsageError
from gesturezoo.evaluation.intervals import TAIL, over_people, over_tests
from gesturezoo.inference.base import State
from gesturezoo.inference.optimize import fit_calibration
from gesturezoo.spotting.annotated import AnnotatedRecording, minutes, spliced
from gesturezoo.spotting.rule import Candidate, Outcome, Rule, decide, match, scores
from gesturezoo.spotting.scorer import Scorer, StreamScorer
from gesturezoo.spotting.training import ScorerTraining

log = logging.getLogger(__name__)

THRESHOLDS = np.r_[np.arange(-3, 6, 0.25), np.arange(6, 12, 0.5), 12:29:2]  # the last is above any score
SMOOTHED, AS_GOOD = 5, 0.005  # F1 is averaged over this many thresholds, and within this of the best counts as best
AS_GOOD_ALONE = 0.015  # the same for one subject, who scores higher on their own recordings than anyone else will
UNSEEN = 0.5  # false alarms added to those counted (Jeffreys's prior), so that none counted is not none expected
PLATT_MARGIN = 1.0  # below the threshold, from where events are calibrated on, so that enough of them are false
PLATT_PRIORS = {"slope": LogNormal(0.0, 0.5), "shift": Normal(0.0, 1.0)}  # about the score's own odds


class Scored(NamedTuple):
    """A recording with its candidates, on which any rule can be tried at no cost."""

    recording: AnnotatedRecording
    candidates: list[Candidate]
    rate: float

    @classmethod
    def by(cls, scorer: Scorer, recording: AnnotatedRecording) -> "Scored":
        return cls(recording, StreamScorer(scorer, THRESHOLDS[0]).finish(recording.frames), scorer.grid.rate)

    def outcome(self, rule: Rule) -> Outcome:
        return match(decide(rule, self.candidates, len(self.recording.frames)), self.recording, self.rate)


@dataclass(frozen=True)
class OperatingPoint:
    """What held-out recordings showed at a threshold, with 95% intervals. None is evidence that was not kept."""

    false_alarms: float  # a minute
    found: float  # the share of gestures
    f1: float
    person: str | None  # the one subject for whom alone it holds, if stretches of time were held out
    events: int | None = None
    minutes: float | None = None  # as recorded, without the padding of cut gestures
    found_low: float | None = None
    found_high: float | None = None
    false_alarms_low: float | None = None
    false_alarms_high: float | None = None

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], rate: float, person: str | None = None) -> "OperatingPoint":
        """People differ, so both intervals widen by how much: a beta-binomial's, and a quasi-Poisson one."""
        counts = [(len(one.hits), len(one.recording.events), len(one.false)) for one in outcomes]
        table = pd.DataFrame(counts).assign(minutes=[minutes([one.recording], rate) for one in outcomes])
        by_subject = table.groupby(np.array([one.recording.subject for one in outcomes])).sum()
        hits, events, alarms, length = by_subject.to_numpy().T
        found, tested = float(hits.sum() / events.sum()), events > 0
        if person is not None and tested.sum() == 1:
            low, high = over_tests(found, events.sum())
        else:
            low, high, _ = over_people(hits[tested] / events[tested], events[tested])
        false_alarms = float((alarms.sum() + UNSEEN) / length.sum())
        pearson = np.sum((alarms - false_alarms * length) ** 2 / (false_alarms * length))
        dispersion = max(pearson / max(len(alarms) - 1, 1), 1.0)
        posterior = stats.gamma(alarms.sum() / dispersion + UNSEEN, scale=dispersion / length.sum())
        intervals = (min(low, found), max(high, found), *posterior.ppf([TAIL, 1 - TAIL]).tolist())
        f1 = scores(outcomes, rate)["f1"]
        return cls(false_alarms, found, f1, person, int(events.sum()), float(length.sum()), *intervals)

    @property
    def evidence(self) -> str:
        if self.events is None:
            return "How much evidence stands behind this is unknown: fit again to see it."
        return (
            f"That rests on {self.events} held-out gestures and {self.minutes:.3g} recorded minutes; 95% intervals are "
            f"{self.found_low:.0%} to {self.found_high:.0%}, and {self.false_alarms_low:.2f} to "
            f"{self.false_alarms_high:.2f} a minute."
        )

    def __str__(self) -> str:
        whom = "a new person" if self.person is None else f"subject {self.person}"
        only = "" if self.person is None else " The rate holds for that person only: nobody else could be held out."
        expected = f"{self.found:.0%} of gestures found and {self.false_alarms:.2g} false alarms a minute"
        return f"Of {whom}, expect {expected}. {self.evidence}{only}"


def deal(recordings: Sequence[AnnotatedRecording], count: int) -> tuple[list[list[AnnotatedRecording]], str | None]:
    """Folds of whole subjects. If only one has more than cut gestures, they are named, and divided in time."""
    continuous = list(dict.fromkeys(one.subject for one in recordings if not one.is_cut))
    if not continuous:
        raise DataError(
            "every sequence is one cut gesture, so there is nothing to tell gestures from. Add recordings of people "
            "doing other things, with the label idle or no events"
        )
    person = continuous[0] if len(continuous) == 1 else None
    count = count if person else min(count, len(continuous))
    order = list(dict.fromkeys([*continuous, *(one.subject for one in recordings)]))  # so every fold has a stream
    subject = np.array([order.index(one.subject) for one in recordings])
    first_label = folds.codes(np.array([str(one.events[0][2]) if one.events else "" for one in recordings]))
    stratified = first_label + folds.places(folds.codes(subject, first_label))
    dealt: list[list[AnnotatedRecording]] = [[] for _ in range(count)]
    for one, fold, turn in zip(recordings, folds.deal(subject, count), stratified, strict=True):
        parts = one.parts(np.arange(1, count) / count) if one.subject == person and not one.is_cut else [one]
        for index, part in enumerate(parts, turn if one.subject == person else fold):
            dealt[index % count] += [part] if len(part.frames) else []
    return dealt, person


def held_out(training: ScorerTraining, classifier: Classifier, dealt: list[list[AnnotatedRecording]]) -> list[Scored]:
    """Each fold's recordings, as a scorer that was trained on the others scores them."""
    scored, rng = [], np.random.default_rng(training.seed)
    for index, fold in enumerate(dealt):
        rest = [one for other in dealt if other is not fold for one in other]
        if fold and any(one.events for one in rest) and not all(one.is_cut for one in rest):
            log.info("Holding out part %d of %d, to choose the threshold", index + 1, len(dealt))
            scorer = training.for_folds().scorer(classifier, rest)
            training.begin("held-out recordings")
            scored += [Scored.by(scorer, one) for one in spliced(fold, training.grid.room, rng)]
    if not any(one.recording.events for one in scored):
        raise DataError("too few gestures are marked to hold any out: mark several, in the recordings of each subject")
    return scored


def choose(
    training: ScorerTraining, classifier: Classifier, recordings: Sequence[AnnotatedRecording]
) -> tuple[Rule, OperatingPoint]:
    settings, grid = training.settings, training.grid
    dealt, person = deal(recordings, settings.folds)
    _require_countable(settings.false_alarms, minutes(recordings, grid.rate))
    scored = held_out(training, classifier, dealt)
    length = minutes([one.recording for one in scored], grid.rate)
    _require_countable(settings.false_alarms, length)

    def outcomes(level: float) -> list[Outcome]:
        return [one.outcome(Rule(level, grid.wait, settings.overlap)) for one in scored]

    curve = pd.DataFrame([scores(outcomes(level), grid.rate) for level in THRESHOLDS.tolist()], index=THRESHOLDS)
    curve["false_alarms"] += UNSEEN / length
    level = threshold(curve, settings.false_alarms, AS_GOOD if person is None else AS_GOOD_ALONE)
    rule = Rule(level, grid.wait, settings.overlap, **platt_scaling(outcomes(level - PLATT_MARGIN)))
    return rule, OperatingPoint.of(outcomes(level), grid.rate, person)


def _require_countable(wanted: float | None, length: float) -> None:
    if wanted is not None and wanted < UNSEEN / length:
        raise UsageError(
            f"{length:.3g} minutes of recordings cannot show a rate as low as {wanted:g} false alarms a minute; that "
            f"takes {UNSEEN / wanted:.3g} minutes or more. Add idle recordings, or ask for a higher rate"
        )


def threshold(curve: pd.DataFrame, wanted: float | None, slack: float = AS_GOOD) -> float:
    """Of those with the best F1, the nearest to even odds. For a `wanted` rate, the one that finds most within it."""
    if wanted is None:
        f1 = uniform_filter1d(curve["f1"].to_numpy(), SMOOTHED, mode="nearest")
        return float(min(curve.index[f1 >= f1.max() - slack], key=abs))
    allowed = curve[curve["false_alarms"][::-1].cummax()[::-1] <= wanted]
    return float(allowed.loc[allowed["found"] == allowed["found"].max(), "false_alarms"].idxmin())


def platt_scaling(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """The slope and shift of a logistic regression of being a hit on the score."""
    signed = [(event.probability, 1) for one in outcomes for event, _ in one.hits]
    signed += [(event.probability, -1) for one in outcomes for event in one.false + one.in_padding]
    probability, sign = torch.tensor(signed, dtype=torch.float64).reshape(-1, 2).T

    def log_likelihood(line: State) -> Tensor:
        return torch.nn.functional.logsigmoid(sign * (line["slope"] * probability.logit() + line["shift"])).sum()

    return {name: float(value) for name, value in fit_calibration(PLATT_PRIORS, log_likelihood).values.items()}
