"""The user's own recordings: picks the reader, then adds events, resamples, cuts windows and names the subject."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gesturezoo.data import rates, store
from gesturezoo.data.errors import DataError
from gesturezoo.data.files import located
from gesturezoo.data.readers import annotations, ts
from gesturezoo.data.readers.tables import cells, folder
from gesturezoo.data.readers.tables.channels import select_channels
from gesturezoo.data.readers.tables.columns import ROLES, Options, matching
from gesturezoo.data.readers.tables.formats import AXES
from gesturezoo.data.readers.tables.table import assemble
from gesturezoo.data.readers.text import tidy
from gesturezoo.data.recordings import UNNAMED, Recordings, caseless, listed
from gesturezoo.data.settings import require_among, require_whole
from gesturezoo.data.timing import Timed, resample_all, resample_and_cut

_HDF5 = {".h5", ".hdf5", ".hdf"}
_DECIMALS = {None: None, "point": ".", "comma": ","}


class Needs(NamedTuple):
    """The channels and the sampling rate that a fitted model expects."""

    channels: Sequence[str] | None = None
    rate: float | None = None


def read(
    path: str | Path | None, subject: str | int | None, window: int | None, stride: int | None,
    columns: Mapping[str, str | int | None], channels: Sequence[str] | None, ignore: Sequence[str],
    decimal: str | None, encoding: str | None, pattern: str | None = None, row_frames: int | None = None,
    blank_lines: str | None = None, rate: float | None = None, events: str | Path | None = None,
    events_unit: str | None = None, idle: Sequence[str] = (), needs: Needs | None = None,
    events_label: str | int | None = None, skip_rows: int | None = None, key: str | int | None = None,
    axes: Sequence[str] | None = None, as_text: bool = False,
) -> Recordings:  # fmt: skip
    """Read a file or a folder. conf/data/file.yaml explains the settings."""
    source, (needed, target) = located(path), needs or Needs()
    person, rate = None if subject is None else tidy(str(subject)), rates.checked(rate, "data.rate")
    _check(locals())
    named = {role: tidy(str(name)) for role, name in columns.items() if name is not None}
    options = Options(
        columns=named,
        channels=_names(channels),
        ignore=_names(ignore),
        decimal=_DECIMALS[decimal],
        encoding=encoding,
        row_frames=row_frames,
        blank_lines=blank_lines,
        skip_rows=skip_rows,
        key=None if key is None else str(key),
        axes=_names(axes),
        as_text=as_text,
        needed=[] if row_frames else _names(needed),
        model_rate=target,
    )
    events_path = None if events is None else located(events, "data.events")
    idle_labels = [caseless(name) for name in _names(idle)]
    runs = window is not None or events_path is not None
    try:
        found = _read_source(source, events_path, pattern, options, person, runs, idle_labels)
    except DataError:  # identifiers come from all the channels, but one that the model does not use is no obstacle
        if not options.needed or options.channels:
            raise
        only_needed = replace(options, channels=options.needed, strict=False)
        found = _read_source(source, events_path, pattern, only_needed, person, runs, idle_labels)
    if events_path is not None:
        found = annotations.add_events(
            found, events_path, events_unit, _names(events_label), rate, options, [] if window else idle_labels
        )
    if window is None:
        recordings = resample_all(found, rate, target)
    else:
        recordings = resample_and_cut(found, rate, target, window, stride or window)
    recordings = recordings if source.suffix.lower() in _HDF5 else recordings.compact()
    root = f"{source if source.is_dir() else source.parent}{os.sep}"
    recordings = replace(recordings, files=np.array([file.removeprefix(root) for file in recordings.files]))
    recordings = recordings.with_channels(list(needed)) if needed else recordings
    return recordings if person is None else _of_subject(source, recordings, person)


def _read_source(
    source: Path,
    events_path: Path | None,
    pattern: str | None,
    options: Options,
    person: str | None,
    runs: bool,
    idle: list[str],
) -> Timed:
    """Read the source by its format, leaving out the tables of events that `events_path` names."""
    files = folder.members(source) if source.is_dir() else [source]
    if events_path and source.is_dir():
        apart = {file.resolve() for file in annotations.tables(events_path)}
        files = [file for file in files if file.resolve() not in apart]
    suffixes = {file.suffix.lower() for file in files}
    stored, series = source.is_file() and suffixes <= _HDF5, ".ts" in suffixes and not suffixes & {".csv", ".tsv"}
    if (stored or series) and (pattern or options.row_frames):
        raise DataError(f"data.pattern and data.row_frames are for tables, and {source} is none")
    if stored or series:
        series_files = [file for file in files if file.suffix.lower() == ".ts"]
        return Timed(_selected(store.read(source) if stored else ts.read(series_files, options.encoding), options))
    if source.is_dir() or pattern:
        root = source if source.is_dir() else source.absolute().parents[: str(pattern).count("/") + 1][-1]
        table = folder.read(root, files if source.is_dir() else [source.absolute()], pattern, options, person)
    else:
        table = select_channels([cells.read(source, options)], options)
    return assemble(table, runs, idle)


def _check(given: dict[str, Any]) -> None:
    """Refuse a setting, among the arguments of `read`, that cannot work for any file."""
    for name in ("window", "stride", "row_frames"):
        if given[name] is not None:
            require_whole(f"data.{name}", given[name])
    if given["skip_rows"] is not None:
        require_whole("data.skip_rows", given["skip_rows"], 0)
    axes = _names(given["axes"])
    if axes and (set(axes) - set(AXES) or axes.count("frame") != 1 or axes.count("sequence") > 1):
        raise DataError(f"data.axes lists frame once, sequence at most once, and otherwise channel, not {axes}")
    choices = {"decimal": ["point", "comma"], "blank_lines": ["split", "skip"], "events_unit": ["seconds", "frames"]}
    for name, allowed in choices.items():
        if given[name] is not None:
            require_among(f"data.{name}", given[name], allowed)
    if given["stride"] is not None and given["window"] is None:
        raise DataError("data.stride needs data.window")
    if not isinstance(given["columns"], Mapping) or set(given["columns"]) - set(ROLES):
        raise DataError(
            f"data.columns maps any of {', '.join(ROLES)} to a column's name, and cannot be {given['columns']}"
        )
    if not isinstance(given["pattern"], str | None):
        raise DataError("""data.pattern is text, and needs both kinds of quotes: 'data.pattern="{label}/*.csv"'""")
    if given["person"] == "":
        raise DataError("data.subject is empty: give a name, or leave it null")


def _names(value: Any) -> list[str]:
    """A setting that lists columns, or names just one."""
    listing = isinstance(value, Sequence) and not isinstance(value, str)
    return [tidy(str(name)) for name in (value if listing else [value]) if name is not None]


def _selected(recordings: Recordings, options: Options) -> Recordings:
    """Apply `channels` and `ignore` to a format in which every column is a channel."""
    names, found = recordings.channels, {}
    for setting, wanted in (("data.channels", options.channels), ("data.ignore", options.ignore)):
        if absent := [name for name in wanted if not matching(name, names)]:
            raise DataError(f"the recordings lack the channels {listed(absent)} ({setting}); they have {listed(names)}")
        found[setting] = dict.fromkeys(names[place] for name in wanted for place in matching(name, names))
    kept = [name for name in found["data.channels"] or names if name not in found["data.ignore"]]
    if not kept:
        raise DataError("data.ignore leaves no channel")
    return recordings.with_channels(kept)


def _of_subject(source: Path, recordings: Recordings, person: str) -> Recordings:
    """Give the one subject of the recordings this name, or pick this subject from several."""
    present = sorted(set(recordings.subjects))
    if len(present) == 1:
        renamed = () if present[0] in (person, UNNAMED) else (f"renamed the subject {present[0]} to {person}",)
        return replace(recordings, subjects=np.full(len(recordings), person), notes=recordings.notes + renamed)
    if person not in present:
        raise DataError(f"data.subject={person} is not among the subjects of {source}: {listed(present)}")
    own = recordings.take(recordings.subjects == person)
    return replace(own, notes=(*own.notes, f"left out {len(recordings) - len(own)} sequences of other subjects"))
