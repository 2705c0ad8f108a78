"""Following a stream of text, a frame to a line. A line that is unreadable is logged, and counts as a dropped frame."""

import csv
import logging
import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from gesturezoo.data import rates
from gesturezoo.data.readers.options import Options
from gesturezoo.data.readers.tables import times
from gesturezoo.data.readers.tables.columns import lay_out, synonym
from gesturezoo.data.readers.tables.numbers import number
from gesturezoo.data.recordings import caseless, listed
from gesturezoo.errors import DataError
from gesturezoo.spotting.rule import Event
from gesturezoo.spotting.spotter import Spotter
from gesturezoo.validation.expected import Expected

log = logging.getLogger(__name__)

PATIENCE = 50  # unreadable lines before the first frame, after which the input is refused
TIMED = 32  # frames, or a second's if that is more, whose times give the rate
OTHER_RATE = 1.15  # a rate that is measured so briefly must be this far from the model's to be believed
PAUSE_SECONDS, PAUSE_STEPS = 0.25, 2.5  # a step of the times that is longer than both has dropped frames
CONFIRMING = 3  # rows that must follow a jump of the times, for it to be no glitch


class StreamRow(NamedTuple):
    line: int
    frame: list[float] | None  # None if it is unreadable
    time: float = math.nan


class Reader:
    """A header that names the model's channels may come first. Without one, a line has just those, in their order."""

    def __init__(self, expects: Expected) -> None:
        self.expects, self.width, self.columns = expects, expects.n_channels, list(range(expects.n_channels))
        self.time: int | None = None
        self.time_name = ""
        self.dated: bool | None = None  # whether times are dates or clock times, once one has been read

    def rows(self, lines: Iterable[str]) -> Iterator[StreamRow]:
        begun, count = False, 0
        fault = ""  # the first of the present run of faults
        for place, line in enumerate(lines, 1):
            if not (cells := _cells(line)):
                continue
            try:
                row = self._row(place, cells)
            except DataError as error:
                if self._is_header(cells):
                    continue
                count += 1
                if not fault:
                    log.warning("Line %d %s; leaving it out, and any like it that follow", place, error)
                    fault = f"line {place} {error}"
                if not begun and count >= PATIENCE:
                    break
                if begun or any(map(_is_number, cells)):  # else it is a device's greeting
                    yield StreamRow(place, None)
            else:
                begun, fault = True, ""
                yield row
        if not begun:
            raise DataError(f"no frame could be read: {fault or 'the input is empty'}")
        if count:
            log.warning("Left out %d lines that could not be read", count)

    def _is_header(self, cells: list[str]) -> bool:
        """Whether a line names the channels. If so, later lines are read by its columns."""
        named, cells = self.expects.channels or (), _trimmed(cells, 0)
        if any(_is_number(cell) for cell in cells if cell not in named):
            return False
        if missing := [name for name in named if caseless(name) not in map(caseless, cells)]:
            if len(cells) == self.width and any(synonym(cell)[0] == "time" for cell in cells):
                raise DataError(f"the header lacks the channels {listed(missing)}; it has {listed(cells)}")
            return False
        layout = lay_out("the stream", cells, Options(needed=named))
        exact = {caseless(cell): place for place, cell in enumerate(cells)}
        exact |= {cell: place for place, cell in enumerate(cells)}
        columns = [exact[name if name in exact else caseless(name)] for name in named] or layout.channels
        if len(columns) != self.expects.n_channels or not any(math.isinf(number(cell, None)) for cell in cells):
            return False
        self.width, self.columns, self.time = len(cells), columns, layout.roles.get("time", [None])[0]
        self.time_name = "" if self.time is None else cells[self.time]
        return True

    def _row(self, place: int, cells: list[str]) -> StreamRow:
        names = self.expects.channels or [str(column) for column in range(self.expects.n_channels)]
        if len(cells := _trimmed(cells, self.width)) != self.width:
            raise DataError(f"has {len(cells)} values, not {self.width}, for the channels {listed(names)}")
        frame = [number(cells[column], None) for column in self.columns]
        if self.expects.has_points:  # of which an absent one is empty or NaN
            frame = [0.0 if math.isnan(value) else value for value in frame]
        for name, column, value in zip(names, self.columns, frame, strict=True):
            if not math.isfinite(value):
                raise DataError(f"has {cells[column][:40]!r}, which is no number, for the channel {name}")
        return StreamRow(place, frame, math.nan if self.time is None else self._time(cells[self.time]))

    def _time(self, cell: str) -> float:
        """A number as it is, or the seconds of a date or a clock time. A cell unlike the first one is NaN."""
        value = number(cell, None)
        if dated := math.isinf(value):
            value = times.clock(cell)
            if math.isnan(value) and pd.notna(stamp := pd.to_datetime(cell, errors="coerce")):
                value = stamp.timestamp()
        if self.dated is None and math.isfinite(value):
            self.dated = dated
        return value if dated == self.dated else math.nan


def _is_number(cell: str) -> bool:
    return math.isfinite(number(cell, None))


def _trimmed(cells: list[str], width: int) -> list[str]:
    """Drop the empty cells beyond `width`, which a separator at the end of the line leaves."""
    while len(cells) > width and not cells[-1]:
        cells = cells[:-1]
    return cells


def _cells(line: str) -> list[str]:
    line = line.strip(" \r\n\0").removeprefix("[").removesuffix("]")
    if line.count(";") == 1:
        line = line.removesuffix(";")
    if (delimiter := next((mark for mark in "\t;," if mark in line), None)) is None:
        return line.split()
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))]
    except csv.Error:
        return [line]


def _measure(first: list[StreamRow], name: str, rate: float, fixed: bool) -> tuple[float, float]:
    """The frames a second, and the usual step of the times, which is NaN if there are none."""
    values = np.array([row.time for row in first])
    steps = np.diff(values)
    near_glitch = np.convolve(np.append(steps < 0, False), np.ones(3))[1:-2] > 0  # a step back, or one beside it
    if not (steps := steps[(steps >= 0) & ~near_glitch]).any():
        return rate, math.nan
    unit = times.unit(name, values[np.isfinite(values)], bare=True, model_rate=rate)
    tick = np.median(steps[steps > 0])
    longest = max(PAUSE_STEPS * tick, PAUSE_SECONDS / unit if unit else PAUSE_SECONDS * rate * tick)
    step = float(steps[steps <= longest].mean())
    if unit is None:
        return rate, step
    if not fixed and abs(math.log(step * unit * rate)) > math.log(OTHER_RATE):
        log.info("The times give %.4g frames a second, so resampling to the model's %.4g", 1 / (step * unit), rate)
        rate = 1 / (step * unit)
    return rate, 1 / (rate * unit)


def _with_steps(rows: Iterator[StreamRow], step: float, longest: float) -> Iterator[tuple[StreamRow, float]]:
    """Each row, and the steps of the clock since the one before: NaN if either has no time.

    A jump of more than `longest` steps is a glitch if one of the next rows is back on the old clock. Only then are rows
    read ahead, so an ordinary frame is not delayed.
    """
    ahead, then, confirmed = deque[StreamRow](), math.nan, False
    while row := (ahead.popleft() if ahead else next(rows, None)):
        steps, time = (row.time - then) / step, row.time
        if abs(steps) > longest:
            ahead.extend(islice(rows, CONFIRMING - len(ahead)))
            if any(abs((later.time - then) / step - place) <= longest for place, later in enumerate(ahead, 2)):
                log.warning("Line %d has a time that does not fit those around it; ignoring that time", row.line)
                steps = time = math.nan
            elif not confirmed:  # the first time was the glitch
                steps = math.nan
        confirmed |= not math.isnan(steps)
        then = then + step if math.isnan(time) else time
        yield row, steps


def follow(
    lines: Iterable[str], spotter: Spotter, subject: str | None, rate: float | None
) -> Iterator[tuple[Event, float]]:
    """Each event as soon as it is decided, with the frames a second that it counts in."""
    reader, given = Reader(spotter.classifier_.expects_), rates.checked(rate, "data.rate")
    rows, rate = reader.rows(lines), given or spotter.scorer(subject).grid.rate
    first = list(islice(rows, 1))
    first += islice(rows, 0 if reader.time is None else max(TIMED, round(rate)))
    rate, step = _measure(first, "seconds" if reader.dated else reader.time_name, rate, fixed=given is not None)
    stream, longest = spotter.stream(subject, rate=rate), max(PAUSE_STEPS, PAUSE_SECONDS * rate)
    for row, steps in _with_steps(chain(first, rows), step, longest):
        events = []
        if steps > longest:
            log.warning("About %d frames were dropped before line %d; going on after them", round(steps) - 1, row.line)
            events += stream.skip(round(steps) - 1)
        elif steps < -longest:
            log.warning("The time goes back at line %d; going on as if after a gap", row.line)
            events += stream.interrupt()
        events += stream.skip(1) if row.frame is None else stream.push([row.frame])
        yield from ((event, rate) for event in events)
    yield from ((event, rate) for event in stream.close())
