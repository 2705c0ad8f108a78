"""Where earlier work is kept, and the digests by which it is known to be the same work."""

import hashlib
import inspect
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from gesturezoo.runs.options import Option

PACKAGES = ("gesturezoo", "pyro-ppl", "torch", "numpy", "scikit-learn", "numba", "h5py", "hydra-core")
PROGRESS: ContextVar[tuple[Path, float] | None] = ContextVar("progress", default=None)


@contextmanager
def resuming(folder: Path, every: float) -> Iterator[None]:
    """Every fit in the block resumes from this folder, however deep in a protocol it is called."""
    token = PROGRESS.set((folder, every))
    try:
        yield
    finally:
        PROGRESS.reset(token)


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in PACKAGES}


def files_digest(paths: Iterable[Path], pattern: str = "*") -> str:
    """Of the names and contents of these files, and of the matching files below these folders."""
    digest = hashlib.sha256()
    for root in paths:
        for path in sorted(filter(Path.is_file, root.rglob(pattern))) if root.is_dir() else [root]:
            with path.open("rb") as file:
                digest.update(bytes(path.relative_to(root)) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


@cache
def _package_digest() -> str:
    """The same for an installed copy, which has the subpackages inside it, and a clone, which has them beside it."""
    files: dict[str, Path] = {}
    for part in ("", "conf", "models", "guides", "inference", "data"):
        root = Path(import_module(f"gesturezoo.{part}".rstrip(".")).__path__[0])
        files |= {Path(part, path.relative_to(root)).as_posix(): path for path in root.rglob("*.py")}
    return files_digest(files[name] for name in sorted(files))


def code_digest(chosen: Iterable[Option]) -> str:
    """Of this package, the versions of others, and the modules that hold the user's own options."""
    sources = [_package_digest(), str(versions())]
    for option in chosen:
        if option.target is not None and not option.is_packaged:
            named = option.function()
            with suppress(OSError, TypeError):  # a notebook's module has no source, but its functions do
                sources.append(inspect.getsource(named))
                sources.append(inspect.getsource(inspect.getmodule(named) or named))
    return hashlib.sha256("\0".join(sources).encode()).hexdigest()
