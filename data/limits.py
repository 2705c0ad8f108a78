"""How much one input may hold."""

from pathlib import Path

from gesturezoo.data.errors import DataError

MAX_BYTES = 4 * 2**30


def check_size(path: str | Path, size: int, verb: str = "declares") -> None:
    """Refuse an input before `size` bytes are allocated for it."""
    if size > MAX_BYTES:
        raise DataError(f"{path} {verb} {size / 2**30:,.1f} GiB of data; the limit is {MAX_BYTES / 2**30:g} GiB")
