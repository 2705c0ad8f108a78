"""One chain of the beam kernel, with its position, traces and draws as a state of tensors."""

from dataclasses import dataclass, field

import numpy as np
import torch

from gesturezoo.inference.base import State, nest, part
from gesturezoo.inference.beam.form import WEIGHTS
from gesturezoo.inference.beam.kernel import BeamKernel, resize
from gesturezoo.inference.beam.sweep import Position
from gesturezoo.inference.driver import stacked, unstacked


@dataclass
class BeamChain:
    kernel: BeamKernel  # after its `setup`
    draws: list[State] = field(default_factory=list)

    @property
    def done(self) -> int:
        return len(self.kernel.history)

    def step(self) -> dict[str, str]:
        draw = self.kernel.sample({})
        if self.done > self.kernel.warmup_steps:
            self.draws.append(resized(draw, int(draw["states"])))
        return self.kernel.logging()

    def kept(self) -> State:
        """As `[draw, ...]`, padded to the largest K."""
        largest = max((int(draw["states"]) for draw in self.draws), default=0)
        return stacked([resized(draw, largest) for draw in self.draws])

    def state(self) -> State:
        kernel = self.kernel
        plain = nest("position", kernel.position._asdict()) | nest("traces", kernel.traces())  # type: ignore[arg-type]
        state = {name: torch.from_numpy(np.array(value)) for name, value in plain.items()}
        return (
            state | {"temperature": torch.tensor(kernel.temperature, dtype=torch.float64)} | nest("draws", self.kept())
        )

    def load(self, saved: State) -> None:
        paths, gamma, alpha, beta = (saved[f"position/{name}"].numpy().copy() for name in Position._fields)
        self.kernel.position = Position(paths, tuple(gamma.tolist()), tuple(alpha.tolist()), tuple(beta))
        self.kernel.temperature = float(saved["temperature"])
        self.kernel.history = [{name: float(v) for name, v in row.items()} for row in unstacked(part(saved, "traces"))]
        self.draws = unstacked(part(saved, "draws"))


def resized(draws: State, states: int) -> State:
    return draws | {name: resize(name, draws[name], states) for name in WEIGHTS}
