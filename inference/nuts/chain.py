"""One chain of Pyro's NUTS kernel, a transition at a time, with all that it has adapted as a state of tensors.

Pyro has no public way to save a kernel. This module alone uses its private attributes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyro
import torch
from pyro.infer import mcmc
from torch import Tensor

from gesturezoo.data.seeding import seeded
from gesturezoo.inference.base import State, nest, part
from gesturezoo.inference.driver import stacked, stream, unstacked
from gesturezoo.inference.nuts.target import Target
from gesturezoo.inference.runtime.program import Program
from gesturezoo.models.batch import Batch


class NUTSChain:
    """A `Kernel` of the driver. Sites in `given` are not sampled: each transition meets the next of their draws."""

    def __init__(self, program: Program, batch: Batch, given: State, warmup: int, seed: int, **settings: Any) -> None:
        self.given, self.warmup, self.seed = given, warmup, seed
        self.target = Target(program, batch, self._fixed(0))
        self.kernel = mcmc.NUTS(potential_fn=lambda free: -self.target.at(free)[0], **settings)
        self.draws: list[State] = []  # standardised
        with self._seeded(0):
            self.free = self.kernel.initial_params = self.target.start()
            self.kernel.setup(warmup)

    @property
    def done(self) -> int:
        return self.kernel._t

    @property
    def divergences(self) -> list[int]:
        return self.kernel._divergences

    def step(self) -> dict[str, str]:
        if self.given or self.target.progress < 1:
            self.target.fixed, self.target.progress = self._fixed(self.done), min(self.done / self.warmup, 1.0)
            self.kernel.clear_cache()
        with self._seeded(self.done + 1):
            self.free = self.kernel.sample(self.free)
        if self.done > self.warmup:
            with torch.no_grad():
                self.draws.append({name: z.detach().clone() for name, z in self.target.at(self.free)[1].items()})
        return self.kernel.logging()

    def state(self) -> State:
        adapted = {key: _tensor(getattr(owner, name)) for key, owner, name in self._adapted()}
        [inverse_mass] = self.kernel.inverse_mass_matrix.values()
        free = {name: value.detach() for name, value in self.free.items()}
        state = {"inverse_mass": inverse_mass, "divergences": torch.tensor(self.divergences, dtype=torch.long)}
        return state | nest("adapted", adapted) | nest("free", free) | nest("draws", stacked(self.draws))

    def load(self, saved: State) -> None:
        kernel = self.kernel
        inverse_mass = dict.fromkeys(kernel.inverse_mass_matrix, saved["inverse_mass"])
        kernel.mass_matrix_adapter.inverse_mass_matrix = inverse_mass  # first, since it resets the running variance
        for key, owner, name in self._adapted():
            value = saved[f"adapted/{key}"]
            setattr(owner, name, value.clone() if value.dim() else value.item())
        kernel._divergences = saved["divergences"].tolist()
        kernel.clear_cache()
        self.free = {name: saved[f"free/{name}"].clone() for name in self.free}
        self.draws = unstacked(part(saved, "draws"))

    def _adapted(self) -> list[tuple[str, Any, str]]:
        """A key, an object and an attribute for each counter and running mean."""
        adapter = self.kernel._adapter
        [variance] = adapter.mass_matrix_adapter._adapt_scheme.values()
        owners = {
            "kernel": (self.kernel, ("_t", "_accept_cnt", "_mean_accept_prob")),
            "schedule": (adapter, ("step_size", "_current_window")),
            "step_size": (adapter._step_size_adapt_scheme, ("prox_center", "_t", "_x_avg", "_g_avg")),
            "variance": (variance, ("n_samples", "_mean", "_m2")),
        }
        return [(f"{key}/{name}", owner, name) for key, (owner, names) in owners.items() for name in names]

    def _fixed(self, step: int) -> State:
        return {name: draws[(step - self.warmup) % len(draws)] for name, draws in self.given.items()}

    @contextmanager
    def _seeded(self, step: int) -> Iterator[None]:
        seed, device = int(stream(self.seed, step).integers(2**62)), self.target.batch.mask.device
        with seeded(seed, device), torch.enable_grad(), pyro.validation_enabled(False):
            yield


def _tensor(value: Tensor | float) -> Tensor:
    if isinstance(value, Tensor):
        return value.clone()
    return torch.tensor(value, dtype=torch.long if isinstance(value, int) else torch.float64)
