"""Published sets, in the formats in which they are distributed. A folder is searched at any depth."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.io import loadmat, whosmat

from gesturezoo.data.errors import DataError, check_size, reading
from gesturezoo.data.files import located
from gesturezoo.data.readers.tables.folder import members
from gesturezoo.data.readers.tables.grid import Grid, pairs
from gesturezoo.data.readers.tables.numbers import column
from gesturezoo.data.readers.text import spelling
from gesturezoo.data.recordings import UNNAMED, Recordings, listed, without_copied_subjects

# The skeleton of the first Kinect
_LIMBS = (("shoulder", "elbow", "wrist", "hand"), ("hip", "knee", "ankle", "foot"))
_JOINTS = (
    *("hip_center", "spine", "shoulder_center", "head"),
    *(f"{joint}_{side}" for limb in _LIMBS for side in ("left", "right") for joint in limb),
)
_KINECT = tuple(f"{joint}_{axis}" for joint in _JOINTS for axis in "xyz")

# MSRC-12
_GESTURES = (
    *("lift_outstretched_arms", "duck", "push_right", "goggles", "wind_it_up", "shoot"),
    *("bow", "throw", "had_enough", "change_weapon", "beat_both", "kick"),
)
_NAME = re.compile(r"p\d+_\d+_\d+a?_(p\d+)", re.IGNORECASE)
_WIDTH = 1 + 4 * len(_JOINTS)  # microseconds, then x, y, z and a flag for each joint
_REACH = 45  # frames taken on either side of a tag
_TICKS_PER_MILLISECOND = 49875

# ChaLearn 2013
_SAMPLE = re.compile(r"(?:sample)?(\d{1,9})(?:\.0*|_data|_data\.mat|\.zip)?", re.IGNORECASE)

# NATOPS
_BODY_AND_HAND = (*(f"body_{number}" for number in range(12)), *(f"hand_{number}" for number in range(8)))
_FILES = [f"NATOPSDiscrete{number}.mat" for number in (1, 2, 3)]
_CLASSES, _REPEATS = 6, 20


def msrc12(path: str | Path | None) -> Recordings:
    """MSRC-12 (Fothergill et al. 2012). Each tag gives a sequence, and each pair of files is a session."""
    root = located(path)
    found = [file for file in members(root) if file.suffix.lower() in (".csv", ".tagstream")] if root.is_dir() else []
    files = [file for file in found if _NAME.fullmatch(file.stem)]
    skeletons = {file.stem.lower(): file for file in files if file.suffix.lower() == ".csv"}
    tags = {file.stem.lower(): file for file in files if file.suffix.lower() == ".tagstream"}
    entries = []
    counts: Counter[str] = Counter()
    for key in sorted(skeletons.keys() & tags.keys(), key=lambda key: skeletons[key].name):
        file = skeletons[key]
        times, frames = _skeleton(file)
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
                subject, session = key.rpartition("_")[2], file.stem
                kept = frames[span][tracked[span]]
                entries.append((kept, label, subject, session, f"{session}/{number}", file.name))
    notes = _notes(counts)
    used = {each[key] for key in skeletons.keys() & tags.keys() for each in (skeletons, tags)}
    if spare := [file.name for file in found if file not in used]:
        notes.append(f"skipped files that are unpaired, repeated or oddly named: {listed(spare)}")
    if not entries:
        raise DataError(
            f"{root} holds no gestures: data=msrc12 reads a folder of pairs like P1_1_1_p06.csv and "
            f"P1_1_1_p06.tagstream, and data=file reads .h5 files{''.join(f'; {note}' for note in notes)}"
        )
    return _gathered(entries, _KINECT, rate=30).noting(*notes).compact()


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


def chalearn2013(path: str | Path | None, subjects: str | Path | None) -> Recordings:
    """ChaLearn 2013 (Escalera et al. 2013). Each labelled stretch is a sequence, and each sample a session."""
    root = located(path)
    samples: dict[int, Path] = {}
    for file in members(root) if root.is_dir() else [root]:
        name = re.fullmatch(r"sample(\d+)_data\.mat", file.name, re.IGNORECASE)
        if name and samples.setdefault(int(name[1]), file) != file:
            raise DataError(f"{file} and {samples[int(name[1])]} are the same sample; remove one")
    if not samples:
        raise DataError(f"{root} holds no file named like Sample00001_data.mat; unpack the samples' archives first")
    people = dict.fromkeys(samples, UNNAMED) if subjects is None else _people(located(subjects, "data.subjects"))

    entries = []
    counts: Counter[str] = Counter()
    for number, file in sorted(samples.items()):
        session = f"Sample{number:05d}"
        if number not in people:
            raise DataError(f"{subjects} names no subject for {session}")
        frames, gestures = _video(file)
        counts["skipped {} samples that have no labels"] += not gestures
        for label, begin, end in gestures:
            stretch = frames[max(begin, 1) - 1 : max(end, 0)]
            tracked = stretch.any(axis=1) & np.isfinite(stretch).all(axis=1)
            if tracked.any():
                counts["dropped {} untracked frames from within sequences"] += int((~tracked).sum())
                entries.append((stretch[tracked], label, people[number], session, f"{session}/{begin}", file.name))
            else:
                counts["dropped {} gestures that have no tracked frame"] += 1
    if not entries:
        raise DataError(f"{root} holds no labelled gestures")
    notes = _notes(counts) + ["the files name no subjects; data.subjects takes a table"] * (subjects is None)
    return _gathered(entries, _KINECT, rate=20).noting(*notes).compact()


def _video(path: Path) -> tuple[np.ndarray, list[tuple[str, int, int]]]:
    """The joints' positions in each frame, and each gesture's label, first and last frame, counted from 1."""
    with _matlab_variables(path, "ChaLearn 2013") as content:
        video = content["Video"].flat[0]
        positions = [frame["Skeleton"].flat[0]["WorldPosition"] for frame in video["Frames"].flat]
        marks = [mark for mark in video["Labels"].flat if mark["Name"].size] if "Labels" in video.dtype.names else []
        gestures = [(str(mark["Name"].item()), int(mark["Begin"].item()), int(mark["End"].item())) for mark in marks]
        return np.array(positions, dtype=np.float64).reshape(len(positions), len(_KINECT)), gestures


def _people(path: Path) -> dict[int, str]:
    """The subject of each sample's number."""
    people: dict[int, str] = {}
    spelled: dict[str, str] = {}
    for row, sample, subject in pairs(path, None, "sample", "subject"):
        if not (name := _SAMPLE.fullmatch(sample)):
            raise DataError(f"{path}, row {row}, column sample: {sample!r} is not like Sample00050 or 50")
        if (earlier := spelled.setdefault(spelling(subject), subject)) != subject:
            raise DataError(f"{path}, row {row}, column subject: {subject!r} is also spelled {earlier!r}")
        if subject and people.setdefault(int(name[1]), subject) != subject:
            raise DataError(f"{path}, row {row}, column subject: {sample} already belongs to {people[int(name[1])]!r}")
    return people


def natops(path: str | Path | None) -> Recordings:
    """NATOPS (Song et al. 2011). Its files were dealt sequences in turn, ordered by subject and then by class."""
    root = located(path)
    if not root.is_dir():
        raise DataError(f"{root} is a file; data=natops reads the folder of NATOPSDiscrete1.mat to 3")
    found = {file.name.lower(): file for file in members(root)}
    parts = []
    for name in _FILES:
        if not (file := found.get(name.lower())):
            raise DataError(f"{root} has no {name}")
        with _matlab_variables(file, "NATOPS") as content:
            cells = zip(content["seqs"].ravel(), content["labels"].ravel(), strict=True)
            parts.append([(np.array(frames.T, dtype=np.float64), int(marks.flat[0])) for frames, marks in cells])
        for cell, (frames, _) in enumerate(parts[-1], 1):
            if frames.shape[1:] != (len(_BODY_AND_HAND),) or not len(frames) or not np.isfinite(frames).all():
                raise DataError(f"{file}: cell {cell} of seqs is not {len(_BODY_AND_HAND)} rows of numbers")

    dealt = [item for turn in zip(*parts, strict=False) for item in turn]
    labels = np.arange(sum(map(len, parts))) // _REPEATS % _CLASSES
    if not dealt or [label for _, label in dealt] != labels.tolist():
        raise DataError(f"{root}: the sequences are not in the published order, from which the subjects are inferred")
    entries = []
    for number, (frames, label) in enumerate(dealt):
        subject = f"s{number // (_CLASSES * _REPEATS) + 1:02d}"
        entries.append((frames, str(label), subject, "", str(number), _FILES[number % len(_FILES)]))
    everyone = _gathered(entries, _BODY_AND_HAND, rate=20)
    kept = without_copied_subjects(everyone)  # who would put training data in the test
    kept = replace(kept, order=np.arange(len(kept)))
    copied = sorted(set(everyone.subjects) - set(kept.subjects))
    return kept.noting(*(f"dropped subject {name}, whose sequences copy another's" for name in copied)).compact()


def _gathered(entries: Sequence[tuple[Any, ...]], channels: tuple[str, ...], rate: float) -> Recordings:
    """From each sequence's frames, label, subject, session, name and file."""
    frames, *texts = zip(*entries, strict=True)
    labels, subjects, sessions, names, files = np.array(texts, dtype=object)
    return Recordings([*frames], labels, subjects, sessions, names, channels, rate=rate, files=files)


@contextmanager
def _matlab_variables(path: Path, kind: str) -> Iterator[dict[str, Any]]:
    """Yield a file's variables. If the block finds them not as it expects, the file is not of this `kind`."""
    with reading(path, f"{path} is damaged, or not a {kind} file"):
        check_size(path, sum(8 * math.prod(shape) for _, shape, _ in whosmat(path)))
        yield loadmat(path)


def _notes(counts: Counter[str]) -> list[str]:
    """Fill each count into its key, such as "dropped {} frames", leaving out those that are zero."""
    return [wording.format(count) for wording, count in counts.items() if count]
