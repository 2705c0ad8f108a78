"""Keep a call's random numbers and parameters apart from the caller's."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import pyro
import torch

from gesturezoo.data.seeding import seeded
from gesturezoo.data.settings import UsageError, Whole, require

_TURN = threading.RLock()  # Pyro's handlers and store, and torch's generator, are the process's, so threads take turns


def usable_device(name: Any) -> torch.device:
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError) as error:
        raise UsageError(f"device must be cpu, cuda or cuda:N, not {name!r}") from error
    if device.type not in ("cpu", "cuda"):
        raise UsageError(f"device must be cpu, cuda or cuda:N, not {name!r}")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UsageError(f"device={name} is not available to this build of torch; use device=cpu")
    return device


@lru_cache(maxsize=64)
def _stream(seed: int, purpose: str) -> int:
    return int(np.random.SeedSequence([seed, *purpose.encode()]).generate_state(1)[0])


@contextmanager
def isolated(seed: int, purpose: str, device: torch.device) -> Iterator[None]:
    """Seed torch for one purpose, in an empty parameter store and float32, and put all that back afterwards."""
    require("seed", seed, Whole)
    with _TURN, seeded(_stream(seed, purpose), device), pyro.get_param_store().scope():
        dtype = torch.get_default_dtype()
        torch.set_default_dtype(torch.float32)
        try:
            yield
        finally:
            torch.set_default_dtype(dtype)
