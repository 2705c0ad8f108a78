"""Which columns of numbers are channels.

A clock that runs on from sequence to sequence, up or down, says when a gesture was made, and so which it was.
"""

import re

import numpy as np
import pandas as pd

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.tables.columns import Options, words
from gesturezoo.data.readers.tables.table import Table, arranged, follow
from gesturezoo.data.recordings import caseless, listed

_CLOCK = re.compile(r"time|stamp|clock|epoc|unix|elapsed|\bdate|\bframe|\btick")
_COUNTER = re.compile(
    r"(.*(index|idx|count|counter|packet|samples?|steps?|millis|micros|nanos|seconds|\bid|\bno|\bnr|number)"
    r"|t|ts|n|i|k|[mun]?s|secs?)( [mun]?s| secs?)?"
)
_AXIS = re.compile(r"(.* |.|acc|accel|gyro?|mag|pos)?[xyz]( .*|\d+)?|(c|ch|f|dim) ?\d+")
_STRETCHES = 24  # of a visit, more than its classes, so that a level for each class is no drift
_EVIDENCE = 30  # steps that it takes to judge a column by its values alone


def settled(tables: list[Table], options: Options, alone: bool = True) -> Table:
    """One arranged table, without empty columns and clocks. A sensor that is `alone` keeps some channel."""
    table = arranged(tables)
    judged = {name: x for name, x in table.channels.items() if not options.keeps(name) and not options.row_frames}
    empty = [
        name for name, x in judged.items() if np.isnan(x).all() and (caseless(name) not in table.faults or hinted(name))
    ]
    visits = table.rows["subject"][starts := table.edges()[:-1]] + "/" + table.rows["session"][starts]
    clocks = [
        name for name, x in judged.items() if name not in empty and _counts_time(name, x, table.rows["id"], visits)
    ]
    if alone and len(empty) == len(table.channels):
        raise DataError(f"{table.rows['file'][0]} has no column of numbers to use as a channel")
    clocks = [] if alone and len(clocks + empty) == len(table.channels) else clocks
    table.notes += [f"dropped empty columns: {listed(empty)}"] if empty else []
    if clocks:
        table.notes.append(f"dropped columns that count time or rows: {listed(clocks)}; data.channels keeps them")
        if "time" not in table.titles and _is_shuffled_clock(clocks[0], judged[clocks[0]], table.rows["id"]):
            table.rows["time"], table.titles["time"] = judged[clocks[0]], clocks[0]
            follow(table)
    table.channels = {name: x for name, x in table.channels.items() if name not in clocks + empty}
    if faults := [table.faults[caseless(name)] for name in table.channels if caseless(name) in table.faults]:
        raise DataError(faults[0])
    return table


def hinted(name: str) -> bool:
    """Whether a column is named like a clock or a counter."""
    return bool(_CLOCK.search(words(name)) or _COUNTER.fullmatch(words(name)))


def _counts_time(name: str, values: np.ndarray, sequence: np.ndarray, visit: np.ndarray) -> bool:
    """Whether a column is a clock. Rows come sequence by sequence, and `visit` names each one's session."""
    if (battery := re.search(r"\bv?batt|\bvbat", words(name))) or (not hinted(name) and _AXIS.fullmatch(words(name))):
        return bool(battery)
    if not (known := ~np.isnan(values)).all():
        values, sequence = values[known], sequence[known]
    jumps, inside = np.diff(values), np.diff(sequence) == 0
    if not len(steps := jumps[inside]):
        return False
    if not steps.any() and hinted(name):  # a date, a serial number, or a finger named index that did not move
        return bool(_CLOCK.search(words(name)) or jumps.any())
    rises = (steps > 0).sum() >= 19 * (steps < 0).sum()  # a counter may wrap
    if hinted(name) and (rises or _is_shuffled_clock(name, values, sequence)):
        return True
    if name == "channel_0" and len(steps) > 2 and (steps == 1).mean() >= 0.9:  # a headerless file's row count
        return True
    if len(steps) < _EVIDENCE:
        return False
    if steps.min() < 0 < steps.max():
        return _drifts(values, sequence, visit)
    sign = np.sign(steps.sum() or jumps.sum())
    first, last = sign * values[np.append(True, ~inside)], sign * values[np.append(~inside, True)]
    moving, carried = (last > first).mean(), len(first) == 1 or (first[1:] >= last[:-1]).mean() >= 0.5
    if (sign > 0 or len(first) == 1) and _regular(sign * steps) and (np.ptp(first) == 0 or (carried and moving >= 0.5)):
        return True
    between = sign * jumps[~inside][visit[sequence[:-1][~inside]] == visit[sequence[1:][~inside]]]
    onward = (between > 0).sum() + (
        (last > first).sum() if len(first) > 3 else np.count_nonzero(steps) * (len(steps) > 300)
    )
    return bool((len(first) > 3 and carried and moving >= 0.9) or onward >= max(4, 8 * (between < 0).sum()))


def _drifts(values: np.ndarray, sequence: np.ndarray, visit: np.ndarray) -> bool:
    """Whether a noisy column, such as a voltage, does little but move one way all through each visit."""
    starts = np.flatnonzero(np.diff(pd.factorize(visit)[0][sequence], prepend=-1))
    onward, trend, scatter = [], 0.0, 0.0
    for own in np.split(values, starts[1:])[:_STRETCHES]:
        if len(own) >= 2 * _STRETCHES:
            stretches = own[: len(own) // _STRETCHES * _STRETCHES].reshape(_STRETCHES, -1)
            onward += list(np.diff(means := stretches.mean(1)) * np.sign(means[-1] - means[0]) > 0)
            trend, scatter = trend + means.var(), scatter + stretches.var(1).mean()
    several = sequence[-1] - sequence[0] >= 4 * len(starts)  # one slow gesture a visit may move one way too
    return bool(
        onward and np.mean(onward) >= 0.9 and trend > 4 * scatter and (several or len(values) > 1000 * len(starts))
    )


def _is_shuffled_clock(name: str, values: np.ndarray, sequence: np.ndarray) -> bool:
    """Whether a column is named like a clock and, once each sequence is sorted by it, ticks like one."""
    inside = np.diff(sequence) == 0
    if not hinted(name) or inside.sum() < _EVIDENCE or (np.diff(values)[inside] < 0).mean() <= 0.2:
        return False
    steps = np.diff(values[np.lexsort((values, sequence))])[inside]
    return bool((steps > 0).all()) and _regular(steps)


def _regular(steps: np.ndarray) -> bool:
    """Whether the ticks are about equal. A coarse clock stands still between them."""
    ticks = steps[steps > 0]
    return len(ticks) > 0.01 * len(steps) and np.mean(np.abs(ticks / np.median(ticks) - 1) <= 0.5) >= 0.8
