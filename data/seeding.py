"""Random streams that leave the caller's as it was, on any device."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def seeded(seed: int | None, device: torch.device) -> Iterator[None]:
    """Seed the CPU's generator and the device's, and put both back afterwards. None goes on from where they are."""
    gpus = [device.index or 0] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        if seed is not None:
            torch.default_generator.manual_seed(seed)
            for index in gpus:
                torch.cuda.default_generators[index].manual_seed(seed)
        yield


def numpy_generator() -> np.random.Generator:
    """A NumPy generator that is seeded from torch's, so that one seed fixes both."""
    return np.random.default_rng(int(torch.randint(2**62, (), device="cpu")))
