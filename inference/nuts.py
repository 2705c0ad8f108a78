"""The No-U-Turn sampler on the whole training set: the exact reference, where a model is small."""

import logging
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import pyro
import torch
from pyro.infer import mcmc
from pyro.infer.autoguide import init_to_median
from pyro.ops.stats import effective_sample_size, split_gelman_rubin
from pyro.poutine.messenger import Messenger
from torch import Tensor
from torch.distributions import Distribution

from gesturezoo.guides.base import Factor
from gesturezoo.guides.families import is_positive, location_scale, standardised, unstandardised
from gesturezoo.inference.base import NO_SAVES, Calibration, Inference, Posterior, Saves, State, Who
from gesturezoo.inference.runtime.execution import Draw, Program, Typical, joint_draw
from gesturezoo.inference.states import nest, part, require_positive
from gesturezoo.models.batch import Batch, Examples, Inputs, Model
from gesturezoo.models.errors import ModelError
from gesturezoo.models.structure import Site

log = logging.getLogger(__name__)


class NonCentred(Messenger):
    """Shows the sampler each location-scale site standardised, which removes the funnel between γ and the weights.

    Sites in `fixed` take those standardised values and are hidden from it.
    """

    def __init__(self, program: Program, fixed: State) -> None:
        super().__init__()
        self.program, self.fixed = program, fixed
        self.priors: dict[str, Distribution] = {}

    def run(self, batch: Batch) -> None:
        with self:
            self.program.run(batch)

    def _pyro_sample(self, msg: Any) -> None:
        if msg["name"] in self.program.structure.sites:
            self.priors[msg["name"]], msg["fn"] = msg["fn"], standardised(msg["fn"])
        if msg["name"] in self.fixed:
            msg["value"], msg["stop"] = self.fixed[msg["name"]], True

    def _pyro_post_sample(self, msg: Any) -> None:
        if msg["name"] in self.program.structure.sites:
            msg["value"] = unstandardised(self.priors[msg["name"]], msg["value"])


class Drawn(Factor):
    """One draw of the sampler."""

    def __init__(self, draws: State, index: int) -> None:
        super().__init__()
        self.tensors = {name: values[index] for name, values in draws.items()}

    def sample(self, site: Site, prior: Distribution) -> Tensor:
        return unstandardised(prior, self.tensors[site.name])


@dataclass(frozen=True)
class NUTS(Inference):
    chains: int
    warmup: int
    samples: int
    target_accept: float
    max_depth: int
    max_values: int
    progress: bool

    def __post_init__(self) -> None:
        require_positive(self, int, "chains", "warmup", "samples", "max_depth", "max_values")
        if self.samples < 4:
            raise ModelError("inference.samples must be at least 4, for R-hat")
        if not 0 < self.target_accept < 1:
            raise ModelError(f"inference.target_accept must be between 0 and 1, not {self.target_accept!r}")

    def _program(self, model: Model, examples: Examples) -> Program:
        program = Program.of(model, examples)
        for name in program.structure.params:
            raise ModelError(f"inference=nuts cannot learn the pyro.param {name!r}; give it a prior with pyro.sample")
        sites = program.structure.sites.values()
        size = sum(site.shape.numel() * (program.n_subjects if site.local else 1) for site in sites)
        if size > self.max_values:
            raise ModelError(
                f"inference=nuts would sample {size:,} values, above inference.max_values={self.max_values}. "
                "Shrink the model (for example features=resample features.size=24), raise it, or use inference=svi"
            )
        return program

    def sample(self, program: Program, batch: Batch, given: State | None = None) -> tuple[State, int]:
        """Standardised draws, chain after chain, and the number of divergences.

        The sites in `given` are not sampled: each transition meets the next of their draws.
        """
        chains = [self._chain(program, batch, given or {}, chain * self.samples) for chain in range(self.chains)]
        draws = {name: torch.cat([draws[name] for draws, _ in chains]) for name in chains[0][0]}
        return draws, sum(divergences for _, divergences in chains)

    def _chain(self, program: Program, batch: Batch, given: State, first: int) -> tuple[State, int]:
        indices = (first + step % self.samples for step in count(-self.warmup))
        model = NonCentred(program, Drawn(given, next(indices)).tensors)

        def move_on(kernel: mcmc.NUTS, *_: Any) -> None:
            if given:
                model.fixed = Drawn(given, next(indices)).tensors
                kernel.clear_cache()

        kernel = mcmc.NUTS(
            model.run,
            target_accept_prob=self.target_accept,
            max_tree_depth=self.max_depth,
            init_strategy=init_to_median,
        )
        quiet = bool(given) or not self.progress
        sampler = mcmc.MCMC(kernel, self.samples, self.warmup, hook_fn=move_on, disable_progbar=quiet)
        with torch.enable_grad(), pyro.validation_enabled(False):
            sampler.run(batch)
        return sampler.get_samples(), len(sampler._diagnostics[0]["divergences"])

    def fit(self, model: Model, guide: Any, examples: Examples, saves: Saves = NO_SAVES) -> Posterior:
        program = self._program(model, examples)
        batch = (examples if program.structure.has_subjects else examples.pooled()).batch()
        draws, divergences = self.sample(program, batch)
        subjects = [
            {site.name: draws[site.name].narrow(site.subject_dim or 0, g, 1) for site in program.sites(local=True)}
            for g in range(program.n_subjects if program.structure.has_subjects else 0)
        ]
        shared = {site.name: draws[site.name] for site in program.sites(local=False)}
        posterior = Sampled(self, program, shared, subjects, {})
        values = torch.cat(
            [site.reshape(self.chains, self.samples, -1) for site in posterior.draws(self.samples).values()], -1
        )
        health = {
            "r_hat": split_gelman_rubin(values).nan_to_num(nan=1e9, posinf=1e9).max(),
            "ess": effective_sample_size(values).nan_to_num().min().clamp(min=0),
            "divergences": torch.tensor(divergences),
        }
        log.info("NUTS: largest R-hat %.3f, smallest effective sample size %.0f, %d divergences", *health.values())
        return replace(posterior, health=health)

    def restore(self, model: Model, guide: Any, state: State) -> Posterior:
        program = Program.restore(model, state)
        subjects = [part(state, f"subject/{g}") for g in range(int(state["subjects"]))]
        return Sampled(self, program, part(state, "shared"), subjects, part(state, "health"))

    def check(self, model: Model, guide: Any, examples: Examples) -> list[str]:
        program = self._program(model, examples)
        priors = Draw(program, {}, Typical(), Typical()).run(program.blank).priors
        return [f"{site.name}: NUTS" + (", non-centred" if location_scale(p) else "") for site, p in priors.items()]


@dataclass(frozen=True)
class Sampled(Posterior):
    """Standardised draws, chain after chain.

    A personalized subject is drawn given each draw of the shared sites in turn, and does not feed back into them (a
    cut posterior). A subject without labels has no draws, and follows the prior.
    """

    settings: NUTS
    program: Program
    shared: State
    subjects: list[State]
    health: State

    @property
    def adapts(self) -> bool:  # type: ignore[override]
        return self.program.structure.has_subjects

    @property
    def chains(self) -> int:
        return self.settings.chains

    def _own(self, subject: int | None, index: int) -> Factor:
        return Drawn(self.subjects[subject], index) if subject is not None and self.subjects[subject] else Factor()

    @torch.no_grad()
    def predict(self, x: Inputs, who: Who) -> Tensor:
        subject = who.subject
        batch = self.program.batch(x, None, subject)
        indices = range(self.settings.chains * self.settings.samples)
        draws = (Draw(self.program, {}, Drawn(self.shared, i), self._own(subject, i)) for i in indices)
        return torch.stack([draw.run(batch).probs() for draw in draws])

    def personalize(self, given: Calibration, who: Who) -> Posterior:
        x, y, subject = given.x, given.y, who.subject
        assert subject is not None
        if subject < self.program.n_subjects:
            if not len(y):
                return self
            raise ModelError("inference=nuts cannot add labels to a subject of the training set; fit again with them")
        # As the plate's only member, the subject is not scaled up to stand for the others.
        batch = Batch.of_one(x, y, self.program.blank.n_classes)
        draws = self.settings.sample(self.program, batch, self.shared)[0] if len(y) else {}
        return replace(self, subjects=[*self.subjects[:subject], draws, *self.subjects[subject + 1 :]])

    @torch.no_grad()
    def draws(self, n: int) -> dict[str, Tensor]:
        chains, samples = self.settings.chains, self.settings.samples
        kept = torch.linspace(0, samples - 1, min(n, samples)).long().tolist()
        draws = [
            joint_draw(self.program, {}, Drawn(self.shared, i), [self._own(g, i) for g in range(len(self.subjects))])
            for i in (chain * samples + i for chain in range(chains) for i in kept)
        ]
        return {name: torch.stack([draw[name] for draw in draws]).unflatten(0, (chains, -1)) for name in draws[0]}

    def state(self) -> State:
        state = self.program.state() | {"subjects": torch.tensor(len(self.subjects))}
        for g, draws in enumerate(self.subjects):
            state |= nest(f"subject/{g}", draws)
        return state | nest("shared", self.shared) | nest("health", self.health)

    def diagnostics(self) -> dict[str, Tensor]:
        priors = Draw(self.program, {}, Typical(), Typical()).run(self.program.blank).priors
        return {
            f"subject/{site.name}": torch.stack(
                [own[site.name].mean() if own else prior.sample((256,)).mean() for own in self.subjects]
            )
            for site, prior in priors.items()
            if site.local and is_positive(prior)
        }

    def metrics(self) -> dict[str, float]:
        return {name: float(value) for name, value in self.health.items()}
