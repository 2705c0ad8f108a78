"""Following a stream as its frames arrive."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gesturezoo.data import rates
from gesturezoo.data.recordings import caseless, listed
from gesturezoo.data.settings import Whole, require
from gesturezoo.errors import DataError, UsageError
from gesturezoo.spotting.rule import Event, NonMaxSuppression, Rule
from gesturezoo.spotting.scorer import Scorer, StreamScorer
from gesturezoo.validation import inputs, names

log = logging.getLogger(__name__)

BRIDGED = 0.2  # seconds of dropped frames over which the last frame is held
TIMED, JITTER = 30, 0.2  # frames by whose times the rate is judged, and how far off so few may seem
SAMPLED = 16  # windows by which units are judged
RECHECKED = 30.0  # seconds between looks at a stream's units


def check_units(scorer: Scorer, frames: np.ndarray) -> None:
    """Refuse frames in other units than those of training, going by windows like the classifier's own."""
    grid = scorer.grid
    length = grid.before + grid.lengths[len(grid.lengths) // 2] + grid.after
    starts = np.linspace(0, max(len(frames) - length, 0), np.clip(len(frames) // length, 1, SAMPLED)).astype(int)
    windows, units = [frames[start : start + length] for start in starts], scorer.classifier.expects_.units
    factors = list(units.factors(windows).values()) if units else []
    resting = len(windows) < SAMPLED and len(factors) == 1 and factors[0] < 1  # a channel may lie near 0 for a while
    if factors and not resting:
        expected = replace(scorer.classifier.expects_, has_points=False)  # the proposal network needs their units too
        subject = None if scorer.subject == names.NEW_PERSON else names.key(scorer.subject)
        expected.check_units(inputs.sequences(windows), [subject] * len(windows))


class Stretch:
    """An unbroken part of a stream, which begins at its frame `first`."""

    def __init__(self, scorer: Scorer, rule: Rule, rate: float | None, first: int) -> None:
        self.scorer, self.suppression = StreamScorer(scorer, rule.threshold), NonMaxSuppression(rule)
        self.resampler, self.first = rates.Resampler(rate, scorer.grid.rate), first

    def push(self, frames: np.ndarray, last: bool = False) -> list[Event]:
        scorer, resampler = self.scorer, self.resampler
        ready = resampler.push(frames, last)
        found = scorer.finish(ready) if last else scorer.push(ready)
        events = self.suppression.follow(found, float("inf") if last else scorer.seen)
        return [self._placed(event) for event in events]

    def _placed(self, event: Event) -> Event:
        """In the stream's own frames."""
        scale, seen = self.resampler.scale, self.resampler.seen
        start = min(round(event.start / scale), seen - 1)
        stop = min(max(round(event.stop / scale), start + 1), seen)
        decided = min(self.resampler.needed(event.decided), seen)
        return event._replace(start=self.first + start, stop=self.first + stop, decided=self.first + decided)


class Stream:
    """What `Spotter.stream` returns. Each method returns the events that it decides.

    Frames are counted from the stream's first, at its own rate, with the dropped ones included.
    """

    def __init__(self, scorer: Scorer, rule: Rule, rate: float | None) -> None:
        self.seen, self.rate = 0, rates.checked(rate) or scorer.grid.rate
        self._scorer, self._rule, self._expects = scorer, rule, scorer.classifier.expects_
        self._stretch = Stretch(scorer, rule, self.rate, 0)
        self._last, self._missing, self._closed = np.empty((0, self._expects.n_channels)), 0, False
        self._timed: list[pd.DataFrame] | None = [] if rate is None else None  # kept until they tell their rate
        self._unchecked: list[np.ndarray] = []
        self._checked, self._due = False, scorer.grid.history * self.rate / scorer.grid.rate

    def push(self, frames: Any) -> list[Event]:
        """Take `[frames, channels]`, or one frame. If any is refused, none is taken, and the stream can go on."""
        given, frames = frames, self._array(frames)
        if not len(frames):
            return []
        if isinstance(given, pd.DataFrame) and self._timed is not None:
            self._watch_rate(given)
        self._watch_units(frames)
        held = self._last.repeat(self._missing, 0)
        self.seen, self._last, self._missing = self.seen + len(frames), frames[-1:].copy(), 0
        return self._stretch.push(np.concatenate([held, frames]))

    def skip(self, frames: int) -> list[Event]:
        """Say that this many frames were dropped. A brief gap is bridged; no event spans a longer one."""
        require("the number of dropped frames", frames, Whole)
        self.seen, self._missing = self.seen + int(frames), self._missing + int(frames)
        return [] if len(self._last) and self._missing <= BRIDGED * self.rate else self.interrupt()

    def close(self) -> list[Event]:
        """End the stream, and decide on a gesture that was still waiting for more frames."""
        self._closed = True
        return self.interrupt()

    def interrupt(self) -> list[Event]:
        """Say that the next frame does not follow from the last."""
        events = self._stretch.push(self._last[:0], last=True)
        self._stretch = Stretch(self._scorer, self._rule, self.rate, self.seen)
        self._last, self._missing = self._last[:0], 0
        return [event._replace(decided=self.seen) for event in events]

    def _array(self, given: Any) -> np.ndarray:
        if self._closed:
            raise UsageError("the stream is closed; Spotter.stream() begins another")
        channels, count = self._expects.channels, self._expects.n_channels
        given = given.to_frame().T if isinstance(given, pd.Series) else given
        if isinstance(given, pd.DataFrame) and channels and any(isinstance(name, str) for name in given.columns):
            columns = {caseless(str(name)): name for name in given.columns} | {name: name for name in given.columns}
            if missing := [name for name in channels if name not in columns and caseless(name) not in columns]:
                raise DataError(f"frame {self.seen} lacks the channels {listed(missing)}")
            given = given[[columns[name if name in columns else caseless(name)] for name in channels]]
        try:
            frames = np.asarray(given, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise DataError(f"the frames from {self.seen} on are not an array of numbers: {error}") from error
        if self._expects.has_points:  # of which an absent one is NaN, and which may have an axis of their own
            is_split = frames.ndim > 1 and frames.shape[-2] * frames.shape[-1] == count
            frames = np.where(np.isnan(frames), 0, frames).reshape((-1, count) if is_split else frames.shape)
        if not frames.size or (frames.ndim == 1 and count in (1, len(frames))):
            frames = frames.reshape(-1, count)
        if frames.ndim != 2 or frames.shape[1] != count:
            raise DataError(
                f"the frames from {self.seen} on have shape {list(frames.shape)}, but the spotter was fitted on "
                f"{count} channels; push [frames, {count}]"
            )
        if not (finite := np.isfinite(frames)).all():
            row, column = np.argwhere(~finite)[0]
            raise DataError(
                f"frame {self.seen + row} has {'NaN' if np.isnan(frames[row, column]) else 'an infinite value'} in "
                f"channel {channels[column] if channels else column}. Nothing of this push was taken: push the good "
                "frames, and skip(n) in place of the n bad ones"
            )
        return frames

    def _watch_rate(self, given: pd.DataFrame) -> None:
        """A stream cannot wait to learn its rate, so data frames whose times show another are refused."""
        timed = [*(self._timed or ()), given.copy()]
        if sum(map(len, timed)) < TIMED:
            self._timed = timed
            return
        found = inputs.sequences(
            [pd.concat(timed)], channels=self._expects.channels, has_points=self._expects.has_points
        ).rate
        if found is not None and abs(found / self.rate - 1) > JITTER:
            raise DataError(
                f"these frames' times say {found:g} a second, and the spotter has {self.rate:g}; "
                f"begin with stream(rate={found:g})"
            )
        self._timed = None

    def _watch_units(self, frames: np.ndarray) -> None:
        """The first seconds are refused for other units. Later ones get a warning, since a long stream may be odd."""
        if len(frames) < self._due:
            self._unchecked.append(frames.copy())
            self._due -= len(frames)
            return
        recent = np.concatenate([*self._unchecked, frames])
        try:
            check_units(self._scorer, rates.resample(recent, self.rate, self._expects.rate))
        except DataError as error:
            if not self._checked:
                raise
            log.warning("Before frame %d, %s", self.seen + len(frames), error)
        self._unchecked, self._checked, self._due = [], True, RECHECKED * self.rate
