"""Telling clocks and counters from channels.

One that runs on from sequence to sequence says when a gesture was made, and so, in most studies, which it was.
"""

import re
from collections.abc import Sequence

import numpy as np

from gesturezoo.data.readers.columns import words

_HINT = re.compile(
    r"time|stamp|clock|frame|index|count|tick|elapsed|epoch|unix|millis|micros|nanos|packet|sample|date|step|second"
    r"|\b(t|ts|n|i|k|no|nr|idx|[mun]?s|secs?)\b"
)
_AXIS = re.compile(r"(.* |.|acc|gyro?|mag|pos)?[xyz]( ?\d+)?|(c|ch|f|dim) ?\d+")
_EVIDENCE = 30  # steps that it takes to judge a column by its values alone


def counts_time(name: str, parts: Sequence[np.ndarray]) -> bool:
    """Whether a column, given sequence by sequence, is a clock or a counter."""
    plain = words(name)
    hinted = bool(_HINT.search(plain))
    if _AXIS.fullmatch(plain) and not hinted:
        return False
    parts = [part for part in parts if len(part) > 1]
    if not parts or (not hinted and any((part[1:] < part[:-1]).any() for part in parts)):
        return False
    steps = np.concatenate([np.diff(part) for part in parts])
    if hinted:
        rising = (steps > 0).mean() >= 0.95 or ((steps >= 0).all() and len(steps) >= _EVIDENCE and _regular(steps))
        return bool(rising) or is_shuffled_clock(name, parts)
    if len(steps) < _EVIDENCE:
        return False
    restarts = len({part[0] for part in parts}) == 1
    return (_regular(steps) and (restarts or _in_turn(parts))) or (len(parts) > 3 and _in_turn(parts, 0.9))


def is_shuffled_clock(name: str, parts: Sequence[np.ndarray]) -> bool:
    """Whether a column is named like a clock and, once each sequence is sorted by it, ticks like one."""
    if not _HINT.search(words(name)):
        return False
    steps = np.concatenate([np.diff(np.sort(part)) for part in parts])
    jumps = np.concatenate([np.diff(part) for part in parts])
    return len(steps) >= _EVIDENCE and bool((steps > 0).all() and (jumps < 0).mean() > 0.2) and _regular(steps)


def _regular(steps: np.ndarray) -> bool:
    """Whether the ticks are about equal. A coarse clock stands still between them."""
    ticks = steps[steps > 0]
    return len(ticks) > 0.01 * len(steps) and np.mean(np.abs(ticks / np.median(ticks) - 1) <= 0.5) >= 0.8


def _in_turn(parts: Sequence[np.ndarray], moving: float = 0.5) -> bool:
    """Whether most sequences rise, and carry on from the one before."""
    first, last = np.array([(part[0], part[-1]) for part in parts]).T
    return bool((last > first).mean() >= moving and (len(parts) == 1 or (first[1:] >= last[:-1]).mean() >= 0.5))
