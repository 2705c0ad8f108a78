"""Recordings that were saved as one file for each sensor."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.tables import cells
from gesturezoo.data.readers.tables.channels import settled
from gesturezoo.data.readers.tables.columns import Options
from gesturezoo.data.readers.tables.grid import Grid, NoData
from gesturezoo.data.readers.tables.table import Table
from gesturezoo.data.recordings import caseless, listed
from gesturezoo.data.timing import interpolated


def read(files: dict[Path, tuple[str, dict[str, str]]], options: Options) -> Table:
    """The files, given with their names and fields, joined on the frames of the fastest sensor.

    Files are one recording if their folders and fields agree or, if that does not tell two apart, all of their names.
    """
    names = {path: "".join(name.rsplit(own["sensor"], 1)).strip("/_- ") for path, (name, own) in files.items()}
    keys = {
        path: str(({**own, "sensor": ""}, name.rpartition("/")[0].replace(own["sensor"], "")))
        for path, (name, own) in files.items()
    }
    keys = keys if len({(keys[path], own["sensor"]) for path, (_, own) in files.items()}) == len(files) else names
    _check_settings({own["sensor"]: path for path, (_, own) in files.items()}, options)
    titles, parts = dict[str, str](), defaultdict(list)
    for path, (_, own) in sorted(files.items(), key=lambda item: item[1][1]["sensor"]):
        with suppress(NoData):
            if caseless(sensor := own["sensor"]) not in map(caseless, options.ignore):
                parts[sensor].append(table := cells.read(path, _options(sensor, options), whole=True))
                cells.place(table, own, titles.setdefault(keys[path], names[path] or path.parent.name))
                table.put("recording", keys[path])
    tables = {sensor: settled(own, _options(sensor, options), alone=False) for sensor, own in parts.items() if own}
    tables = {sensor: table for sensor, table in tables.items() if table.channels and len(table) >= len(table.edges())}
    if not tables:
        raise DataError(f"no file that data.pattern fits has frames of the channels: {listed(map(str, files), 3)}")
    joined = _join(tables)
    skipped = sorted({own["sensor"] for _, own in files.values()} - set(tables))
    joined.notes.append(f"joined the sensors {listed(tables)} on time" + f", without {listed(skipped)}" * bool(skipped))
    return joined


def _check_settings(examples: dict[str, Path], options: Options) -> None:
    known = [*examples]
    for sensor, path in examples.items() if options.strict and (options.ignore or options.channels) else ():
        with suppress(NoData):
            header = Grid(path, options.encoding, options.knows).header
            known += [form for at, name in enumerate(header) for form in (f"{sensor}_{name or f'channel_{at}'}", name)]
    if options.strict and (absent := {*map(caseless, [*options.ignore, *options.channels])} - {*map(caseless, known)}):
        raise DataError(f"data.channels or data.ignore names {listed(absent)}, but the files have {listed(known, 30)}")


def _options(sensor: str, options: Options) -> Options:
    """The settings as they apply to one sensor's file, in which the channel `Gyroscope_x` is the column `x`."""
    lists = {"channels": options.channels, "ignore": options.ignore, "needed": options.needed}
    own = {key: [caseless(name).removeprefix(f"{caseless(sensor)}_") for name in names] for key, names in lists.items()}
    return replace(options, strict=False, **own)  # type: ignore[arg-type]


def _join(tables: dict[str, Table]) -> Table:
    key = "seconds" if all("seconds" in table.titles for table in tables.values()) else "time"
    spans = {}
    for sensor, table in tables.items():
        if np.isnan(table.rows[key]).any():
            file = table.rows["file"][np.isnan(table.rows[key]).argmax()]
            raise DataError(f"{file} has no times to join it on; set data.columns.time, or data.ignore=[{sensor}]")
        owners = zip(
            *(table.rows[role][table.edges()[:-1]] for role in ("recording", "subject", "session", "sequence")),
            strict=True,
        )
        spans[sensor] = dict(zip(owners, (slice(*span) for span in pairwise(table.edges())), strict=True))
    fastest = next(sensor for sensor, table in tables.items() if len(table) >= 0.9 * max(map(len, tables.values())))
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
    lead.counts["dropped {} frames at times that some sensor did not record"] = int((~covered).sum())
    lead.keep(np.flatnonzero(covered))
    return lead
