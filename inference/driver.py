"""The one loop of long fits: it shows progress, offers checkpoints, and resumes from them."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import torch
from tqdm import tqdm

from gesturezoo.inference.base import NO_CHECKPOINTS, Checkpointer, State


class Kernel(Protocol):
    """A Markov chain or an optimizer. After `load(state())`, its steps are those that it would have taken anyway."""

    @property
    def done(self) -> int:
        """The number of steps taken, warm-up included."""

    def step(self) -> dict[str, str]:
        """Take one step, and return what the progress bar shows."""

    def state(self) -> State: ...

    def load(self, saved: State) -> None: ...


def drive(
    kernel: Kernel,
    steps: Callable[[], int] | int,
    checkpointer: Checkpointer = NO_CHECKPOINTS,
    name: str = "",
    progress: bool = False,
) -> None:
    """Step until `steps` are done, going on from what `checkpointer` has under `name`. They may change on the way."""
    total = steps if callable(steps) else lambda: steps
    if (saved := checkpointer.last(name)) is not None:
        kernel.load(saved)
    with tqdm(desc=name, initial=kernel.done, total=total(), disable=not progress, leave=False) as bar:
        while kernel.done < bar.total:
            bar.set_postfix(kernel.step(), refresh=False)
            bar.total = total()
            bar.update()
            checkpointer.offer(name, kernel.state, final=kernel.done == bar.total)


def seeds(chains: int) -> list[int]:
    """A seed for each chain, from torch's generator."""
    return torch.randint(2**62, (chains,), device="cpu").tolist()


def stream(seed: int, step: int) -> np.random.Generator:
    """The random numbers of one step of a chain. They follow from the step's number, so no generator is saved."""
    return np.random.default_rng([seed, step])


def stacked(rows: list[State]) -> State:
    return {name: torch.stack([row[name] for row in rows]) for name in rows[0]} if rows else {}


def unstacked(columns: State) -> list[State]:
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
