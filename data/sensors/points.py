"""Which columns are the coordinates of which landmark, and which landmark is another's mirror image."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from gesturezoo.data.recordings import listed
from gesturezoo.data.sensors import mediapipe, names
from gesturezoo.data.settings import UsageError

Points = dict[tuple[str, ...], dict[str, int]]  # by the words of a point's name, the column of each of its parts
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l", "lh": "rh", "rh": "lh"}
MANY = 33  # points, from which on the face is left out


def point_names(points: int, values: int) -> list[str]:
    """The channels of an array `[frames, points, values]`."""
    return [f"point{point}_{part}" for point in range(points) for part in (*names.AXES, "visibility")[:values]]


def find(channels: Sequence[str] | None, n: int, layout: str | None) -> Points:
    """Every point of `n` channels: by the `layout`, or else by their names, or else as x, y, z in turn."""
    unnamed = names.are_unnamed(channels)
    if layout is None and unnamed and n == len(mediapipe.LAYOUTS["holistic"][0]):
        layout = "holistic"
    if layout in mediapipe.LAYOUTS:
        forms = {len(form): form for form in mediapipe.LAYOUTS[layout]}
        if n not in forms:
            raise UsageError(f"sensor.layout={layout} has {' or '.join(map(str, forms))} channels, and the data {n}")
        channels = forms[n]
    elif layout or unnamed:
        if layout is None and any("visibility" in form[3] and len(form) == n for form in _all_forms()):
            raise UsageError(f"{n} channels may have a visibility: set sensor.layout to pose, holistic or xyz")
        if n % len(layout or "xyz"):
            raise UsageError(f"{n} channels are not {layout or 'xyz'} for each point; name them, or set sensor.layout")
        channels = point_names(n // len(layout or "xyz"), len(layout or "xyz"))
    found = names.grouped(channels or (), (*names.AXES, *names.VISIBILITY))
    if not found:
        raise UsageError(f"sensor=landmarks finds no x and y among {listed(channels or ())}; set sensor.layout")
    numbered = [stem for stem in found if "pose" in stem and stem[-1].isdigit() and int(stem[-1]) < MANY]
    renamed = {stem: tuple(mediapipe.pose_point(int(stem[-1])).split("_")) for stem in numbered}
    return {renamed.get(stem, stem) if len(numbered) == MANY else stem: parts for stem, parts in found.items()}


def _all_forms() -> list[list[str]]:
    return [form for forms in mediapipe.LAYOUTS.values() for form in forms]


def chosen(points: Points, wanted: Sequence[str] | None) -> Points:
    """Those that match a `wanted` pattern. Without any, a whole body loses what would outnumber its arms and hands."""
    if wanted is not None:
        titles = {stem: "_".join(stem) for stem in points}
        for pattern in wanted:
            if not any(fnmatchcase(title, pattern.lower()) for title in titles.values()):
                raise UsageError(f"sensor.points has {pattern}, but the points are {listed(titles.values(), 60)}")
        return {stem: points[stem] for stem in points if any(fnmatchcase(titles[stem], x.lower()) for x in wanted)}
    hands = {stem for stem in points if {"hand", "lh", "rh"}.intersection(stem)}
    unwanted = mediapipe.FACE | (mediapipe.BESIDE_HANDS if len(hands) > MANY else set())
    kept = {stem: parts for stem, parts in points.items() if stem in hands or not unwanted.intersection(stem)}
    return kept if len(points) >= MANY and len(kept) > 1 else points


def partners(points: Points) -> list[int]:
    """The position of each point's mirror image, which is its own if it has no side."""
    place = {stem: index for index, stem in enumerate(points)}
    return [place.get(tuple(_OTHER_SIDE.get(word, word) for word in stem), place[stem]) for stem in points]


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
    """With the `gaps` interpolated, since resampling would smear their zeros over the frames around them."""
    absent, frames, time = gaps(frames, channels), frames.copy(), np.arange(len(frames))
    for column in np.flatnonzero(absent.any(0) & ~absent.all(0)):
        seen = ~absent[:, column]
        frames[:, column] = np.interp(time, time[seen], frames[seen, column])
    return frames
