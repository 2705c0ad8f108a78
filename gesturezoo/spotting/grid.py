"""A spotter's settings, and what they make of its recordings: which segments are candidates, and their context."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from gesturezoo.data.settings import Count, Fraction, NonNegative, Positive, Settings, Several, Whole
from gesturezoo.spotting.annotated import AnnotatedRecording

SPAN = (0.03, 0.97)  # the quantiles of the events' lengths that the candidates' lengths span
STEPS_AN_EVENT, FEWEST_STEPS_AN_EVENT = 20, 5  # within a median event: enough to place it, and enough not to miss it
STEP_SECONDS = (1 / 8, 1 / 4)  # the range of a step, unless events are too brief for it

Share = Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True)
class SpotterSettings(Settings):
    """`conf/spotter/two_stage.yaml` explains them."""

    group = "spotter"

    false_alarms: Positive | None
    folds: Several
    before: NonNegative
    reach: Positive
    after: NonNegative
    wait: NonNegative
    overlap: Share
    spacing: Annotated[Positive, Field(gt=1)]
    gate: Share
    proposal_weight: Share
    segments: Annotated[int, Field(ge=30)]
    jitter: Annotated[float, Field(ge=0, lt=0.5)]
    miss: Fraction
    width: Count
    steps: Annotated[int, Field(ge=20)]
    personal_steps: Whole
    learning_rate: Positive
    dropout: Share
    warp: Share
    gain: Share
    fold_share: Fraction = 0.4
    progress: bool = True


@dataclass(frozen=True)
class CandidateGrid:
    """In frames. Whenever a multiple of `step` has been seen, a candidate of each length ended `after` ago."""

    rate: float
    lengths: tuple[int, ...]
    step: int
    before: int  # seen by the classifier
    reach: int  # seen by the proposal network
    after: int
    wait: int

    @classmethod
    def of(cls, recordings: Sequence[AnnotatedRecording], rate: float, settings: SpotterSettings) -> "CandidateGrid":
        """Where a class is known mostly from cut gestures, nothing around a candidate is seen."""
        lengths: dict[str, list[int]] = {}
        cut: Counter[str] = Counter()
        for one in recordings:
            for start, stop, label in one.events:
                lengths.setdefault(str(label), []).append(stop - start)
                cut[str(label)] += one.is_cut
        every = np.concatenate(list(lengths.values()))
        ends = [*np.quantile(every, SPAN), *map(np.median, lengths.values())]  # a rare class keeps its own length
        count = 1 + int(np.ceil(np.log(max(ends) / min(ends)) / np.log(settings.spacing)))
        candidates = np.unique(np.geomspace(min(ends), max(ends), count).round().astype(int))
        usual = np.clip(np.median(every) / STEPS_AN_EVENT, *np.multiply(STEP_SECONDS, rate))
        step = max(round(min(usual, np.median(every) / FEWEST_STEPS_AN_EVENT)), 1)
        before, reach, after, wait = settings.before, settings.reach, settings.after, settings.wait
        if any(2 * cut[label] > len(own) for label, own in lengths.items()):
            before, reach, after, wait = 0, 0, 0, wait + after
        before, reach, after = (int(np.ceil(seconds * rate)) for seconds in (before, reach, after))
        wait = step * max(round(wait * rate / step), 1)
        return cls(rate, tuple(candidates.tolist()), step, before, reach, after, wait)

    @property
    def history(self) -> int:
        """The frames from which a step's candidates, and those of the step before, are scored."""
        return 1 + self.step + max(self.before, self.reach) + self.lengths[-1] + self.after

    @property
    def room(self) -> int:
        """The idle frames on each side of a cut gesture."""
        return max(self.lengths[len(self.lengths) // 2], self.after + self.wait + self.step)

    def segment(self, frames: np.ndarray, start: int, stop: int) -> np.ndarray:
        """What the classifier sees of a candidate. The first and last frames are held."""
        return frames.take(np.arange(start - self.before, stop + self.after), axis=0, mode="clip")
