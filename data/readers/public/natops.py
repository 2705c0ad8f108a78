"""The six-gesture NATOPS subset (Song, Demirdjian and Davis 2011), as NATOPSDiscrete1.mat to 3."""

from pathlib import Path

import numpy as np

from gesturezoo.data.errors import DataError
from gesturezoo.data.files import located
from gesturezoo.data.readers.public.matlab import variables
from gesturezoo.data.readers.tables.folder import members
from gesturezoo.data.recordings import Recordings

_CHANNELS = (*(f"body_{number}" for number in range(12)), *(f"hand_{number}" for number in range(8)))
_FILES, _CLASSES, _REPEATS = 3, 6, 20


def read(path: str | Path | None) -> Recordings:
    """Read the folder. The files were dealt sequences in turn, from a list ordered by subject and then by class."""
    root = located(path)
    if not root.is_dir():
        raise DataError(f"{root} is a file; data=natops reads the folder of NATOPSDiscrete1.mat to 3")
    found = {file.name.lower(): file for file in members(root)}
    parts = []
    for name in (f"NATOPSDiscrete{number + 1}.mat" for number in range(_FILES)):
        if name.lower() not in found:
            raise DataError(f"{root} has no {name}")
        with variables(found[name.lower()], "NATOPS") as content:
            cells = zip(content["seqs"].ravel(), content["labels"].ravel(), strict=True)
            parts.append([(np.array(frames.T, dtype=np.float64), int(marks.flat[0])) for frames, marks in cells])
        for cell, (frames, _) in enumerate(parts[-1], 1):
            if frames.shape[1:] != (len(_CHANNELS),) or not len(frames) or not np.isfinite(frames).all():
                raise DataError(f"{found[name.lower()]}: cell {cell} of seqs is not {len(_CHANNELS)} rows of numbers")

    dealt = [item for turn in zip(*parts, strict=False) for item in turn]
    numbers = np.arange(sum(map(len, parts)))
    labels = numbers // _REPEATS % _CLASSES
    if not dealt or [label for _, label in dealt] != labels.tolist():
        raise DataError(f"{root}: the sequences are not in the published order, from which the subjects are inferred")
    sequences = [frames for frames, _ in dealt]
    subjects = np.array([f"s{number // (_CLASSES * _REPEATS) + 1:02d}" for number in numbers])

    # A copy of a subject would put training data in the test.
    originals: dict[bytes, str] = {}
    keep, notes = np.ones(len(sequences), dtype=bool), []
    for subject in np.unique(subjects):
        own = subjects == subject
        first = originals.setdefault(b"".join(sequences[row].tobytes() for row in numbers[own]), subject)
        if first != subject:
            keep[own] = False
            notes.append(f"dropped subject {subject}, whose {own.sum()} sequences copy those of {first}")
    files = np.array([f"NATOPSDiscrete{number % _FILES + 1}.mat" for number in numbers])
    kept = [sequences[row] for row in numbers[keep]]
    return Recordings(
        kept,
        labels[keep],
        subjects[keep],
        np.full(len(kept), ""),
        numbers[keep],
        _CHANNELS,
        tuple(notes),
        rate=20,
        files=files[keep],
    ).compact()
