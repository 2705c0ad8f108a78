"""Which columns are the coordinates of which landmark, and which landmark is another's mirror image."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from gesturezoo.data.rates import interpolate_gaps
from gesturezoo.data.recordings import listed
from gesturezoo.data.sensors import mediapipe, names
from gesturezoo.data.settings import UsageError

Points = dict[tuple[str, ...], dict[str, int]]  # by the words of a point's name, the column of each of its parts
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l", "lh": "rh", "rh": "lh"}
STRAY = 0.1  # of the frames: a point that is seen in no more is a false detection, and counts as absent
MANY = 33  # points, from which on the face is left out


def point_names(points: int, values: int) -> list[str]:
    """The channels of an array `[frames, points, values]`."""
    return [f"point{point}_{part}" for point in range(points) for part in (*names.AXES, "visibility")[:values]]


def find(channels: Sequence[str] | None, n: int, layout: str | None) -> Points:
    """Every point of `n` channels, by their names or else by position. A MediaPipe `layout` names them in turn."""
    if channels is None or names.are_unnamed(channels):
        return _by_name(_usual_names(n, layout))
    found = _by_name(channels)
    if layout in mediapipe.POINTS and (titles := [x for x in mediapipe.POINTS[layout] if len(x) == len(found)]):
        return found if has_sides(partners(found)) else _renamed(found, dict(zip(found, titles[0], strict=True)))
    if layout is not None and not (found and layout in ("xy", "xyz")):
        return _by_name(_usual_names(n, layout))
    if not found:
        raise UsageError(f"sensor=landmarks finds no x and y among {listed(channels)}; set sensor.layout")
    [pose], numbered = mediapipe.POINTS["pose"], [stem for stem in found if "pose" in stem and stem[-1].isdigit()]
    return _renamed(found, dict(zip(numbered, pose, strict=True))) if len(numbered) == len(pose) else found


def _by_name(channels: Sequence[str]) -> Points:
    return names.grouped(channels, (*names.AXES, *names.VISIBILITY))


def _renamed(points: Points, titles: dict[tuple[str, ...], str]) -> Points:
    return {tuple(titles[stem].split("_")) if stem in titles else stem: parts for stem, parts in points.items()}


def _usual_names(n: int, layout: str | None) -> list[str]:
    """Those of `n` channels in this layout. Without one, they are Holistic's if as many, or x, y, z in turn."""
    if layout is None and n == len(mediapipe.LAYOUTS["holistic"][0]):
        layout = "holistic"
    if layout in mediapipe.LAYOUTS:
        forms = {len(form): form for form in mediapipe.LAYOUTS[layout]}
        if n not in forms:
            raise UsageError(f"sensor.layout={layout} has {' or '.join(map(str, forms))} channels, and the data {n}")
        return forms[n]
    with_visibility = {len(form) for forms in mediapipe.LAYOUTS.values() for form in forms if "visibility" in form[3]}
    if layout is None and n in with_visibility:
        raise UsageError(f"{n} channels may have a visibility: set sensor.layout to pose, holistic or xyz")
    axes = layout or "xyz"
    if n % len(axes):
        raise UsageError(f"{n} channels are not {axes} for each point; name them, or set sensor.layout")
    return point_names(n // len(axes), len(axes))


def chosen(points: Points, wanted: Sequence[str | int] | None) -> Points:
    """Those `wanted`, by pattern or by number. Else a whole body loses what would outnumber its arms and hands."""
    if wanted is not None:
        titles, picked = ["_".join(stem) for stem in points], set()
        for one in wanted:
            found = {at for at, title in enumerate(titles) if at == one or fnmatchcase(title, str(one).lower())}
            if not found:
                raise UsageError(f"sensor.points has {one}, but the points are {listed(titles, 60)}")
            picked |= found
        return {stem: parts for at, (stem, parts) in enumerate(points.items()) if at in picked}
    hands = {stem for stem in points if {"hand", "lh", "rh"}.intersection(stem)}
    unwanted = mediapipe.FACE | (mediapipe.BESIDE_HANDS if len(hands) > MANY else set())
    kept = {stem: parts for stem, parts in points.items() if stem in hands or not unwanted.intersection(stem)}
    return kept if len(points) >= MANY and len(kept) > 1 else points


def partners(points: Points) -> list[int]:
    """The position of each point's mirror image, which is its own if it has no side."""
    place = {stem: index for index, stem in enumerate(points)}
    return [place.get(tuple(_OTHER_SIDE.get(word, word) for word in stem), place[stem]) for stem in points]


def has_sides(partner: Sequence[int]) -> bool:
    """Whether some point has another as its mirror image."""
    return any(other != own for own, other in enumerate(partner))


def gaps(frames: np.ndarray, channels: Sequence[str] | None) -> np.ndarray:
    """Which values are those of an absent point, whose coordinates are all zero. Unnamed ones are neighbours."""
    zero = frames == 0
    if names.are_unnamed(channels):
        padded = np.pad(zero, ((0, 0), (1, 1)))
        return zero & (padded[:, :-2] | padded[:, 2:])
    absent = np.zeros_like(zero)
    for axes in names.grouped(channels or ()).values():
        absent[:, [*axes.values()]] = zero[:, [*axes.values()]].all(1, keepdims=True)
    return absent


def bridged(frames: np.ndarray, channels: Sequence[str] | None) -> np.ndarray:
    """With the `gaps` interpolated and stray points removed, since resampling would smear both over other frames."""
    absent = gaps(frames, channels)
    stray = (~absent).mean(0) <= STRAY
    frames = np.where(stray, 0, frames)
    interpolate_gaps(frames, absent & ~stray, np.arange(len(frames)))
    return frames
