"""A folder of tables, whose paths say what they hold."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.tables import patterns, sensors, table
from gesturezoo.data.readers.tables.channels import settle
from gesturezoo.data.readers.tables.columns import Options
from gesturezoo.data.readers.tables.grid import NoData
from gesturezoo.data.readers.tables.grouping import arrange
from gesturezoo.data.readers.tables.table import Table
from gesturezoo.data.readers.tables.times import CENTURY
from gesturezoo.data.readers.text import tidy
from gesturezoo.data.recordings import fold, listed, natural

# Our own outputs, which users keep beside their recordings, and what apps say about a recording
_OTHER = ("suggestions", "predictions", "readme", "licen", "metadata.", "annotation.")


def read(root: Path, files: list[Path], pattern: str | None, options: Options, subject: str | None) -> list[Table]:
    """Arranged tables with the same channels: one for each file, or for each recording if `pattern` has {sensor}."""
    names = {PurePosixPath(tidy(path.relative_to(root).as_posix())): path for path in files}
    suffixes = {*table.SUFFIXES, PurePosixPath(pattern or "").suffix.lower() or ".csv"}
    found = [name for name in names if name.suffix.lower() in suffixes and not name.name.lower().startswith(_OTHER)]
    if not found:
        raise DataError(f"{root} holds no recordings: no file in it ends in {', '.join(table.SUFFIXES)} or .ts")
    if pattern is None:
        tables = _by_layout(root, {name: names[name] for name in found}, options, subject)
        used, joined = set(tables), list(tables.values())
        settle(joined, options)
    else:
        matches = {name: match for name in found if (match := patterns.compiled(pattern).fullmatch(str(name)))}
        if not matches:
            raise DataError(f"data.pattern={pattern} fits no file in {root}, which holds {listed(map(str, found), 3)}")
        fields = {name: match.groupdict() for name, match in matches.items()}
        used, joined = (_by_sensor if "{sensor}" in pattern else _by_pattern)(names, fields, options)
    if skipped := sorted(str(name) for name in names if name not in used):
        joined[0].notes.append(f"skipped files that are not recordings: {listed(skipped, 5)}")
    return joined


Paths = dict[PurePosixPath, Path]
Fields = dict[PurePosixPath, dict[str, str]]


def _by_layout(root: Path, paths: Paths, options: Options, subject: str | None) -> dict[PurePosixPath, Table]:
    found = [name for name in paths if name.suffix.lower() in (".csv", ".tsv")] or list(paths)
    if (depth := max(len(name.parts) - 1 for name in found)) >= len(patterns.LAYOUTS):
        deepest = max(found, key=lambda name: len(name.parts))
        raise DataError(f"{root / deepest} lies too deep in {root}: say what its folders mean with data.pattern")
    found = [name for name in found if depth < 2 or len(name.parts) > 1]  # beside the subjects' folders: about them
    options = replace(options, blank_lines=options.blank_lines or "whole")
    tables = {name: table.read(paths[name], options) for name in found}
    layouts = list(patterns.LAYOUTS)
    if depth == 1 and subject is not None and not any(name.parts[:-1] == (subject,) for name in found):
        layouts[1] = "{label}/"
    elif depth == 1 and subject is None and "subject" not in tables[found[0]].titles:
        tables[found[0]].notes.append(
            "took the folders for subjects; if they are one person's labels, set data.subject"
        )
    labels = {name: set(pd.unique(tables[name].rows["label"])) - {""} for name in found if len(name.parts) == 3}
    if any(len(own) > 1 for own in labels.values()) and not {name.parts[1] for name in labels} & set.union(
        *labels.values()
    ):
        layouts[2] = "{subject}/{session}/"  # no folder can be the label of a file that holds several
    for name, member in tables.items():
        match = patterns.compiled(layouts[len(name.parts) - 1] + "*").fullmatch(str(name))
        _place(member, match.groupdict() if match else {}, str(name.with_suffix("")), certain=depth > 1)
    _check_apart(tables, layouts)
    return tables


def _check_apart(tables: dict[PurePosixPath, Table], layouts: list[str]) -> None:
    """Refuse one person's files in one folder that were recorded at the same time."""
    spans = defaultdict(list)
    for name, member in tables.items():
        for start, stop in pairwise(member.edges() if member.rows["seconds"][0] > CENTURY[0] else ()):
            first, last = member.rows["seconds"][[start, stop - 1]]
            spans[name.parent, member.rows["subject"][start]].append((first, last, name))
    for own in spans.values():
        for (_, end, first), (start, _, second) in pairwise(sorted(own)):
            if start < end and first != second:
                layout = layouts[len(first.parts) - 1]
                raise DataError(
                    f"{tables[first].path} and {second.name} were recorded at the same time. If they are two sensors, "
                    f"""join them with 'data.pattern="{patterns.joining(layout, first, second)}"'; """
                    f"if they are two recordings, put * for the name of the file in that pattern"
                )


def _by_pattern(paths: Paths, fields: Fields, options: Options) -> tuple[set[PurePosixPath], list[Table]]:
    tables = []
    for name, placed in fields.items():
        whole = replace(options, blank_lines=options.blank_lines or "whole") if "sequence" in placed else options
        tables.append(table.read(paths[name], whole))
        _place(tables[-1], placed, str(name.with_suffix("")), certain=True)
    settle(tables, options)
    return set(fields), tables


def _by_sensor(paths: Paths, fields: Fields, options: Options) -> tuple[set[PurePosixPath], list[Table]]:
    """Files are one recording if their folders and fields agree or, if that is too little, all of their names."""

    def without(name: PurePosixPath, text: str) -> str:
        return "".join(text.rsplit(fields[name]["sensor"], 1))

    keys = {
        name: (without(name, str(name.parent)), *(v for k, v in own.items() if k != "sensor"))
        for name, own in fields.items()
    }
    if len({(key, fields[name]["sensor"]) for name, key in keys.items()}) < len(keys):
        keys = {name: (without(name, str(name)),) for name in fields}
    recordings: dict[tuple[str, ...], dict[str, Table]] = defaultdict(dict)
    titles, used = dict[tuple[str, ...], str](), set()
    for name, placed in fields.items():
        sensor, own = placed["sensor"], recordings[keys[name]]
        title = titles.setdefault(keys[name], without(name, str(name.with_suffix(""))).strip("/_- ") or sensor)
        try:
            if fold(sensor) not in map(fold, options.ignore):
                own[sensor] = table.read(paths[name], sensors.options_of(sensor, options))
                _place(own[sensor], {k: v for k, v in placed.items() if k != "sensor"}, title, certain=True)
                used.add(name)
        except NoData:
            continue
    kinds = []
    for sensor in sorted({sensor for own in recordings.values() for sensor in own}, key=natural):
        settle(
            alike := [own[sensor] for own in recordings.values() if sensor in own],
            sensors.options_of(sensor, options),
            alone=False,
        )
        if alike[0].channels and max(len(member.rows["row"]) for member in alike) > 1:
            kinds.append(sensor)
            if lacking := [titles[key] for key, own in recordings.items() if sensor not in own]:
                raise DataError(
                    f"{lacking[0]} has no frames of the sensor {sensor}, which {alike[0].path} has; "
                    f"to do without it, set data.ignore=[{sensor}]"
                )
    if not kinds:
        raise DataError(
            f"no file that data.pattern fits has frames of the channels to read: {listed(map(str, fields), 3)}"
        )
    used = {name for name in used if fields[name]["sensor"] in kinds}
    return used, [sensors.join({sensor: own[sensor] for sensor in kinds}) for own in recordings.values()]


def _place(member: Table, fields: dict[str, str], name: str, certain: bool) -> None:
    """Give the rows what their path says, and arrange them. Where it is `certain`, no column may contradict it."""
    name = fields.get("sequence", name)
    for role, value in fields.items():
        column, unlabelled = member.rows[role], role == "label" and fold(value) in ("unlabelled", "unlabeled")
        if role == "sequence" or unlabelled:
            continue
        if role not in member.titles:
            member.put(role, value)
        elif certain and (differs := (column != value) & (column != "")).any():
            raise DataError(
                f"{member.place(differs.argmax())}, column {member.titles[role]}: the {role} is "
                f"{column[differs.argmax()]!r}, but the folder says {value!r}; move the file, or say what its path "
                "means with data.pattern"
            )
    codes, inner = pd.factorize(member.rows["sequence"])
    member.rows["sequence"] = np.array([f"{name}/{each}" if each else name for each in inner], dtype=object)[codes]
    arrange(member)
