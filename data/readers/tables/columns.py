"""Which column of a table is what."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from gesturezoo.data.errors import DataError
from gesturezoo.data.recordings import caseless, listed

ROLES = ("sequence", "label", "subject", "session", "time")

_SERIAL = r"( ?(id|idx|index|name|no|nr|num|number|code))?"
_UNIT = r"( ?(in )?([mµμun]?s|secs?|(milli|micro|nano)?seconds|millis|utc|unix|epoch|iso|local))*"
_SYNONYMS = (  # best first within each role
    ("sequence", rf"(sequence|seq|trial|recording|repetition|rep|take|series|instance|segment){_SERIAL}"),
    ("label", rf"(label|class|gesture|activity|exercise|action|category|target){_SERIAL}"),
    ("subject", rf"(subject|subj|participant|person|user|patient){_SERIAL}"),
    ("session", rf"session{_SERIAL}"),
    ("time", rf"(date ?time|time ?stamp|(elapsed )?time|seconds elapsed){_UNIT}"),
    ("time", rf"(frame|time ?step){_SERIAL}"),
    ("", r"|#|unnamed \d+( \d+)?|level \d|id|row ?(id|no|number)?|notes?|comments?|remarks?"),
)


@dataclass(frozen=True)
class Options:
    """The settings of conf/data/file.yaml that concern tables, and what a model adds."""

    columns: Mapping[str, str] = field(default_factory=dict)  # role -> name, where the user gave one
    channels: Sequence[str] = ()  # if any, the only ones
    ignore: Sequence[str] = ()
    decimal: str | None = None  # "." or ","
    encoding: str | None = None
    row_frames: int | None = None
    blank_lines: str | None = None
    needed: Sequence[str] = ()  # a model's channels
    strict: bool = True  # whether each table must have all of `channels` and `ignore`

    def keeps(self, name: str) -> bool:
        """Whether a column is a channel, whatever it looks like."""
        return caseless(name) in map(caseless, [*self.channels, *self.needed])

    def knows(self, name: str) -> bool:
        """Whether a cell with this text suggests a header."""
        return bool(synonym(name)[0]) or caseless(name) in map(caseless, [*self.columns.values(), *self.channels])


class Layout(NamedTuple):
    """Positions of columns. Several may name the sequence together, as `trial` and `repetition` do."""

    roles: dict[str, list[int]]
    channels: list[int]
    free: list[int]  # neither ignored nor given a part by a setting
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


def lay_out(path: Path | str, header: list[str], options: Options) -> Layout:
    """Give each column its part. No column with a name like `participant` or `frame` is left to be a channel."""
    folded = [caseless(name) for name in header]

    def find(names: Sequence[str], setting: str, strict: bool = True) -> list[int]:
        found = []
        for name in names:
            places = [
                at
                for at, each in enumerate(folded)
                if caseless(name) == (each if caseless(name) in folded else str(at))
            ]
            if strict and not places:
                raise DataError(f"{path} has no column {name!r}, which {setting} names; it has {listed(header, 30)}")
            found += places
        return found

    ignored = find(options.ignore, "data.ignore", options.strict)
    roles = {role: find([name], f"data.columns.{role}")[:1] for role, name in options.columns.items()}
    chosen = find(options.channels, "data.channels", options.strict)
    needed = set(map(caseless, options.needed))
    taken = {at for role, (at,) in roles.items() if role != "session" or synonym(header[at])[0] != "label"}
    free = [place for place in range(len(header)) if place not in (*taken, *chosen, *ignored)]
    parts = {place: (None, 0) if folded[place] in needed else synonym(header[place]) for place in free}

    notes = []
    for role in ROLES:
        ranks = {place: rank for place, (part, rank) in parts.items() if part == role}
        if ranks and role not in roles:
            best = min(ranks, key=ranks.__getitem__)
            roles[role] = list(ranks) if role == "sequence" and ranks[best] >= 0 else [best]
            if ranks[best] >= 0:
                notes.append(f"took the {role} from column {' and '.join(header[place] for place in roles[role])}")
    channels = chosen if options.channels else [place for place in free if parts[place][0] is None]
    used = {*channels, *(place for places in roles.values() for place in places)}
    if spare := [header[place] or f"{place + 1} (unnamed)" for place in free if place not in used and not chosen]:
        notes.append(f"dropped columns that are not channels: {listed(spare)}")
    return Layout(roles, channels, free, notes)


def generated(count: int) -> tuple[str, ...]:
    """Names for the channels of a format that has none."""
    return tuple(f"channel_{number}" for number in range(count))
