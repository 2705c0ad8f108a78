"""Telling clocks and counters from channels.

One that runs on from sequence to sequence says when a gesture was made, and so, in most studies, which it was.
"""

import re
from collections.abc import Sequence

import numpy as np

from gesturezoo.data.readers.columns import words

_CLOCK = re.compile(r"time|stamp|clock|epoch|unix|elapsed|\bdate|\bframe|\btick")
_COUNTER = re.compile(
    r"(.*(index|idx|count|counter|packet|samples?|steps?|millis|micros|nanos|seconds|\bid|\bno|\bnr|number)"
    r"|t|ts|n|i|k|[mun]?s|secs?)( [mun]?s| secs?)?"
)
_AXIS = re.compile(r"(.* |.|acc|accel|gyro?|mag|pos)?[xyz]( .*|\d+)?|(c|ch|f|dim) ?\d+")
_EVIDENCE = 30  # steps that it takes to judge a column by its values alone


def counts_time(name: str, parts: Sequence[np.ndarray]) -> bool:
    """Whether a column, given sequence by sequence, is a clock or a counter."""
    hinted = _hinted(name)
    parts = [part[~np.isnan(part)] for part in parts] if hinted else parts
    parts = [part for part in parts if len(part) > 1]
    if not parts or (not hinted and (_AXIS.fullmatch(words(name)) or any((np.diff(part) < 0).any() for part in parts))):
        return False
    steps = np.concatenate([np.diff(part) for part in parts])
    if hinted:
        if not steps.any():  # a date, a serial number, or a finger named index that did not move
            return bool(_CLOCK.search(words(name))) or len({part[0] for part in parts}) > 1
        return bool((steps >= 0).all() or (steps > 0).mean() >= 0.95) or is_shuffled_clock(name, parts)
    if len(steps) < _EVIDENCE:
        return False
    restarts = len({part[0] for part in parts}) == 1
    return (_regular(steps) and (restarts or _in_turn(parts, 0.5))) or (len(parts) > 3 and _in_turn(parts, 0.9))


def is_shuffled_clock(name: str, parts: Sequence[np.ndarray]) -> bool:
    """Whether a column is named like a clock and, once each sequence is sorted by it, ticks like one."""
    steps = np.concatenate([np.diff(np.sort(part)) for part in parts])
    jumps = np.concatenate([np.diff(part) for part in parts])
    if not _hinted(name) or len(steps) < _EVIDENCE:
        return False
    return bool((steps > 0).all() and (jumps < 0).mean() > 0.2) and _regular(steps)


def _hinted(name: str) -> bool:
    return bool(_CLOCK.search(words(name)) or _COUNTER.fullmatch(words(name)))


def _regular(steps: np.ndarray) -> bool:
    """Whether the ticks are about equal. A coarse clock stands still between them."""
    ticks = steps[steps > 0]
    return len(ticks) > 0.01 * len(steps) and np.mean(np.abs(ticks / np.median(ticks) - 1) <= 0.5) >= 0.8


def _in_turn(parts: Sequence[np.ndarray], moving: float) -> bool:
    """Whether the share `moving` of the sequences rise, and most carry on from the one before."""
    first, last = np.array([(part[0], part[-1]) for part in parts]).T
    return bool((last > first).mean() >= moving and (len(parts) == 1 or (first[1:] >= last[:-1]).mean() >= 0.5))
