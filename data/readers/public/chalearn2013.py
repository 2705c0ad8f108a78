"""The skeletons of the ChaLearn 2013 Italian gestures (Escalera et al. 2013): a SampleNNNNN_data.mat per video."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from gesturezoo.data.errors import DataError
from gesturezoo.data.files import located
from gesturezoo.data.readers.public.matlab import variables
from gesturezoo.data.readers.public.msrc12 import CHANNELS
from gesturezoo.data.readers.tables.folder import members
from gesturezoo.data.readers.tables.grid import pairs
from gesturezoo.data.readers.text import spelling
from gesturezoo.data.recordings import UNNAMED, Recordings, counted_notes

_SAMPLE = re.compile(r"(?:sample)?(\d{1,9})(?:\.0*|_data|_data\.mat|\.zip)?", re.IGNORECASE)


def read(path: str | Path | None, subjects: str | Path | None) -> Recordings:
    """Read one sample, or a folder of them at any depth. Each labelled stretch is a sequence, each sample a session."""
    root = located(path)
    samples: dict[int, Path] = {}
    for file in members(root) if root.is_dir() else [root]:
        name = re.fullmatch(r"sample(\d+)_data\.mat", file.name, re.IGNORECASE)
        if name and samples.setdefault(int(name[1]), file) != file:
            raise DataError(f"{file} and {samples[int(name[1])]} are the same sample; remove one")
    if not samples:
        raise DataError(f"{root} holds no file named like Sample00001_data.mat; unpack the samples' archives first")
    people = dict.fromkeys(samples, UNNAMED) if subjects is None else _people(located(subjects, "data.subjects"))

    sequences, described = [], []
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
                sequences.append(stretch[tracked])
                described.append((label, people[number], session, f"{session}/{begin}", file.name))
            else:
                counts["dropped {} gestures that have no tracked frame"] += 1
    if not sequences:
        raise DataError(f"{root} holds no labelled gestures")
    notes = counted_notes(counts) + ["the files name no subjects; data.subjects takes a table"] * (subjects is None)
    labels, owners, sessions, names, files = np.array(described, dtype=object).T
    return Recordings(
        sequences, labels, owners, sessions, names, CHANNELS, tuple(notes), rate=20, files=files
    ).compact()


def _video(path: Path) -> tuple[np.ndarray, list[tuple[str, int, int]]]:
    """The joints' positions in each frame, and each gesture's label, first and last frame, counted from 1."""
    with variables(path, "ChaLearn 2013") as content:
        video = content["Video"].flat[0]
        positions = [frame["Skeleton"].flat[0]["WorldPosition"] for frame in video["Frames"].flat]
        marks = [mark for mark in video["Labels"].flat if mark["Name"].size] if "Labels" in video.dtype.names else []
        gestures = [(str(mark["Name"].item()), int(mark["Begin"].item()), int(mark["End"].item())) for mark in marks]
        return np.array(positions, dtype=np.float64).reshape(len(positions), len(CHANNELS)), gestures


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
