"""protocol=spotting: train without some people, then find their gestures, before and after personalizing."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from gesturezoo.data.recordings import Recordings, listed, without_copied_subjects
from gesturezoo.data.settings import Fraction
from gesturezoo.errors import DataError
from gesturezoo.evaluation.holdout import SubjectFolds, without
from gesturezoo.spotting import annotated
from gesturezoo.spotting.annotated import AnnotatedRecording, minutes
from gesturezoo.spotting.operating import Scored
from gesturezoo.spotting.rule import Outcome, scores
from gesturezoo.spotting.spotter import Spotter
from gesturezoo.validation import inputs

log = logging.getLogger(__name__)

NEW, PERSONALIZED, SAME = "new person", "personalized", "same person"


class SubjectTest(NamedTuple):
    fold: int
    subject: str
    setting: str
    spotter: Spotter
    scored: list[Scored]

    def outcomes(self, **changes: Any) -> list[Outcome]:
        """Under the spotter's rule, with these `changes`."""
        return [one.outcome(self.spotter.rule_._replace(**changes)) for one in self.scored]


@dataclass(frozen=True)
class SpottingEvaluation:
    trials: list[SubjectTest]
    rate: float

    @property
    def settings(self) -> list[str]:
        return list(dict.fromkeys(trial.setting for trial in self.trials))

    def outcomes(self, setting: str, **changes: Any) -> list[Outcome]:
        return [one for trial in self.trials if trial.setting == setting for one in trial.outcomes(**changes)]

    def _row(self, outcomes: Sequence[Outcome], **names: Any) -> dict[str, Any]:
        tested = [one.recording for one in outcomes]
        size = {"minutes": minutes(tested, self.rate), "events": sum(len(one.events) for one in tested)}
        return names | size | scores(outcomes, self.rate)

    def summary(self) -> pd.DataFrame:
        return pd.DataFrame(self._row(self.outcomes(setting), setting=setting) for setting in self.settings)

    def by_subject(self) -> pd.DataFrame:
        rows = (
            self._row(one.outcomes(), fold=one.fold, subject=one.subject, setting=one.setting) for one in self.trials
        )
        return pd.DataFrame(rows)

    @property
    def expected_false_alarms(self) -> float:
        return float(np.mean([trial.spotter.expected_false_alarms_ for trial in self.trials]))

    @property
    def metrics(self) -> dict[str, float]:
        """Of the last setting, as in protocol=new_subjects, and with `_no_labels` of the first."""
        first, last = (scores(self.outcomes(self.settings[index]), self.rate) for index in (0, -1))
        before = {f"{name}_no_labels": value for name, value in first.items()}
        converged = all(trial.spotter.classifier_.converged_ for trial in self.trials)
        return last | before | {"expected_false_alarms": self.expected_false_alarms, "converged": float(converged)}


@dataclass(frozen=True)
class Spotting(SubjectFolds):
    share: Fraction

    def held_out(self, recordings: Recordings, seed: int) -> dict[int, list[str]]:
        """Only subjects with continuous recordings are tested."""
        return self.deal((one.subject for one in _annotated(recordings) if not one.is_cut), seed)

    def run(self, spotter: Spotter, recordings: Recordings, seed: int) -> SpottingEvaluation:
        """With one subject, the last `share` of their recordings is the test, and the rest trains."""
        recordings = without_copied_subjects(recordings)
        trials = []
        for fold, subjects in self.held_out(recordings, seed).items():
            log.info("Fold %d: training without %s", fold, listed(subjects))
            fitted = clone(spotter).fit(without(recordings, np.isin(recordings.subjects, subjects)))
            for subject in subjects:
                early, late = _divided(recordings.take(recordings.subjects == subject), self.share)
                trials.append(SubjectTest(fold, subject, NEW, fitted, _scored(fitted, late, seed)))
                if fitted.classifier_.adapts_:
                    known = [[event for event in own if event[2] in fitted.classes_] for own in early.events or ()]
                    mine = fitted.personalize(early, known, subject) if len(early) else fitted
                    trials.append(SubjectTest(fold, subject, PERSONALIZED, mine, _scored(mine, late, seed)))
        if not trials:
            early, late = _divided(recordings, 1 - self.share)
            fitted = clone(spotter).fit(early)
            person = str(fitted.operating_point_.person)
            trials.append(SubjectTest(0, person, SAME, fitted, _scored(fitted, late, seed)))
        if not any(one.recording.events for trial in trials for one in trial.scored):
            raise DataError("the recordings that were held out have no events; choose another protocol.fold")
        return SpottingEvaluation(trials, fitted.scorer().grid.rate)

    def validate(self, spotter: Spotter, recordings: Recordings, seed: int) -> dict[str, float]:
        """The metrics of the same protocol within what `run` never tests."""
        recordings = without_copied_subjects(recordings)
        if tested := [subject for subjects in self.held_out(recordings, seed).values() for subject in subjects]:
            rest = without(recordings, np.isin(recordings.subjects, tested))
        else:
            rest = _divided(recordings, 1 - self.share)[0]
        if not len(rest):
            raise DataError("a sweeper's objective needs subjects who are not tested; set protocol.fold to fewer folds")
        return replace(self, fold=0).run(spotter, rest, seed).metrics


def _annotated(recordings: Recordings) -> list[AnnotatedRecording]:
    return annotated.read(recordings, inputs.sequences(recordings), None, None, None)


def _divided(recordings: Recordings, share: float) -> tuple[Recordings, list[AnnotatedRecording]]:
    """The first `share` of each recording, and of each class's cut gestures; and the rest."""
    early, late, cut = [], [], dict[tuple[str, str], list[AnnotatedRecording]]()
    for one in _annotated(recordings):
        if one.is_cut:
            cut.setdefault((one.subject, one.events[0][2]), []).append(one)
        else:
            first, rest = one.parts([share])
            early += [first] * bool(len(first.frames))
            late += [rest] * bool(len(rest.frames))
    for own in cut.values():
        early += own[: round(share * len(own))]
        late += own[round(share * len(own)) :]
    return _joined(early, recordings), late


def _joined(parts: Sequence[AnnotatedRecording], like: Recordings) -> Recordings:
    subjects, sessions = (np.array([getattr(one, name) for one in parts]) for name in ("subject", "session"))
    marks: dict[str, Any] = {"events": [one.events for one in parts], "ignore": [one.excused for one in parts]}
    frames, rows = [one.frames for one in parts], np.arange(len(parts))
    return Recordings(frames, np.full(len(parts), ""), subjects, sessions, rows, like.channels, rate=like.rate, **marks)


def _scored(spotter: Spotter, tests: Sequence[AnnotatedRecording], seed: int) -> list[Scored]:
    tests = annotated.spliced(tests, spotter.scorer().grid.room, np.random.default_rng(seed))
    return [Scored.by(spotter.scorer(one.subject, one.session), one) for one in tests]
