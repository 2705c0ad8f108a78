"""Recordings that were saved as one file for each sensor."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.tables.columns import Options
from gesturezoo.data.readers.tables.table import NAMES, Table
from gesturezoo.data.recordings import fold
from gesturezoo.data.timing import PAUSE


def options_of(sensor: str, options: Options) -> Options:
    """The settings as they apply to one sensor's file, in which the channel `Gyroscope_x` is the column `x`."""

    def own(names: Sequence[str]) -> list[str]:
        return [fold(name).removeprefix(f"{fold(sensor)}_") for name in names]

    named = {"channels": own(options.channels), "ignore": own(options.ignore), "needed": own(options.needed)}
    return replace(options, strict=False, **named)  # type: ignore[arg-type]


def join(tables: dict[str, Table]) -> Table:
    """The frames of the fastest sensor that all the others cover, with the others interpolated to their times."""
    key = "seconds" if all("seconds" in table.titles for table in tables.values()) else "time"
    steps = {}
    for sensor, table in tables.items():
        if key not in table.titles or not (ticks := np.diff(np.unique(table.rows[key]))).size:
            raise DataError(f"{table.path} has no times to join it on; set data.columns.time or data.ignore=[{sensor}]")
        steps[sensor] = np.median(ticks)
    most = max(len(table.rows[key]) / np.ptp(table.rows[key]) for table in tables.values())
    lead = next(t for t in tables.values() if len(t.rows[key]) / np.ptp(t.rows[key]) >= 0.9 * most)
    channels, covered = dict[str, np.ndarray](), np.ones(len(lead.rows[key]), dtype=bool)
    for sensor, table in tables.items():
        own = {name: np.full(len(covered), np.nan) for name in table.channels} if table is not lead else lead.channels
        theirs, labels = _sequences(table), np.array(lead.rows["label"])
        for name, rows in _sequences(lead).items() if table is not lead else ():
            if name not in theirs:
                raise DataError(f"{lead.place(rows[0])}: {table.path} lacks the sequence that starts here")
            source = theirs[name][np.argsort(table.rows[key][theirs[name]], kind="stable")]
            wanted, time = lead.rows[key][rows], table.rows[key][source]
            after = np.searchsorted(time, wanted)
            before, after = (after - 1).clip(0), after.clip(0, len(time) - 1)
            near = np.minimum(np.abs(wanted - time[before]), np.abs(wanted - time[after])) < 0.99 * steps[sensor]
            covered[rows] &= near | ((before < after) & (time[after] - time[before] <= PAUSE * steps[sensor]))
            if covered[rows].mean() < 0.5:
                raise DataError(
                    f"{table.path} shares under half of the times of {lead.path}; if they are one recording, "
                    f"name their common clock with data.columns.time, or set data.ignore=[{sensor}]"
                )
            labels[rows] = np.where(
                labels[rows] == "",
                table.rows["label"][source[before + (time[after] <= wanted) * (after - before)]],
                labels[rows],
            )
            for channel, values in table.channels.items():
                if (known := ~np.isnan(values[source])).any():
                    own[channel][rows] = np.interp(wanted, time[known], values[source][known])
        channels |= {f"{sensor}_{name}": values for name, values in own.items()}
        if table is not lead:
            lead.rows["label"], lead.titles = labels, table.titles | lead.titles
            lead.notes, lead.counts = lead.notes + table.notes, lead.counts + table.counts
    lead.channels = channels
    lead.counts["dropped {} frames at times that some sensor did not record"] += int((~covered).sum())
    lead.notes.append(f"joined the sensors {', '.join(tables)} on time")
    lead.keep(np.flatnonzero(covered))
    return lead


def _sequences(table: Table) -> dict[tuple[str, ...], np.ndarray]:
    spans = pairwise(table.edges())
    return {tuple(table.rows[role][start] for role in NAMES[:3]): np.arange(start, stop) for start, stop in spans}
