"""Compile a function with numba on first use."""

from collections.abc import Callable
from typing import Any

import numba

REORDER = {"reassoc", "contract"}  # lets sums be vectorised, but keeps infinities


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Call the result with one set of argument types, so that processes that race to cache it write the same file."""
    try:
        return numba.njit(function, cache=True, fastmath=REORDER, error_model="numpy")
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return numba.njit(function, fastmath=REORDER, error_model="numpy")
