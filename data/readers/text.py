"""Text files, and the names in them."""

import codecs
import gzip
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from bs4 import UnicodeDammit

from gesturezoo.data.errors import DataError, check_size, reading


def ending(path: Path) -> str:
    """The suffix that tells a file's format, in lower case and before any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def without_ending(name: str) -> str:
    """A file's name or path, less its `ending` and any `.gz`."""
    return re.sub(r"\.[^./]*?(\.gz)?$", "", name, count=1, flags=re.IGNORECASE)


def decoded(path: Path, encoding: str | None) -> str:
    """The text of a file, gzipped or not, in Unicode or `encoding`, with every line ending in a line feed."""
    try:
        other = codecs.lookup(encoding or "cp1252").name
    except LookupError:
        raise DataError(f"data.encoding={encoding} is not a known encoding") from None
    with reading(path, f"cannot read {path}"):
        read = UnicodeDammit(_content(path) or b"\n", user_encodings=["utf-8", other])
    if read.contains_replacement_characters or not (read.original_encoding or "utf").startswith(("utf", other)):
        raise DataError(f"{path} is not text in UTF-8, UTF-16 or {other}: name its encoding with data.encoding")
    text = (read.unicode_markup or "").replace("\0", "")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _content(path: Path) -> bytes:
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    content = bytearray()
    with gzip.open(path) as file:
        while block := file.read(2**24):
            content += block
            check_size(path, len(content), "holds at least")
    return bytes(content)


def lines(text: str) -> Iterator[str]:
    """The lines of a text with their ends, one at a time."""
    return map(re.Match.group, re.finditer(r".*\n|.+", text))


def spelling(name: str) -> str:
    """A key that is equal for two ways of typing one name, such as Ann and ann, or 1 and 1.0."""
    return re.sub(r"(?<=.)\.0*$", "", unicodedata.normalize("NFKC", name).casefold())


def is_letter(label: str) -> bool:
    """Whether a label is so short that its case tells classes apart: a and A are different letters to write."""
    return sum(map(str.isalpha, label)) < 3


def respelled(names: Iterable[str], are_labels: bool) -> tuple[int, int] | None:
    """The position of the first name that spells an earlier one differently, and that of the earlier one."""
    firsts: dict[str, tuple[int, str]] = {}
    for place, name in enumerate(names):
        key = name if are_labels and is_letter(name) else spelling(name)
        earlier, spelled = firsts.setdefault(key, (place, name))
        if spelled != name:
            return place, earlier
    return None


def tidy(name: str) -> str:
    """A name without padding, and with its accents in one form."""
    return unicodedata.normalize("NFC", name.strip())
