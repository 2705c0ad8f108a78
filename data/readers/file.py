"""The user's own recordings: picks the reader, then names the subject and cuts the windows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gesturezoo.data import store
from gesturezoo.data.errors import DataError
from gesturezoo.data.files import located
from gesturezoo.data.readers import folder, table, ts
from gesturezoo.data.readers.assemble import assemble
from gesturezoo.data.readers.columns import ROLES, Options
from gesturezoo.data.readers.text import tidy
from gesturezoo.data.recordings import UNNAMED, Recordings, listed
from gesturezoo.data.windows import cut

_HDF5 = (".h5", ".hdf5", ".hdf")
_DECIMALS = {None: None, "point": ".", "comma": ","}


def read(
    path: str | Path | None,
    subject: str | int | None,
    window: int | None,
    stride: int | None,
    columns: Mapping[str, str | None],
    channels: Sequence[str] | None,
    ignore: Sequence[str],
    decimal: str | None,
    encoding: str | None,
) -> Recordings:
    """Read a table, a folder, a `.ts` or an HDF5 file. conf/data/file.yaml explains the settings."""
    source = located(path)
    _check_settings(window, stride, columns, decimal)
    named = {role: tidy(str(name)) for role, name in columns.items() if name is not None}
    options = Options(named, _names(channels) or None, _names(ignore), _DECIMALS[decimal], encoding)
    person = None if subject is None else tidy(str(subject))
    if person == "":
        raise DataError("data.subject is empty: give a name, or leave it null")

    files = folder.members(source) if source.is_dir() else [source]
    suffixes = {file.suffix.lower() for file in files}
    frame_labels = None
    if source.is_file() and suffixes <= set(_HDF5):
        recordings = _selected(store.read(source), options)
    elif ".ts" in suffixes and not suffixes & {".csv", ".tsv"}:
        recordings = _selected(ts.read([file for file in files if file.suffix.lower() == ".ts"], encoding), options)
    elif source.is_dir() or suffixes <= {*table.SUFFIXES, ""}:
        tables = folder.read(source, files, options, person) if source.is_dir() else [table.read(source, options)]
        recordings, frame_labels = assemble(tables, windowed=window is not None, vouched=bool(options.channels))
        del tables
    else:
        kinds = ", ".join([*table.SUFFIXES, ".ts", ".h5"])
        raise DataError(f"{source}: data=file reads a folder or a file ending in {kinds}; export this one as CSV")

    if window is not None:
        recordings = cut(recordings, window, stride or window, frame_labels)
    if not suffixes <= set(_HDF5):
        recordings = recordings.compact()
    return recordings if person is None else _of_subject(source, recordings, person)


def _check_settings(window: Any, stride: Any, columns: Any, decimal: Any) -> None:
    for name, value in (("window", window), ("stride", stride)):
        if value is not None and (type(value) is not int or value < 1):
            raise DataError(f"data.{name} must be a whole number of frames, 1 or more, not {value!r}")
    if stride is not None and window is None:
        raise DataError("data.stride needs data.window")
    if not isinstance(columns, Mapping) or set(columns) - set(ROLES):
        raise DataError(f"data.columns maps any of {', '.join(ROLES)} to a column's name, and cannot be {columns}")
    if decimal not in list(_DECIMALS):
        raise DataError(f"data.decimal must be point, comma or null, not {decimal!r}")


def _names(value: Any) -> list[str]:
    """A setting that lists columns, or names just one."""
    listing = isinstance(value, Sequence) and not isinstance(value, str)
    return [tidy(str(name)) for name in (value if listing else [value]) if name is not None]


def _selected(recordings: Recordings, options: Options) -> Recordings:
    """Apply `channels` and `ignore` to a format in which every column is a channel."""
    ignored = {name.casefold() for name in options.ignore}
    if absent := sorted(ignored - {name.casefold() for name in recordings.channels}):
        raise DataError(f"data.ignore names {listed(absent)}, but the channels are {listed(recordings.channels, 30)}")
    names = options.channels or [name for name in recordings.channels if name.casefold() not in ignored]
    if not names:
        raise DataError("data.ignore leaves no channel")
    return recordings.with_channels(names)


def _of_subject(source: Path, recordings: Recordings, person: str) -> Recordings:
    present = sorted(set(recordings.subjects))
    if len(present) == 1:
        renamed = () if present[0] in (person, UNNAMED) else (f"renamed the subject {present[0]} to {person}",)
        return replace(recordings, subjects=np.full(len(recordings), person), notes=recordings.notes + renamed)
    if person not in present:
        raise DataError(f"data.subject={person} is not among the subjects of {source}: {listed(present)}")
    own = recordings.take(recordings.subjects == person)
    return replace(own, notes=(*own.notes, f"left out {len(recordings) - len(own)} sequences of other subjects"))
