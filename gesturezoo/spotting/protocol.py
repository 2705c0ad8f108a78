"""protocol=spotting: train without some people, then find their gestures, before and after personalizing."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from gesturezoo.data.recordings import Recordings, listed
from gesturezoo.data.settings import require_positive, require_whole
from gesturezoo.errors import DataError
from gesturezoo.evaluation.settings import chosen_folds, without
from gesturezoo.spotting import annotated
from gesturezoo.spotting.annotated import AnnotatedRecording, minutes
from gesturezoo.spotting.matching import Outcome, scores
from gesturezoo.spotting.operating import ScoredRecordings, candidates
from gesturezoo.spotting.spotter import Spotter
from gesturezoo.validation import inputs

log = logging.getLogger(__name__)

NEW, PERSONALIZED, SAME = "new person", "personalized", "same person"


class SubjectTest(NamedTuple):
    fold: int
    subject: str
    setting: str
    spotter: Spotter
    scored: ScoredRecordings

    def outcomes(self, threshold: float | None = None) -> list[Outcome]:
        rule = self.spotter.rule_
        return self.scored.outcomes(rule if threshold is None else rule._replace(threshold=threshold))


@dataclass(frozen=True)
class SpottingEvaluation:
    trials: list[SubjectTest]
    rate: float

    @property
    def settings(self) -> list[str]:
        return list(dict.fromkeys(trial.setting for trial in self.trials))

    def outcomes(self, setting: str, threshold: float | None = None) -> list[Outcome]:
        return [one for trial in self.trials if trial.setting == setting for one in trial.outcomes(threshold)]

    def _row(self, outcomes: Sequence[Outcome]) -> dict[str, float]:
        tested = [one.recording for one in outcomes]
        size = {"minutes": minutes(tested, self.rate), "events": sum(len(one.events) for one in tested)}
        return size | scores(outcomes, self.rate)

    def summary(self) -> pd.DataFrame:
        return pd.DataFrame({"setting": setting, **self._row(self.outcomes(setting))} for setting in self.settings)

    def by_subject(self) -> pd.DataFrame:
        rows = ((trial._asdict(), self._row(trial.outcomes())) for trial in self.trials)
        return pd.DataFrame({key: named[key] for key in ("fold", "subject", "setting")} | row for named, row in rows)

    @property
    def expected_false_alarms(self) -> float:
        return float(np.mean([trial.spotter.expected_false_alarms_ for trial in self.trials]))

    @property
    def metrics(self) -> dict[str, float]:
        """Of the last setting, as in protocol=new_subjects, and with `_no_labels` of the first."""
        first, last = (scores(self.outcomes(self.settings[index]), self.rate) for index in (0, -1))
        before = {f"{name}_no_labels": value for name, value in first.items()}
        return last | before | {"expected_false_alarms": self.expected_false_alarms}


@dataclass(frozen=True)
class Spotting:
    folds: Any
    fold: Any
    share: float

    def __post_init__(self) -> None:
        require_positive("protocol.share", self.share, below=1)
        if self.folds != "all":
            require_whole("protocol.folds", self.folds, 2)
            chosen_folds(self.fold, self.folds)

    def held_out(self, recordings: Recordings, seed: int) -> dict[int, list[str]]:
        """The subjects of each chosen fold, among those with continuous recordings. None if there is only one."""
        subjects = sorted({one.subject for one in _annotated(recordings) if not one.is_cut})
        folds = len(subjects) if self.folds == "all" else min(self.folds, len(subjects))
        shuffled = [subjects[i] for i in np.random.default_rng(seed).permutation(len(subjects))]
        return {fold: sorted(shuffled[fold::folds]) for fold in chosen_folds(self.fold, folds)} if folds > 1 else {}

    def run(self, spotter: Spotter, recordings: Recordings, seed: int) -> SpottingEvaluation:
        """With one subject, the last `share` of their recordings is the test, and the rest trains."""
        trials = []
        for fold, subjects in self.held_out(recordings, seed).items():
            log.info("Fold %d: training without %s", fold, listed(subjects))
            fitted = clone(spotter).fit(without(recordings, np.isin(recordings.subjects, subjects)))
            for subject in subjects:
                early, late = _divided(_annotated(recordings.take(recordings.subjects == subject)), self.share)
                for setting, own in self._settings(fitted, _joined(early, recordings), subject):
                    trials.append(SubjectTest(fold, subject, setting, own, _scored(own, late, seed)))
        if not trials:
            early, late = _divided(_annotated(recordings), 1 - self.share)
            fitted = clone(spotter).fit(_joined(early, recordings))
            trials.append(
                SubjectTest(0, str(fitted.operating_point_.person), SAME, fitted, _scored(fitted, late, seed))
            )
        if not any(one.events for trial in trials for one in trial.scored.recordings):
            raise DataError("the recordings that were held out have no events; choose another protocol.fold")
        return SpottingEvaluation(trials, trials[0].scored.rate)

    def validate(self, spotter: Spotter, recordings: Recordings, seed: int) -> dict[str, float]:
        """The metrics of the same protocol within what `run` never tests."""
        if tested := [subject for subjects in self.held_out(recordings, seed).values() for subject in subjects]:
            rest = without(recordings, np.isin(recordings.subjects, tested))
        else:
            rest = _joined(_divided(_annotated(recordings), 1 - self.share)[0], recordings)
        if not len(rest):
            raise DataError("a sweeper's objective needs subjects who are not tested; set protocol.fold to fewer folds")
        return replace(self, fold=0).run(spotter, rest, seed).metrics

    @staticmethod
    def _settings(fitted: Spotter, early: Recordings, subject: str) -> Iterator[tuple[str, Spotter]]:
        yield NEW, fitted
        if fitted.classifier_.adapts_:
            known = [[event for event in own if event[2] in fitted.classes_] for own in early.events or ()]
            yield PERSONALIZED, fitted.personalize(early, known, subject) if len(early) else fitted


def _annotated(recordings: Recordings) -> list[AnnotatedRecording]:
    return annotated.read(recordings, inputs.sequences(recordings), None, None, None)


def _divided(
    recordings: Sequence[AnnotatedRecording], share: float
) -> tuple[list[AnnotatedRecording], list[AnnotatedRecording]]:
    """The first `share` of each recording, and of each class's cut gestures; and the rest."""
    early, late, cut = [], [], dict[tuple[str, str], list[AnnotatedRecording]]()
    for one in recordings:
        if one.is_cut:
            cut.setdefault((one.subject, one.events[0][2]), []).append(one)
        else:
            first, rest = one.parts([share])
            early += [first] * bool(len(first.frames))
            late += [rest] * bool(len(rest.frames))
    for own in cut.values():
        early += own[: round(share * len(own))]
        late += own[round(share * len(own)) :]
    return early, late


def _joined(parts: Sequence[AnnotatedRecording], like: Recordings) -> Recordings:
    subjects, sessions = (np.array([getattr(one, name) for one in parts]) for name in ("subject", "session"))
    marks: dict[str, Any] = {"events": [one.events for one in parts], "ignore": [one.excused for one in parts]}
    frames, rows = [one.frames for one in parts], np.arange(len(parts))
    return Recordings(frames, np.full(len(parts), ""), subjects, sessions, rows, like.channels, rate=like.rate, **marks)


def _scored(spotter: Spotter, tests: Sequence[AnnotatedRecording], seed: int) -> ScoredRecordings:
    grid = spotter.scorer().grid
    tests = annotated.spliced(tests, grid.room, np.random.default_rng(seed))
    return ScoredRecordings(
        tests, [candidates(spotter.scorer(one.subject, one.session), one) for one in tests], grid.rate
    )
