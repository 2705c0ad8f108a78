"""Which columns of numbers are channels.

A clock, a counter or a battery says when a gesture was made, and so which it was. A column is taken for one only for a
whole word of its name, or because it counts in exact steps. An electrode that drifts is neither, and stays.
"""

import re

import numpy as np

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.options import Options
from gesturezoo.data.readers.tables.columns import CLOCK_WORD, named_like_clock, words
from gesturezoo.data.readers.tables.table import Table, concatenate, sort_by_time
from gesturezoo.data.recordings import caseless, listed
from gesturezoo.data.sensors.names import are_unnamed, is_coordinate

_AXIS = re.compile(r"(.* |.|acc|accel|gyro?|mag|pos)?[xyz]( .*|\d+)?|(c|ch|f|dim) ?\d+")
_BATTERY = re.compile(r"\b(battery|v?batt|vbat)\d*\b")
_MIN_STEPS = 30  # fewer can be equal by chance
_EXACT_SHARE = 0.9  # of a counter's steps; at the others it wraps, or packets were lost
_RISES_PER_WRAP = 19  # a counter that wraps falls at no more than one step in twenty


def select_channels(tables: list[Table], options: Options, alone: bool = True) -> Table:
    """Concatenate the tables, and drop empty columns and clocks. A sensor that is `alone` must keep some channel."""
    table = concatenate(tables)
    ids = table.rows["id"]
    judged = {name: x for name, x in table.channels.items() if not options.keeps(name) and not options.row_frames}
    if options.has_points:  # a point stays, though it is absent here
        judged = {name: x for name, x in judged.items() if not (is_coordinate(name) or are_unnamed([name]))}
    empty = [name for name, x in judged.items() if np.isnan(x).all()]
    empty = [name for name in empty if caseless(name) not in table.faults or named_like_clock(name)]
    if alone and len(empty) == len(table.channels):
        raise DataError(f"{table.file} has no column of numbers to use as a channel")
    clocks = [name for name, x in judged.items() if name not in empty and _is_clock(name, x, table)]
    if alone and len(clocks + empty) == len(table.channels):
        clocks = []
    if empty:
        table.notes.append(f"dropped empty columns: {listed(empty)}")
    if clocks:
        table.notes.append(f"dropped clocks, counters and batteries: {listed(clocks)}; data.channels keeps them")
        if "time" not in table.titles and _is_shuffled_clock(clocks[0], judged[clocks[0]], ids):
            table.rows["time"], table.titles["time"] = judged[clocks[0]], clocks[0]
            sort_by_time(table)
    table.channels = {name: x for name, x in table.channels.items() if name not in clocks + empty}
    if faults := [table.faults[caseless(name)] for name in table.channels if caseless(name) in table.faults]:
        raise DataError(faults[0])
    return table


def _is_clock(name: str, values: np.ndarray, table: Table) -> bool:
    """Whether a column is a clock, a counter or a battery. `time_of_flight` is none, since it also falls."""
    plain, ids = words(name), table.rows["id"]
    if _AXIS.fullmatch(plain):
        return False
    if _BATTERY.search(plain) or (name.startswith("channel_") and name == table.titles.get("seconds")):
        return True
    if not (known := ~np.isnan(values)).all():
        values, ids = values[known], ids[known]
    steps = np.diff(values)[np.diff(ids) == 0]
    if not len(steps):
        return False
    if _is_shuffled_clock(name, values, ids):
        return True
    if name == "channel_0" or re.fullmatch(r"(?!sample|packet)(.* )?index", plain):  # a row's number, or a finger
        if len(steps) > 2 and (steps == 1).mean() >= _EXACT_SHARE:
            return True
    elif named_like_clock(name):
        if not steps.any():  # a date, or a serial number
            return bool(CLOCK_WORD.search(plain) or np.ptp(values))
        if (steps > 0).sum() >= _RISES_PER_WRAP * (steps < 0).sum():
            return True
    step = np.median(steps[:1000])
    return bool(len(steps) >= _MIN_STEPS and (np.abs(steps - step) < 1e-3 * abs(step)).mean() >= _EXACT_SHARE)


def _is_shuffled_clock(name: str, values: np.ndarray, ids: np.ndarray) -> bool:
    """Whether a column is named like a clock and, once each sequence is sorted by it, ticks evenly."""
    if not named_like_clock(name):
        return False
    inside = np.diff(ids) == 0
    if inside.sum() < _MIN_STEPS or (np.diff(values)[inside] < 0).mean() <= 0.2:
        return False
    steps = np.diff(values[np.lexsort((values, ids))])[inside]
    return bool((steps > 0).all() and np.mean(np.abs(steps / np.median(steps) - 1) <= 0.5) >= 0.8)
