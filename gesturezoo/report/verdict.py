"""What an evaluation means, in plain words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gesturezoo.data.recordings import Recordings, listed, without_copied_subjects
from gesturezoo.evaluation import intervals, leakage
from gesturezoo.evaluation.intervals import Interval
from gesturezoo.evaluation.scores import Evaluation, Trial, rejection, table
from gesturezoo.inference.calibration.familiarity import UNFAMILIAR
from gesturezoo.report import mistakes

FEW = 5  # people, below which the interval leans on its prior
FEW_TAKES = 8  # of a class, below which its test has one sequence or none
NOT_CONVERGED = "Inference has not converged, so these scores are of an unfinished fit, and not of the model."


def _people(count: int) -> str:
    return "one person" if count == 1 else f"{count} people"


def _between(spread: Interval) -> tuple[float, float]:
    """The ends of an interval, rounded outwards to hundredths."""
    return math.floor(spread.low * 100) / 100, math.ceil(spread.high * 100) / 100


def _percent(share: float) -> str:
    """A share as a percentage, which is never rounded up to 100%."""
    return f"{min(share, 0.99) if share < 1 else share:.0%}"


@dataclass(frozen=True)
class Verdict:
    """The headline that a run prints, and the sentences that open its report."""

    evaluation: Evaluation
    recordings: Recordings

    @property
    def new(self) -> bool:
        """Whether the people tested were new to the model."""
        return self.evaluation.headline[0].per_class is not None

    @property
    def people(self) -> int:
        return len({trial.subject for trial in self.evaluation.headline})

    def by_person(self, trials: list[Trial]) -> pd.DataFrame:
        """Each person's scores and effective number of tests. Repeats reuse the recordings, and so add none."""
        index, counts = pd.Index(self.recordings.ids()), []
        for trial in trials:
            tested = self.recordings.take(index.get_indexer(trial.ids))
            sizes = pd.Series(intervals.effective_counts(tested)).groupby(tested.labels).sum().clip(lower=1)
            counts.append({"accuracy_tests": sizes.sum(), "f1_tests": len(sizes) ** 2 / (1 / sizes).sum()})
        scores = table(trials, self.evaluation.split).join(pd.DataFrame(counts))
        return scores.groupby("subject")[["accuracy", "f1", "nll", "labels", *counts[0]]].mean()

    def spread(self, score: str) -> Interval:
        """The 95% interval of the headline's `score`, which is accuracy or f1."""
        people, figure = self.by_person(self.evaluation.headline), self.evaluation.metrics[score]
        errors, tests = 1 - people[score].to_numpy(), people[f"{score}_tests"].to_numpy()
        if not self.new and self.people == 1:
            return Interval(*intervals.over_tests(figure, tests[0]), math.nan)
        if errors.any():  # known subjects are scored together, which is not quite the mean of their scores
            errors = np.minimum(errors * (1 - figure) / errors.mean(), 1)
        low, high, low_quantile = intervals.over_people(1 - errors, tests)
        return Interval(min(low, figure), max(high, figure), low_quantile)

    def headline(self) -> str:
        metrics = self.evaluation.metrics
        low, high = _between(self.spread("f1"))
        whom = _people(self.people) + ", for that person alone" * (not self.new and self.people == 1)
        scores = f"F1 {metrics['f1']:.3f} (95% interval {low:.2f} to {high:.2f}, from {whom}), NLL {metrics['nll']:.3f}"
        text = f"{scores}. {self.evaluation.description}"
        return text if self.evaluation.converged else f"{NOT_CONVERGED} {text}"

    def sentences(self) -> list[str]:
        if not self.evaluation.converged:
            return [NOT_CONVERGED, "The log says which setting to raise.", *leakage.cautions(self.recordings)]
        spread = self.spread("accuracy")
        opening = [self._expectation(spread), self._sureness(spread), self._labels()]
        cautions = leakage.cautions(self.recordings)
        return [*opening, *cautions, *self._generative(), *self._weakness(), *self.what_to_record()]

    def what_to_record(self) -> Iterator[str]:
        """For someone who has recorded only themselves, the most useful first."""
        if self.new or self.people > 1:
            return
        takes, steps = pd.Series(self.recordings.labels).value_counts(), []
        tested = mistakes.tests(self.evaluation, self.recordings)
        if wanted := sorted({*takes.index[takes < FEW_TAKES], *tested.loc[tested["wrong"], "truth"]}):
            steps.append(f"more takes of {listed(wanted)}, which were missed or have fewer than {FEW_TAKES}")
        steps.append("every gesture a few times on another day, with the device put on anew")
        steps.append("a second person, since nothing here shows how it does for anyone else")
        yield f"Record next: {'; then '.join(steps)}."

    def _expectation(self, spread: Interval) -> str:
        right = f"about {_percent(self.evaluation.metrics['accuracy'])} of their gestures"
        labels = np.mean([trial.labels for trial in self.evaluation.headline])
        if self.new:
            who = f"a new person who labels {labels:.0f} suggested recordings" if labels else "a new person"
        else:
            who = "the person in the training set" if self.people == 1 else "someone in the training set"
        text = f"For {who}, expect {right} to be recognised."
        if not math.isnan(spread.low_quantile):
            text += f" One in ten may get less than {_percent(spread.low_quantile)}."
        if self.evaluation.split == "random" and labels:
            text += " The random split flatters this: its tests were recorded between the labelled recordings."
        return text

    def _sureness(self, spread: Interval) -> str:
        interval = "between {:.0%} and {:.0%} (a 95% interval)".format(*_between(spread))
        if not self.new and self.people == 1:
            return f"For more of this person's recordings, made as these were, the true figure lies {interval}."
        text = f"That rests on {_people(self.people)}: the average of people like them lies {interval}."
        if self.people < FEW:
            text += " So few cannot show how much people differ, so this assumes that they differ as is usual."
        counted = without_copied_subjects(self.recordings)
        if self.people < (everyone := len(set(counted.subjects))) and self.new:
            return f"{text} To be surer, test all {everyone} with protocol.fold=all."
        return text + " To be surer, record more people." * (self.people < FEW)

    def _labels(self) -> str:
        if not self.new:
            how = "add protocol=new_subjects" if self.people > 1 else "record a second person"
            return f"This says nothing of a new person, or of what their labels buy. To learn that, {how}."
        if not self.evaluation.classifier.adapts_:
            return "This model does not adapt to a person, so their labels buy nothing."
        after, before = self.by_person(self.evaluation.headline), self._under("none")
        if not after["labels"].any():
            return "What a person's labels buy was not tested."
        if (before == 1).all() and (after["accuracy"] == 1).all():
            return "No mistake was made without labels either, so this test cannot show what they buy."
        return f"Without labels it is {_percent(before.mean())}. Labels {_effect(after['accuracy'] - before)}."

    def _generative(self) -> Iterator[str]:
        if any(trial.setting == "unlabelled" for trial in self.evaluation.trials):
            after = self._under("unlabelled")
            effect = _effect(after - self._under("none"))
            yield f"From unlabelled recordings alone it is {_percent(after.mean())}. They {effect}."
        if self.evaluation.headline[0].familiarity is not None:
            found = rejection(self.evaluation.headline)
            caught = f", and catches {found['mistakes_rejected']} of {found['mistakes']} mistakes"
            yield (
                f"Ignoring what has a familiarity below {UNFAMILIAR} loses {found['share_rejected']:.0%} of real "
                f"gestures{caught * bool(found['mistakes'])}."
            )

    def _under(self, setting: str) -> pd.Series:
        """Each person's accuracy in the trials of one setting."""
        return self.by_person([trial for trial in self.evaluation.trials if trial.setting == setting])["accuracy"]

    def _weakness(self) -> Iterator[str]:
        tested = mistakes.tests(self.evaluation, self.recordings)
        if tested["wrong"].any():
            pair = mistakes.confused(tested).iloc[0]
            whose = f", from {_people(pair['people'])}" * (self.people > 1)
            yield (
                f"The commonest mistake is {pair['class']} taken for {pair['taken for']}: {pair['times']} of "
                f"{tested['wrong'].sum()} in all{whose}."
            )


def _effect(gains: pd.Series) -> str:
    """How a change of each person's accuracy came out, and whether that could be luck."""
    points, each = 100 * gains.mean(), gains.to_numpy()
    if abs(points) < 0.05:
        return "made no difference on average"
    sure = intervals.significantly_positive(each * np.sign(points))
    counts = f", helping {(each > 0).sum()} and harming {(each < 0).sum()} of the {len(each)} people" * (len(each) > 1)
    luck = "which is unlikely to be luck" if sure else "which may be luck"
    return f"{'added' if points > 0 else 'cost'} {abs(points):.1f} points{counts}, {luck}"
