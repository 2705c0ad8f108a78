"""The UEA/sktime `.ts` format: a line per sequence, with colons between the channels and the label last."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.tables.columns import generated
from gesturezoo.data.readers.tables.numbers import number
from gesturezoo.data.readers.text import decoded, lines, tidy
from gesturezoo.data.recordings import UNNAMED, Recordings, listed
from gesturezoo.data.timing import fill_gaps, gaps_note


def read(paths: list[Path], encoding: str | None) -> Recordings:
    """Read files of one problem, such as its TRAIN and TEST. Each of several is a session."""
    sequences: list[np.ndarray] = []
    labels, sessions, names, files, filled, padded, first_gap = [], [], [], [], [], 0, ""
    for path in paths:
        for place, (row, frames, label) in enumerate(_sequences(path, encoding)):
            if sequences and frames.shape[1] != sequences[0].shape[1]:
                raise DataError(
                    f"{path}, row {row}: {frames.shape[1]} channels, but earlier sequences have {sequences[0].shape[1]}"
                )
            missing = np.isnan(frames)
            if missing.all(0).any():
                raise DataError(
                    f"{path}, row {row}, column channel_{missing.all(0).argmax()}: the channel has no values"
                )
            padding = int(missing.all(1)[::-1].argmin())
            padded += padding
            sequences.append(frames[: len(frames) - padding])
            filled.append(fill_gaps(sequences[-1], None))
            first_gap = first_gap or f"{path}, row {row}" * bool(filled[-1].any())
            labels.append(label)
            sessions.append(path.stem if len(paths) > 1 else "")
            names.append(place)
            files.append(str(path))
        if not sequences:
            raise DataError(f"{path} has no sequences after a line @data")
    channels = generated(sequences[0].shape[1])
    notes = gaps_note(channels, np.sum(filled, axis=0), first_gap)
    if padded:
        notes.append(f"dropped {padded} frames of padding from the ends of sequences")
    subjects = np.full(len(sequences), UNNAMED)
    return Recordings(
        sequences,
        np.array(labels),
        subjects,
        np.array(sessions),
        np.array(names),
        channels,
        tuple(notes),
        files=np.array(files),
    )


def _sequences(path: Path, encoding: str | None) -> Iterator[tuple[int, np.ndarray, str]]:
    header: dict[str, list[str]] = {}

    def says(key: str) -> bool:
        return [word.lower() for word in header.get(key, [])[:1]] == ["true"]

    for row, line in enumerate(map(str.strip, lines(decoded(path, encoding))), 1):
        if not line or line.startswith(("#", "%")):
            continue
        if "@data" not in header:
            if line.startswith("@"):
                key, *values = tidy(line).split()
                header[key.lower()] = values
            if says("@targetlabel"):
                raise DataError(f"{path}, row {row}: this is a regression problem, with no classes")
            continue
        if not header.keys() & {"@classlabel", "@targetlabel"}:
            raise DataError(f"{path} has no line @classLabel above @data, to say whether its sequences have labels")
        label = ""
        if says("@classlabel"):
            line, _, label = line.rpartition(":")
            label, classes = tidy(label), header["@classlabel"][1:]
            if label in ("", "?") and label not in classes:
                label = ""
            elif not line or (classes and label.casefold() not in map(str.casefold, classes)):
                raise DataError(f"{path}, row {row}: it ends in {label[:30]!r}, not in a label among {listed(classes)}")
            elif label not in classes:
                label = next((name for name in classes if name.casefold() == label.casefold()), label)
        if says("@timestamps"):
            line = re.sub(r"\([^(),]*,([^(),]*)\)", r"\1", line)
        yield row, _frames(path, row, line.removesuffix(":").split(":"), header), label


def _frames(path: Path, row: int, fields: list[str], header: dict[str, list[str]]) -> np.ndarray:
    channels = []
    for name, field in zip(generated(len(fields)), fields, strict=True):
        cells = field.split(",")
        channels.append(np.array([number(cell, ".") for cell in cells]))
        if (faults := np.isinf(channels[-1])).any():
            raise DataError(f"{path}, row {row}, column {name}: {cells[faults.argmax()].strip()!r} is not a number")
        if len(cells) != len(channels[0]):
            raise DataError(
                f"{path}, row {row}, column {name}: {len(cells)} values, but channel_0 has {len(channels[0])}"
            )
    declared = header.get("@dimensions") or header.get("@dimension")
    if declared and declared[0] != str(len(channels)):
        raise DataError(f"{path}, row {row}: {len(channels)} channels, but the header declares {declared[0]}")
    return np.stack(channels, axis=1)
