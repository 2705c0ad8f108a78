"""Which column of a table is what."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from gesturezoo.data.errors import DataError
from gesturezoo.data.recordings import fold, listed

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
    """The settings of conf/data/file.yaml that concern tables."""

    columns: Mapping[str, str]  # role -> name, where the user gave one
    channels: Sequence[str] | None
    ignore: Sequence[str]
    decimal: str | None  # "." or ","
    encoding: str | None

    def knows(self, name: str) -> bool:
        """Whether a cell with this text suggests a header."""
        role = _synonym(name)[0]
        return bool(role) or fold(name) in map(fold, [*self.columns.values(), *(self.channels or ())])


@dataclass(frozen=True)
class Layout:
    """Positions of columns. Several may name the sequence together, as `trial` and `repetition` do."""

    roles: dict[str, list[int]]
    channels: list[int]
    notes: list[str]


def words(name: str) -> str:
    """A name in lower case, with a space for each run of punctuation."""
    return re.sub(r"[^\w#]+|_+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).strip().lower()


@lru_cache(maxsize=4096)
def _synonym(name: str) -> tuple[str | None, int]:
    """The role that a name suggests and how strongly: "" for bookkeeping, None for a channel."""
    plain = re.sub(" +", " ", words(name))
    matches = ((role, rank) for rank, (role, pattern) in enumerate(_SYNONYMS) if re.fullmatch(pattern, plain))
    return (plain, -1) if plain in ROLES else next(matches, (None, 0))


def lay_out(path: Path, header: list[str], options: Options) -> Layout:
    """Give each column its part. No column with a name like `participant` or `frame` is left to be a channel."""
    folded = [fold(name) for name in header]
    ignored = set(map(fold, options.ignore))

    def find(name: str, setting: str) -> int:
        if fold(name) not in folded:
            raise DataError(
                f"{path} has no column {name!r}, which {setting} names; it has {listed(filter(None, header), 30)}"
            )
        return folded.index(fold(name))

    for name in options.ignore:
        find(name, "data.ignore")
    for place, name in enumerate(folded):
        if name and name not in ignored and name in folded[:place]:
            raise DataError(f"{path}: columns {folded.index(name) + 1} and {place + 1} are both named {header[place]}")
    roles = {role: [find(name, f"data.columns.{role}")] for role, name in options.columns.items()}
    chosen = [find(name, "data.channels") for name in options.channels or ()]
    taken = {*chosen, *(places[0] for places in roles.values())}
    taken -= {place for place in roles.get("session", ()) if _synonym(header[place])[0] == "label"}  # may be both
    free = [place for place, name in enumerate(folded) if place not in taken and name not in ignored]

    notes = []
    for role in ROLES:
        ranks = {place: _synonym(header[place])[1] for place in free if _synonym(header[place])[0] == role}
        if ranks and role not in roles:
            best = min(ranks, key=ranks.__getitem__)
            roles[role] = list(ranks) if role == "sequence" and ranks[best] >= 0 else [best]
            if ranks[best] >= 0:
                notes.append(f"took the {role} from column {' and '.join(header[place] for place in roles[role])}")
    channels = chosen or [place for place in free if _synonym(header[place])[0] is None]
    used = {*channels, *(place for places in roles.values() for place in places)}
    if spare := [header[place] or f"{place + 1} (unnamed)" for place in free if place not in used and not chosen]:
        notes.append(f"dropped columns that are not channels: {listed(spare)}")
    return Layout(roles, channels, notes)


def generated(count: int) -> tuple[str, ...]:
    """Names for the channels of a format that has none."""
    return tuple(f"channel_{number}" for number in range(count))
