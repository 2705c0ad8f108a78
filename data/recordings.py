"""The data set type."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gesturezoo.data import rates
from gesturezoo.data.errors import DataError
from gesturezoo.data.events import Events, scaled
from gesturezoo.data.identity import blocks, copies, extremes, identify

UNNAMED = "unnamed"  # the subject of recordings that name none

_TEXT = ("labels", "subjects", "sessions", "names")
_PER_SEQUENCE = (*_TEXT, "order", "windows", "keys", "files")
_MARKED = ("events", "ignore")
_FLOAT32_SPAN = 1e-4  # the least range, for its size, that float32 resolves into about a thousand steps
_FLOAT32_SIZE = 1e30  # well within its largest value


def _unset() -> np.ndarray:
    return np.empty(0)


@dataclass(frozen=True, eq=False, repr=False)
class Recordings:
    """Sequences in input order, and what is known of each. `order`, `windows` and `keys` are worked out if unset."""

    sequences: list[np.ndarray]  # each [frames, channels]
    labels: np.ndarray  # "" is unlabelled
    subjects: np.ndarray
    sessions: np.ndarray  # "" is unknown
    names: np.ndarray
    channels: tuple[str, ...]
    notes: tuple[str, ...] = ()  # what was filled or dropped
    order: np.ndarray = field(default_factory=_unset)  # [n]: lower was recorded earlier
    windows: np.ndarray = field(default_factory=_unset)  # [n, 2]: recording cut from (-1: none), and first frame in it
    keys: np.ndarray = field(default_factory=_unset)  # see ids()
    rate: float | None = None  # frames a second
    files: np.ndarray = field(default_factory=_unset)  # [n]: where each was read from; "" is unknown
    events: Events | None = None  # the gestures within continuous recordings
    ignore: Events | None = None  # stretches in which finding that label is neither right nor wrong

    def __post_init__(self) -> None:
        def put(name: str, value: Any) -> None:
            object.__setattr__(self, name, value)

        if not len(self.files):
            put("files", [""] * len(self))
        put("rate", rates.checked(self.rate))
        for name in (*_TEXT, "files"):
            put(name, np.array([str(value) for value in getattr(self, name)], dtype=object))
        put("channels", tuple(self.channels))
        put("notes", tuple(self.notes))
        if not len(self.order):
            put("order", np.arange(len(self)))
        if not len(self.windows):
            put("windows", np.tile([-1, 0], (len(self), 1)))
        for name in (*_PER_SEQUENCE, *self.marked()):
            count = len(getattr(self, name))
            if count != len(self) and (count or name != "keys"):
                raise DataError(f"there are {len(self)} sequences but {count} {name}")
        if not len(self.keys):
            columns = np.argsort([caseless(name) for name in self.channels], kind="stable")
            owners = list(zip(self.subjects, self.sessions, self.names, strict=True))
            put("keys", identify(self.sequences, columns, owners))

    def __len__(self) -> int:
        return len(self.sequences)

    def marked(self) -> dict[str, Events]:
        """Whichever of `events` and `ignore` are set."""
        return {name: getattr(self, name) for name in _MARKED if getattr(self, name) is not None}

    def ids(self) -> np.ndarray:
        """One identifier per sequence, made from its frames when it was first read and kept from then on."""
        return self.keys

    def take(self, rows: ArrayLike) -> "Recordings":
        """The sequences at these positions, or under this mask."""
        index = np.asarray(rows)
        index = np.flatnonzero(index) if index.dtype == bool else index.astype(np.int64)
        picked = {name: getattr(self, name)[index] for name in _PER_SEQUENCE}
        picked |= {name: [marks[row] for row in index] for name, marks in self.marked().items()}
        return replace(self, sequences=[self.sequences[row] for row in index], **picked)

    def noting(self, *notes: str) -> "Recordings":
        return replace(self, notes=(*self.notes, *notes))

    def at_rate(self, rate: float | None, sources: Sequence[float | None] = ()) -> "Recordings":
        """Resampled to `rate`, by the rules of `rates.factor`, from their own or from one of `sources` each.

        Identifiers stay as they are.
        """
        sources = sources or [self.rate] * len(self)
        if ((factor := np.array([rates.factor(source, rate) for source in sources])) == 1).all():
            return self
        sequences = [rates.resample(x, source, rate) for x, source in zip(self.sequences, sources, strict=True)]
        lengths = [len(x) for x in sequences]
        return replace(
            self,
            sequences=sequences,
            rate=rate,
            windows=np.round(self.windows * np.stack([np.ones(len(self)), factor], axis=1)).astype(np.int64),
            events=scaled(self.events, factor, lengths),
            ignore=scaled(self.ignore, factor, lengths),
            notes=(*self.notes, f"resampled from {sources[0]:.4g} to {rate:.4g} frames a second"),
        )

    def with_channels(self, names: Sequence[str]) -> "Recordings":
        """These channels, in this order. Names match whatever their case and surrounding spaces."""
        if tuple(names) == self.channels:
            return self
        position = {caseless(name): column for column, name in enumerate(self.channels)}
        if missing := [name for name in names if caseless(name) not in position]:
            raise DataError(f"the recordings lack the channels {listed(missing)}; they have {listed(self.channels)}")
        columns = [self.channels.index(name) if name in self.channels else position[caseless(name)] for name in names]
        extra = [name for column, name in enumerate(self.channels) if column not in columns]
        notes = (*self.notes, f"dropped channels that are not needed: {listed(extra)}") if extra else self.notes
        return replace(self, sequences=[x[:, columns] for x in self.sequences], channels=tuple(names), notes=notes)

    def compact(self) -> "Recordings":
        """In float32, unless that would blur a channel that varies little for its size, as a GPS position does."""
        low, high = np.concatenate([np.stack(extremes(*block)) for block in blocks(self.sequences)], axis=1)
        size = np.maximum(-low, high).max(0)
        span = np.median(high - low, axis=0)
        span = np.where(span > 0, span, high.max(0) - low.min(0))
        blurred = (span > 0) & (span < np.maximum(size * _FLOAT32_SPAN, 1 / _FLOAT32_SIZE))
        if blurred.any() or size.max() > _FLOAT32_SIZE:
            return self
        return replace(self, sequences=[x.astype(np.float32, order="C") for x in self.sequences])

    def summary(self) -> str:
        """What was read, and what was filled or dropped."""
        lengths = [len(x) for x in self.sequences] or [0]
        labels = [label for label in self.labels if label]
        unlabelled = len(self) - len(labels)
        subjects = sorted(set(self.subjects), key=natural)
        spread = f"{min(lengths)} to {max(lengths)} frames, median {np.median(lengths):g}"
        lines = [
            f"Read {_counted(len(self), 'sequence')}" + (f", {unlabelled} of them unlabelled" if unlabelled else ""),
            f"{_counted(len(subjects), 'subject')}: {listed(subjects)}",
            _counted(len(set(labels)), "class") + _tally(labels),
            f"{_counted(len(self.channels), 'channel')}: {listed(self.channels)}",
            f"lengths: {spread if min(lengths) < max(lengths) else f'{lengths[0]} frames'}",
        ]
        if self.rate is not None:
            lines.append(f"rate: {self.rate:.4g} frames a second")
        if self.events is not None:
            marked = [str(label) for own in self.events for *_, label in own]
            lines.append(_counted(len(marked), "event") + _tally(marked))
        return "\n  ".join([*lines, *self.notes, *self._shared_copies()])

    def _shared_copies(self) -> list[str]:
        """A note on the sequences that are exact copies of another subject's, if there are any."""
        pairs = Counter(zip(self.subjects, self.subjects[copies(self.sequences)], strict=True))
        each = listed(f"{count} of {own}'s are also {other}'s" for (own, other), count in pairs.items() if own != other)
        return [f"found exact copies under two names: {each}"] if each else []

    def digest(self) -> str:
        """A hash of everything that can change a result."""
        described = [self.channels, *(getattr(self, name).tolist() for name in (*_TEXT, "order", "windows"))]
        described += [[len(x) for x in self.sequences], self.rate, self.marked()]
        digest = hashlib.sha256(json.dumps(described, default=str).encode())
        for x in self.sequences:
            digest.update(np.ascontiguousarray(x, dtype="<f8").data)
        return digest.hexdigest()


def without_copied_subjects(recordings: Recordings) -> Recordings:
    """Leave out each subject who has only copies of others' sequences. Of two who are alike, the first stays."""
    twins, subjects = copies(recordings.sequences), recordings.subjects
    held = {subject: set(twins[subjects == subject]) for subject in dict.fromkeys(subjects)}
    owners = Counter(twin for own in held.values() for twin in own)
    kept = np.ones(len(recordings), dtype=bool)
    for subject in sorted(reversed(held), key=lambda subject: len(held[subject])):
        if all(owners[twin] > 1 for twin in held[subject]):
            owners.subtract(held[subject])
            kept &= subjects != subject
    return recordings if kept.all() else recordings.take(kept)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def _tally(labels: list[str]) -> str:
    """Each label with its count, after a colon; or nothing."""
    counts = Counter(labels)
    each = listed(f"{label} ({counts[label]})" for label in sorted(counts, key=natural))
    return f": {each}" if each else ""


def caseless(name: str) -> str:
    """The form in which column and channel names are compared."""
    return name.strip().casefold()


def natural(text: str) -> list[Any]:
    """A sort key that puts take2 before take10."""
    parts = re.split(r"([0-9]{1,30})", text)
    return [[int(part) if place % 2 else part.casefold() for place, part in enumerate(parts)], text]


def listed(names: Iterable[str], most: int = 12) -> str:
    """Names for a message, cut short if there are many."""
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
