"""The beam sampler as a kernel, for `pyro.infer.MCMC` and for our own driver."""

from typing import Any

import numpy as np
import pyro
import torch
from pyro.infer.mcmc.mcmc_kernel import MCMCKernel
from torch import Tensor

from gesturezoo.inference.base import State, nest, part
from gesturezoo.inference.beam import form, search, sweep
from gesturezoo.inference.beam.form import CONCENTRATIONS, NAMES, TEMPERATURE, WEIGHTS
from gesturezoo.inference.beam.paths import Data
from gesturezoo.inference.driver import seeds, stacked, stream, unstacked
from gesturezoo.models.batch import Batch, Examples, Model
from gesturezoo.models.chain import as_array, log_partition
from gesturezoo.models.sticks import TINY

TRACES = ("states", "log_likelihood", *CONCENTRATIONS)


class BeamKernel(MCMCKernel):
    """`MCMC(BeamKernel(model, initial_states=50), num_samples=5, warmup_steps=20).run(batch)`

    A draw holds every latent site, `temperature`, `log_likelihood` and `states`, the number K of visited states.
    Each β and π is padded to the cap: K weights, then all but zeros, then the remainder, so that the model can take it.
    """

    def __init__(self, model: Model, initial_states: int, how: search.Search | None = None) -> None:
        self.model, self.initial_states, self.how = model, initial_states, how or search.Search()
        self.transforms: dict[str, Any] = {}

    def setup(self, warmup_steps: int, batch: Batch) -> None:
        """Each row of the batch is a subject, whom the search holds out whole."""
        subject = batch.mask.nonzero()[:, 0]
        y: Any = None if batch.y is None else batch.y[batch.mask]
        examples = Examples(batch.x[batch.mask], y, subject, len(batch.mask), batch.n_classes)
        self.begin(warmup_steps, form.read(self.model, examples), examples, *seeds(1))

    def begin(self, warmup_steps: int, read: form.BeamForm, examples: Examples, seed: int) -> None:
        """`setup`, for a model that has been read already on these examples."""
        self.form, self.seed = read, seed
        y, subject, copies = (column.numpy() for column in (examples.y, examples.subject, examples.copies))
        lengths = read.f.lengths[0].numpy().copy()
        self.data = Data(as_array(read.f.packed()), lengths, y, subject, examples.n_classes, copies)
        self.warmup_steps = warmup_steps
        self.history: list[dict[str, float]] = []
        self.draws: list[State] = []  # those of `step` after the warm-up, each cut to its own K

        rng = stream(self.seed, 0)
        paths = search.cluster(rng, self.data.f, min(self.initial_states, self.form.cap))
        gamma, alpha = (tuple(self.form.start[f"{kind}_{name}"] for name in NAMES) for kind in ("gamma", "alpha"))
        self.position = sweep.restart(paths, gamma, alpha)
        validation = search.CrossValidation(rng, self.data, self.form.link, self.how.state_cost)
        self.temperature = validation.score(self.position).temperature

    @pyro.validation_enabled(False)  # it was on when the model was read
    def sample(self, params: dict[str, Tensor]) -> dict[str, Tensor]:
        """One sweep. The chain's position is its paths, which are too large for a draw, so `params` is not read."""
        position, done, how = self.position, self.done, self.how
        rng, data, link, cap = stream(self.seed, done + 1), self.data, self.form.link, self.form.cap
        if done < min(how.forced_sweeps, self.warmup_steps) and len(position.beta[0]) < min(how.forced_states, cap):
            paths = search.split_up_to(rng, data, position.paths, min(how.forced_states, cap))
            position = sweep.restart(paths, position.gamma, position.alpha)
        if done < self.warmup_steps:
            position, self.temperature = search.search(rng, data, position, link, cap, how)
        processes = sweep.update_processes(rng, data, position, self.form.priors)
        self.position = sweep.update_paths(rng, data, position.paths, processes, link, cap)
        draw = self._draw(processes)
        self.history.append({name: float(draw[name]) for name in TRACES})
        return draw

    def _draw(self, processes: sweep.Processes) -> dict[str, Tensor]:
        logits = self.temperature * log_partition(self.data.ragged(), self.form.link(processes))
        draw = form.site_values(processes)
        draw["log_likelihood"] = -torch.nn.functional.cross_entropy(logits, torch.tensor(self.data.y), reduction="sum")
        draw["states"] = torch.tensor(processes.states, dtype=torch.float64)
        draw[TEMPERATURE] = torch.tensor(self.temperature, dtype=torch.float64)
        padded = {name: _resize(name, draw[name], self.form.cap) for name in WEIGHTS}
        padded["pi_e"][:, processes.states + 1 :, -1] = 1  # the rows that leave states which are not there
        return draw | {name: value.clamp(min=TINY) for name, value in padded.items()}

    @property
    def initial_params(self) -> dict[str, Tensor]:
        return self._draw(sweep.update_processes(stream(self.seed, 0), self.data, self.position, self.form.priors))

    @initial_params.setter
    def initial_params(self, params: dict[str, Tensor]) -> None:
        raise ValueError("the beam sampler starts from paths, not from initial_params; set initial_states")

    def logging(self) -> dict[str, str]:
        return {"K": f"{self.history[-1]['states']:.0f}", "log lik": f"{self.history[-1]['log_likelihood']:.1f}"}

    def traces(self) -> dict[str, list[float]]:
        """An entry for every sweep, warm-up included."""
        return {name: [entry[name] for entry in self.history] for name in TRACES}

    def diagnostics(self) -> dict[str, Any]:
        """Under one key, since `MCMC` would put each in the place of the R-hat of the same name."""
        return {"traces": self.traces()}

    @property
    def done(self) -> int:
        return len(self.history)

    def step(self) -> dict[str, str]:
        draw = self.sample({})
        if self.done > self.warmup_steps:
            self.draws.append(resized(draw, int(draw["states"])))
        return self.logging()

    def kept(self) -> State:
        """The draws as `[draw, ...]`, padded to the largest K."""
        largest = max((int(draw["states"]) for draw in self.draws), default=0)
        return stacked([resized(draw, largest) for draw in self.draws])

    def state(self) -> State:
        plain = nest("position", self.position._asdict()) | nest("traces", self.traces())  # type: ignore[arg-type]
        state = {name: torch.from_numpy(np.array(value)) for name, value in plain.items()}
        state["temperature"] = torch.tensor(self.temperature, dtype=torch.float64)
        return state | nest("draws", self.kept())

    def load(self, saved: State) -> None:
        paths, gamma, alpha, beta = (saved[f"position/{name}"].numpy().copy() for name in sweep.Position._fields)
        self.position = sweep.Position(paths, tuple(gamma.tolist()), tuple(alpha.tolist()), tuple(beta))
        self.temperature = float(saved["temperature"])
        self.history = [{name: float(v) for name, v in row.items()} for row in unstacked(part(saved, "traces"))]
        self.draws = unstacked(part(saved, "draws"))


def resized(draws: State, states: int) -> State:
    """With each β and π cut or padded with zeros to so many states. The remainder stays last."""
    return draws | {name: _resize(name, draws[name], states) for name in WEIGHTS}


def _resize(name: str, value: Tensor, states: int) -> Tensor:
    more = states + 1 - value.shape[-1]
    value = torch.cat([torch.nn.functional.pad(value[..., :-1], (0, more)), value[..., -1:]], -1)
    return torch.nn.functional.pad(value, (0, 0, 0, more)) if name == "pi_e" else value
