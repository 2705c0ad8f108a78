"""The error for input that the user can mend, and the limit on an input's size."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MAX_BYTES = 4 * 2**30


class DataError(ValueError):
    """Recordings that cannot be used. The message names the place and the cause."""


def check_size(path: str | Path, size: int, verb: str = "declares") -> None:
    """Refuse an input before `size` bytes are allocated for it."""
    if size > MAX_BYTES:
        raise DataError(f"{path} {verb} {size / 2**30:,.1f} GiB of data; the limit is {MAX_BYTES / 2**30:g} GiB")


@contextmanager
def reading(path: Path, refusal: str, extra: str = "") -> Iterator[None]:
    """Check a file's size, and turn whatever a library raises on it into this `refusal`, with the cause."""
    try:
        check_size(path, path.stat().st_size, "holds")
        if path.suffix.lower() in (".npz", ".xlsx"):
            with zipfile.ZipFile(path) as archive:
                check_size(path, sum(member.file_size for member in archive.infolist()))
        yield
    except DataError:
        raise
    except Exception as error:
        if extra and isinstance(error, ImportError):
            raise DataError(f"install gesturezoo[{extra}] to read {path}") from error
        raise DataError(f"{refusal} ({type(error).__name__}: {error})") from error
