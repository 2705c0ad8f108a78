"""The operating point: a threshold, and what to expect of it, from training recordings that are held out in turn."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.ndimage import uniform_filter1d
from scipy.optimize import minimize
from scipy.special import logit

from gesturezoo.classifier.estimator import Classifier
from gesturezoo.errors import DataError, UsageError
from gesturezoo.spotting.annotated import AnnotatedRecording, minutes, spliced
from gesturezoo.spotting.matching import Outcome, match, scores
from gesturezoo.spotting.rule import Candidate, Rule, decide
from gesturezoo.spotting.scorer import Scorer, StreamScorer
from gesturezoo.spotting.training import ScorerTraining

log = logging.getLogger(__name__)

THRESHOLDS = np.r_[np.arange(-3, 6, 0.25), np.arange(6, 12, 0.5), 12:29:2]  # the last is above any score
SMOOTHED, AS_GOOD = 5, 0.005  # F1 is averaged over this many thresholds, and within this of the best counts as best
AS_GOOD_ALONE = 0.015  # the same for one subject, who scores higher on their own recordings than anyone else will
UNSEEN = 0.5  # false alarms added to those counted (Jeffreys's prior), so that none counted is not none promised


@dataclass(frozen=True)
class ScoredRecordings:
    """Recordings with their candidates, on which any rule can be tried at no cost."""

    recordings: list[AnnotatedRecording]
    candidates: list[list[Candidate]]
    rate: float

    def outcomes(self, rule: Rule) -> list[Outcome]:
        pairs = zip(self.recordings, self.candidates, strict=True)
        return [match(decide(rule, found, len(one.frames)), one, self.rate) for one, found in pairs]

    def curve(self, rule: Rule) -> pd.DataFrame:
        """The scores at each threshold."""
        rows = [scores(self.outcomes(rule._replace(threshold=level)), self.rate) for level in THRESHOLDS.tolist()]
        return pd.DataFrame(rows, index=THRESHOLDS)


def candidates(scorer: Scorer, recording: AnnotatedRecording) -> list[Candidate]:
    return StreamScorer(scorer, THRESHOLDS[0]).finish(recording.frames)


@dataclass(frozen=True)
class OperatingPoint:
    """What the held-out recordings showed at the chosen threshold."""

    false_alarms: float  # a minute
    found: float
    f1: float
    person: str | None  # the one subject for whom alone it holds, if stretches of time were held out
    minutes: float | None = None

    def __str__(self) -> str:
        whom = "a new person" if self.person is None else f"subject {self.person}"
        only = "" if self.person is None else " The rate holds for that person only: nobody else could be held out."
        return (
            f"Of {whom}, expect {self.false_alarms:.2g} false alarms a minute and {self.found:.0%} of gestures "
            f"found.{only}"
        )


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
    place = {name: index for index, name in enumerate(dict.fromkeys([*continuous, *(x.subject for x in recordings)]))}
    folds: list[list[AnnotatedRecording]] = [[] for _ in range(count)]
    turns: dict[str, int] = {}  # so that every fold gets some of each class
    for one in recordings:
        if one.subject != person:
            folds[place[one.subject] % count].append(one)
            continue
        kind = str(one.events[0][2]) if one.events else ""
        turns[kind] = turns.get(kind, len(turns)) + 1
        for index, part in enumerate([one] if one.is_cut else one.parts((np.arange(1, count) / count).tolist())):
            folds[(index + turns[kind]) % count] += [part] * bool(len(part.frames))
    return folds, person


def held_out(
    training: ScorerTraining, classifier: Classifier, folds: list[list[AnnotatedRecording]]
) -> ScoredRecordings:
    scored, rng = ScoredRecordings([], [], training.grid.rate), np.random.default_rng(training.seed)
    for index, fold in enumerate(folds):
        rest = [one for other in folds if other is not fold for one in other]
        if fold and any(one.events for one in rest) and not all(one.is_cut for one in rest):
            log.info("Holding out part %d of %d, to choose the threshold", index + 1, len(folds))
            scorer = training.scorer(classifier, rest)
            for one in spliced(fold, training.grid.room, rng):
                scored.recordings.append(one)
                scored.candidates.append(candidates(scorer, one))
    if not any(one.events for one in scored.recordings):
        raise DataError("too few gestures are marked to hold any out: mark several, in the recordings of each subject")
    return scored


def choose(
    training: ScorerTraining, classifier: Classifier, recordings: Sequence[AnnotatedRecording]
) -> tuple[Rule, OperatingPoint]:
    wanted, grid = training.settings.false_alarms, training.grid
    folds, person = deal(recordings, training.settings.folds)
    _require_countable(wanted, minutes(spliced(recordings, grid.room, np.random.default_rng(0)), grid.rate))
    scored, rule = held_out(training, classifier, folds), Rule(THRESHOLDS[0], grid.wait, training.settings.overlap)
    _require_countable(wanted, length := minutes(scored.recordings, grid.rate))
    curve = scored.curve(rule)
    curve["false_alarms"] += UNSEEN / length
    level = threshold(curve, wanted, AS_GOOD if person is None else AS_GOOD_ALONE)
    slope, shift = calibration(scored.outcomes(rule._replace(threshold=level - 1)))
    operating_point = OperatingPoint(
        **curve.loc[level, ["false_alarms", "found", "f1"]].to_dict(), minutes=length, person=person
    )
    return rule._replace(threshold=level, slope=slope, shift=shift), operating_point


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


def calibration(outcomes: Sequence[Outcome]) -> tuple[float, float]:
    """The slope and shift of a logistic regression of being a hit on the score, with unit normal priors at 1 and 0."""
    judged = [(event.probability, 1) for one in outcomes for event, _ in one.hits]
    judged += [(event.probability, -1) for one in outcomes for event in one.false]
    probability, sign = np.array(judged).reshape(-1, 2).T
    score = logit(probability)

    def loss(line: np.ndarray) -> float:
        return np.logaddexp(0, -sign * (line[0] * score + line[1])).sum() + np.square(line - [1, 0]).sum() / 2

    slope, shift = minimize(loss, [1, 0], bounds=[(0.05, None), (None, None)]).x.tolist()
    return slope, shift
