"""MATLAB files."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scipy.io import loadmat, whosmat
from scipy.io.matlab import MatReadError

from gesturezoo.data.errors import DataError, check_size

_DAMAGE = (MatReadError, NotImplementedError, OSError, MemoryError, zlib.error)
_WRONG_CONTENT = (AttributeError, LookupError, TypeError, ValueError)


@contextmanager
def variables(path: Path, kind: str) -> Iterator[dict[str, Any]]:
    """Yield a file's variables. If the block finds them not as it expects, the file is not of this `kind`."""
    try:
        check_size(path, max(path.stat().st_size, sum(8 * math.prod(shape) for _, shape, _ in whosmat(path))))
        yield loadmat(path)
    except DataError:
        raise
    except _DAMAGE + _WRONG_CONTENT as error:
        raise DataError(f"{path} is damaged, or not a {kind} file ({type(error).__name__}: {error})") from error
