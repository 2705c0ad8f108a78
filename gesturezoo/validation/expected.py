"""What a fitted model expects of its input, so that other input is brought into line or refused."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gesturezoo.data.errors import DataError
from gesturezoo.data.recordings import listed
from gesturezoo.validation.inputs import Sequences, sequences
from gesturezoo.validation.units import BEYOND, Profile, Units

# How many times longer than the longest training sequence one may be, before it is taken for an uncut recording.
WINDOWS, EQUAL, UNEQUAL = 2, 5, 10  # if training had windows, sequences of one length, or of many
# Input is refused for its units only beyond bounds that are 1 + PERSON_SPREAD / (training subjects)² times wider. On
# the public sets a stranger passes the plain bounds by up to 5 times after one or two subjects, and 1.5 after more.
PERSON_SPREAD = 20.0


@dataclass(frozen=True)
class Expected:
    n_channels: int
    channels: tuple[str, ...] | None
    rate: float | None
    longest: int | None  # frames in a training sequence; None where a model file does not say
    leeway: int  # on that length
    units: Units | None
    n_subjects: int  # whom the units were learned from
    personal_sizes: dict[str, list] = field(default_factory=dict)  # by subject: each channel's least and greatest
    has_points: bool = False

    @classmethod
    def of(cls, training: Sequences, windowed: bool, n_subjects: int) -> "Expected":
        lengths = {len(x) for x in training.arrays}
        leeway = WINDOWS if windowed else EQUAL if len(lengths) == 1 else UNEQUAL
        n_channels, units = training.arrays[0].shape[1], Units.of(training.arrays)
        known = n_channels, training.channels, training.rate, max(lengths), leeway, units, n_subjects
        return cls(*known, has_points=training.has_points)

    def read(self, X: Any, layout: str | None, rate: float | None) -> Sequences:
        """`X` with this model's channels."""
        return sequences(X, layout, rate, self.n_channels, self.channels, self.has_points)

    def with_examples(self, subject: str, given: Sequences) -> "Expected":
        """After personalizing: sizes like these are ordinary for this subject, whatever they were in training."""
        if not len(given):
            return self
        sizes = np.array([*Profile.of(given.arrays).size, *self.personal_sizes.get(subject, [])])
        own = [sizes.min(0).tolist(), sizes.max(0).tolist()]
        return replace(self, personal_sizes=self.personal_sizes | {subject: own})

    def without(self, subject: str) -> "Expected":
        return replace(self, personal_sizes={name: own for name, own in self.personal_sizes.items() if name != subject})

    def scales(self) -> tuple[np.ndarray, np.ndarray]:
        """Each channel's usual level and standard deviation, from which to invent input."""
        if self.units is None:
            return np.zeros(self.n_channels), np.ones(self.n_channels)
        return self.units.level, self.units.movement / 2  # a near-extreme of 24 frames is two deviations out

    def check_lengths(self, given: Sequences) -> None:
        for row, x in enumerate(given.arrays):
            if self.longest and len(x) > self.leeway * self.longest:
                known = "sequences of at most" if self.leeway == UNEQUAL else "windows of"
                raise DataError(
                    f"the model knows {known} {self.longest} frames, and sequence {row} has {len(x):,}. Cut it into "
                    f"windows (on the command line, add data.window={self.longest}), or use a Spotter"
                )

    def check_units(self, given: Sequences, subjects: Sequence[str | None]) -> None:
        """Refuse what is surely in other units. Subject by subject, since each may have had another device."""
        if self.units is None:
            return
        by_subject: dict[str | None, list] = {}
        for subject, x in zip(subjects, given.arrays, strict=True):
            by_subject.setdefault(subject, []).append(x)
        for subject, arrays in by_subject.items():
            found = self._factors(arrays, subject, margin=1 + PERSON_SPREAD / self.n_subjects**2)
            if found and (len(found) == self.n_channels or found.keys() - self.units.probabilities(arrays)):
                raise DataError(self._refusal(found, subject))

    def doubtful_units(self, given: Sequences, subjects: Sequence[str | None]) -> np.ndarray:
        """Whether each sequence may be in other units, surely or not."""
        return np.array([bool(self._factors([x], subject)) for x, subject in zip(given.arrays, subjects, strict=True)])

    def _factors(self, arrays: list[np.ndarray], subject: str | None, margin: float = 1.0) -> dict[int, float]:
        """`Units.factors`, without the channels whose size is like one that this subject has personalized with."""
        if self.units is None or self.has_points:  # whose size is taken out
            return {}
        found, usual = self.units.factors(arrays, margin), self.units.size
        if subject not in self.personal_sizes:
            return found
        low, high = np.array(self.personal_sizes[str(subject)]) * [[1 / BEYOND], [BEYOND]]
        return {c: factor for c, factor in found.items() if not low[c] <= factor * usual[c] <= high[c]}

    def _refusal(self, factors: dict[int, float], subject: str | None) -> str:
        name, *others = (self.channels[c] if self.channels else str(c) for c in sorted(factors))
        factor = factors[min(factors)]
        times, rounded = (float(f"{value:.2g}") for value in (max(factor, 1 / factor), factor))
        whose = f" of subject {subject}" if subject else ""
        also = f", and so are {listed(others)}" if others else ""
        return (
            f"channel {name}{whose} is about {times:g} times {'larger' if factor > 1 else 'smaller'} than in training "
            f"(a factor of {rounded:g}){also}. It seems to be in other units: convert it to those of the training "
            "recordings or, if it is right, fit again with such recordings"
        )
