"""`inference=nuts`: its settings, and the posterior that its draws make."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

import torch
from pydantic import Field
from pyro.ops.stats import effective_sample_size, split_gelman_rubin
from torch import Tensor
from torch.distributions import Distribution

from gesturezoo.data.settings import Count, Fraction, Several
from gesturezoo.guides.base import Block
from gesturezoo.guides.families import is_positive, location_scale, unstandardised
from gesturezoo.inference.base import NO_CHECKPOINTS, Checkpointer, Inference, State, Support, Who, nest, part
from gesturezoo.inference.beam.start import Init, with_beam_start
from gesturezoo.inference.driver import drive, seeds, stacked
from gesturezoo.inference.held_out import with_held_out_sites
from gesturezoo.inference.nuts.chain import NUTSChain
from gesturezoo.inference.runtime.hierarchy import Hierarchy, Path, packed, unpacked, without
from gesturezoo.inference.runtime.matching import Matcher
from gesturezoo.inference.runtime.program import Program
from gesturezoo.models.batch import Batch, Examples, Model
from gesturezoo.models.errors import ModelError
from gesturezoo.models.structure import Site

log = logging.getLogger(__name__)

MOST_R_HAT = 1.1  # Gelman and Rubin's bound. The largest of hundreds of values would pass a stricter one by chance
MOST_DIVERGENT = 0.01  # of the draws


class TooLarge(ModelError):
    def __init__(self, size: int, most: int) -> None:
        super().__init__(size, most)
        self.size, self.most = size, most

    def __str__(self) -> str:
        return (
            f"inference=nuts would sample {self.size:,} values, above inference.max_values={self.most}. Shrink the "
            "model (with features=resample features.size=24, projection.components=4 or model.max_states=4), "
            "raise it, or use inference=svi"
        )


class Drawn(Block):
    """One standardised draw of the sampler."""

    def sample(self, site: Site, prior: Distribution) -> Tensor:
        return unstandardised(prior, self.tensors[site.name])


@dataclass(frozen=True)
class NUTS(Inference):
    chains: Count
    init: Init
    warmup: Count
    samples: Annotated[int, Field(ge=4)]  # as split R-hat needs
    target_accept: Fraction
    max_depth: Count
    max_values: Count
    folds: Several
    progress: bool

    remedy = "raise inference.warmup and inference.samples or, against divergences, inference.target_accept"

    def _program(self, model: Model, examples: Examples) -> Program:
        program = Program.of(model, examples).require(Matcher("nuts"), generative=True)
        copies = 1, program.n_subjects, program.n_subjects * (int(examples.session.max()) + 1)
        size = sum(site.shape.numel() * copies[site.level] for site in program.structure.sites.values())
        if size > self.max_values:
            raise TooLarge(size, self.max_values)
        return program

    def sample(
        self,
        program: Program,
        batch: Batch,
        given: State | None = None,
        checkpointer: Checkpointer = NO_CHECKPOINTS,
        name: str = "nuts",
    ) -> tuple[State, int]:
        """Standardised draws, chain after chain, and the number of divergences.

        The sites in `given` are not sampled, but take their own draws in the same order.
        """
        kept, divergences = [], 0
        settings = {"target_accept_prob": self.target_accept, "max_tree_depth": self.max_depth}
        for index, seed in enumerate(seeds(self.chains)):
            own = {site: draws.split(self.samples)[index] for site, draws in (given or {}).items()}
            chain = NUTSChain(program, batch, own, self.warmup, seed, **settings)
            drive(chain, self.warmup + self.samples, checkpointer, f"{name}-{index}", self.progress and not given)
            kept += chain.draws
            divergences += len(chain.divergences)
        return stacked(kept), divergences

    def fit(
        self, model: Model, guide: Any, examples: Examples, checkpointer: Checkpointer = NO_CHECKPOINTS
    ) -> "Sampled":
        trial = partial(self._fit, checkpointer, "nuts-trial")
        program = with_beam_start(self._program(model, examples), self.init, examples, checkpointer, self.progress)
        program = with_held_out_sites(program, examples, self.folds, trial)
        return self._fit(checkpointer, "nuts", program, examples)

    def _fit(self, checkpointer: Checkpointer, name: str, program: Program, examples: Examples) -> "Sampled":
        batch = (examples if program.structure.depth else examples.pooled()).batch()
        draws, divergences = self.sample(program, batch, None, checkpointer, name)
        shared = {site.name: draws[site.name] for site in program.structure.at(0)}
        people = program.n_subjects if program.structure.depth else 0
        posterior = Sampled(program, {}, people, self, shared, _split(program, batch, draws), {})
        drawn = [values for name, values in posterior.draws(self.samples).items() if name in draws]
        values = torch.cat([site.reshape(self.chains, self.samples, -1) for site in drawn], -1)
        health = {
            "r_hat": split_gelman_rubin(values).nan_to_num(nan=1e9, posinf=1e9).max(),
            "ess": effective_sample_size(values).nan_to_num().min().clamp(min=0),
            "divergences": torch.tensor(divergences),
        }
        log.info("NUTS: largest R-hat %.3f, smallest effective sample size %.0f, %d divergences", *health.values())
        return replace(posterior, health=health)

    def restore(self, model: Model, guide: Any, state: State) -> "Sampled":
        own, people = unpacked(state, "subject"), int(state["subjects"])
        own = {path[:1]: {} for path in own} | own  # a subject whose only sites are their sessions' has an empty part
        program = Program.restore(model, state)
        return Sampled(program, {}, people, self, part(state, "shared"), own, part(state, "health"))

    def check(self, model: Model, guide: Any, examples: Examples) -> list[str]:
        program = self._program(model, examples)
        priors = program.priors({}, [])
        lines = [f"{site.name}: NUTS" + (", non-centred" if location_scale(p) else "") for site, p in priors.items()]
        return lines + [f"{name}: chosen on held-out examples" for name in program.structure.held_out]


def _split(program: Program, batch: Batch, draws: State) -> dict[Path, State]:
    """The draws of each subject and session in a batch."""
    parts: dict[Path, State] = {}
    for row, subject in enumerate(batch.subjects.tolist() if program.structure.depth else []):
        sessions = batch.session[row].unique().tolist() if program.structure.depth == 2 else []
        for path in [(subject,), *((subject, session) for session in sessions)]:
            parts[path] = {
                site.name: draws[site.name].narrow(dim, row, 1).narrow(dim + 1, sum(path[1:]), 1).clone()
                for site in program.structure.at(len(path))
                if (dim := site.subject_dim) and site.name in draws
            }
    return parts


@dataclass(frozen=True)
class Sampled(Hierarchy):
    """Standardised draws, chain after chain.

    A personalized subject is drawn given each draw of the shared sites in turn, and does not feed back into them (a
    cut posterior).
    """

    settings: NUTS
    shared: State
    own: dict[Path, State]
    health: State

    @property
    def chains(self) -> int:
        return self.settings.chains

    def parts(self) -> dict[Path, State]:
        return {(): self.shared, **self.own}

    def block(self, part: Any, index: int) -> Block:
        return Drawn({name: values[index] for name, values in part.items()})

    def fit_prior(self, outer: list[Any], who: Who) -> list[Any]:
        batch, given = self.program.without_data(who), {name: draws for own in outer for name, draws in own.items()}
        parts = _split(self.program, batch, self.settings.sample(self.program, batch, given)[0])
        return list(parts.values())[len(outer) - 1 :]

    def n_draws(self, who: Who) -> int:
        return self.settings.chains * self.settings.samples

    def personalize(self, given: Support, who: Who) -> "Sampled":
        assert who.subject is not None
        if who.subject < self.program.n_subjects:
            if not len(given.y):
                return self
            raise ModelError("inference=nuts cannot add labels to a subject of the training set; fit again with them")
        program = self.program.with_subject(who)
        own = {path: draws for path, draws in self.own.items() if path[0] != who.subject}
        if len(given.y):
            batch = program.batch(given.x, given.y, who, given.session)
            own |= _split(program, batch, self.settings.sample(program, batch, self.shared)[0])
        return replace(self, program=program, count=max(self.count, who.subject + 1), own=own)

    def forget(self, subject: int) -> "Sampled":
        return replace(self, **self.forgetting(subject), own=without(self.own, subject))

    def draws(self, n: int) -> dict[str, Tensor]:
        chains, samples = self.settings.chains, self.settings.samples
        kept = torch.linspace(0, samples - 1, min(n, samples)).long().tolist()
        draws = self.joint_draws([chain * samples + i for chain in range(chains) for i in kept])
        return {name: values.unflatten(0, (chains, -1)) for name, values in draws.items()}

    def state(self) -> State:
        state = self.program.state() | {"subjects": torch.tensor(self.count)} | packed("subject", self.own)
        return state | nest("shared", self.shared) | nest("health", self.health)

    def diagnostics(self) -> dict[str, Tensor]:
        """Each subject's posterior mean of every positive site, such as γ."""
        names = [site.name for site, p in self.program.priors({}, []).items() if site.level == 1 and is_positive(p)]
        draws = self.draws(self.settings.samples) if names else {}
        return {f"subject/{name}": draws[name].movedim(2, 0).flatten(1).mean(1) for name in names}

    def metrics(self) -> dict[str, float]:
        health = {name: float(value) for name, value in self.health.items()}
        divergent = health["divergences"] / self.n_draws(Who())
        return (
            super().metrics()
            | health
            | {"converged": float(health["r_hat"] <= MOST_R_HAT and divergent <= MOST_DIVERGENT)}
        )
