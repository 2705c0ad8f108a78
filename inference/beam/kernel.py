"""The beam sampler as a kernel, for `pyro.infer.MCMC` and for our own driver."""

from typing import Any

import numpy as np
import pyro
import torch
from pyro.infer.mcmc.mcmc_kernel import MCMCKernel
from torch import Tensor

from gesturezoo.inference.base import State, nest, part
from gesturezoo.inference.beam import form, search, subjects, sweep
from gesturezoo.inference.beam.form import CONCENTRATIONS, KAPPAS, NAMES, OWN, TEMPERATURE, WEIGHTS
from gesturezoo.inference.beam.paths import Data, count, count_by_subject
from gesturezoo.inference.driver import seeds, stacked, stream, unstacked
from gesturezoo.models.batch import Batch, Examples, Model
from gesturezoo.models.chain import log_partition
from gesturezoo.models.sticks import TINY

TRACES = ("states", "log_likelihood", *CONCENTRATIONS, *KAPPAS)
PATHS = "paths"


class BeamKernel(MCMCKernel):
    """`MCMC(BeamKernel(model, initial_states=50), num_samples=5, warmup_steps=20).run(batch)`

    A draw holds every latent site, `log_likelihood` at everyone's weights, and `states`, the number K of visited ones.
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
        self.data, self.warmup_steps = Data.of(read.f, examples), warmup_steps
        self.history: list[dict[str, float]] = []
        self.draws: list[State] = []  # those after the warm-up, each cut to its own K, and with its paths

        rng = stream(self.seed, 0)
        paths = search.cluster(rng, self.data.f, min(self.initial_states, self.form.prior.cap))
        gamma, alpha = (tuple(self.form.start[f"{kind}_{name}"] for name in NAMES) for kind in ("gamma", "alpha"))
        self.position = sweep.restart(paths, gamma, alpha)
        validation = search.CrossValidation(rng, self.data, self.form, self.position)
        self.temperature = validation.score(self.position).temperature

    def sample(self, params: dict[str, Tensor]) -> dict[str, Tensor]:
        """One sweep. The chain's position is its paths, which are too large for a draw, so `params` is not read."""
        return self._with_subjects(*self._sweep())

    def _with_subjects(self, draw: State, paths: np.ndarray) -> State:
        if not self.form.prior.kappa:
            return draw
        counts, pi = count_by_subject(self.data, paths, paths.max() + 1), [draw[f"pi_{x}"].numpy() for x in NAMES]
        return draw | form.own_values(subjects.expected(counts, pi, self._kappa(), self.form.prior.means))

    @pyro.validation_enabled(False)  # it was on when the model was read
    def _sweep(self) -> tuple[State, np.ndarray]:
        """The draw of the shared sites, and the paths that it was given."""
        position, done, how, prior = self.position, self.done, self.how, self.form.prior
        rng, data, forced = stream(self.seed, done + 1), self.data, min(how.forced_states, prior.cap)
        searched = self.warmup_steps - min(how.subject_sweeps, self.warmup_steps // 4) * bool(prior.kappa)
        if done < min(how.forced_sweeps, searched) and len(position.beta[0]) < forced:
            paths = search.split_up_to(rng, data, position.paths, forced)
            position = sweep.restart(paths, position.gamma, position.alpha)
        if done < searched:
            position, self.temperature = search.search(rng, data, position, self.form, how)
        elif prior.kappa and not position.kappa:
            position = position._replace(kappa=self._kappa())
        update = sweep.by_subject if position.kappa else sweep.pooled
        processes, self.position = update(rng, data, position, prior, self.form.link)
        draw = self._draw(processes)
        self.history.append({name: float(draw[name]) for name in TRACES if name in draw})
        if done >= self.warmup_steps:
            self.draws.append(resized(draw, processes.states) | {PATHS: torch.from_numpy(position.paths)})
        return draw, position.paths

    def _kappa(self) -> tuple[float, ...]:
        return self.position.kappa or tuple(self.form.start[name] for name in KAPPAS if self.form.prior.kappa)

    def _draw(self, processes: sweep.Processes) -> dict[str, Tensor]:
        logits = self.temperature * log_partition(self.data.ragged(), self.form.link(processes))
        draw = form.site_values(processes)
        draw["log_likelihood"] = -torch.nn.functional.cross_entropy(logits, torch.tensor(self.data.y), reduction="sum")
        draw["states"] = torch.tensor(processes.states, dtype=torch.float64)
        draw[TEMPERATURE] = torch.tensor(self.temperature, dtype=torch.float64)
        draw |= {name: torch.tensor(x, dtype=torch.float64) for name, x in zip(KAPPAS, self._kappa(), strict=False)}
        padded = {name: _resize(name, draw[name], self.form.prior.cap) for name in WEIGHTS}
        padded["pi_e"][:, processes.states + 1 :, -1] = 1  # the rows that leave states which are not there
        return draw | {name: value.clamp(min=TINY) for name, value in padded.items()}

    @property
    def initial_params(self) -> dict[str, Tensor]:
        counts = count(self.data, self.position.paths, len(self.position.beta[0]))
        processes = sweep.update_processes(stream(self.seed, 0), counts, self.position, self.form.prior)
        return self._with_subjects(self._draw(processes), self.position.paths)

    @initial_params.setter
    def initial_params(self, params: dict[str, Tensor]) -> None:
        raise ValueError("the beam sampler starts from paths, not from initial_params; set initial_states")

    def logging(self) -> dict[str, str]:
        return {"K": f"{self.history[-1]['states']:.0f}", "log lik": f"{self.history[-1]['log_likelihood']:.1f}"}

    def traces(self) -> dict[str, list[float]]:
        """An entry for every sweep, warm-up included."""
        return {name: [entry[name] for entry in self.history] for name in next(iter(self.history), {})}

    def diagnostics(self) -> dict[str, Any]:
        """Under one key, since `MCMC` would put each in the place of the R-hat of the same name."""
        return {"traces": self.traces()}

    @property
    def done(self) -> int:
        return len(self.history)

    def step(self) -> dict[str, str]:
        self._sweep()
        return self.logging()

    def kept(self) -> State:
        """The draws as `[draw, ...]`, padded to the largest K."""
        largest = max((int(draw["states"]) for draw in self.draws), default=0)
        return stacked([resized(draw, largest) for draw in self.draws])

    def state(self) -> State:
        position: dict[str, Any] = self.position._asdict()
        position |= nest("pi", dict(zip(NAMES, position.pop("pi"), strict=False)))
        plain = nest("position", position) | nest("traces", self.traces())  # type: ignore[arg-type]
        state = {name: torch.from_numpy(np.array(value)) for name, value in plain.items()}
        state["temperature"] = torch.tensor(self.temperature, dtype=torch.float64)
        return state | nest("draws", self.kept())

    def load(self, saved: State) -> None:
        arrays = {name: value.numpy().copy() for name, value in part(saved, "position").items()}
        gamma, alpha, kappa = (tuple(arrays[name].tolist()) for name in ("gamma", "alpha", "kappa"))
        pi = tuple(arrays[f"pi/{name}"] for name in NAMES if kappa)
        self.position = sweep.Position(arrays["paths"], gamma, alpha, tuple(arrays["beta"]), kappa, pi)
        self.temperature = float(saved["temperature"])
        self.history = [{name: float(v) for name, v in row.items()} for row in unstacked(part(saved, "traces"))]
        self.draws = unstacked(part(saved, "draws"))


def resized(draws: State, states: int) -> State:
    """With each β and π cut or padded with zeros to so many states. The remainder stays last."""
    return draws | {name: _resize(name, draws[name], states) for name in (*WEIGHTS, *OWN[:3]) if name in draws}


def _resize(name: str, value: Tensor, states: int) -> Tensor:
    more = states + 1 - value.shape[-1]
    value = torch.cat([torch.nn.functional.pad(value[..., :-1], (0, more)), value[..., -1:]], -1)
    return torch.nn.functional.pad(value, (0, 0, 0, more)) if name in ("pi_e", "own_e") else value
