"""Finding input, and writing output that is whole or absent."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gesturezoo.data.errors import DataError


def located(path: str | Path | None, setting: str = "data.path") -> Path:
    """The file or folder that a setting names, which must exist and, if a file, hold something."""
    if path is None or path == "":
        raise DataError(f"{setting} is not set: add {setting}=PATH")
    found = Path(str(path)).expanduser()
    if not found.exists():
        raise DataError(f"{found}: no such file or folder")
    if found.is_file() and not found.stat().st_size:
        raise DataError(f"{found} is empty")
    return found


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which takes its place once the block has ended without error."""
    target = Path(path).expanduser().resolve()
    temporary = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            if target.is_file():
                temporary.chmod(target.stat().st_mode)
            os.replace(temporary, target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise DataError(f"cannot write {path}: {error.strerror or error}") from error
