"""Run a Markov chain that can be stopped after any step.

Each step has its own random stream, made from the chain's seed and the step's number, so no generator is saved.
"""

from typing import Protocol

import numpy as np
import torch
from tqdm import tqdm

from gesturezoo.inference.base import Checkpointer, State


class Walker(Protocol):
    """One chain, with the draws that it has kept."""

    @property
    def done(self) -> int:
        """Steps taken, warm-up included."""

    def step(self) -> dict[str, str]:
        """Take one, and return what the progress bar shows."""

    def state(self) -> State: ...

    def load(self, saved: State) -> None: ...


def seeds(chains: int) -> list[int]:
    """One for each chain, from torch's generator."""
    return torch.randint(2**62, (chains,), device="cpu").tolist()


def stream(seed: int, step: int) -> np.random.Generator:
    return np.random.default_rng([seed, step])


def stacked(rows: list[State]) -> State:
    return {name: torch.stack([row[name] for row in rows]) for name in rows[0]} if rows else {}


def unstacked(columns: State) -> list[State]:
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def walk(walker: Walker, steps: int, checkpointer: Checkpointer, name: str, progress: bool) -> None:
    """Until `steps` are done, going on from what `checkpointer` has under `name`."""
    if (saved := checkpointer.last(name)) is not None:
        walker.load(saved)
    with tqdm(desc=name, initial=walker.done, total=steps, disable=not progress) as bar:
        while walker.done < steps:
            bar.set_postfix(walker.step(), refresh=False)
            bar.update()
            checkpointer.offer(name, walker.state, final=walker.done == steps)
