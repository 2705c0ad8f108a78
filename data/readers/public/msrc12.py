"""The MSRC-12 Kinect gestures (Fothergill, Mentis, Kohli and Nowozin 2012): pairs of .csv and .tagstream files."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from gesturezoo.data.errors import DataError
from gesturezoo.data.files import located
from gesturezoo.data.readers.tables.folder import members
from gesturezoo.data.readers.tables.grid import Grid, pairs
from gesturezoo.data.readers.tables.numbers import column
from gesturezoo.data.recordings import Recordings, counted_notes, listed

# The skeleton of the first Kinect
_LIMBS = (("shoulder", "elbow", "wrist", "hand"), ("hip", "knee", "ankle", "foot"))
JOINTS = (
    *("hip_center", "spine", "shoulder_center", "head"),
    *(f"{joint}_{side}" for limb in _LIMBS for side in ("left", "right") for joint in limb),
)
CHANNELS = tuple(f"{joint}_{axis}" for joint in JOINTS for axis in "xyz")
_GESTURES = (
    *("lift_outstretched_arms", "duck", "push_right", "goggles", "wind_it_up", "shoot"),
    *("bow", "throw", "had_enough", "change_weapon", "beat_both", "kick"),
)
_NAME = re.compile(r"p\d+_\d+_\d+a?_(p\d+)", re.IGNORECASE)
_WIDTH = 1 + 4 * len(JOINTS)  # microseconds, then x, y, z and a flag for each joint
_REACH = 45  # frames taken on either side of a tag
_TICKS_PER_MILLISECOND = 49875


def read(path: str | Path | None) -> Recordings:
    """Read a folder, at any depth. Each tag gives a sequence, and each pair of files is a session."""
    root = located(path)
    found = [file for file in members(root) if file.suffix.lower() in (".csv", ".tagstream")] if root.is_dir() else []
    files = [file for file in found if _NAME.fullmatch(file.stem)]
    skeletons = {file.stem.lower(): file for file in files if file.suffix.lower() == ".csv"}
    tags = {file.stem.lower(): file for file in files if file.suffix.lower() == ".tagstream"}
    sequences, described = [], []
    counts: Counter[str] = Counter()
    for key in sorted(skeletons.keys() & tags.keys(), key=lambda key: skeletons[key].name):
        times, frames = _skeleton(skeletons[key])
        tracked = np.count_nonzero(frames, axis=1) > 0
        for number, (time, label) in enumerate(_tags(tags[key])):
            centre = int(np.abs(times - time).argmin())
            if not times.min() - 1e6 <= time <= times.max() + 1e6:
                counts["dropped {} tags that lie outside their recording"] += 1
            elif not tracked[centre]:
                counts["dropped {} tags on untracked frames"] += 1
            else:
                span = slice(max(centre - _REACH, 0), centre + _REACH + 1)
                counts["dropped {} untracked frames from within sequences"] += int((~tracked[span]).sum())
                sequences.append(frames[span][tracked[span]])
                session = skeletons[key].stem
                described.append((label, key.rpartition("_")[2], session, f"{session}/{number}", skeletons[key].name))
    notes = counted_notes(counts)
    used = {each[key] for key in skeletons.keys() & tags.keys() for each in (skeletons, tags)}
    if spare := [file.name for file in found if file not in used]:
        notes.append(f"skipped files that are unpaired, repeated or oddly named: {listed(spare)}")
    if not sequences:
        raise DataError(
            f"{root} holds no gestures: data=msrc12 reads a folder of pairs like P1_1_1_p06.csv and "
            f"P1_1_1_p06.tagstream, and data=file reads .h5 files{''.join(f'; {note}' for note in notes)}"
        )
    labels, subjects, sessions, names, sources = np.array(described, dtype=object).T
    return Recordings(
        sequences, labels, subjects, sessions, names, CHANNELS, tuple(notes), rate=30, files=sources
    ).compact()


def _skeleton(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The time of each frame in microseconds, and the joints' positions."""
    grid = Grid(path, None, lambda name: False)
    grid.header = [""] * _WIDTH
    cells = grid.cells((), ".")
    columns = [column(cells[place], None) for place in cells]
    values = np.stack([each.values for each in columns], axis=1)
    if np.isnan(values).any():
        row, place = np.argwhere(np.isnan(values))[0]
        cause = "the value is missing" if pd.isna(cell := cells.iat[row, place]) else f"{cell!r} is not a number"
        raise DataError(f"{path}, row {cells.index[row]}, column {place + 1}: {cause}")
    return values[:, 0], values[:, 1:].reshape(len(values), -1, 4)[:, :, :3].reshape(len(values), -1)


def _tags(path: Path) -> Iterator[tuple[float, str]]:
    """Each tag's time in microseconds, as the authors' loader computes it, and its label."""
    for row, tick, tag in pairs(path, None, "XQPCTick", "Tag"):
        gesture = re.match(r"G(\d{1,2})\b", tag, re.IGNORECASE)
        if not re.fullmatch(r"\d{1,20}(\.\d*)?([eE]\+?\d\d?)?", tick):
            raise DataError(f"{path}, row {row}, column XQPCTick: {tick!r} is not a number of ticks")
        if not gesture or not 1 <= int(gesture[1]) <= len(_GESTURES):
            raise DataError(f"{path}, row {row}, column Tag: {tag!r} does not start with a gesture from G1 to G12")
        yield (float(tick) * 1000 + _TICKS_PER_MILLISECOND / 2) / _TICKS_PER_MILLISECOND, _GESTURES[int(gesture[1]) - 1]
