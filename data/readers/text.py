"""Text files, and the names in them."""

import codecs
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from bs4 import UnicodeDammit

from gesturezoo.data.errors import DataError
from gesturezoo.data.limits import check_size


def decoded(path: Path, encoding: str | None) -> str:
    """The text of a file in Unicode or `encoding`, with every line ending in a line feed."""
    try:
        other = codecs.lookup(str(encoding or "cp1252")).name
        check_size(path, path.stat().st_size, "holds")
        read = UnicodeDammit(path.read_bytes() or b"\n", user_encodings=["utf-8", other])
    except LookupError:
        raise DataError(f"data.encoding={encoding} is not a known encoding") from None
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from error
    if read.contains_replacement_characters or not (read.original_encoding or "utf").startswith(("utf", other)):
        raise DataError(f"{path} is not text in UTF-8, UTF-16 or {other}: name its encoding with data.encoding")
    text = read.unicode_markup or ""
    return text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n") if "\r" in text or "\0" in text else text


def lines(text: str) -> Iterator[str]:
    """The lines of a text with their ends, one at a time."""
    return map(re.Match.group, re.finditer(r".*\n|.+", text))


def spelling(name: str) -> str:
    """What two ways of typing one name have in common, such as Ann and ann, or 1 and 1.0."""
    return re.sub(r"(?<=.)\.0*$", "", unicodedata.normalize("NFKC", name).casefold())


def is_letter(label: str) -> bool:
    """Whether a label is so short that its case tells classes apart: a and A are different letters to write."""
    return sum(map(str.isalpha, label)) < 3


def tidy(name: str) -> str:
    """A name without padding, and with its accents in one form."""
    return unicodedata.normalize("NFC", name.strip())
