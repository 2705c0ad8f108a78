"""Finding input, and writing output that is whole or absent."""

import errno
import glob
import os
import secrets
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock, SoftFileLock

from gesturezoo.data.errors import DataError

Guard = Callable[[Path], None]  # raises if what is at the path must not be replaced

NO_LOCKS = (errno.ENOLCK, errno.ENOTSUP)  # from NFS without a lock daemon, and from some other mounts
PATIENCE = 600  # seconds to wait for a folder's lock: one left by another machine may never be released
_TOKEN = "[0-9a-f]" * 8  # matches the random part of a temporary name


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


@contextmanager
def _holding(lock: Path, timeout: float) -> Iterator[None]:
    """Hold a lock file, and remove it afterwards. Where the file system has no locks, its existence is the lock."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(lock, timeout))
        except OSError as error:
            if error.errno not in NO_LOCKS:
                raise
            stack.enter_context(SoftFileLock(lock.with_suffix(".held"), timeout))
        try:
            yield
        finally:
            with suppress(PermissionError, FileNotFoundError):  # Windows removes it on release
                lock.unlink()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other writers out of a folder, between looking at what is there and replacing it."""
    try:
        with _holding(folder / ".gesturezoo.lock", PATIENCE):
            yield
    except OSError as error:
        raise DataError(f"cannot write into {folder}: {error.strerror or error}") from error


@contextmanager
def temporary(path: Path) -> Iterator[Path]:
    """Own a temporary file or folder, and remove it afterwards. Its lock tells it from one that a kill left behind."""
    with _holding(path.with_name(f"{path.name}.lock"), timeout=0.2):  # time to break a dead writer's lock
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)
            path.unlink(missing_ok=True)


def temporary_folder(parent: Path) -> Path:
    return parent / f".unfinished-{secrets.token_hex(4)}"


def put_in_place(source: Path, target: Path) -> None:
    """Rename, and remove what killed writers left beside the target: it may hold someone who has been forgotten."""
    if target.is_file():
        source.chmod(target.stat().st_mode)
    os.replace(source, target)
    for pattern in (f".{glob.escape(target.name[:40])}.{_TOKEN}.tmp", f".unfinished-{_TOKEN}"):
        for leftover in {*target.parent.glob(pattern)} - {*source.parents}:
            with suppress(OSError), temporary(leftover):  # which times out if its writer is alive
                pass


@contextmanager
def replacing(path: str | Path, guard: Guard | None = None) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which takes its place once the block has ended and the guard agrees."""
    target = Path(path).expanduser().resolve()
    try:
        with temporary(target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")) as source:
            yield source
            with source.open("rb+") as file:
                os.fsync(file.fileno())
            with locked(target.parent) if guard else nullcontext():
                if guard:
                    guard(target)
                require_writable(target)
                put_in_place(source, target)
    except OSError as error:
        raise DataError(f"cannot write {path}: {error.strerror or error}") from error
