"""One table, read into columns."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.tables import numbers, times
from gesturezoo.data.readers.tables.clocks import hinted
from gesturezoo.data.readers.tables.columns import Layout, Options, generated, lay_out
from gesturezoo.data.readers.tables.grid import Grid, NoData
from gesturezoo.data.readers.text import spelling, tidy
from gesturezoo.data.recordings import fold, listed

SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat")
NAMES = ("subject", "session", "sequence", "label")


@dataclass
class Table:
    """Every array has an entry per row. Once `grouping` has arranged it, the rows come sequence by sequence."""

    path: Path | str
    rows: dict[str, np.ndarray]  # "row" in the file, "id" of the sequence, NAMES, and "time" and "seconds" or NaN
    channels: dict[str, np.ndarray] = field(default_factory=dict)  # NaN in the gaps
    titles: dict[str, str] = field(default_factory=dict)  # what the file calls those of `rows` that it has
    faults: dict[str, str] = field(default_factory=dict)  # the refusal that using a channel brings
    remarks: list[str] = field(default_factory=list)  # the columns of text
    notes: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)  # more notes, under their wording
    period: float = 0  # after which the time starts again

    def keep(self, rows: np.ndarray) -> None:
        self.rows, self.channels = ({key: x[rows] for key, x in part.items()} for part in (self.rows, self.channels))

    def put(self, role: str, name: str) -> None:
        self.rows[role] = np.broadcast_to(np.array(name, dtype=object), len(self.rows["row"]))

    def place(self, row: int) -> str:
        return f"{self.path}, row {self.rows['row'][row]}"

    def edges(self) -> np.ndarray:
        """The first row of each sequence, and the number of rows."""
        return np.flatnonzero(np.diff(self.rows["id"], prepend=-1, append=-1))


def read(path: Path, options: Options) -> Table:
    """Read a file, and refuse what is wrong with its rows."""
    grid = Grid(path, options.encoding, options.knows)
    grid.skip_units()
    header = grid.header if grid.named else list(generated(len(grid.header)))
    layout = lay_out(path, header, options)
    rows = [(number, row) for number, row in grid.sample if len(row) > max(layout.channels, default=0)]
    seen = [(number, header[place], row[place]) for place in layout.channels for number, row in rows]
    commas = (cell for *_, cell in seen if "," in cell and numbers.NUMBER.fullmatch(cell))
    comma = any(grid.delimiter == ";" or not numbers.THOUSAND.fullmatch(cell) for cell in commas)
    texts = [place for role in NAMES for place in layout.roles.get(role, ())]
    cells = grid.cells(texts, options.decimal or ("," if comma else "."))
    table = build(path, header, cells, layout, options)
    if not options.decimal:
        used = {name for name in table.channels if not hinted(name)}
        for place in layout.channels:
            if header[place] in used and cells[place].dtype.kind not in "iuf":
                seen += [(row, header[place], str(cell)) for row, cell in cells[place].drop_duplicates().items()]
        numbers.check_marks(path, (cell for cell in seen if cell[1] in used), grid.delimiter)
    table.notes += grid.notes + ["found no header, so named the columns by position"] * (not grid.named)
    if options.row_frames:
        return _unfolded(table, options.row_frames)
    _split(table, grid.blanks, options.blank_lines)
    return table


def build(path: Path | str, header: list[str], cells: pd.DataFrame, layout: Layout, options: Options) -> Table:
    """Read the columns of `cells`, which are numbered by position."""
    unknown = np.broadcast_to(np.nan, len(cells))
    rows = {"row": cells.index.to_numpy(), "id": np.zeros(len(cells), np.int64), "time": unknown, "seconds": unknown}
    table = Table(path, rows, notes=list(layout.notes))
    _channels(table, header, cells, layout.channels, options)
    if not table.channels:
        raise NoData(f"{path} has no column of numbers to use as a channel; its columns are {listed(header, 30)}")
    for place in layout.roles.get("time", ()):
        if time := times.read(header[place], cells[place], options.decimal, table.place, bare=True):
            rows["time"], table.titles["time"], table.period = time.values, header[place], time.period
            if time.seconds is not None:
                rows["seconds"], table.titles["seconds"] = time.seconds, header[place]
    for role in NAMES:
        table.put(role, "")
        if role in layout.roles:
            _names(table, role, cells[layout.roles[role]], " and ".join(header[place] for place in layout.roles[role]))
    best = (0, False)  # failing that, any clock that states its unit; the finest is best, and then one with a date
    for place in [] if "seconds" in table.titles else layout.free:
        name, first = header[place], cells[place].iloc[0]
        if hinted(name) or ":" in str(first) or (name.startswith("channel_") and len(str(first)) > 9):
            with suppress(DataError):
                time = times.read(name, cells[place], options.decimal, table.place, bare=False)
                if time and time.seconds is not None:
                    ticks, backward = (np.diff(time.values) > 0).sum(), (np.diff(time.values) < 0).sum()
                    if (merit := (ticks, time.seconds[0] > times.CENTURY[0])) > best and ticks > 2 * backward:
                        best, rows["seconds"], table.titles["seconds"] = merit, time.seconds, name
    return table


def _channels(table: Table, header: list[str], cells: pd.DataFrame, places: list[int], options: Options) -> None:
    first: dict[str, int] = {}
    shared = {name for name, count in Counter(fold(header[place]) for place in places).items() if count > 1}
    for place in places:
        name, column = header[place], numbers.column(cells[place], options.decimal)
        if column.is_text and not options.keeps(name):
            table.remarks.append(name)
        elif fold(name) in shared and not column.fault and pd.Series(column.values).nunique() <= 1:
            table.notes.append(f"dropped columns named {name} that never vary")
        elif (other := first.setdefault(fold(name), place)) != place:
            table.faults[header[other]] = f"{table.path}: columns {other + 1} and {place + 1} are both named {name}"
        else:
            table.channels[name] = column.values
            if column.fault:
                table.faults[name] = f"{table.place(column.fault[0])}, column {name}: {column.fault[1]}"


def _names(table: Table, role: str, cells: pd.DataFrame, title: str) -> None:
    """Refuse a missing name, and two spellings of one, since either would split a sequence or a class unseen."""
    codes, written = pd.factorize(cells.iloc[:, 0] if cells.shape[1] == 1 else pd.MultiIndex.from_frame(cells))
    texts = [tidy("/".join(name) if isinstance(name, tuple) else name) for name in written]
    if role != "label" and all(re.fullmatch(r"|\d+(\.0)?", text) for text in texts):  # integers saved as floats
        texts = [text.removesuffix(".0") for text in texts]
    if not any(texts):
        return
    merged, names = pd.factorize(np.array(texts, dtype=object))
    codes = merged[codes]
    seen: dict[str, int] = {}
    for code, name in enumerate(names):
        letter = role == "label" and sum(map(str.isalpha, name)) < 3  # a and A are different letters to write
        other = code if letter else seen.setdefault(spelling(name), code)
        if other != code or (not name and role in ("subject", "sequence")):
            spelled = f"{name!r} is spelled {names[other]!r} in row {table.rows['row'][(codes == other).argmax()]}"
            cause = f"{spelled}; use one spelling" if name else f"the {role} is missing, although other rows have one"
            raise DataError(f"{table.place((codes == code).argmax())}, column {title}: {cause}")
    table.rows[role], table.titles[role] = names[codes], title
    if role != "label":
        table.rows["id"] = pd.factorize(table.rows["id"] * len(names) + codes)[0]


def _split(table: Table, blanks: list[int], setting: str | None) -> None:
    """End a sequence at each run of empty lines: if `setting` says so, or they recur and no column tells of order."""
    if not blanks or setting == "skip":
        return
    parts = pd.factorize(np.searchsorted(blanks, table.rows["row"]))[0]
    sizes = np.bincount(parts)
    twice = len(sizes) == 2 and sizes[0] == sizes[1] and blanks[-1] > table.rows["row"][-1]
    recur = (len(sizes) > 2 or twice) and np.median(sizes) > 1 and sizes.max() <= 0.75 * len(parts)
    if setting == "split" or (recur and not table.titles.keys() & {"sequence", "time"}):
        if setting == "whole":
            table.notes.append("skipped empty lines that recur; data.blank_lines=split ends a sequence at each")
        else:
            _number(table, parts)
            table.notes.append("ended a sequence at each empty line; data.blank_lines=skip reads past them")


def _number(table: Table, parts: np.ndarray) -> None:
    """Make a sequence of each part."""
    count = parts.max() + 1
    table.rows["id"] = pd.factorize(table.rows["id"] * count + parts)[0]
    if table.titles.setdefault("sequence", "") == "":
        table.rows["sequence"] = np.arange(1, count + 1).astype(str).astype(object)[parts]


def _unfolded(table: Table, frames: int) -> Table:
    """Each row as a sequence: frame after frame or, if the header says so, channel after channel."""
    names = [
        name
        for name, values in table.channels.items()
        if len(table.channels) % frames == 0 or not np.isnan(values).all()
    ]
    if table.faults or len(names) % frames:
        cause = f"{table.path}: {len(names)} columns of numbers do not make data.row_frames={frames} equal frames"
        raise DataError(next(iter(table.faults.values()), f"{cause}; name any label's with data.columns.label=0"))
    values = np.stack([table.channels[name] for name in names], axis=1)
    stems = np.array([re.sub(r"\d+", "", name) for name in names]).reshape(-1, frames)
    if frames > 1 and len(set(stems.flat)) > 1 and (stems == stems[:, :1]).all():
        values = values.reshape(len(values), -1, frames).swapaxes(1, 2)
    values = values.reshape(len(values), frames, -1)
    present = np.logical_or.accumulate(~np.isnan(values).all(2)[:, ::-1], axis=1)[:, ::-1]  # the rest is padding
    present[:, 0] = True
    _number(table, np.arange(len(values)))
    table.keep(present.nonzero()[0])
    unknown = dict.fromkeys(["time", "seconds"], np.broadcast_to(np.nan, present.sum()))
    titles = {role: title for role, title in table.titles.items() if role not in unknown}
    channels = dict(zip(generated(values.shape[2]), values[present].T, strict=True))
    return replace(table, rows=table.rows | unknown, channels=channels, titles=titles)
