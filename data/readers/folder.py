"""A folder with a table for each recording."""

import os
from pathlib import Path

import numpy as np

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers import table
from gesturezoo.data.readers.columns import Options
from gesturezoo.data.readers.text import tidy
from gesturezoo.data.recordings import fold, listed, natural

_LEVELS = {0: (), 1: ("subject",), 2: ("subject", "label"), 3: ("subject", "session", "label")}
_OUTPUTS = ("suggestions", "predictions")  # our own, which users keep beside their recordings


def members(root: Path) -> list[Path]:
    """The files below a folder in natural order, less what systems and editors leave there."""

    def refuse(error: OSError) -> None:
        raise DataError(f"cannot read {error.filename}: {error.strerror}")

    def shown(name: str) -> bool:
        return not name.startswith((".", "~$", "__MACOSX")) and name.lower() not in ("thumbs.db", "desktop.ini")

    found = []
    for folder, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(folder)
        folders[:] = [
            name for name in filter(shown, folders) if not here.resolve().is_relative_to((here / name).resolve())
        ]
        found += [here / name for name in filter(shown, files)]
    return sorted(found, key=lambda path: [natural(part) for part in path.parts])


def read(root: Path, files: list[Path], options: Options, subject: str | None) -> list[table.Table]:
    """Read each table, and add what its place in the folder says. With `subject`, `<label>/*.csv` is a layout too."""

    def folders(path: Path) -> list[str]:
        return [tidy(part) for part in path.relative_to(root).parts[:-1]]

    found = [path for path in files if not path.stem.lower().startswith((*_OUTPUTS, "readme", "licen"))]
    found = [path for path in found if path.suffix.lower() in table.SUFFIXES]
    found = [path for path in found if path.suffix.lower() in (".csv", ".tsv")] or found
    if not found:
        raise DataError(f"{root} holds no recordings: no file in it ends in {', '.join(table.SUFFIXES)} or .ts")
    depth = max(len(folders(path)) for path in found)
    if depth > 1:  # what lies beside the subjects' folders is about them
        found = [path for path in found if folders(path)]
    by_label = depth == 1 and subject is not None and not any(folders(path) == [subject] for path in found)

    tables = []
    for path in found:
        parts = folders(path)
        if len(parts) not in _LEVELS:
            raise DataError(f"{path} lies too deep in {root}: use <subject>/<label>/ or <subject>/<session>/<label>/")
        placed = dict(zip(("label",) if by_label else _LEVELS[len(parts)], parts, strict=False))
        if fold(placed.get("label", "")) in ("unlabelled", "unlabeled"):
            del placed["label"]
        member = table.read(path, options)
        for role, name in placed.items():
            _place(member, role, name, certain=depth > 1)
        name = tidy(path.relative_to(root).with_suffix("").as_posix())
        if "sequence" in member.names:
            inner, codes = np.unique(member.names["sequence"], return_inverse=True)
            if "" not in inner:
                member.names["sequence"] = np.array([f"{name}/{each}" for each in inner], dtype=object)[codes]
        else:
            _place(member, "sequence", name, certain=True)
        tables.append(member)

    if skipped := sorted(set(files) - set(found)):
        names = (path.relative_to(root).as_posix() for path in skipped)
        tables[0].notes.append(f"skipped files that are not recordings: {listed(names, 5)}")
    if depth == 1 and subject is None and "subject" not in tables[0].titles.values():
        tables[0].notes.append("took the folders for subjects; if they are one person's labels, set data.subject")
    return tables


def _place(member: table.Table, role: str, name: str, certain: bool) -> None:
    """Give the rows a folder's name. Where the layout is `certain`, a column may not contradict it."""
    column = member.names.get(role)
    if column is None:
        member.names[role] = np.array([name], dtype=object).repeat(len(member.rows))
        member.titles.setdefault(role, f"{role} (its folder)")
    elif certain and (differs := (column != name) & (column != "")).any():
        row, title = differs.argmax(), member.titles[role]
        raise DataError(
            f"{member.path}, row {member.rows[row]}, column {title}: the {role} is {column[row]!r}, but the folder "
            f"says {name!r}; move the file, or list the column in data.ignore"
        )
