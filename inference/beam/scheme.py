"""`inference=beam`: its settings, and running its chains."""

import logging
from dataclasses import dataclass
from typing import Any

import torch
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from gesturezoo.data.settings import Count, Whole
from gesturezoo.inference.base import NO_CHECKPOINTS, Checkpointer, Inference, Posterior, State, part
from gesturezoo.inference.beam import form
from gesturezoo.inference.beam.concentration import Hyperprior, is_conjugate
from gesturezoo.inference.beam.form import CONCENTRATIONS, KAPPAS, NAMES, WEIGHTS
from gesturezoo.inference.beam.kernel import PATHS, BeamKernel, resized
from gesturezoo.inference.beam.paths import Data, count
from gesturezoo.inference.beam.personal import SparseCounts
from gesturezoo.inference.beam.posterior import BeamPosterior, SubjectsPosterior
from gesturezoo.inference.beam.search import Search
from gesturezoo.inference.driver import drive, has_plateaued, seeds, stacked
from gesturezoo.inference.runtime.hierarchy import Path, unpacked
from gesturezoo.models.batch import Examples, Model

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
        if largest >= (cap := read.prior.cap):
            log.warning(f"the sampler reached the cap of {cap} states; raise model.max_states to let it use more")
        traces = stacked([traces for _, traces in chains])
        # The chains are an ensemble, and settle on different states. So each is compared with its own past alone.
        converged = has_plateaued(samples["log_likelihood"].mean(0), len(examples.y))
        shared = model, samples, read.statistics, traces, {"converged": torch.tensor(converged)}, cap
        if not read.prior.kappa:
            return BeamPosterior(*shared)
        paths = torch.cat([draws[PATHS] for draws, _ in chains]).numpy()
        trained: dict[Path, SparseCounts] = {}
        for subject, (own, frames) in enumerate(Data.of(read.f, examples).by_subject()):
            trained[subject,] = SparseCounts.of([count(own, each[frames], each[frames].max() + 1) for each in paths])
        return SubjectsPosterior(*shared, torch.from_numpy(read.prior.means), examples.n_subjects, trained, {})

    def restore(self, model: Model, guide: Any, state: State) -> Posterior:
        samples, statistics, traces, health = (part(state, x) for x in ("samples", "statistics", "traces", "health"))
        shared = model, samples, statistics, traces, health, int(state["cap"])
        if "subjects" not in state:
            return BeamPosterior(*shared)
        trained, given = (
            {g: SparseCounts(**x) for g, x in unpacked(state, kind).items()} for kind in ("trained", "given")
        )
        return SubjectsPosterior(*shared, state["means"], int(state["subjects"]), trained, given)

    def check(self, model: Model, guide: Any, examples: Examples) -> list[str]:
        read = form.read(model, examples)
        lines = []
        for name, priors in zip(NAMES, read.prior.concentrations, strict=True):
            lines += [f"{kind}_{name}: {_treatment(prior)}" for kind, prior in priors._asdict().items()]
            lines.append(f"beta_{name}, pi_{name}: drawn from the paths' counts, over at most {read.prior.cap} states")
        for name, prior in zip(NAMES, read.prior.kappa, strict=False):
            lines += [f"kappa_{name}: {'slice sampled' if prior else 'fixed'}", f"own_{name}: from a subject's counts"]
        if read.prior.sticky:
            lines.append(f"pi_e: sticky, by {read.prior.sticky:g}")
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
            f"concentration/{name}" if name in CONCENTRATIONS + KAPPAS else name: torch.tensor(trace)
            for name, trace in kernel.traces().items()
        }
        return kernel.kept(), traces


def _compact(draws: State, states: int) -> State:
    draws = resized({name: value for name, value in draws.items() if name != PATHS}, states)
    return draws | {name: draws[name].log().float() for name in WEIGHTS} | {"states": draws["states"].long()}


def _treatment(prior: Hyperprior) -> str:
    if prior is None:
        return "fixed"
    return f"{type(prior).__name__} prior, " + ("conjugate update" if is_conjugate(prior) else "slice sampled")
