"""Finding input, and writing output that is whole or absent."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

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


def require_writable(target: Path) -> None:
    """A rename would go ahead over a file that its owner has protected."""
    if target.is_dir():
        raise DataError(f"cannot write {target}: it is a folder")
    if target.is_file() and not target.stat().st_mode & stat.S_IWUSR:
        raise DataError(f"cannot write {target}: it is read-only")


def put_in_place(source: Path, target: Path) -> None:
    if target.is_file():
        source.chmod(target.stat().st_mode)
    os.replace(source, target)


@contextmanager
def locked(folder: str | Path) -> Iterator[None]:
    """Keep other writers out of a folder, between looking at what is there and replacing it."""
    path = Path(folder).expanduser().resolve() / ".gesturezoo.lock"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path):
            try:
                yield
            finally:
                with suppress(PermissionError):  # Windows removes it on release
                    path.unlink()
    except OSError as error:
        raise DataError(f"cannot write into {folder}: {error.strerror or error}") from error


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
            require_writable(target)
            put_in_place(temporary, target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise DataError(f"cannot write {path}: {error.strerror or error}") from error
