"""What a channel's name says of its role. Nothing is guessed from values."""

import re
from collections.abc import Sequence

from gesturezoo.data.recordings import caseless, listed
from gesturezoo.data.settings import UsageError

AXES = ("x", "y", "z")
VISIBILITY = ("visibility", "vis", "v", "presence", "likelihood", "confidence", "score")
# The words of an IMU's vectors. Gravity is best read from the first kind that a device has.
VECTORS = {
    "gravity": "grav(ity)?|total",
    "accelerometer": "a|acc|accel|acceleration|accelerometer",
    "magnetometer": "b|m|mag|magn|magnetic|magnetometer",
    "gyroscope": "g|w|gyr|gyro|gyroscope|angular|rate",
}
_FILLERS = {"axis", "body", "rotation", "velocity", "field", "linear", "user", "free", "ln", "cal", "raw"}
_UNIT = re.compile(r"[(\[].*?[)\]]|(?<=[xyz])[_ ](m?g|[dr]ps|(rad|deg)[_/]?s?|m[_/p]?s\^?2|[uµ]t)$", re.IGNORECASE)
_ELECTRODE = {"emg", "semg", "electrode", "myo", "fmg"}


def words(name: str) -> list[str]:
    """In lower case and without a unit: `leftWrist2_X (m)` has left, wrist, 2 and x."""
    name = _UNIT.sub("", name)
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*|\d+", name)]


def are_unnamed(channels: Sequence[str] | None) -> bool:
    """Whether they are a bare array's, or those that a reader gives a file without a header."""
    return not channels or all(re.fullmatch(r"(channel|dim)?_?\d+", name) for name in channels)


def split(name: str, parts: Sequence[str] = AXES) -> tuple[tuple[str, ...], str | None]:
    """A name's other words, and the one of `parts` that it has. `ax` and `zgyro` count as two words."""
    found = words(name)
    vector = "|".join(VECTORS.values())
    for place, word in reversed([*enumerate(found)]):
        if re.fullmatch(f"({vector})[xyz]", word):
            found[place : place + 1] = [word[:-1], word[-1]]
        elif re.fullmatch(f"[xyz]({vector})", word):
            found[place : place + 1] = [word[1:], word[0]]
    for place in reversed(range(len(found))):
        if found[place] in parts:
            return (*found[:place], *found[place + 1 :]), found[place]
    return tuple(found), None


def is_coordinate(name: str) -> bool:
    """Whether it is a point's x, y, z or visibility."""
    return split(name, (*AXES, *VISIBILITY))[1] is not None


def grouped(channels: Sequence[str], parts: Sequence[str] = AXES) -> dict[tuple[str, ...], dict[str, int]]:
    """The column of each axis, by the rest of the name. Only what has two axes or more counts."""
    found: dict[tuple[str, ...], dict[str, int]] = {}
    for column, name in enumerate(channels):
        stem, part = split(name, parts)
        if part is not None:
            found.setdefault(stem, {}).setdefault(part, column)
    return {stem: columns for stem, columns in found.items() if len(columns.keys() & set(AXES)) > 1}


def vector_kind(stem: Sequence[str]) -> tuple[tuple[str, ...], str | None]:
    """The words that name the device, and which of VECTORS this is."""
    kinds = {word: kind for word in stem for kind, pattern in VECTORS.items() if re.fullmatch(pattern, word)}
    kinds = {word: kind for word, kind in kinds.items() if len(word) > 1} or dict([*kinds.items()][-1:])
    device = tuple(word for word in stem if word not in kinds and word not in _FILLERS)
    return device, min(kinds.values(), key=[*VECTORS].index, default=None)


def electrodes(channels: Sequence[str]) -> list[list[int]]:
    """The columns of each band, in the order of their numbers."""
    bands: dict[tuple[str, ...], dict[int, int]] = {}
    for column, name in enumerate(channels):
        found = words(name)
        if _ELECTRODE.intersection(found) and (numbers := [at for at, word in enumerate(found) if word.isdigit()]):
            number = int(found.pop(numbers[-1]))
            bands.setdefault(tuple(found), {})[number] = column
    return [[band[number] for number in sorted(band)] for band in bands.values() if len(band) > 2]


def likely_kind(channels: Sequence[str] | None) -> str | None:
    """The packaged sensor that these names look like."""
    stems = grouped(channels or ())
    if any(vector_kind(stem)[1] for stem in stems):
        return "imu"
    return "armband" if electrodes(channels or ()) else "landmarks" if len(stems) > 2 else None


def columns(setting: str, wanted: Sequence[str | int | None], channels: Sequence[str] | None, n: int) -> list[int]:
    """The columns that a setting gives by name or by position. None, for an axis that is missing, is −1."""
    known: dict[str | int | None, int] = {None: -1, **{column: column for column in range(n)}}
    known |= {caseless(name): column for column, name in enumerate(channels or ())}
    keys = [caseless(name) if isinstance(name, str) else name for name in wanted]
    if unknown := [str(name) for name, key in zip(wanted, keys, strict=True) if key not in known]:
        has = listed(channels) if channels else f"0 to {n - 1}"
        raise UsageError(f"sensor.{setting} names {listed(unknown)}, but the channels are {has}")
    return [known[key] for key in keys]


def require_distinct(setting: str, used: Sequence[int]) -> None:
    if len(present := [column for column in used if column >= 0]) > len(set(present)):
        raise UsageError(f"sensor.{setting} names a channel twice")
