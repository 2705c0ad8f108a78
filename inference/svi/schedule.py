"""How long SVI runs, and its learning rate on the way."""

import math
from dataclasses import dataclass

from torch import Tensor

from gesturezoo.inference.driver import has_plateaued

LEAST_RATE = 1 / 4  # of the full rate. Below it, a level trace may only show that the steps are small


@dataclass
class Schedule:
    """The rate falls along a cosine for `epochs`. With `most`, it first stays until so many epochs have been level.

    A fit that is still rising is annealed by epoch `most` all the same, but has not converged. One without `most` has
    converged if a third of its epochs were level, before the rate had fallen far.
    """

    epochs: int
    most: int | None = None
    plateau: int | None = None  # the number of epochs after which the objective was first level

    @property
    def window(self) -> int:
        """The number of epochs that must be level."""
        return self.epochs // 3 if self.most is None else self.epochs

    @property
    def _annealing(self) -> range:
        if self.most is None:
            return range(self.epochs)
        start = self.plateau or self.most - self.epochs
        return range(start, start + self.epochs)

    @property
    def end(self) -> int:
        """The number of epochs in all, as far as is known yet."""
        return self._annealing.stop

    def rate(self, epoch: int) -> float:
        """As a fraction of the full rate."""
        annealing = self._annealing
        return (1 + math.cos(math.pi * max(epoch - annealing.start, 0) / len(annealing))) / 2

    def watch(self, objective: Tensor, n_examples: int) -> None:
        """Take the objective of each epoch so far."""
        done, window = len(objective), self.window
        watching = self.rate(done - 1) >= LEAST_RATE if self.most is None else done <= self._annealing.start
        if self.plateau is None and watching and done >= window and has_plateaued(objective[-window:], n_examples):
            self.plateau = done
