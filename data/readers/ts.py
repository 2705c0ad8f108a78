"""The UEA/sktime `.ts` format: a line per sequence, with colons between the channels and the label last."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.options import Options
from gesturezoo.data.readers.tables.columns import generated
from gesturezoo.data.readers.tables.formats import unpadded
from gesturezoo.data.readers.tables.numbers import number
from gesturezoo.data.readers.tables.table import Table, assemble, concatenate
from gesturezoo.data.readers.text import decoded, lines, tidy
from gesturezoo.data.recordings import Recordings, listed


def read(paths: list[Path], encoding: str | None) -> Recordings:
    """Read files of one problem, such as its TRAIN and TEST. Each of several is a session."""
    tables: list[Table] = []
    padding = 0
    for path in paths:
        session = path.stem if len(paths) > 1 else ""
        for place, (row, frames, label) in enumerate(_sequences(path, encoding)):
            width = len(tables[0].channels) if tables else frames.shape[1]
            if frames.shape[1] != width:
                raise DataError(f"{path}, row {row}: {frames.shape[1]} channels, but earlier sequences have {width}")
            kept = frames[unpadded(frames[None])[0]]
            padding += len(frames) - len(kept)
            table = Table.of(np.full(len(kept), row), file=str(path), session=session, sequence=str(place), label=label)
            table.channels = dict(zip(generated(width), kept.T, strict=True))
            tables.append(table)
        if not tables:
            raise DataError(f"{path} has no sequences after a line @data")
    table = concatenate(tables)
    table.note("dropped {} frames of padding from the ends of sequences", padding)
    return assemble(table, Options()).recordings


def _sequences(path: Path, encoding: str | None) -> Iterator[tuple[int, np.ndarray, str]]:
    """Each sequence's row, frames and label."""
    header: dict[str, list[str]] = {}

    def says(key: str) -> bool:
        return [word.lower() for word in header.get(key, [])[:1]] == ["true"]

    for row, line in enumerate(map(str.strip, lines(decoded(path, encoding))), 1):
        where = f"{path}, row {row}"
        if not line or line.startswith(("#", "%")):
            continue
        if "@data" not in header:
            if line.startswith("@"):
                key, *values = tidy(line).split()
                header[key.lower()] = values
            if says("@targetlabel"):
                raise DataError(f"{where}: this is a regression problem, with no classes")
            continue
        if not header.keys() & {"@classlabel", "@targetlabel"}:
            raise DataError(f"{path} has no line @classLabel above @data, to say whether its sequences have labels")
        label = ""
        if says("@classlabel"):
            line, _, label = line.rpartition(":")
            label, classes = tidy(label), header["@classlabel"][1:]
            declared = [name for name in classes if name.casefold() == label.casefold()]
            if label in ("", "?") and not declared:
                label = ""
            elif not line or (classes and not declared):
                raise DataError(f"{where}: it ends in {label[:30]!r}, not in a label among {listed(classes)}")
            elif declared and label not in declared:
                label = declared[0]
        if says("@timestamps"):
            line = re.sub(r"\([^(),]*,([^(),]*)\)", r"\1", line)
        yield row, _frames(where, line.removesuffix(":").split(":"), header), label


def _frames(where: str, fields: list[str], header: dict[str, list[str]]) -> np.ndarray:
    channels = []
    for name, field in zip(generated(len(fields)), fields, strict=True):
        cells = field.split(",")
        channels.append(np.array([number(cell, ".") for cell in cells]))
        if (faults := np.isinf(channels[-1])).any():
            raise DataError(f"{where}, column {name}: {cells[faults.argmax()].strip()!r} is not a number")
        if len(cells) != len(channels[0]):
            raise DataError(f"{where}, column {name}: {len(cells)} values, but channel_0 has {len(channels[0])}")
    declared = header.get("@dimensions") or header.get("@dimension")
    if declared and declared[0] != str(len(channels)):
        raise DataError(f"{where}: {len(channels)} channels, but the header declares {declared[0]}")
    return np.stack(channels, axis=1)
