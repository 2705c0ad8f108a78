"""Text files, and the names in them."""

import codecs
import gzip
import re
import unicodedata
import zlib
from collections.abc import Iterator
from pathlib import Path

from bs4 import UnicodeDammit

from gesturezoo.data.errors import DataError, check_size


def ending(path: Path) -> str:
    """The suffix that tells a file's format, in lower case and before any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def without_ending(name: str) -> str:
    """A file's name or path, less its `ending` and any `.gz`."""
    return re.sub(r"\.[^./]*?(\.gz)?$", "", name, count=1, flags=re.IGNORECASE)


def decoded(path: Path, encoding: str | None) -> str:
    """The text of a file, gzipped or not, in Unicode or `encoding`, with every line ending in a line feed."""
    try:
        other = codecs.lookup(str(encoding or "cp1252")).name
        check_size(path, path.stat().st_size, "holds")
        read = UnicodeDammit(_content(path) or b"\n", user_encodings=["utf-8", other])
    except LookupError:
        raise DataError(f"data.encoding={encoding} is not a known encoding") from None
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
    if read.contains_replacement_characters or not (read.original_encoding or "utf").startswith(("utf", other)):
        raise DataError(f"{path} is not text in UTF-8, UTF-16 or {other}: name its encoding with data.encoding")
    text = read.unicode_markup or ""
    return text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n") if "\r" in text or "\0" in text else text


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


def tidy(name: str) -> str:
    """A name without padding, and with its accents in one form."""
    return unicodedata.normalize("NFC", name.strip())
