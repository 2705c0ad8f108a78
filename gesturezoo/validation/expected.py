"""What a fitted model expects of its input, so that other input is brought into line or refused."""

from collections.abc import Sequence
from dataclasses import dataclass

from gesturezoo.data.errors import DataError
from gesturezoo.validation.inputs import Sequences
from gesturezoo.validation.units import Units

# How many times longer than the longest training sequence one may be, before it is taken for an uncut recording.
WINDOWS, EQUAL, UNEQUAL = 2, 5, 10


@dataclass(frozen=True)
class Expected:
    n_channels: int
    channels: tuple[str, ...] | None
    rate: float | None
    longest: int | None  # frames in a training sequence; None where a model file does not say
    leeway: int  # on that length
    units: Units | None

    @classmethod
    def of(cls, training: Sequences, windowed: bool) -> "Expected":
        lengths = {len(x) for x in training.arrays}
        leeway = WINDOWS if windowed else EQUAL if len(lengths) == 1 else UNEQUAL
        n_channels = training.arrays[0].shape[1]
        return cls(n_channels, training.channels, training.rate, max(lengths), leeway, Units.of(training.arrays))

    def check_lengths(self, given: Sequences) -> None:
        for row, x in enumerate(given.arrays):
            if self.longest and len(x) > self.leeway * self.longest:
                known = "sequences of at most" if self.leeway == UNEQUAL else "windows of"
                raise DataError(
                    f"the model knows {known} {self.longest} frames, and sequence {row} has {len(x):,}. Cut it into "
                    f"windows (on the command line, add data.window={self.longest}), or use a Spotter"
                )

    def check_units(self, given: Sequences, subjects: Sequence[str | None]) -> None:
        """Subject by subject, since each may have had another device."""
        by_subject: dict[str | None, list] = {}
        for subject, x in zip(subjects, given.arrays, strict=True):
            by_subject.setdefault(subject, []).append(x)
        for subject, arrays in by_subject.items():
            if self.units is not None:
                self.units.check(arrays, self.channels, f" of subject {subject}" if subject else "")
