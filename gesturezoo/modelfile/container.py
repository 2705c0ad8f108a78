"""An HDF5 file of one JSON header and named arrays, under one checksum. Reading it runs no code."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import torch

from gesturezoo.data import hdf5
from gesturezoo.data.files import Guard
from gesturezoo.errors import MISTAKES, DataError
from gesturezoo.inference.base import State

MODEL, SPOTTER = "gesturezoo model", "gesturezoo spotter"  # the `format` attributes

# What a file of another kind is, and where it belongs.
_KINDS = {
    "gesturezoo data": "holds recordings, not a model; pass it as data.path",
    MODEL: "holds a Classifier; open it with gesturezoo.load",
    SPOTTER: "holds a Spotter; open it with Spotter.load, or use task=spot",
}


class Contents(NamedTuple):
    version: int
    header: dict[str, Any]
    arrays: State


def _checksum(version: int, header: bytes, arrays: list[np.ndarray]) -> bytes:
    digest = hashlib.sha256(f"{version}{[(x.dtype.str, x.shape) for x in arrays]}".encode() + header)
    for x in arrays:
        digest.update(np.ascontiguousarray(x).reshape(-1).view(np.uint8).data)
    return digest.digest()


def write(path: str | Path, kind: str, contents: Contents, guard: Guard | None = None) -> None:
    header = json.dumps(contents.header | {"arrays": list(contents.arrays)}).encode()
    arrays = [tensor.detach().cpu().numpy() for tensor in contents.arrays.values()]
    with hdf5.created(path, guard) as file:
        file.attrs.update(format=np.bytes_(kind), version=contents.version)  # text of fixed length has a checksum
        file["header"] = np.frombuffer(header, np.uint8)
        file["sha256"] = np.frombuffer(_checksum(contents.version, header, arrays), np.uint8)
        for index, array in enumerate(arrays):
            file[f"arrays/{index}"] = array


def kind_of(path: str | Path) -> str:
    """The file's `format` attribute."""
    with hdf5.opened(path) as file:
        return _kind(file)


def _kind(file: h5py.File) -> str:
    kind = file.attrs.get("format", "gesturezoo data" if "frames" in file else "")
    return kind.decode(errors="replace") if isinstance(kind, bytes) else str(kind)


@contextmanager
def parsing(path: str | Path) -> Iterator[None]:
    """Around code that takes a file's contents apart: a missing or misshapen entry is the file's fault."""
    try:
        yield
    except MISTAKES:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise DataError(f"{path} is damaged, or does not fit this model and its features: {error!r}") from error


def read(path: str | Path, kind: str, newest: int, device: torch.device, signed_since: int = 1) -> Contents:
    """An undamaged file of this kind, of any version up to the `newest`. From `signed_since` it needs a checksum."""
    with hdf5.opened(path) as file:
        if (found := _kind(file)) != kind:
            raise DataError(f"{path} {_KINDS.get(found, 'is not a model file')}")
        if (version := file.attrs["version"]) not in range(1, newest + 1):
            raise DataError(
                f"{path} has format version {version}, and this gesturezoo reads up to {newest}; upgrade it"
            )
        text = file["header"][:].tobytes()
        arrays = [np.asarray(file[f"arrays/{index}"][()]) for index in range(len(file.get("arrays", ())))]
        signed = version >= signed_since or "sha256" in file
        if signed and file["sha256"][:].tobytes() != _checksum(version, text, arrays):
            raise DataError(f"{path} is damaged: its contents do not match their checksum")
    with parsing(path):
        header = json.loads(text)
        named = {name: torch.from_numpy(x).to(device) for name, x in zip(header.pop("arrays"), arrays, strict=True)}
    return Contents(int(version), header, named)
