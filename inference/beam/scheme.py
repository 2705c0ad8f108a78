"""`inference=beam`: run chains of the beam kernel, each on its own random stream."""

import logging
from dataclasses import dataclass
from typing import Any

import torch
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from gesturezoo.data.settings import Count, Fraction, Positive, Whole
from gesturezoo.inference.base import NO_CHECKPOINTS, Checkpointer, Inference, Posterior, State
from gesturezoo.inference.beam import form
from gesturezoo.inference.beam.chain import BeamChain
from gesturezoo.inference.beam.concentration import Hyperprior, is_conjugate
from gesturezoo.inference.beam.form import CONCENTRATIONS, NAMES, WEIGHTS
from gesturezoo.inference.beam.kernel import BeamKernel, resize
from gesturezoo.inference.beam.posterior import BeamPosterior
from gesturezoo.inference.beam.search import Search
from gesturezoo.inference.driver import drive, seeds, stacked
from gesturezoo.models.batch import Examples, Model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Beam(Inference):
    initial_states: Count
    chains: Count
    warmup: Whole
    samples: Count
    tries: Whole
    reach: Fraction
    state_cost: Positive
    forced_sweeps: Whole
    forced_states: Count
    jobs: Count
    progress: bool

    def fit(
        self, model: Model, guide: Any, examples: Examples, checkpointer: Checkpointer = NO_CHECKPOINTS
    ) -> Posterior:
        read = form.read(model, examples)
        # Processes, even inside another joblib worker: threads would share Pyro's stack of handlers.
        pool = Parallel(min(self.jobs, self.chains), backend="loky", max_nbytes=None)
        chains = pool(
            delayed(self._run_chain)(model, examples, checkpointer, *pair) for pair in enumerate(seeds(self.chains))
        )

        largest = max(int(draws["states"].max()) for draws, _ in chains)
        samples = stacked([_compact(draws, largest) for draws, _ in chains])
        if largest >= read.cap:
            log.warning(f"the sampler reached the cap of {read.cap} states; raise model.max_states to let it use more")
        return BeamPosterior(model, samples, read.statistics, stacked([traces for _, traces in chains]), read.cap)

    def restore(self, model: Model, guide: Any, state: State) -> Posterior:
        return BeamPosterior.of_state(model, state)

    def check(self, model: Model, guide: Any, examples: Examples) -> list[str]:
        read = form.read(model, examples)
        lines = []
        for name, priors in zip(NAMES, read.priors, strict=True):
            lines += [f"{kind}_{name}: {_treatment(prior)}" for kind, prior in priors._asdict().items()]
            lines.append(f"beta_{name}, pi_{name}: drawn from the paths' counts, over at most {read.cap} states")
        return [*lines, "temperature: fitted on held-out sequences", "label: paths are beam sampled under the link"]

    def _run_chain(
        self, model: Model, examples: Examples, checkpointer: Checkpointer, index: int, seed: int
    ) -> tuple[State, State]:
        """One chain's draws and traces. On one thread, so that sums round the same way in any process."""
        search = Search(*(getattr(self, name) for name in Search._fields))
        kernel = BeamKernel(model, self.initial_states, examples.subject, examples.copies, search)
        with torch.random.fork_rng(devices=[]), threadpool_limits(1):
            torch.default_generator.manual_seed(seed)
            kernel.setup(self.warmup, examples.pooled().batch())
            chain = BeamChain(kernel)
            drive(chain, self.warmup + self.samples, checkpointer, f"beam-{index}", self.progress)
        traces = {
            f"concentration/{name}" if name in CONCENTRATIONS else name: torch.tensor(trace)
            for name, trace in kernel.traces().items()
        }
        return chain.kept(), traces


def _compact(draws: State, states: int) -> State:
    weights = {name: resize(name, draws[name], states).log().float() for name in WEIGHTS}
    return draws | weights | {"states": draws["states"].long()}


def _treatment(prior: Hyperprior) -> str:
    if prior is None:
        return "fixed"
    return f"{type(prior).__name__} prior, " + ("conjugate update" if is_conjugate(prior) else "slice sampled")
