"""CSV files that people open in a spreadsheet, and the labels that they type there."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from gesturezoo.data.errors import DataError
from gesturezoo.data.files import located, replacing
from gesturezoo.data.readers.tables.grid import pairs
from gesturezoo.data.readers.text import tidy
from gesturezoo.data.recordings import Recordings, listed

_FORMULA = re.compile(r"'*\s*[-=+@]|'*[\t\r]")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def write_sheet(path: str | Path, frame: pd.DataFrame) -> None:
    """Write a frame without its index, atomically. Text that would run as a formula gets an apostrophe before it."""
    safe = frame.rename(columns=_as_text)
    for place, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(place, frame.iloc[:, place].astype(object).map(_as_text))
    text = safe.to_csv(index=False, lineterminator="\r\n")
    with replacing(path) as temporary:
        temporary.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig"))  # Excel needs the mark


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value


def apply_labels(
    recordings: Recordings, path: str | Path, classes: Iterable[Any] = (), encoding: str | None = None
) -> Recordings:
    """Take the labels of a sheet with the columns `id` and `label`. Given `classes`, each label must mean one.

    A sheet's label replaces the recording's own, and the notes list each such change.
    """
    sheet = located(path, "labels")
    allowed = [str(label) for label in classes]
    known = allowed or sorted(set(recordings.labels) - {""})
    position = {key: place for place, key in enumerate(recordings.ids())}
    labels = recordings.labels.copy()
    given: dict[int, int] = {}
    changes = []
    for row, key, typed in pairs(sheet, encoding, "id", "label"):
        if not typed:
            continue
        where = f"{sheet}, row {row}"
        if (place := position.get(key.lower())) is None:
            raise DataError(
                f"{where}, column id: no sequence has the id {key!r}; "
                "pass the recordings, with the data settings, that the sheet was made from"
            )
        meant = meanings(typed, known)
        if len(meant) > 1:
            raise DataError(f"{where}, column label: {typed!r} could be any of {listed(meant)}; put a ' before it")
        if allowed and not meant:
            raise DataError(f"{where}, column label: {typed!r} is not one of the model's labels: {listed(known, 50)}")
        label = meant[0] if meant else _unescaped(typed)
        if labels[place] and label not in (labels[place], *meanings(labels[place], known)):
            if place in given:
                raise DataError(
                    f"{where}, column label: {label!r} conflicts with {labels[place]!r}, from row {given[place]}"
                )
            changes.append(f"relabelled {recordings.names[place]} ({key.lower()}) from {labels[place]} to {label}")
        labels[place], given[place] = label, row
    if not given:
        raise DataError(f"{sheet} has no labels: fill in its label column and save it as CSV")
    return replace(recordings, labels=labels).noting(f"took {len(given)} labels from {sheet.name}", *changes)


def meanings(typed: str, classes: Iterable[str]) -> list[str]:
    """The classes that a label may stand for, after a spreadsheet has made 7 of 007, 1 of 1.0 or TRUE of true."""
    classes = list(classes)
    for form in (_unescaped(typed), typed.removeprefix("'")):
        if found := [label for label in classes if tidy(label) == form]:
            return found
    return [label for label in classes if _loose(tidy(label)) == _loose(typed)]


def _unescaped(typed: str) -> str:
    return typed[1:] if typed == _as_text(typed[1:]) else typed


def _loose(typed: str) -> str | float:
    """A key that ignores case and how a number is written."""
    text = unicodedata.normalize("NFKC", typed.removeprefix("'")).casefold()
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else text
