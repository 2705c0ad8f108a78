"""The error for input that the user can mend, and the limit on an input's size."""

from pathlib import Path

MAX_BYTES = 4 * 2**30


class DataError(ValueError):
    """Recordings that cannot be used. The message names the place and the cause."""


def check_size(path: str | Path, size: int, verb: str = "declares") -> None:
    """Refuse an input before `size` bytes are allocated for it."""
    if size > MAX_BYTES:
        raise DataError(f"{path} {verb} {size / 2**30:,.1f} GiB of data; the limit is {MAX_BYTES / 2**30:g} GiB")
