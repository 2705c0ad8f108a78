"""Guarded access to HDF5 files, for data and models alike."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from gesturezoo.data.errors import DataError, check_size
from gesturezoo.data.files import NO_LOCKS, Guard, located, replacing

_STRING_BYTES = 64  # what Python spends on even an empty string


def _for_reading(path: Path) -> h5py.File:
    try:
        return h5py.File(path, "r")
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise
        return h5py.File(path, "r", locking=False)


@contextmanager
def opened(path: str | Path) -> Iterator[h5py.File]:
    """Open a file that refers to no other and is within the size limit. Damage met in the block is a DataError."""
    path = located(path, "path")
    try:
        if not h5py.is_hdf5(path):
            raise DataError(f"{path} is not an HDF5 file")
        with _for_reading(path) as file:
            _inspect(path, file)
            yield file
    except PermissionError as error:
        raise DataError(f"cannot read {path}: permission denied") from error
    except BlockingIOError as error:
        raise DataError(f"cannot read {path}: another program has it locked") from error
    except (OSError, KeyError, RuntimeError, UnicodeError) as error:
        raise DataError(f"{path} is truncated or damaged: {error}") from error


@contextmanager
def created(path: str | Path, guard: Guard | None = None) -> Iterator[h5py.File]:
    """Write a file atomically. It is built in memory, since the HDF5 library does not recover from a full disk."""
    image = io.BytesIO()
    with h5py.File(image, "w", libver=("v110", "v110")) as file:  # from 1.10 on, metadata has checksums
        yield file
    with replacing(path, guard) as temporary:
        temporary.write_bytes(image.getbuffer())


def _inspect(path: Path, file: h5py.File) -> None:
    names: list[bytes] = []
    file.id.links.visit(names.append)
    size = 0
    for name in names:
        shown = name.decode(errors="replace")
        if file.id.links.get_info(name).type != h5py.h5l.TYPE_HARD:
            raise DataError(f"{path}: {shown} is a link, which is not followed; store the values in the file")
        item = file[name]
        if isinstance(item, h5py.Dataset):
            if item.external or item.is_virtual:
                raise DataError(f"{path}: {shown} keeps its values in other files, which are not read")
            count = max(math.prod(item.shape or ()), math.prod(item.chunks or ()))
            size += count * (item.dtype.itemsize + _STRING_BYTES * (item.dtype.kind in "OS"))
    check_size(path, size)
