"""The one loop of long fits, with its progress bar and checkpoints, and the test of whether a trace has converged."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from gesturezoo.inference.base import NO_CHECKPOINTS, Checkpointer, State

TOLERANCE = 0.01  # nats for each observed label or feature: a change of 1% in its probability
LEAST_TOLERANCE = 1.0  # nats in all, by which no two fits can be told apart
STANDARD_ERRORS = 2.0  # within which a rise is the noise of the trace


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


def has_plateaued(trace: Tensor, n_examples: int) -> bool:
    """Whether the second half of a trace of log densities lies no higher than the first, beyond tolerance or noise."""
    if (half := len(trace) // 2) < 2:
        return False
    before, after = trace[-2 * half : -half].double(), trace[-half:].double()
    noise = trace.double().diff().abs().median()  # about a deviation, which neither a trend nor an outlier inflates
    tolerance = max(TOLERANCE * n_examples, LEAST_TOLERANCE)
    return bool(after.mean() - before.mean() <= tolerance + STANDARD_ERRORS * noise * (2 / half) ** 0.5)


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
