"""Numbers as people and spreadsheets write them."""

import math
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from gesturezoo.data.errors import DataError

GAPS = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-"])
NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")
THOUSAND = re.compile(r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*")  # or three decimals

_WORDS_PER_NUMBER = 9  # above which a column holds remarks, and is no channel with faults
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}\s']\d{{3}})+(?:[^\d{mark}]\d*)?") for mark in ".,"}
# Meant as a number, though unreadable: "1.5 g", "$3", "(2.5)", "1,234,567"; not a date or a version
_MEANT = re.compile(
    r"(?!\d+\.\d\d?\.\d)[-+($€£]{0,2}\d[\d.,\s']{0,30}(?:(?<=[\s.,])\d{0,20}[^\W\d][\w/^]{0,5}|[-)%°]|[a-zµ]{1,3})?"
)


class Column(NamedTuple):
    values: np.ndarray  # NaN where there is no number
    fault: tuple[int, str] | None = None  # the position of the first cell that is no number or gap, and what to say
    is_text: bool = False  # remarks, in which the odd number means nothing


def number(cell: str, decimal: str | None) -> float:
    """NaN for a gap, and infinity for what is no number. Without `decimal`, a lone comma or point is decimal."""
    if decimal != "," and NUMBER.fullmatch(cell) and "," not in cell:
        return float(cell)
    text = unicodedata.normalize("NFKC", cell).strip().removesuffix(";").replace("−", "-")  # ; may end a row
    text = re.sub(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", text)  # negative, as accountants write it
    separator = "," if (decimal or _last_mark(text)) != "," else "."
    if _GROUPED[separator].fullmatch(text):
        text = re.sub(rf"[{separator}\s']", "", text)
    try:
        return math.inf if separator in text or "_" in text else float(text.replace(",", "."))
    except ValueError:
        return math.nan if text.casefold() in GAPS else math.inf


def column(cells: pd.Series, decimal: str | None) -> Column:
    """Convert a column to floats, whether pandas has parsed it or left it as text."""
    if cells.dtype.kind in "iuf" and not np.isinf(values := cells.to_numpy(np.float64, na_value=np.nan)).any():
        return Column(values)
    codes, distinct = pd.factorize(cells)
    texts = [*(str(cell).strip() for cell in distinct), ""]
    values = np.array([number(text, decimal) for text in texts])[codes]
    if not (faults := np.isinf(values)).any():
        return Column(values)
    words = (np.array([not _MEANT.fullmatch(text) for text in texts])[codes] & faults).sum()
    cell, mend = texts[codes[faults.argmax()]], "mend it, or list the column in data.ignore"
    if not decimal and any(pattern.fullmatch(cell) for pattern in _GROUPED.values()):
        mend = "to allow thousands separators, set data.decimal=point or data.decimal=comma"
    mostly_words = words > _WORDS_PER_NUMBER * (np.count_nonzero(~np.isnan(values)) - words)
    one_word = len(distinct) == 1 and faults.sum() > 2  # as a firmware's version
    fault = int(faults.argmax()), f"{cell!r} is not a number; {mend}"
    return Column(np.where(faults, np.nan, values), fault, mostly_words or one_word)


def _last_mark(text: str) -> str:
    """The comma or point that comes last, and so is the decimal mark, or ""."""
    return "," if text.rfind(",") > text.rfind(".") else "." * ("." in text)


def check_marks(path: Path, cells: Sequence[tuple[int, str, str]], delimiter: str) -> None:
    """Refuse cells (row, column, text) among which a comma or a point could be a thousands separator."""
    first: dict[str, tuple[int, str, str]] = {}
    sure = delimiter == ";"
    for cell in cells if any("," in cell[2] for cell in cells) else ():
        mark = _last_mark(cell[2])
        if (mark not in first or (mark == "," and not sure)) and math.isfinite(number(cell[2], None)):
            first.setdefault(mark, cell)
            sure |= mark == "," and not THOUSAND.fullmatch(cell[2])
    if "," in first and ("." in first or not sure):
        doubt = "but row {0} has {2!r}".format(*first["."]) if "." in first else "which may separate thousands"
        where = "{}, row {}, column {}: {!r} has a comma".format(path, *first[","])
        raise DataError(f"{where}, {doubt}; set data.decimal=point or data.decimal=comma")
