"""What timestamps give: sampling rates, pauses, the order of recording, and interpolation in time."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from gesturezoo.data import events, rates
from gesturezoo.data.recordings import Recordings, natural
from gesturezoo.data.windows import cut

PAUSE = 5  # a step longer than this many median steps
SENSORS = (0.95, 100_000)  # the rates that sensors have
_STEADY = 0.9  # the share of steps near the median one, from which the others are dropped frames
_OTHER_DEVICE = 1.2  # a steady recording whose rate is this far from the usual one was not merely jittered


class Timed(NamedTuple):
    """Recordings, and the times of their frames end to end: NaN where unknown, and None if the format has none."""

    recordings: Recordings
    time: np.ndarray | None = None  # in any unit
    seconds: np.ndarray | None = None
    column: str = ""  # that the seconds come from


class RateEstimate(NamedTuple):
    """The sampling rates and pauses that the timestamps show."""

    usual: float | None  # the median rate
    rates: np.ndarray  # [recordings]: NaN where unknown
    steady: np.ndarray  # [recordings]: whether enough steps are near the median one to trust that rate on its own
    pauses: np.ndarray  # the frames, counted end to end, that follow a pause
    notes: tuple[str, ...] = ()


def estimate_rates(timed: Timed, rate: float | None) -> RateEstimate:
    """Estimate each recording's sampling rate and find its pauses. A given `rate` overrides what the times say.

    A rate is steps over time, from the first tick of the clock to its last and leaving out pauses, so a clock that is
    coarser than the frames does no harm.
    """
    count, rate = len(timed.recordings), rate or timed.recordings.rate
    given = RateEstimate(rate, np.full(count, rate or np.nan), np.zeros(count, dtype=bool), np.zeros(0, dtype=np.int64))
    if timed.time is None or timed.seconds is None:
        return given
    lengths = np.array([len(x) for x in timed.recordings.sequences])
    starts = np.cumsum(lengths) - lengths
    unknown = np.isnan(timed.seconds)
    steps = np.diff(np.where(unknown, timed.time, timed.seconds) if unknown.any() else timed.seconds, prepend=np.nan)
    steps[starts] = np.nan
    if not (ticks := steps > 0).any():
        return given

    def total(values: np.ndarray) -> np.ndarray:
        """The sum over each recording's frames."""
        return np.add.reduceat(values, starts, dtype=np.float64 if values.dtype.kind == "f" else np.int64)

    def median(chosen: np.ndarray) -> np.ndarray:
        """Each recording's median step, among the chosen ones."""
        owners = np.repeat(np.arange(count), lengths)
        return pd.Series(np.where(chosen, steps, np.nan)).groupby(owners).median().to_numpy()

    usual, packets = median(ticks), np.zeros(count, dtype=bool)
    long = steps > np.repeat(PAUSE * usual, lengths)
    if long.any():
        between = median(long)
        packets = _in_packets(lengths, usual, total(long), between)
        long = steps > np.repeat(PAUSE * np.where(packets, between, usual), lengths)
    if rate is not None:
        return given._replace(pauses=np.flatnonzero(long))

    typical = np.repeat(usual, lengths)
    near = np.abs(steps - typical) < 0.5 * typical
    counted = near
    steady = ~packets & (total(near) >= _STEADY * (lengths - 1 - total(long)))
    if not steady.all():
        passed: np.ndarray = np.cumsum(ticks) - ticks
        passed -= np.repeat(passed[starts], lengths)
        within = (passed > 0) & (passed < np.repeat(total(ticks), lengths)) & ~long & (steps >= 0)
        counted = np.where(np.repeat(steady, lengths), near, within)
    found = total(counted) / np.maximum(total(np.where(counted, steps, 0)), 1e-30)
    plausible = (found >= SENSORS[0]) & (found <= SENSORS[1]) & (lengths > 2) & (20 * total(steps < 0) < lengths)
    found = np.array([float(f"{each:.4g}") for each in np.where(plausible & ~unknown[starts], found, np.nan)])
    known = ~np.isnan(found)
    if 2 * lengths[known].sum() < lengths.sum():
        return given._replace(pauses=np.flatnonzero(long))
    middle = float(np.quantile(found[known], 0.5, method="lower"))
    note = f"took the rate, {middle:g} frames a second, from column {timed.column}; data.rate overrides it"
    return RateEstimate(middle, found, steady & (lengths > 10), np.flatnonzero(long), (note,))


def _in_packets(lengths: np.ndarray, usual: np.ndarray, count: np.ndarray, between: np.ndarray) -> np.ndarray:
    """Whether each recording's `count` long steps, of median `between`, part packets of frames and are no pauses."""
    frequent = 6 * count > lengths  # more often than anyone pauses
    brief = (50 * count > lengths) & (usual <= 0.002) & (between < 0.25)  # as Bluetooth delivers them
    at_once = (between < 1) & (between * count > 10 * usual * lengths) & (usual < 0.001)  # a packet takes no time
    return (count >= 10) & (frequent | brief | at_once)


def _resampling_plan(
    estimate: RateEstimate, target: float | None, singly: bool
) -> tuple[float | None, list[float | None], tuple[str, ...]]:
    """The rate of the result, the rate to resample each recording from, and notes.

    A recording is taken to have the median rate unless its own is clearly another device's, or `singly` is set.
    """
    if estimate.usual is None:
        return None, [None] * len(estimate.rates), ()
    other = estimate.steady & (np.abs(np.log(estimate.rates / estimate.usual)) > np.log(_OTHER_DEVICE))
    sources = np.where(other | (singly & ~np.isnan(estimate.rates)), estimate.rates, estimate.usual).tolist()
    moved = [source for source in sources if rates.factor(source, target or estimate.usual) != 1]
    if not moved:
        return estimate.usual, [None] * len(sources), estimate.notes
    spread = f"{min(moved):g}" + f"–{max(moved):g}" * (min(moved) < max(moved))
    note = f"resampled {len(moved)} recordings from {spread} to {target or estimate.usual:g} frames a second"
    return target or estimate.usual, sources, (*estimate.notes, note)


def resample_all(timed: Timed, rate: float | None, target: float | None) -> Recordings:
    """The recordings at the rate `target`, or else at their usual one. They keep the identifiers that they have."""
    recordings = timed.recordings
    result, sources, notes = _resampling_plan(estimate_rates(timed, rate), target, singly=False)
    resampled = recordings.at_rate(result, sources) if any(sources) else recordings
    return replace(resampled, rate=result, notes=recordings.notes + notes)


def resample_and_cut(timed: Timed, rate: float | None, target: float | None, window: int, stride: int) -> Recordings:
    """Windows of `window` frames at the rate `target`, which events label and pauses end.

    With a `target`, each recording is resampled from its own rate, so adding others changes none of its identifiers.
    """
    recordings, estimate = timed.recordings, estimate_rates(timed, rate)
    result, sources, notes = _resampling_plan(estimate, target, singly=target is not None)
    sequences, marks, pauses, offset = [], [], [], 0
    for row, x in enumerate(recordings.sequences):
        first, last = np.searchsorted(estimate.pauses, [offset, offset + len(x)])
        stretches = list(pairwise([0, *(estimate.pauses[first:last] - offset), len(x)]))
        parts = [rates.resample(x[start:stop], sources[row], result) for start, stop in stretches]
        sequences.append(parts[0] if len(parts) == 1 else np.concatenate(parts))
        pauses.append(np.cumsum([len(part) for part in parts[:-1]], dtype=np.int64))
        offset += len(x)
        if recordings.events is not None:
            scale = rates.factor(sources[row], result)
            nearest = [
                np.minimum(start + (np.arange(len(part)) / scale + 1e-6).astype(np.int64), stop - 1)
                for (start, stop), part in zip(stretches, parts, strict=True)
            ]
            marks.append(events.per_frame(recordings.events[row], len(x))[np.concatenate(nearest)])
    places = np.round(recordings.windows * [[1, rates.factor(source, result)] for source in sources]).astype(np.int64)
    whole = replace(recordings, sequences=sequences, rate=result, windows=places, notes=recordings.notes + notes)
    return cut(whole, window, stride, marks or None, pauses)


def interpolated(values: np.ndarray, time: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`[frames, channels]` at the `wanted` times; for each, the frame at or before it; and whether it was recorded.

    A time was recorded if it lies less than a step from a frame, or between two that no pause parts.
    """
    order = np.argsort(time, kind="stable")
    values, time = values[order], time[order]
    step = np.median(np.diff(np.unique(time))) if time[0] < time[-1] else np.inf
    after = np.searchsorted(time, wanted, side="right")
    before, after = (after - 1).clip(0), after.clip(0, len(time) - 1)
    near = np.minimum(np.abs(wanted - time[before]), np.abs(wanted - time[after])) < 0.99 * step
    recorded = near | ((before < after) & (time[after] - time[before] <= PAUSE * step))
    columns = [np.interp(wanted, time[k], x[k]) if (k := ~np.isnan(x)).any() else wanted * np.nan for x in values.T]
    return np.stack(columns, axis=1), order[before], recorded


def chronology(subjects: np.ndarray, sessions: np.ndarray, names: np.ndarray, spans: list[list[float]]) -> np.ndarray:
    """Rank each subject's sequences by time, where it runs on; or else by number, or else as they come."""

    def grouped(rows: list[int], keys: np.ndarray) -> list[list[int]]:
        groups = defaultdict(list)
        for row in rows:
            groups[keys[row]].append(row)
        return list(groups.values())

    def by_time(rows: list[int]) -> list[int]:
        rows = sorted(rows, key=spans.__getitem__)
        return rows if all(spans[before][1] < spans[after][0] for before, after in pairwise(rows)) else []

    def by_name(rows: list[int], texts: np.ndarray) -> list[int]:
        keys = {text: natural(text) for text in set(texts[rows])}
        numbered = len({tuple(key[0][::2]) for key in keys.values()}) == 1
        return sorted(rows, key=lambda row: keys[texts[row]]) if numbered else rows

    ranked = []
    for subject in grouped(list(range(len(spans))), subjects):
        if timed := by_time(subject):
            ranked += timed
            continue
        for session in grouped(by_name(subject, sessions), sessions):
            ranked += by_time(session) or by_name(session, names)
    return np.argsort(ranked)
