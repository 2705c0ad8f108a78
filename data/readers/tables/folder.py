"""A folder of tables, whose paths say what they hold."""

import os
import re
from itertools import pairwise
from pathlib import Path

import pandas as pd

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.options import Options
from gesturezoo.data.readers.tables import cells, sensors
from gesturezoo.data.readers.tables.channels import select_channels
from gesturezoo.data.readers.tables.table import NAMES, Table
from gesturezoo.data.readers.tables.times import CENTURY
from gesturezoo.data.readers.text import ending, tidy, without_ending
from gesturezoo.data.recordings import listed, natural

_LAYOUTS = ("", "{subject}/", "{subject}/{label}/", "{subject}/{session}/{label}/")  # the pattern for each depth
# Our own outputs, which users keep beside their recordings, and what apps say about a recording
_OTHER = ("suggestions", "predictions", "readme", "licen", "metadata.", "annotation.")
# A folder's recordings are its files of the first of these kinds that it has; the rest are notes, caches or exports
_KINDS = [(".csv", ".tsv"), cells.TEXT, cells.OPENSIM, (".npy", ".npz")]
_KINDS += [(kind,) for kind in (".parquet", ".json", ".xlsx", ".log")]


def members(root: Path) -> list[Path]:
    """The files below a folder in natural order, less what systems and editors leave there."""

    def refuse(error: OSError) -> None:
        raise DataError(f"cannot read {error.filename}: {error.strerror}")

    def shown(name: str) -> bool:
        return not name.startswith((".", "~$", "__MACOSX")) and name.lower() not in ("thumbs.db", "desktop.ini")

    found = []
    for folder, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(folder)
        looping = {name for name in folders if here.resolve().is_relative_to((here / name).resolve())}
        folders[:] = [name for name in folders if shown(name) and name not in looping]
        found += [here / name for name in filter(shown, files)]
    return sorted(found, key=lambda path: [natural(part) for part in path.parts])


def read(root: Path, files: list[Path], options: Options) -> Table:
    """Read the files that fit `pattern` or, without one, the usual layout for their depth."""
    pattern = options.pattern
    names = {path: tidy(path.relative_to(root).as_posix()) for path in files}
    found = [path for path in files if not path.name.lower().startswith(_OTHER)]
    found = [path for path in found if "/meta/" not in f"/{names[path]}"]  # phyphox's
    fields = {path: own for path in found if (own := _fields(pattern or "**/*", names[path])) is not None}
    if found and not fields:
        raise DataError(f"data.pattern={pattern} fits no file in {root}, such as {names[found[0]]}")
    found = [path for path in fields if path.suffix.lower() != ".gz" or path.with_suffix("") not in fields]
    if not (options.as_text and pattern):
        kinds = ([path for path in found if ending(path) in kind] for kind in (_KINDS[1:] if pattern else _KINDS))
        found = next(filter(None, kinds), [])
    if not found:
        raise DataError(
            f"{root} holds no recordings: none of its files{' that fit data.pattern' * bool(pattern)} ends in "
            f"{', '.join(cells.ENDINGS)}. For text tables with another ending, set data.pattern and data.as_text=true"
        )
    if pattern is None:
        depth = max(names[path].count("/") for path in found)
        found = [path for path in found if depth < 2 or "/" in names[path]]  # the rest are about the subjects
        table = _by_layout({path: names[path] for path in found}, depth, options)
    elif "{sensor}" in pattern:
        table = sensors.read({path: (without_ending(names[path]), fields[path]) for path in found}, options)
    else:
        tables = {path: cells.read(path, options, whole="sequence" in fields[path]) for path in found}
        for path, table in tables.items():
            cells.apply_path(table, fields[path], without_ending(names[path]))
        table = select_channels(list(tables.values()), options)
    if skipped := sorted(names[path] for path in set(files) - set(found)):
        table.notes.append(f"skipped other files: {listed(skipped, 5)}; data.pattern says which are recordings")
    return table


def _fields(pattern: str, name: str) -> dict[str, str] | None:
    """What a path says. Where it can be divided in two ways, {label} takes all it can, or else * and {sequence} do."""
    form = ""
    for part in re.split(r"[/\\]", pattern.removeprefix("./")):
        for token in re.split(r"(\{\w*\}|\*)", part) if part != "**" else ():
            lazy = "?" * (token != "{label}" and ("{label}" in part or token not in ("*", "{sequence}")))
            if token[:1] == "{" and (field := token[1:-1]) in (*NAMES, "sensor"):
                form += f"(?P={field})" if f"<{field}>" in form else f"(?P<{field}>[^/]+{lazy})"
            elif set(token) & set("{}"):
                raise DataError(f"data.pattern knows *, {{{'}, {'.join(NAMES)}}} and {{sensor}}, but not {token}")
            else:
                form += f"[^/]*{lazy}" if token == "*" else re.escape(token)
        form += "(?:[^/]+/)*" if part == "**" else "/"
    return match.groupdict() if (match := re.fullmatch(form.removesuffix("/"), name, re.IGNORECASE)) else None


def _by_layout(names: dict[Path, str], depth: int, options: Options) -> Table:
    """Read files by the usual layout for their depth, and refuse two of one person that overlap in time."""
    layouts, subject = list(_LAYOUTS), options.subject
    if depth >= len(layouts):
        deepest = max(names, key=lambda path: names[path].count("/"))
        raise DataError(f"{deepest} lies too deep: say what its folders mean with data.pattern")
    tables = {path: cells.read(path, options, whole=True) for path in names}
    if depth == 1 and subject is not None and not any(name.startswith(f"{subject}/") for name in names.values()):
        layouts[1] = "{label}/"
    elif depth == 1 and subject is None and "subject" not in (first := next(iter(tables.values()))).titles:
        first.notes.append("took the folders for subjects; if they are one person's labels, set data.subject")
    labels = [set(table.rows["label"]) - {""} for table in tables.values()]
    if max(map(len, labels)) > 1 and not {path.parent.name for path in names} & set.union(*labels):
        layouts[2] = "{subject}/{session}/"  # no folder can be the label of a file that holds several
    for path, table in tables.items():
        fields = _fields(layouts[names[path].count("/")] + "*", names[path]) or {}
        cells.apply_path(table, fields, without_ending(names[path]), certain=depth > 1)
    if pair := _simultaneous(tables):
        one, other = pair
        layout = layouts[names[one].count("/")]
        shared = re.sub(r"[^-_ .]*$", "", os.path.commonprefix([one.stem, other.stem]))  # noqa: RUF071
        after = "_*" * min(path.stem[len(shared) :].count("_") for path in pair)
        joining = f"{layout}{'{sequence}' * bool(shared)}{shared[-1:]}{{sensor}}{after}{one.suffix}"
        raise DataError(
            f"{one} and {other.name} were recorded at the same time. If they are two sensors, join them with "
            f'\'data.pattern="{joining}"\'; if they are two recordings, use "{layout}*{one.suffix}"'
        )
    return select_channels(list(tables.values()), options)


def _simultaneous(tables: dict[Path, Table]) -> tuple[Path, Path] | None:
    """Two files of one folder and person that overlap in absolute time, if there are any."""
    spans = []
    for path, table in tables.items():
        if table.rows["seconds"][0] > CENTURY[0]:
            sequences = pd.Series(table.rows["seconds"]).groupby([table.rows["id"], table.rows["subject"]])
            for (_, subject), start, end in sequences.agg(["min", "max"]).itertuples():
                spans.append(((path.parent, subject), start, end, path))
    for (owner, _, end, one), (same, start, _, other) in pairwise(sorted(spans)):
        if owner == same and start < end and one != other:
            return one, other
    return None
