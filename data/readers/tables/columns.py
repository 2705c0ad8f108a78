"""The role of each column of a table, from its name and the settings."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.options import ROLES, Options
from gesturezoo.data.recordings import caseless, listed

_SERIAL = r"( ?(id|idx|index|name|no|nr|num|number|code|#))?"
_UNIT = r"( ?(in )?([mµμun]?s|secs?|(milli|micro|nano)?seconds|millis|utc|unix|epoch|iso|local))*"
_SYNONYMS = (  # best first within each role
    ("sequence", rf"(sequence|seq|trial|recording|repetition|rep|take|series|instance|segment){_SERIAL}"),
    ("label", rf"(label|class|gesture|activity|exercise|action|category|target){_SERIAL}"),
    ("subject", rf"(subject|subj|participant|person|user|patient){_SERIAL}"),
    ("session", rf"session{_SERIAL}"),
    ("time", rf"(date ?time|time ?stamp|(elapsed )?time|seconds elapsed){_UNIT}"),
    ("time", rf"(frame|time ?step){_SERIAL}"),
    ("", r"|#|unnamed \d+( \d+)?|level \d|id|row ?(id|no|number)?|notes?|comments?|remarks?"),
    ("", r"sub ?frame|(individuals )?(bodyparts )?coords"),  # Vicon's and DeepLabCut's row numbers
)
CLOCK_WORD = re.compile(
    r"\b((date|unix|sys|system|up|run)?time(stamp|step)?|stamp|clock|epoch?|unix|elapsed|date|frame|tick)s?\d*\b"
)
_COUNTER = re.compile(
    r"((.* )?(index|idx|count|counter|packet|samples?|steps?|millis|micros|nanos|\w*seconds|id|no|nr|number)"
    r"|t|ts|n|i|k|[mun]?s|secs?)( [mun]?s| secs?)?"
)


class Layout(NamedTuple):
    """Positions of columns. Several may name the sequence together, as `trial` and `repetition` do."""

    roles: dict[str, list[int]]
    channels: list[int]
    free: list[int]  # neither ignored nor given a role by a setting
    other_labels: list[int]  # named as much like a label as the one that was taken
    notes: list[str]


@lru_cache(maxsize=4096)
def words(name: str) -> str:
    """A name in lower case, with a space for each run of punctuation."""
    return " ".join(re.sub(r"[^\w#]+|_+|^#(?=\w)", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).lower().split())


@lru_cache(maxsize=4096)
def synonym(name: str) -> tuple[str | None, int]:
    """The role that a name suggests and how strongly: "" for bookkeeping, None for a channel."""
    matches = ((role, rank) for rank, (role, pattern) in enumerate(_SYNONYMS) if re.fullmatch(pattern, words(name)))
    return (words(name), -1) if words(name) in ROLES else next(matches, (None, 0))


@lru_cache(maxsize=4096)
def named_like_clock(name: str) -> bool:
    """Whether a whole word of a column's name is that of a clock or a counter."""
    return bool(CLOCK_WORD.search(words(name)) or _COUNTER.fullmatch(words(name)))


def suggests_header(options: Options, cell: str) -> bool:
    """Whether a cell names a role, or a column that a setting names."""
    named = caseless(cell) in map(caseless, options.columns.values()) or (options.channels and options.keeps(cell))
    return bool(synonym(cell)[0] or named)


def matching(wanted: str, names: Sequence[str]) -> list[int]:
    """The positions of a name, in any case; failing that, of the names that fit its wildcards `*` and `?`."""
    wanted, folded = caseless(wanted), [*map(caseless, names)]
    if wanted in folded:
        return [place for place, name in enumerate(folded) if name == wanted]
    return [place for place, name in enumerate(folded) if fnmatchcase(name, wanted.replace("[", "[[]"))]


def find(path: Path | str, header: list[str], names: Sequence[str], setting: str, options: Options) -> list[int]:
    """The columns that a setting lists by name, wildcard or position."""
    found = []
    for name in names:
        places = matching(name, header) or matching(name, [options.prefix + each for each in header])
        places = places or [place for place in range(len(header)) if name == str(place)]
        if not places and (options.strict or setting.startswith("data.columns")):
            raise DataError(f"{path} has no column {name!r}, which {setting} names; it has {listed(header, 30)}")
        found += places
    return [*dict.fromkeys(found)]


def lay_out(path: Path | str, header: list[str], options: Options) -> Layout:
    """Give each column its role. One named like `participant` or `frame` is a channel only if a setting spells it."""
    roles = {}
    for role, name in options.columns.items():
        roles[role] = find(path, header, [name], f"data.columns.{role}", options)[:1]
    ignored = find(path, header, options.ignore, "data.ignore", options)
    chosen = find(path, header, options.channels, "data.channels", options)
    spelled = {place for place in chosen if options.keeps(header[place]) or str(place) in options.channels}
    taken = {at for role, (at,) in roles.items() if role != "session" or synonym(header[at])[0] != "label"}
    free = sorted(set(range(len(header))) - {*taken, *spelled, *ignored})
    guesses = {place: (None, 0) if options.keeps(header[place]) else synonym(header[place]) for place in free}

    notes, other_labels = [], list[int]()
    for role in ROLES:
        ranks = {place: rank for place, (guess, rank) in guesses.items() if guess == role}
        if ranks and role not in roles:
            best = min(ranks, key=ranks.__getitem__)
            roles[role] = list(ranks) if role == "sequence" and ranks[best] >= 0 else [best]
            if role == "label":
                other_labels = [place for place in ranks if place != best and ranks[place] == ranks[best]]
            if ranks[best] >= 0:
                notes.append(f"took the {role} from column {' and '.join(header[place] for place in roles[role])}")
    usable = spelled | {place for place in free if guesses[place][0] is None}
    channels = [place for place in (chosen if options.channels else free) if place in usable]
    used = {*channels, *(place for places in roles.values() for place in places)}
    if spare := [header[place] or f"{place + 1} (unnamed)" for place in free if place not in used and not chosen]:
        notes.append(f"dropped columns that are not channels: {listed(spare)}")
    return Layout(roles, channels, free, other_labels, notes)


def same_classes(labels: pd.DataFrame) -> bool:
    """Whether columns of labels are one to one, as a class's name and its number are."""
    distinct = labels.drop_duplicates()
    return bool((distinct.nunique(dropna=False) == len(distinct)).all())


def generated(count: int) -> tuple[str, ...]:
    """Names for the channels of a format that has none."""
    return tuple(f"channel_{number}" for number in range(count))
