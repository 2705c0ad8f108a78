"""Recordings that were saved as one file for each sensor."""

import filecmp
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.options import Options
from gesturezoo.data.readers.tables import cells, times
from gesturezoo.data.readers.tables.channels import select_channels
from gesturezoo.data.readers.tables.columns import matching
from gesturezoo.data.readers.tables.grid import NoData
from gesturezoo.data.readers.tables.table import Table
from gesturezoo.data.recordings import listed
from gesturezoo.data.timing import interpolated

_AS_FAST = 0.9  # the share of the most frames from which sensors count as equal, so that the first by name leads

Files = dict[Path, tuple[str, dict[str, str]]]  # each one's name below the root, and the fields of the pattern


def read(files: Files, options: Options) -> Table:
    """Join the files of each recording on the frames of the fastest sensor."""
    names = {path: "".join(name.rsplit(own["sensor"], 1)).strip("/_- ") for path, (name, own) in files.items()}
    recordings = _recordings(files, names)
    sensors = sorted({own["sensor"] for _, own in files.values()})
    ignored = {sensors[place] for name in options.ignore for place in matching(name, sensors)}
    own_options = {sensor: replace(options, strict=False, prefix=f"{sensor}_") for sensor in sensors}
    parts = defaultdict(list)  # each sensor's tables
    titles, firsts = dict[str, str](), dict[str, Table]()  # by recording
    for path in sorted(recordings, key=lambda path: files[path][1]["sensor"]):
        fields, recording = files[path][1], recordings[path]
        if (sensor := fields["sensor"]) not in ignored:
            with suppress(NoData):
                parts[sensor].append(table := cells.read(path, own_options[sensor], whole=True))
                cells.apply_path(table, fields, titles.setdefault(recording, names[path] or path.parent.name))
                table.put("recording", recording)
                _check_clocks(firsts.setdefault(recording, table), table)
    _check_settings(sensors, parts, options)
    tables = {sensor: select_channels(own, own_options[sensor], alone=False) for sensor, own in parts.items() if own}
    tables = {sensor: table for sensor, table in tables.items() if table.channels and len(table) >= len(table.edges())}
    if not tables:
        raise DataError(f"no file that data.pattern fits has frames of the channels: {listed(map(str, files), 3)}")
    joined = _join(tables)
    skipped = [sensor for sensor in sensors if sensor not in tables]
    joined.notes.append(f"joined the sensors {listed(tables)} on time" + f", without {listed(skipped)}" * bool(skipped))
    if copies := [path.name for path in files if path not in recordings]:
        joined.notes.append(f"skipped exact copies of another file of the same recording: {listed(copies, 5)}")
    return joined


def _recordings(files: Files, names: dict[Path, str]) -> dict[Path, str]:
    """A key for each file's recording: its folder and fields or, if two recordings share those, its name.

    `names` lack the sensor. Where they pair no files either, a sensor's second file must be a copy, and is left out.
    """
    keys, slots = {}, defaultdict(list)
    for path, (name, own) in files.items():
        keys[path] = str(({**own, "sensor": ""}, name.rpartition("/")[0].replace(own["sensor"], "")))
        slots[keys[path], own["sensor"]].append(path)
    one_sensor = len({sensor for _, sensor in slots}) == 1
    if len(slots) < len(files) and (one_sensor or len(set(names.values())) < len(files)):
        return names
    for (_, sensor), (first, *others) in slots.items():
        if different := [path for path in others if not filecmp.cmp(first, path, shallow=False)]:
            raise DataError(
                f"{first} and {different[0].name} differ, but both are the sensor {sensor} of one recording; remove "
                "one, or put {sequence} in data.pattern where their names differ"
            )
    return {first: keys[first] for first, *_ in slots.values()}


def _check_clocks(first: Table, table: Table) -> None:
    """Refuse two files of a recording that another of their clocks would align differently."""
    for name in sorted(first.offsets.keys() & table.offsets.keys()):
        offsets, ticks = zip(first.offsets[name], table.offsets[name], strict=True)
        if np.ptp(offsets) > max(ticks):
            how = f"they align it with {first.file} {np.ptp(offsets):.3g} s apart"
            raise times.disagreement(table, name, how)


def _check_settings(sensors: list[str], parts: dict[str, list[Table]], options: Options) -> None:
    """Refuse a name in `data.channels` or `data.ignore` that fits no sensor and no column of any."""
    columns = {(sensor, name): None for sensor, tables in parts.items() for table in tables for name in table.header}
    known = [*sensors, *(f"{sensor}_{name}" for sensor, name in columns)]
    absent = [name for name in (*options.ignore, *options.channels) if not matching(name, known)]
    absent = [name for name in absent if not matching(name, [x for _, x in columns])]
    if options.strict and absent:
        raise DataError(f"data.channels or data.ignore names {listed(absent)}, but the files have {listed(known, 30)}")


def _join(tables: dict[str, Table]) -> Table:
    """Interpolate every sensor to the fastest one's times, and keep the frames at which all were recording."""
    key = "seconds" if all("seconds" in table.titles for table in tables.values()) else "time"
    spans = {}
    for sensor, table in tables.items():
        if np.isnan(table.rows[key]).any():
            file = table.rows["file"][np.isnan(table.rows[key]).argmax()]
            raise DataError(f"{file} has no times to join it on; set data.columns.time, or data.ignore=[{sensor}]")
        edges = table.edges()
        names = [table.rows[role][edges[:-1]] for role in ("recording", "subject", "session", "sequence")]
        spans[sensor] = dict(zip(zip(*names, strict=True), map(slice, edges[:-1], edges[1:]), strict=True))
    most = max(map(len, tables.values()))
    fastest = next(sensor for sensor, table in tables.items() if len(table) >= _AS_FAST * most)
    lead, channels = tables[fastest], dict[str, np.ndarray]()
    covered, labels = np.ones(len(lead), dtype=bool), np.array(lead.rows["label"])
    for sensor, table in tables.items():
        for has, lacks in ((sensor, fastest), (fastest, sensor)):
            if lone := [rows.start for owner, rows in spans[has].items() if owner not in spans[lacks]]:
                cause = f"{tables[has].place(lone[0])}: this recording has no frames of the sensor {lacks}"
                raise DataError(f"{cause}; to do without it, set data.ignore=[{lacks}]")
        values = np.stack(list(table.channels.values()), axis=1)
        joined = values if table is lead else np.empty((len(lead), values.shape[1]))
        for owner, rows in spans[fastest].items() if table is not lead else ():
            own = spans[sensor][owner]
            joined[rows], nearest, within = interpolated(values[own], table.rows[key][own], lead.rows[key][rows])
            labels[rows] = np.where(labels[rows] == "", table.rows["label"][own][nearest], labels[rows])
            covered[rows] &= within
            if covered[rows].mean() < 0.5:
                raise DataError(
                    f"{table.rows['file'][own.start]} shares under half of the times of {lead.rows['file'][rows.start]}"
                    f"; name their common clock with data.columns.time, or set data.ignore=[{sensor}]"
                )
        channels |= {f"{sensor}_{name}": column for name, column in zip(table.channels, joined.T, strict=True)}
        lead.titles, lead.notes = table.titles | lead.titles, lead.notes + table.notes
    lead.channels, lead.rows["label"] = channels, labels
    lead.note("dropped {} frames at times that some sensor did not record", (~covered).sum())
    lead.keep(np.flatnonzero(covered))
    return lead
