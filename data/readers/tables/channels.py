"""Which columns of numbers, across the tables of one sensor, are channels."""

import numpy as np

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.tables.clocks import counts_time, is_shuffled_clock
from gesturezoo.data.readers.tables.columns import Options
from gesturezoo.data.readers.tables.grouping import follow
from gesturezoo.data.readers.tables.table import Table
from gesturezoo.data.recordings import fold, listed


def settle(tables: list[Table], options: Options, alone: bool = True) -> None:
    """Give all tables the same channels, named as in the first. A sensor that is `alone` keeps some, come what may."""
    own = [{fold(name): name for name in table.channels} for table in tables]
    owners: dict[str, tuple[str, Table]] = {}
    for table in tables:
        for name, values in table.channels.items():
            if fold(name) not in owners and (options.keeps(name) or name in table.faults or not np.isnan(values).all()):
                owners[fold(name)] = name, table
    remarks = {fold(name): name for table in tables for name in table.remarks}
    empty = [name for key, name in own[0].items() if key not in owners and key not in remarks]

    def column(key: str) -> list[np.ndarray]:
        pairs = zip(tables, own, strict=True)
        return [t.channels[names[key]] if key in names else np.full(len(t.rows["id"]), np.nan) for t, names in pairs]

    ids, visits = _numbered(tables)
    judged = [] if options.row_frames else [key for key, (name, _) in owners.items() if not options.keeps(name)]
    clocks = [key for key in judged if counts_time(owners[key][0], _joined(column(key)), ids, visits)]
    clocks = [] if alone and len(clocks) == len(owners) else clocks
    dropped = {"columns of text": remarks.values(), "empty columns": empty}
    tables[0].notes += [f"dropped {kind}: {listed(names)}" for kind, names in dropped.items() if names]
    if clocks:
        names = [owners[key][0] for key in clocks]
        tables[0].notes.append(
            f"dropped columns that count time or rows: {listed(names)}; data.channels keeps what it lists"
        )
        if not any("time" in t.titles for t in tables) and is_shuffled_clock(names[0], _joined(column(clocks[0])), ids):
            for table, time in zip(tables, column(clocks[0]), strict=True):
                table.rows["time"], table.titles["time"] = time, names[0]
                table.notes.append(f"took the time from column {names[0]}")
                follow(table)
    used = {key: owner for key, owner in owners.items() if key not in clocks}
    for table, names_of in zip(tables, own, strict=True):
        for key, (name, owner) in used.items():
            lack = f"{table.path} has no numbers for the channel {name}, which {owner.path} has"
            if key not in names_of or names_of[key] in table.faults:
                raise DataError(
                    table.faults.get(names_of.get(key, ""), f"{lack}; to do without it, list it in data.ignore")
                )
        table.channels = {name: table.channels[names_of[key]] for key, (name, _) in used.items()}


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _numbered(tables: list[Table]) -> tuple[np.ndarray, np.ndarray]:
    """For each row of all tables, a number for its sequence and one for its subject's session."""
    sizes, visits = [], list[tuple[str, str]]()
    for table in tables:
        sizes += np.diff(edges := table.edges()).tolist()
        visits += zip(table.rows["subject"][edges[:-1]], table.rows["session"][edges[:-1]], strict=True)
    codes = {visit: code for code, visit in enumerate(visits)}
    return np.repeat(np.arange(len(sizes)), sizes), np.repeat([codes[visit] for visit in visits], sizes)
