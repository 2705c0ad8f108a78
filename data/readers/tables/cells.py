"""From the cells of one file or data frame to a table."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.tables import numbers, times
from gesturezoo.data.readers.tables.channels import hinted
from gesturezoo.data.readers.tables.columns import Layout, Options, generated, lay_out
from gesturezoo.data.readers.tables.grid import Grid, NoData
from gesturezoo.data.readers.tables.table import NAMES, Table
from gesturezoo.data.readers.text import is_letter, spelling, tidy
from gesturezoo.data.recordings import caseless, listed

SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat")


def read(path: Path, options: Options, whole: bool = False) -> Table:
    """Read a file. If it is taken to be one `whole` recording, only a setting makes empty lines end sequences."""
    grid = Grid(path, options.encoding, options.knows)
    grid.skip_units()
    header = grid.header if grid.named else list(generated(len(grid.header)))
    layout = lay_out(path, header, options)
    seen = [(n, header[at], row[at]) for at in layout.channels for n, row in grid.sample if at < len(row)]
    commas = (cell for *_, cell in seen if "," in cell and numbers.NUMBER.fullmatch(cell))
    comma = any(grid.delimiter == ";" or not numbers.THOUSAND.fullmatch(cell) for cell in commas)
    texts = [place for role in NAMES for place in layout.roles.get(role, ())]
    cells = grid.cells(texts, options.decimal or ("," if comma else "."))
    if 0 not in texts and re.fullmatch(r"totals?:?|sum", str(cells.iat[-1, 0]), re.IGNORECASE):
        raise DataError(f"{path}, row {cells.index[-1]} holds totals, not a frame; remove it")
    table = build(str(path), header, cells, layout, options)
    if used := {name for name in table.channels if not hinted(name) and not options.decimal}:
        written = (at for at in layout.channels if header[at] in used and cells[at].dtype.kind not in "iuf")
        seen += [(row, header[at], str(cell)) for at in written for row, cell in cells[at].drop_duplicates().items()]
        numbers.check_marks(path, [cell for cell in seen if cell[1] in used], grid.delimiter)
    table.notes += grid.notes + ["found no header, so named the columns by position"] * (not grid.named)
    if options.row_frames:
        _unfold(table, options.row_frames)
    elif grid.blanks and options.blank_lines != "skip":
        _split(table, grid.blanks, options.blank_lines == "split", whole)
    return table


def build(source: Any, header: list[str], cells: pd.DataFrame, layout: Layout, options: Options) -> Table:
    """Read the columns of `cells`, which are numbered by position. `source` names their file, or each row's."""
    table = Table({"row": cells.index.to_numpy(), "id": np.zeros(len(cells), np.int64)}, notes=[*layout.notes])
    for key, value in {"file": source, "time": np.nan, "seconds": np.nan, **dict.fromkeys(NAMES, "")}.items():
        table.put(key, value)
    _channels(table, header, cells, layout.channels, options)
    if not table.channels:
        raise NoData(
            f"{table.rows['file'][0]} has no column of numbers to use as a channel, among {listed(header, 30)}"
        )
    best = (0, False)  # without a time in seconds, the clock with the most ticks gives them; one with a date is better
    for place in [*layout.roles.get("time", ()), *layout.free]:
        name, first, own = header[place], str(cells[place].iloc[0]), place in layout.roles.get("time", ())
        if own or hinted(name) or ":" in first or (name.startswith("channel_") and len(first) > 9):
            with suppress(*[] if own else [DataError]):
                time, seconds, period = times.read(name, cells[place], options.decimal, table.place, bare=own)
                if own and time is not None:
                    table.rows["time"], table.titles["time"], table.period = time, name, period
                if seconds is not None:
                    ticks, back = (np.diff(seconds) > 0).sum(), (np.diff(seconds) < 0).sum()
                    if ((merit := (ticks, seconds[0] > times.CENTURY[0])) > best and ticks > 2 * back) or own:
                        best, table.rows["seconds"], table.titles["seconds"] = merit, seconds, name
        if own and "seconds" in table.titles:
            break
    for role in filter(layout.roles.get, NAMES):
        _names(table, role, cells[layout.roles[role]], " and ".join(header[place] for place in layout.roles[role]))
    return table


def _channels(table: Table, header: list[str], cells: pd.DataFrame, places: list[int], options: Options) -> None:
    first, shared, remarks = dict[str, int](), Counter(caseless(header[place]) for place in places), []
    for place in places:
        name, (values, fault, is_text) = header[place], numbers.column(cells[place], options.decimal)
        if is_text and not options.keeps(name):
            remarks.append(name)
        elif shared[caseless(name)] > 1 and not fault and pd.Series(values).nunique() <= 1:
            table.notes.append(f"dropped columns named {name} that never vary")
        elif (other := first.setdefault(caseless(name), place) + 1) != place + 1:
            cause = f"columns {other} and {place + 1} are both named {name}; rename one, or list it in data.ignore"
            table.faults[caseless(name)] = f"{table.rows['file'][0]}: {cause}"
        else:
            table.channels[name] = values
            table.faults |= {caseless(name): f"{table.place(fault[0])}, column {name}: {fault[1]}"} if fault else {}
    table.notes += [f"dropped columns of text: {listed(remarks)}"] if remarks else []


def _names(table: Table, role: str, cells: pd.DataFrame, title: str) -> None:
    """Refuse a missing name, and two spellings of one, since either would split a sequence or a class unseen."""
    codes, written = pd.factorize(cells.iloc[:, 0] if cells.shape[1] == 1 else pd.MultiIndex.from_frame(cells))
    texts = [tidy("/".join(name) if isinstance(name, tuple) else name) for name in written]
    if role != "label" and all(re.fullmatch(r"|\d+(\.0)?", text) for text in texts):  # integers saved as floats
        texts = [text.removesuffix(".0") for text in texts]
    if not any(texts):
        return
    merged, names = pd.factorize(np.array(texts, dtype=object))
    codes, seen = merged[codes], dict[str, int]()
    for code, name in enumerate(names):
        letter = role == "label" and is_letter(name)
        other = code if letter else seen.setdefault(spelling(name), code)
        if other != code or (not name and role in ("subject", "sequence")):
            spelled = f"{name!r} is spelled {names[other]!r} in row {table.rows['row'][(codes == other).argmax()]}"
            cause = f"{spelled}; use one spelling" if name else f"the {role} is missing, although other rows have one"
            raise DataError(f"{table.place((codes == code).argmax())}, column {title}: {cause}")
    table.rows[role], table.titles[role] = names[codes], title
    if role != "label":
        table.divide(codes)


def _split(table: Table, blanks: list[int], asked: bool, whole: bool) -> None:
    """End a sequence at each run of empty lines, if `asked`, or if they recur and no column tells of order."""
    sizes = np.bincount(parts := pd.factorize(np.searchsorted(blanks, table.rows["row"]))[0])
    twice = len(sizes) == 2 and sizes[0] == sizes[1] and blanks[-1] > table.rows["row"][-1]
    recur = (len(sizes) > 2 or twice) and np.median(sizes) > 1 and sizes.max() <= 0.75 * len(parts)
    if asked or ((recur := recur and not table.titles.keys() & {"sequence", "time"}) and not whole):
        _number(table, parts)
        table.notes.append("ended a sequence at each empty line; data.blank_lines=skip reads past them")
    elif recur:
        table.notes.append("skipped empty lines that recur; data.blank_lines=split ends a sequence at each")


def _number(table: Table, parts: np.ndarray) -> None:
    table.divide(parts)
    if not table.titles.setdefault("sequence", ""):
        table.rows["sequence"] = np.arange(1, parts.max() + 2).astype(str).astype(object)[parts]


def _unfold(table: Table, frames: int) -> None:
    """Make each row a sequence: frame after frame or, if the header says so, channel after channel."""
    names = [name for name, x in table.channels.items() if len(table.channels) % frames == 0 or not np.isnan(x).all()]
    if table.faults or len(names) % frames or not names:
        cause = f"{table.rows['file'][0]}: {len(names)} columns do not make data.row_frames={frames} equal frames"
        raise DataError(
            next(iter(table.faults.values()), f"{cause}; if the first is a label, set data.columns.label=0")
        )
    stems = np.array([re.sub(r"\d+", "", name) for name in names]).reshape(-1, frames)
    order: Any = "F" if len(set(stems.flat)) > 1 and (stems == stems[:, :1]).all() else "C"
    values = np.stack([table.channels[name] for name in names], axis=1).reshape(len(table), frames, -1, order=order)
    present = np.logical_or.accumulate(~np.isnan(values).all(2)[:, ::-1], axis=1)[:, ::-1] | (np.arange(frames) == 0)
    _number(table, np.arange(len(table)))
    table.channels = {}
    table.keep(present.nonzero()[0])  # the rest is padding
    table.channels = dict(zip(generated(values.shape[2]), values[present].T, strict=True))
    for key in ("time", "seconds"):
        table.put(key, np.nan)


def place(table: Table, fields: dict[str, str], name: str, certain: bool = True) -> Table:
    """Give the rows what their file's path says. Where that is `certain`, no column may contradict it."""
    for role, value in fields.items():
        if role in ("sequence", "sensor") or (role == "label" and caseless(value) in ("unlabelled", "unlabeled")):
            continue
        if role not in table.titles:
            table.put(role, value)
        elif certain and (differs := (table.rows[role] != value) & (table.rows[role] != "")).any():
            where = f"{table.place(differs.argmax())}, column {table.titles[role]}"
            cause = f"the {role} is {table.rows[role][differs.argmax()]!r}, but the folder says {value!r}"
            raise DataError(f"{where}: {cause}; move the file, or say what its path means with data.pattern")
    name, (codes, inner) = fields.get("sequence", name), pd.factorize(table.rows["sequence"])
    table.rows["sequence"] = np.array([f"{name}/{each}" if each else name for each in inner], dtype=object)[codes]
    return table
