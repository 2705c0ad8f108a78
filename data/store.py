"""Recordings in HDF5. docs/data.md has the layout."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from gesturezoo.data import events, rates
from gesturezoo.data.errors import DataError, check_size
from gesturezoo.data.hdf5 import created, opened
from gesturezoo.data.recordings import Recordings, caseless, natural

FORMAT = "gesturezoo data"
VERSION = 1


def shoulder() -> Recordings:
    """The bundled shoulder exercises of Burns et al. (2018)."""
    return replace(read(Path(__file__).with_name("shoulder.h5")), rate=50.0)


def write(path: str | Path, recordings: Recordings) -> None:
    """Replace the file at `path`, atomically."""
    if not len(recordings):
        raise DataError(f"there are no sequences to write to {path}")
    arrays = {
        "frames": np.concatenate(recordings.sequences),
        "lengths": np.array([len(x) for x in recordings.sequences], dtype=np.int32),
        "order": recordings.order,
        "windows": recordings.windows,
        "channel_names": _text(recordings.channels),
        "sequence_names": _text(recordings.names),
        "ids": _text(recordings.ids()),
        "notes": _text(recordings.notes),
        "files": _text(recordings.files),
    }
    marked = recordings.marked()
    labels = {*recordings.labels, *(str(label) for marks in marked.values() for own in marks for *_, label in own)}
    for key, values, names in (
        ("subject", recordings.subjects, set(recordings.subjects)),
        ("session", recordings.sessions, set(recordings.sessions)),
        ("label", recordings.labels, labels - {""}),  # last, since events share its codes
    ):
        codes = {name: code for code, name in enumerate(sorted(names, key=natural))}
        arrays[key] = np.array([codes.get(value, -1) for value in values], dtype=np.int32)
        arrays[f"{key}_names"] = _text(codes)
    for key, marks in marked.items():
        rows = [(row, *span, codes[str(label)]) for row, own in enumerate(marks) for *span, label in own]
        arrays[key] = np.array(rows, np.int32).reshape(-1, 4)
    check_size(path, sum(array.nbytes for array in arrays.values()), "would hold")
    with created(path) as file:
        file.attrs.update(format=FORMAT, version=VERSION)
        if recordings.rate is not None:
            file.attrs["rate"] = recordings.rate
        for key, array in arrays.items():
            file.create_dataset(key, data=array, fletcher32=bool(array.size))


def _text(values: Iterable[str]) -> np.ndarray:
    """UTF-8 of fixed length, since HDF5's checksums do not cover text of variable length."""
    encoded = [value.encode(errors="replace") for value in values]
    return np.array(encoded, dtype=h5py.string_dtype(length=max([1, *map(len, encoded)])))


def read(path: str | Path) -> Recordings:
    """Read a file of this or an earlier version."""
    with opened(path) as file:
        _check_format(file)
        channels = _array(file, "channel_names", "text", None)
        lengths = _array(file, "lengths", "integers", None)
        count = len(lengths)
        if not count or not len(channels):
            raise DataError(f"{path} holds no sequences")
        if len({caseless(name) for name in channels}) < len(channels):
            raise DataError(f"{path}: channel_names holds the same name twice")
        frames = _array(file, "frames", "numbers", None, len(channels))
        if lengths.min() < 1 or lengths.max() > len(frames) or lengths.sum() != len(frames):
            raise DataError(f"{path}: lengths must be positive and add up to the {len(frames)} rows of frames")
        ends = np.cumsum(lengths)
        if not np.isfinite(frames).all():
            frame, column = np.unravel_index(np.isfinite(frames).argmin(), frames.shape)
            row = np.searchsorted(ends, frame, side="right")
            raise DataError(f"{path}: sequence {row} has {frames[frame, column]} in channel {channels[column]}")

        def optional(key: str, kind: str, *shape: int | None) -> np.ndarray:
            return _array(file, key, kind, *shape) if key in file else np.empty(0)

        names = optional("sequence_names" if "sequence_names" in file else "recording_names", "text", count)
        files = optional("files", "text", count)
        ids = optional("ids", "text", count)
        if len(set(ids)) < len(ids):
            raise DataError(f"{path}: ids holds the same identifier twice")
        return Recordings(
            sequences=np.split(frames, ends[:-1]),
            labels=_decoded(file, "label", count, lowest=-1),
            subjects=_decoded(file, "subject", count, lowest=0),
            sessions=_sessions(file, count),
            names=names if len(names) else np.arange(count),
            channels=tuple(channels),
            notes=tuple(optional("notes", "text", None)),
            order=optional("order", "integers", count),
            windows=optional("windows", "integers", count, 2),
            keys=ids,
            rate=rates.checked(file.attrs.get("rate"), f"{path}: rate"),
            files=files if len(files) else np.full(count, Path(path).name),
            events=_events(file, "events", lengths),
            ignore=_events(file, "ignore", lengths),
        )


def _check_format(file: h5py.File) -> None:
    kind, version = file.attrs.get("format", FORMAT), file.attrs.get("version", 1)
    kind = kind.decode() if isinstance(kind, bytes) else str(kind)
    if kind == "gesturezoo model":
        raise DataError(f"{file.filename} is a model file, not recordings: pass it as checkpoint=")
    if kind != FORMAT or not isinstance(version, int | np.integer) or version < 1:
        raise DataError(f"{file.filename} is not a gesturezoo data file: its format is {kind!r}, version {version}")
    if version > VERSION:
        raise DataError(f"{file.filename} has format version {version}, newer than {VERSION}: upgrade gesturezoo")


def _array(file: h5py.File, key: str, kind: str, *shape: int | None) -> np.ndarray:
    """Read a data set of this kind and shape, where None is any size."""
    item = file.get(key)
    if not isinstance(item, h5py.Dataset):
        raise DataError(f"{file.filename} is not a gesturezoo data file: it has no {key!r}")
    actual = item.shape or ()
    fits = len(actual) == len(shape) and all(size in (None, got) for size, got in zip(shape, actual, strict=True))
    kinds = {"text": "OS" if h5py.check_string_dtype(item.dtype) else "", "integers": "iu", "numbers": "fiu"}
    if not fits or item.dtype.kind not in kinds[kind]:
        wanted = ", ".join("any" if size is None else str(size) for size in shape)
        raise DataError(f"{file.filename}: {key} must be {kind} of shape [{wanted}], not {item.dtype} {list(actual)}")
    if kind == "text":
        return item.asstr("utf-8")[()]
    dtype = np.dtype(np.int64) if kind == "integers" else np.result_type(item.dtype, np.float32)
    check_size(file.filename, item.size * dtype.itemsize)
    return item[()].astype(dtype, copy=False)


def _decoded(file: h5py.File, key: str, count: int, lowest: int) -> np.ndarray:
    """The names that a data set of indices stands for, with "" for −1."""
    codes, names = _array(file, key, "integers", count), _array(file, f"{key}_names", "text", None)
    if (bad := (codes < lowest) | (codes >= len(names))).any():
        row = bad.argmax()
        raise DataError(f"{file.filename}: sequence {row} has {key} {codes[row]}, but {key}_names holds {len(names)}")
    return np.append(names, "")[codes]


def _events(file: h5py.File, key: str, lengths: np.ndarray) -> events.Events | None:
    """Each recording's events, from a table of recording, start, stop and label."""
    if key not in file:
        return None
    table, names = _array(file, key, "integers", None, 4), _array(file, "label_names", "text", None)
    marks: events.Events = [[] for _ in lengths]
    rows: list[list[int]] = [[] for _ in lengths]
    for row, (recording, start, stop, label) in enumerate(table.tolist()):
        if not (0 <= recording < len(lengths) and 0 <= label < len(names)):
            raise DataError(f"{file.filename}: row {row} of {key} names a recording or a label that the file lacks")
        marks[recording].append((start, stop, names[label]))
        rows[recording].append(row)
    return events.checked(marks, list(lengths), lambda own, at: f"{file.filename}: row {rows[own][at]} of {key}")


def _sessions(file: h5py.File, count: int) -> np.ndarray:
    """A file without `session_names` may number its sessions, where all zeros means unknown."""
    if "session_names" in file:
        return _decoded(file, "session", count, lowest=0)
    numbers = _array(file, "session", "integers", count) if "session" in file else np.zeros(count)
    return numbers if numbers.any() else np.full(count, "")
