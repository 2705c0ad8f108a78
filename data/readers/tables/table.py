"""Rows of frames from one or more files, and putting them in order."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gesturezoo.data.errors import DataError
from gesturezoo.data.recordings import fold

NAMES = ("subject", "session", "sequence", "label")


@dataclass
class Table:
    """Every array has an entry per row."""

    rows: dict[str, np.ndarray]  # "file", "row", "id" of the sequence, NAMES, and "time" and "seconds" or NaN
    channels: dict[str, np.ndarray] = field(default_factory=dict)  # NaN in the gaps
    titles: dict[str, str] = field(default_factory=dict)  # what the file calls those of `rows` that it has
    faults: dict[str, str] = field(default_factory=dict)  # by folded name: the refusal that using a channel brings
    notes: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)  # more notes, under their wording
    period: int = 0  # after which a clock without a date starts again

    def keep(self, rows: np.ndarray) -> None:
        self.rows, self.channels = ({key: x[rows] for key, x in part.items()} for part in (self.rows, self.channels))

    def put(self, key: str, value: str | float | np.ndarray) -> None:
        self.rows[key] = np.broadcast_to(np.array(value, object if isinstance(value, str) else None), len(self))

    def divide(self, codes: np.ndarray) -> None:
        """Rows with different codes are in different sequences. These are numbered as they first appear."""
        self.rows["id"] = pd.factorize(self.rows["id"] * (codes.max() + 1) + codes)[0]

    def __len__(self) -> int:
        return len(self.rows["row"])

    def place(self, row: int) -> str:
        return f"{self.rows['file'][row]}, row {self.rows['row'][row]}"

    def edges(self) -> np.ndarray:
        """The first row of each sequence of an arranged table, and the number of rows."""
        return np.flatnonzero(np.diff(self.rows["id"], prepend=-1, append=-1))


def arranged(tables: list[Table]) -> Table:
    """One table, with its channels named as they first are, sequence by sequence, and each in order of time."""
    table = tables[0]
    if len(tables) > 1:
        table = Table({key: np.concatenate([each.rows[key] for each in tables]) for key in tables[0].rows})
        table.period = min(each.period for each in tables)
        table.divide(np.repeat(np.arange(len(tables)), [*map(len, tables)]))
        names: dict[str, str] = {}
        for each, stop in zip(tables, np.cumsum([*map(len, tables)]), strict=True):
            for name, values in each.channels.items():
                if (name := names.setdefault(fold(name), name)) not in table.channels:
                    table.channels[name] = np.full(len(table), np.nan)
                table.channels[name][stop - len(each) : stop] = values
            table.titles, table.faults = each.titles | table.titles, each.faults | table.faults
            table.notes += each.notes
    if (np.diff(ids := table.rows["id"]) < 0).any():
        table.keep(order := np.argsort(ids, kind="stable"))
        apart = set(ids[order][1:][(np.diff(order) != 1) & (np.diff(ids[order]) == 0)])
        table.counts["joined the scattered rows of {} sequences in file order"] = len(apart) * (
            "time" not in table.titles
        )
    if table.period:
        table.rows["time"] = table.rows["seconds"] = np.unwrap(table.rows["time"], period=table.period)
    follow(table)
    return table


def follow(table: Table) -> None:
    """Sort each sequence by time, and drop the rows that repeat another."""
    ids, steps = table.rows["id"], np.diff(table.rows["time"])
    if not ((inside := ids[1:] == ids[:-1]) & (steps <= 0)).any():
        return
    table.counts["sorted the rows of {} sequences by time"] += len(np.unique(ids[1:][inside & (steps < 0)]))
    table.keep(order := np.lexsort((table.rows["time"], ids)))
    tied = np.flatnonzero(inside & (np.diff(table.rows["time"]) == 0)) + 1
    copies = np.all([np.isclose(x[tied], x[tied - 1], 0, 0, equal_nan=True) for x in table.channels.values()], axis=0)
    if len(apart := tied[~copies & (order[tied] != order[tied - 1] + 1)]):
        raise DataError(
            f"{table.place(apart[0])}, column {table.titles['time']}: row {table.rows['row'][apart[0] - 1]} has the "
            "same time in the same sequence, but other values. If they are different recordings, name the column that "
            "tells them apart, with data.columns.sequence or data.columns.session"
        )
    mostly = 2 * np.bincount(ids[tied], minlength=ids[-1] + 1) > np.bincount(ids)
    coarse = np.isin(ids[tied], ids[tied[~copies]]) | mostly[ids[tied]]
    table.counts["dropped {} rows that repeat another, time and all"] += int((~coarse).sum())
    table.counts["kept {} rows in file order that have the time of the row before"] += int(coarse.sum())
    table.keep(np.delete(np.arange(len(ids)), tied[~coarse]))
