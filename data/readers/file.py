"""The user's own recordings: picks the reader, then adds events, resamples, cuts windows and names the subject."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gesturezoo.data import store
from gesturezoo.data.errors import DataError
from gesturezoo.data.files import located
from gesturezoo.data.readers import annotations, ts
from gesturezoo.data.readers.options import Options
from gesturezoo.data.readers.tables import cells, folder
from gesturezoo.data.readers.tables.channels import select_channels
from gesturezoo.data.readers.tables.columns import matching
from gesturezoo.data.readers.tables.table import assemble
from gesturezoo.data.recordings import UNNAMED, Recordings, listed
from gesturezoo.data.timing import Timed, resample_all, resample_and_cut

_HDF5 = {".h5", ".hdf5", ".hdf"}


class Needs(NamedTuple):
    """The channels and the sampling rate that a fitted model expects, and whether they are landmarks."""

    channels: Sequence[str] | None = None
    rate: float | None = None
    has_points: bool = False


def read(path: str | Path | None, needs: Needs | None = None, **settings: Any) -> Recordings:
    """Read a file or a folder, under the settings of `Options`."""
    source, (needed, model_rate, has_points) = located(path), needs or Needs()
    options = Options.parse(settings | {"needed": needed, "model_rate": model_rate, "has_points": has_points})
    events = None if options.events is None else located(options.events, "data.events")
    try:
        found = _read_source(source, events, options)
    except DataError:  # identifiers come from all the channels, but one that the model does not use is no obstacle
        if not needed or options.channels or options.row_frames:
            raise
        found = _read_source(source, events, replace(options, channels=options.needed, strict=False))
    if events:
        found = annotations.add_events(found, events, options)
    if options.window:
        stride = options.stride or options.window
        recordings = resample_and_cut(found, options.rate, model_rate, options.window, stride)
    else:
        recordings = resample_all(found, options.rate, model_rate)
    recordings = recordings if source.suffix.lower() in _HDF5 else recordings.compact()
    root = f"{source if source.is_dir() else source.parent}{os.sep}"
    recordings = replace(recordings, files=np.array([file.removeprefix(root) for file in recordings.files]))
    recordings = recordings.with_channels(list(needed)) if needed else recordings
    return _of_subject(source, recordings, options.subject) if options.subject else recordings


def _read_source(source: Path, events: Path | None, options: Options) -> Timed:
    """Read the source by its format, leaving out the tables of `events`."""
    files = folder.members(source) if source.is_dir() else [source]
    if events and source.is_dir():
        apart = {file.resolve() for file in annotations.tables(events)}
        files = [file for file in files if file.resolve() not in apart]
    suffixes = {file.suffix.lower() for file in files}
    stored = source.is_file() and suffixes <= _HDF5
    if stored or (".ts" in suffixes and not suffixes & {".csv", ".tsv"}):
        if options.pattern or options.row_frames:
            raise DataError(f"data.pattern and data.row_frames are for tables, and {source} is none")
        series = [file for file in files if file.suffix.lower() == ".ts"]
        return Timed(_selected(store.read(source) if stored else ts.read(series, options.encoding), options))
    if source.is_dir():
        table = folder.read(source, files, options)
    elif options.pattern:  # which describes the file's name, and a folder above it for each slash
        root = source.absolute().parents[: options.pattern.count("/") + 1][-1]
        table = folder.read(root, [source.absolute()], options)
    else:
        table = select_channels([cells.read(source, options)], options)
    return assemble(table, options)


def _selected(recordings: Recordings, options: Options) -> Recordings:
    """Apply `channels` and `ignore` to a format in which every column is a channel."""
    names = recordings.channels

    def find(wanted: Sequence[str], setting: str) -> list[str]:
        if absent := [name for name in wanted if not matching(name, names)]:
            raise DataError(f"the recordings lack the channels {listed(absent)} ({setting}); they have {listed(names)}")
        return [names[place] for name in wanted for place in matching(name, names)]

    chosen, ignored = find(options.channels, "data.channels"), find(options.ignore, "data.ignore")
    kept = [name for name in dict.fromkeys(chosen or names) if name not in ignored]
    if not kept:
        raise DataError("data.ignore leaves no channel")
    return recordings.with_channels(kept)


def _of_subject(source: Path, recordings: Recordings, person: str) -> Recordings:
    """Give the one subject of the recordings this name, or pick this subject from several."""
    present = sorted(set(recordings.subjects))
    if len(present) == 1:
        renamed = () if present[0] in (person, UNNAMED) else (f"renamed the subject {present[0]} to {person}",)
        return replace(recordings, subjects=np.full(len(recordings), person)).noting(*renamed)
    if person not in present:
        raise DataError(f"data.subject={person} is not among the subjects of {source}: {listed(present)}")
    own = recordings.take(recordings.subjects == person)
    return own.noting(f"left out {len(recordings) - len(own)} sequences of other subjects")
