"""Putting a table's rows sequence by sequence, each in order of time."""

import numpy as np

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.tables.table import Table


def arrange(table: Table) -> None:
    """Sequences come in order of first appearance."""
    if (np.diff(ids := table.rows["id"]) < 0).any():
        table.keep(order := np.argsort(ids, kind="stable"))
        apart = ids[order][1:][(np.diff(order) != 1) & (np.diff(ids[order]) == 0)]
        table.counts["joined the scattered rows of {} sequences in file order"] += len(set(apart)) * (
            "time" not in table.titles
        )
    if table.period:
        table.rows["time"] = table.rows["seconds"] = np.unwrap(table.rows["time"], period=table.period)
    if "time" in table.titles:
        follow(table)


def follow(table: Table) -> None:
    """Sort by time, and drop the rows that repeat another."""
    ids, steps = table.rows["id"], np.diff(table.rows["time"])
    inside = ids[1:] == ids[:-1]
    if not (inside & (steps <= 0)).any():
        return
    table.counts["sorted the rows of {} sequences by time"] += len(np.unique(ids[1:][inside & (steps < 0)]))
    table.keep(order := np.lexsort((table.rows["time"], ids)))
    tied = np.flatnonzero(inside & (np.diff(table.rows["time"]) == 0)) + 1
    copies = np.ones(len(tied), dtype=bool)
    for values in table.channels.values():
        copies &= (values[tied] == values[tied - 1]) | (np.isnan(values[tied]) & np.isnan(values[tied - 1]))
    if len(apart := tied[~copies & (order[tied] != order[tied - 1] + 1)]):
        raise DataError(
            f"{table.place(apart[0])}, column {table.titles['time']}: row {table.rows['row'][apart[0] - 1]} has the "
            "same time in the same sequence, but other values. If they are different recordings, name the column that "
            "tells them apart, with data.columns.sequence or data.columns.session"
        )
    sizes = np.bincount(ids)
    coarse = (
        np.isin(ids[tied], ids[tied[~copies]]) | (2 * np.bincount(ids[tied], minlength=len(sizes)) > sizes)[ids[tied]]
    )
    table.counts["dropped {} rows that repeat another, time and all"] += int((~coarse).sum())
    table.counts["kept {} rows in file order that have the time of the row before"] += int(coarse.sum())
    table.keep(np.delete(np.arange(len(ids)), tied[~coarse]))
