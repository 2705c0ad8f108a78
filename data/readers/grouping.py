"""From a table's rows to its sequences, each in order of time."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.table import Table
from gesturezoo.data.readers.text import spelling


@dataclass
class Group:
    """The rows of one sequence."""

    table: Table
    rows: np.ndarray  # positions in the table, in order of time
    time: np.ndarray | None
    subject: str
    session: str
    name: str

    def place(self, frame: int, column: str) -> str:
        """Where a frame's cell is, for a message."""
        return f"{self.table.path}, row {self.table.rows[self.rows[frame]]}, column {column}"


def group(table: Table, counts: Counter[str]) -> list[Group]:
    """The sequences in order of first appearance. `counts` gathers what was done, by the wording of its note."""
    codes = np.zeros(len(table.rows), dtype=np.int64)
    for role, values in table.names.items():
        own, names = pd.factorize(values)
        _check_names(table, role, own, list(names))
        if role != "label":
            codes = pd.factorize(codes * len(names) + own)[0]
    order = np.argsort(codes, kind="stable")
    groups = []
    for rows in np.split(order, np.cumsum(np.bincount(codes))[:-1]):
        owner = (
            table.names[role][rows[0]] if role in table.names else "" for role in ("subject", "session", "sequence")
        )
        groups.append(Group(table, rows, None, *owner))
        if table.time is None:
            counts["joined the scattered rows of {} sequences in file order"] += rows[-1] - rows[0] >= len(rows)
        else:
            follow(groups[-1], table.time, table.titles["time"], counts)
    return groups


def follow(sequence: Group, clock: np.ndarray, title: str, counts: Counter[str]) -> None:
    """Put a sequence's rows in the order of a column."""
    table, rows, time = sequence.table, sequence.rows, clock[sequence.rows]
    if table.period:
        time = np.unwrap(time, period=table.period)
    if not (time[1:] > time[:-1]).all():
        counts["sorted the rows of {} sequences by time"] += bool((time[1:] < time[:-1]).any())
        order = np.argsort(time, kind="stable")
        rows, time = rows[order], time[order]
        tied = np.flatnonzero(time[1:] == time[:-1]) + 1
        copies = np.ones(len(tied), dtype=bool)
        for values in table.channels.values():
            this, before = values[rows[tied]], values[rows[tied - 1]]
            copies &= (this == before) | (np.isnan(this) & np.isnan(before))
        apart = tied[~copies & (order[tied] != order[tied - 1] + 1)]
        if len(apart):
            raise DataError(
                f"{table.path}, row {table.rows[rows[apart[0]]]}, column {title}: row {table.rows[rows[apart[0] - 1]]} "
                "has the same time in the same sequence, but other values. If they are different recordings, name "
                "the column that tells them apart, with data.columns.sequence or data.columns.session"
            )
        if copies.all() and 2 * len(tied) <= len(rows):
            counts["dropped {} rows that repeat another, time and all"] += len(tied)
            rows, time = np.delete(rows, tied), np.delete(time, tied)
        else:
            counts["kept {} rows in file order that have the time of the row before"] += len(tied)
    sequence.rows, sequence.time = rows, time


def _check_names(table: Table, role: str, codes: np.ndarray, names: list[str]) -> None:
    """Refuse a missing name, and two spellings of one, since either would split a sequence or a class unseen."""

    def place(code: int) -> str:
        return f"{table.path}, row {table.rows[(codes == code).argmax()]}, column {table.titles[role]}"

    if "" in names and role in ("subject", "sequence"):
        raise DataError(f"{place(names.index(''))}: the {role} is missing, although other rows have one")
    seen: dict[str, int] = {}
    for code, name in enumerate(names):
        if role == "label" and sum(map(str.isalpha, name)) < 3:  # a and A are different letters to write
            continue
        other = seen.setdefault(spelling(name), code)
        if other != code:
            row = table.rows[(codes == other).argmax()]
            raise DataError(f"{place(code)}: {name!r} is spelled {names[other]!r} in row {row}; use one spelling")
