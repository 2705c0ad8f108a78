"""From the cells of one file or data frame to a table."""

import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.options import Options
from gesturezoo.data.readers.tables import formats, numbers, times
from gesturezoo.data.readers.tables.columns import (
    Layout,
    generated,
    lay_out,
    named_like_clock,
    same_classes,
    suggests_header,
)
from gesturezoo.data.readers.tables.grid import Grid, NoData
from gesturezoo.data.readers.tables.table import NAMES, Table
from gesturezoo.data.readers.text import ending, respelled, tidy
from gesturezoo.data.recordings import caseless, listed

TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat")
OPENSIM = (".trc", ".mot", ".sto")
ENDINGS = (*TEXT, *OPENSIM, ".log", ".xlsx", *formats.READERS)
_FAR = 100  # times the size of all later values, at which a first row may be no frame
_LARGEST_PART = 0.75  # of a file's rows; if more lie between two empty lines, those only frame the table


def read(path: Path, options: Options, whole: bool = False) -> Table:
    """Read a file. If it is taken to be one `whole` recording, only a setting makes empty lines end sequences."""
    blanks: list[int] = []
    if ending(path) in formats.READERS:
        table = _from_frame(path, formats.READERS[ending(path)](path, options), options)
    elif options.as_text or ending(path) in (*ENDINGS, ""):
        table, blanks = _from_text(path, options)
    else:
        raise DataError(
            f"{path} is none of the formats that data=file reads ({', '.join(ENDINGS)}, .ts, .h5): export this one as "
            "CSV or, if it is a table in plain text, set data.as_text=true"
        )
    if options.row_frames:
        _unfold(table, options.row_frames)
        return table
    if options.skip_rows is None:
        _check_first_row(table)
    if blanks and options.blank_lines != "skip":
        _split(table, blanks, options.blank_lines == "split", whole)
    return table


def _from_frame(path: Path, frame: pd.DataFrame, options: Options) -> Table:
    header = [tidy(str(name)) for name in frame.columns]
    layout = lay_out(path, header, options)
    cells = frame.set_axis(range(len(header)), axis=1).reset_index(drop=True)
    for place in _text_columns(layout):
        cells[place] = cells[place].astype("string").fillna("").astype(object)
    table = build(str(path), header, _skip_rows(path, cells, options), layout, options)
    table.notes += frame.attrs.get("notes", [])
    if "label" in frame.attrs:  # one that a pattern or a folder overrides
        table.put("label", frame.attrs["label"])
    return table


def _text_columns(layout: Layout) -> list[int]:
    return [place for role in NAMES for place in layout.roles.get(role, ())] + layout.other_labels


def _skip_rows(path: Path, cells: pd.DataFrame, options: Options) -> pd.DataFrame:
    if len(cells) <= (options.skip_rows or 0):
        raise NoData(f"{path} has no rows of data")
    return cells.iloc[options.skip_rows :]


def _from_text(path: Path, options: Options) -> tuple[Table, list[int]]:
    """The table, and the numbers of its empty rows."""
    grid = Grid(path, options.encoding, partial(suggests_header, options), options.key)
    grid.join_header()
    grid.skip_units()
    header = grid.header if grid.named else list(generated(len(grid.header)))
    layout = lay_out(path, header, options)
    seen = [(n, header[at], row[at]) for at in layout.channels for n, row in grid.sample if at < len(row)]
    commas = (cell for *_, cell in seen if "," in cell and numbers.NUMBER.fullmatch(cell))
    comma = any(grid.delimiter == ";" or not numbers.THOUSAND.fullmatch(cell) for cell in commas)
    texts = _text_columns(layout)
    cells = _skip_rows(path, grid.cells(texts, options.decimal_mark or ("," if comma else ".")), options)
    last = str(cells.iat[-1, 0])
    if re.fullmatch(r"totals?:?|sum", last, re.IGNORECASE) and (cells[0] == last).sum() == 1:
        raise DataError(f"{path}, row {cells.index[-1]} holds totals, not a frame; remove it")
    table = build(str(path), header, cells, layout, options)
    if used := {name for name in table.channels if not named_like_clock(name) and not options.decimal}:
        written = (at for at in layout.channels if header[at] in used and cells[at].dtype.kind not in "iuf")
        seen += [(row, header[at], str(cell)) for at in written for row, cell in cells[at].drop_duplicates().items()]
        numbers.check_marks(path, [cell for cell in seen if cell[1] in used], grid.delimiter)
    table.notes += grid.notes + ["found no header, so named the columns by position"] * (not grid.named)
    return table, grid.blanks


def build(source: Any, header: list[str], cells: pd.DataFrame, layout: Layout, options: Options) -> Table:
    """Read the columns of `cells`, which are numbered by position. `source` names their file, or each row's."""
    table = Table.of(cells.index.to_numpy(), file=source)
    table.header, table.notes = header, [*layout.notes]
    _channels(table, header, cells, layout.channels, options)
    if not table.channels:
        raise NoData(f"{table.file} has no column of numbers to use as a channel, among {listed(header, 30)}")
    other_clocks = times.add_clock(table, header, cells, layout, options)
    places = layout.roles.get("label", []) + layout.other_labels
    if layout.other_labels and not same_classes(cells[places]):
        names = listed(header[place] for place in places)
        raise DataError(f"{source}: the label could be any of the columns {names}; choose with data.columns.label")
    for role in filter(layout.roles.get, NAMES):
        _names(table, role, cells[layout.roles[role]], " and ".join(header[place] for place in layout.roles[role]))
    times.compare_clocks(table, other_clocks)
    return table


def _channels(table: Table, header: list[str], cells: pd.DataFrame, places: list[int], options: Options) -> None:
    """Add the columns of numbers. A fault in one is only recorded, since the column may yet be dropped."""
    shared = Counter(caseless(header[place]) for place in places)
    first, remarks = dict[str, int](), []
    for place in places:
        name = header[place]
        values, fault, is_text = numbers.column(cells[place], options.decimal_mark)
        if is_text and not options.keeps(name):
            remarks.append(name)
        elif shared[caseless(name)] > 1 and not fault and pd.Series(values).nunique() <= 1:
            table.notes.append(f"dropped columns named {name} that never vary")
        elif (other := first.setdefault(caseless(name), place)) != place:
            cause = f"columns {other + 1} and {place + 1} are both named {name}; rename one, or list it in data.ignore"
            table.faults[caseless(name)] = f"{table.file}: {cause}"
        else:
            table.channels[name] = values
            if fault:
                hint = "; data.skip_rows leaves out the first rows" * (fault[0] == 0)
                table.faults[caseless(name)] = f"{table.place(fault[0])}, column {name}: {fault[1]}{hint}"
    table.notes += [f"dropped columns of text: {listed(remarks)}"] if remarks else []


def _names(table: Table, role: str, cells: pd.DataFrame, title: str) -> None:
    """Add a column of names. A missing one, or two spellings of one, would split a sequence or a class: refuse it."""
    codes, written = pd.factorize(cells.iloc[:, 0] if cells.shape[1] == 1 else pd.MultiIndex.from_frame(cells))
    texts = [tidy("/".join(name) if isinstance(name, tuple) else name) for name in written]
    if role != "label" and all(re.fullmatch(r"|\d+(\.0)?", text) for text in texts):  # integers saved as floats
        texts = [text.removesuffix(".0") for text in texts]
    if not any(texts):
        return
    merged, names = pd.factorize(np.array(texts, dtype=object))
    codes = merged[codes]
    if role in ("subject", "sequence") and "" in names:
        where = table.place((names == "")[codes].argmax())
        raise DataError(f"{where}, column {title}: the {role} is missing, although other rows have one")
    if pair := respelled(names, are_labels=role == "label"):
        row, earlier = ((codes == code).argmax() for code in pair)
        cause = f"{names[pair[0]]!r} is spelled {names[pair[1]]!r} in row {table.rows['row'][earlier]}"
        raise DataError(f"{table.place(row)}, column {title}: {cause}; use one spelling")
    table.rows[role], table.titles[role] = names[codes], title
    if role != "label":
        table.divide(codes)


def _check_first_row(table: Table) -> None:
    """Refuse a first row that dwarfs all others in most channels, as a start time or a rate above the frames does."""
    columns = [x for name, x in table.channels.items() if not named_like_clock(name)]
    if len(table) < 5 or not columns:
        return
    far = [abs(x[0]) > _FAR * abs(x[1]) and abs(x[0]) > _FAR * np.fmax.reduce(np.abs(x[1:])) > 0 for x in columns]
    if np.mean(far) > 0.5:
        raise DataError(
            f"{table.place(0)} lies far outside all other rows, with {columns[np.argmax(far)][0]:.12g}. If it is a "
            "frame, set data.skip_rows=0. If not, data.skip_rows leaves out the first rows: for an Empatica E4, whose "
            "second row is the rate, set data.skip_rows=2 and data.rate"
        )


def _split(table: Table, blanks: list[int], asked: bool, whole: bool) -> None:
    """End a sequence at each run of empty lines, if `asked`, or if they recur and no column names the sequences."""
    parts = pd.factorize(np.searchsorted(blanks, table.rows["row"]))[0]
    sizes = np.bincount(parts)
    if not asked:
        twice = len(sizes) == 2 and sizes[0] == sizes[1] and blanks[-1] > table.rows["row"][-1]
        recur = (len(sizes) > 2 or twice) and np.median(sizes) > 1 and sizes.max() <= _LARGEST_PART * len(parts)
        if not recur or "sequence" in table.titles:
            return
        if whole:
            table.notes.append("skipped empty lines that recur; data.blank_lines=split ends a sequence at each")
            return
        _check_parts(table, sizes)
    _number(table, parts)
    table.notes.append("ended a sequence at each empty line; data.blank_lines=skip reads past them")


def _check_parts(table: Table, sizes: np.ndarray) -> None:
    """Refuse empty lines that may not end sequences: the time runs on past them, or one cuts a part short."""
    starts, usual = np.cumsum(sizes) - sizes, np.median(sizes)
    choice = "data.blank_lines=split ends a sequence at each empty line, and data.blank_lines=skip at none"
    if (running := table.rows["time"][starts[1:]] >= table.rows["time"][starts[1:] - 1]).any():
        where = table.place(starts[1:][running.argmax()])
        raise DataError(f"{where}: empty lines recur, but column {table.titles['time']} runs on past them; {choice}")
    stray = (sizes <= max(2, usual / 10)) & (sizes < usual / 2)
    if (sizes == usual).mean() >= 0.5:  # gestures of one length, of which one may be in two parts
        stray[:-1] |= sizes[:-1] + sizes[1:] == usual
    if stray.any():
        raise DataError(
            f"{table.place(starts[stray.argmax()])}: only {sizes[stray.argmax()]} frames lie between empty lines here, "
            f"and usually {usual:g}. If a line is stray, remove it; {choice}"
        )


def _number(table: Table, parts: np.ndarray) -> None:
    """Make a sequence of the rows of each part, named by its number unless a column names it."""
    table.divide(parts)
    if not table.titles.setdefault("sequence", ""):
        table.rows["sequence"] = np.arange(1, parts.max() + 2).astype(str).astype(object)[parts]


def _unfold(table: Table, frames: int) -> None:
    """Make each row a sequence: frame after frame or, if the header says so, channel after channel."""
    names = [name for name, x in table.channels.items() if len(table.channels) % frames == 0 or not np.isnan(x).all()]
    if table.faults:
        raise DataError(next(iter(table.faults.values())))
    if len(names) % frames or not names:
        cause = f"{table.file}: {len(names)} columns do not make data.row_frames={frames} equal frames"
        raise DataError(f"{cause}; if the first is a label, set data.columns.label=0")
    stems = np.array([re.sub(r"\d+", "", name) for name in names]).reshape(-1, frames)
    order: Any = "F" if len(set(stems.flat)) > 1 and (stems == stems[:, :1]).all() else "C"
    values = np.stack([table.channels[name] for name in names], axis=1).reshape(len(table), frames, -1, order=order)
    present = formats.unpadded(values)
    _number(table, np.arange(len(table)))
    table.channels = {}
    table.keep(present.nonzero()[0])  # the rest is padding
    table.channels = dict(zip(generated(values.shape[2]), values[present].T, strict=True))
    for key in ("time", "seconds"):
        table.put(key, np.nan)


def apply_path(table: Table, fields: dict[str, str], name: str, certain: bool = True) -> None:
    """Fill in the roles that a file's path gives. Where those are `certain`, no column may contradict them."""
    for role, value in fields.items():
        if role in ("sequence", "sensor"):
            continue
        value = "" if role == "label" and caseless(value) in ("unlabelled", "unlabeled") else value
        if role not in table.titles:
            table.put(role, value)
        elif certain and value and (differs := (table.rows[role] != value) & (table.rows[role] != "")).any():
            where = f"{table.place(differs.argmax())}, column {table.titles[role]}"
            cause = f"the {role} is {table.rows[role][differs.argmax()]!r}, but the folder says {value!r}"
            raise DataError(f"{where}: {cause}; move the file, or say what its path means with data.pattern")
    name = fields.get("sequence", name)
    codes, inner = pd.factorize(table.rows["sequence"])
    table.rows["sequence"] = np.array([f"{name}/{each}" if each else name for each in inner], dtype=object)[codes]
