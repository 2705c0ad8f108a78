"""`inference=beam`: its settings, and the posterior that its chains make."""

import logging
from dataclasses import dataclass
from itertools import product
from typing import Any

import torch
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits
from torch import Tensor

from gesturezoo.data.settings import Count, Whole
from gesturezoo.inference.base import NO_CHECKPOINTS, Checkpointer, Inference, Posterior, State, Who, nest, part
from gesturezoo.inference.beam import form
from gesturezoo.inference.beam.concentration import Hyperprior, is_conjugate
from gesturezoo.inference.beam.form import CONCENTRATIONS, NAMES, WEIGHTS
from gesturezoo.inference.beam.kernel import BeamKernel, resized
from gesturezoo.inference.beam.search import Search
from gesturezoo.inference.convergence import has_plateaued
from gesturezoo.inference.driver import drive, seeds, stacked
from gesturezoo.inference.runtime.run import Run, chain_of
from gesturezoo.models.batch import Batch, Examples, Inputs, Model, Ragged
from gesturezoo.models.chain import Weights
from gesturezoo.models.sticks import TINY

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Beam(Search, Inference):
    initial_states: Count
    chains: Count
    warmup: Whole
    samples: Count
    jobs: Count
    progress: bool

    remedy = "raise inference.warmup and inference.samples"

    def fit(
        self, model: Model, guide: Any, examples: Examples, checkpointer: Checkpointer = NO_CHECKPOINTS
    ) -> Posterior:
        read = form.read(model, examples)
        # Processes, even inside another joblib worker: threads would share Pyro's stack of handlers.
        pool = Parallel(min(self.jobs, self.chains), backend="loky", max_nbytes=None)
        run = delayed(self._run_chain)
        chains = pool(run(read, examples, checkpointer, index, seed) for index, seed in enumerate(seeds(self.chains)))

        largest = max(int(draws["states"].max()) for draws, _ in chains)
        samples = stacked([_compact(draws, largest) for draws, _ in chains])
        if largest >= read.cap:
            log.warning(f"the sampler reached the cap of {read.cap} states; raise model.max_states to let it use more")
        traces = stacked([traces for _, traces in chains])
        # The chains are an ensemble, and settle on different states. So each is compared with its own past alone.
        converged = has_plateaued(samples["log_likelihood"].mean(0), len(examples.y))
        return BeamPosterior(model, samples, read.statistics, traces, {"converged": torch.tensor(converged)}, read.cap)

    def restore(self, model: Model, guide: Any, state: State) -> Posterior:
        samples, statistics, traces, health = (part(state, x) for x in ("samples", "statistics", "traces", "health"))
        return BeamPosterior(model, samples, statistics, traces, health, int(state["cap"]))

    def check(self, model: Model, guide: Any, examples: Examples) -> list[str]:
        read = form.read(model, examples)
        lines = []
        for name, priors in zip(NAMES, read.priors, strict=True):
            lines += [f"{kind}_{name}: {_treatment(prior)}" for kind, prior in priors._asdict().items()]
            lines.append(f"beta_{name}, pi_{name}: drawn from the paths' counts, over at most {read.cap} states")
        return [*lines, "temperature: fitted on held-out sequences", "label: paths are beam sampled under the link"]

    def _run_chain(
        self, read: form.BeamForm, examples: Examples, checkpointer: Checkpointer, index: int, seed: int
    ) -> tuple[State, State]:
        """One chain's draws and traces. On one thread, so that sums round the same way in any process."""
        kernel = BeamKernel(read.model, self.initial_states, how=self)
        with threadpool_limits(1):
            kernel.begin(self.warmup, read, examples, seed)
            drive(kernel, self.warmup + self.samples, checkpointer, f"beam-{index}", self.progress)
        traces = {
            f"concentration/{name}" if name in CONCENTRATIONS else name: torch.tensor(trace)
            for name, trace in kernel.traces().items()
        }
        return kernel.kept(), traces


def _compact(draws: State, states: int) -> State:
    draws = resized(draws, states)
    return draws | {name: draws[name].log().float() for name in WEIGHTS} | {"states": draws["states"].long()}


def _treatment(prior: Hyperprior) -> str:
    if prior is None:
        return "fixed"
    return f"{type(prior).__name__} prior, " + ("conjugate update" if is_conjugate(prior) else "slice sampled")


@dataclass(frozen=True)
class BeamPosterior(Posterior):
    """Draws with differing numbers of states."""

    model: Model
    samples: State  # [chain, draw, ...]; β and π are float32 logarithms, padded to the largest K
    statistics: State
    traces: State  # [chain, iteration]
    health: State
    cap: int

    @property
    def chains(self) -> int:
        return len(self.samples["states"])

    @torch.no_grad()
    def predict(self, x: Inputs, who: Who) -> Tensor:
        """One set of probabilities for each draw: states permute, so weights cannot be averaged."""
        batch = self._batch(x)
        draws = product(*map(range, self.samples["states"].shape))
        return torch.stack([Run(self.model, batch, self._values(*draw)).probs() for draw in draws])

    def hidden_chain(self, x: Inputs) -> tuple[Ragged, Weights]:
        """In the draw with the highest likelihood."""
        fit = self.samples["log_likelihood"]
        return chain_of(self.model, self._batch(x), self._values(*divmod(int(fit.argmax()), fit.shape[1])))

    def draws(self, n: int) -> dict[str, Tensor]:
        total = self.samples["states"].shape[1]
        kept = torch.linspace(total - 1, 0, min(n, total)).round().long().flip(0)
        draws = {name: value[:, kept] for name, value in self.samples.items() if name != "log_likelihood"}
        return draws | {name: draws[name].exp() for name in WEIGHTS}

    def values(self, draws: State, chain: int, draw: int) -> State:
        values = super().values(draws, chain, draw)
        values = resized(values, int(values["states"]))
        return self.statistics | values | {name: values[name].double().clamp(min=TINY) for name in WEIGHTS}

    def diagnostics(self) -> dict[str, Tensor]:
        return dict(self.traces)

    def metrics(self) -> dict[str, float]:
        states = self.samples["states"]
        figures = {"states": states.double().mean(), "cap_reached": states.max() >= self.cap} | self.health
        return {name: float(value) for name, value in figures.items()}

    def state(self) -> State:
        groups = nest("samples", self.samples) | nest("statistics", self.statistics) | nest("traces", self.traces)
        return groups | nest("health", self.health) | {"cap": torch.tensor(self.cap)}

    def _batch(self, x: Inputs) -> Batch:
        return Batch.of_one(x, None, self.samples["pi_y"].shape[2])

    def _values(self, chain: int, draw: int) -> State:
        values = {name: value[chain, draw] for name, value in self.samples.items()}
        values = resized(values, int(values["states"]))
        return self.statistics | values | {name: values[name].double().exp().clamp(min=TINY) for name in WEIGHTS}
