"""Stochastic variational inference, under any guide."""

import logging
import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.distributions import transform_to
from tqdm import tqdm

from gesturezoo.guides.base import Factor, Guide, Priors
from gesturezoo.guides.families import is_positive
from gesturezoo.guides.pyro_guide import PyroGuide
from gesturezoo.inference.base import NO_SAVES, Calibration, Inference, Posterior, Saves, State, Who
from gesturezoo.inference.runtime.execution import Draw, Program, Typical, joint_draw
from gesturezoo.inference.states import nest, part, require_positive
from gesturezoo.inference.svi.training import OPTIMIZERS, Group, Problem, descend
from gesturezoo.models.batch import Examples, Inputs, Model
from gesturezoo.models.errors import ModelError

log = logging.getLogger(__name__)

FEWEST_EPOCHS, FEWEST_STEPS = 30, 600  # what `epochs: null` means


def _priors(program: Program, params: State, shared: Factor, local: bool) -> Priors:
    with torch.no_grad():
        draw = Draw(program, params, shared, Typical()).run(program.blank)
    return {site: prior for site, prior in draw.priors.items() if site.local == local}


def _fill(tensors: State, saved: State) -> None:
    """Load saved values in place, since a Pyro guide holds references to its parameters."""
    for name in sorted(tensors.keys() | saved.keys()):
        if name not in tensors or name not in saved or tensors[name].shape != saved[name].shape:
            raise ModelError(f"the saved posterior does not fit this model and guide: they differ at {name!r}")
        tensors[name].requires_grad_(False).copy_(saved[name])


@dataclass(frozen=True)
class SVI(Inference):
    epochs: int | None
    batch_size: int
    optimizer: str
    learning_rate: float
    decay: bool
    kl_weight: float
    personalize_epochs: int
    draws: int
    progress: bool

    def __post_init__(self) -> None:
        require_positive(
            self, int, "batch_size", "personalize_epochs", "draws", *(["epochs"] * (self.epochs is not None))
        )
        require_positive(self, float, "learning_rate", "kl_weight")
        if self.optimizer not in OPTIMIZERS:
            raise ModelError(f"inference.optimizer must be one of {', '.join(OPTIMIZERS)}, not {self.optimizer!r}")

    def start(self, program: Program, guide: Any) -> "Variational":
        """The posterior before any training."""
        guide = guide if isinstance(guide, Guide) else PyroGuide(guide)
        params = {
            name: transform_to(kind).inv(value).clone() for name, (value, kind) in program.structure.params.items()
        }
        shared = guide.factor(_priors(program, params, Typical(), local=False))
        priors = _priors(program, params, shared, local=True)
        trained = [guide.factor(priors) for _ in range(program.n_subjects)]
        return Variational(self, program, guide, params, shared, trained, {}, {})

    def problem(self, posterior: "Variational", examples: Examples) -> Problem:
        examples = examples if posterior.adapts else examples.pooled()
        groups = [Group(g, posterior.trained[g], rows) for g, rows in enumerate(examples.rows_by_subject())]
        return posterior.problem(groups, examples.x, examples.y, frozen=False)

    def fit(self, model: Model, guide: Any, examples: Examples, saves: Saves = NO_SAVES) -> Posterior:
        posterior = self.start(Program.of(model, examples), guide)
        problem = self.problem(posterior, examples)
        epochs = self.epochs or max(FEWEST_EPOCHS, math.ceil(FEWEST_STEPS / problem.n_batches()))
        steps = descend(problem, epochs, self.optimizer, self.learning_rate, self.decay, self.kl_weight)
        history = []
        with tqdm(steps, "SVI", total=epochs, unit="epoch", disable=not self.progress, leave=False) as bar:
            for log_likelihood, kl in bar:
                history.append((log_likelihood - self.kl_weight * kl, log_likelihood, kl))
                bar.set_postfix_str(f"log likelihood {log_likelihood:.1f}, KL {kl:.1f}", refresh=False)
        log.info("SVI, epoch %d: log likelihood %.1f, KL %.1f at weight %g", epochs, *history[-1][1:], self.kl_weight)
        traces = torch.tensor(history, dtype=torch.float64).T
        return replace(posterior, history=dict(zip(("elbo", "log_likelihood", "kl"), traces, strict=True)))

    def restore(self, model: Model, guide: Any, state: State) -> Posterior:
        posterior = self.start(Program.restore(model, state), guide)
        _fill(posterior.params, part(state, "params"))
        _fill(posterior.shared.tensors, part(state, "shared"))
        for subject, factor in enumerate(posterior.trained):
            _fill(factor.tensors, part(state, f"trained/{subject}"))
        adapted = {}
        for subject in state["adapted"].tolist():
            saved = part(state, f"adapted/{subject}")
            adapted[subject] = posterior.new_factor() if saved else Factor()
            _fill(adapted[subject].tensors, saved)
        return replace(posterior, adapted=adapted, history=part(state, "history"))

    def check(self, model: Model, guide: Any, examples: Examples) -> list[str]:
        posterior = self.start(Program.of(model, examples), guide)
        problem = self.problem(posterior, examples)
        problem.terms(*problem.minibatches()[0], problem.n_batches())
        priors = Draw(posterior.program, posterior.params, Typical(), Typical()).run(posterior.program.blank).priors
        lines = [f"{site.name}: {posterior.guide.describe(site, prior)}" for site, prior in priors.items()]
        return lines + [f"{name}: a parameter, trained with the shared sites" for name in posterior.params]


@dataclass(frozen=True)
class Variational(Posterior):
    settings: SVI
    program: Program
    guide: Guide
    params: State  # the model's own `pyro.param`s, unconstrained
    shared: Factor
    trained: list[Factor]
    adapted: dict[int, Factor]  # takes precedence over `trained`
    history: State

    @property
    def adapts(self) -> bool:  # type: ignore[override]
        return self.program.structure.has_subjects

    @property
    def uncertain(self) -> bool:  # type: ignore[override]
        return self.guide.uncertain

    def subjects(self) -> list[Factor]:
        factors = dict(enumerate(self.trained)) | self.adapted
        return [factors[subject] for subject in range(len(factors))] if self.adapts else []

    def new_factor(self) -> Factor:
        return self.guide.factor(_priors(self.program, self.params, self.shared, local=True))

    def problem(self, groups: list[Group], x: Inputs, y: Tensor, frozen: bool) -> Problem:
        return Problem(
            self.program, self.guide, self.params, self.shared, groups, x, y, self.settings.batch_size, frozen
        )

    @torch.no_grad()
    def predict(self, x: Inputs, who: Who) -> Tensor:
        subject = who.subject
        own = Factor() if subject is None else self.subjects()[subject]
        random = self.uncertain or (self.adapts and type(own) is Factor)
        batch = self.program.batch(x, None, subject)
        draws = range(self.settings.draws if random else 1)
        return torch.stack([Draw(self.program, self.params, self.shared, own).run(batch).probs() for _ in draws])

    def personalize(self, given: Calibration, who: Who) -> Posterior:
        x, y, subject = given.x, given.y, who.subject
        assert subject is not None
        was_trained = subject < len(self.trained)
        if not len(y):
            return replace(self, adapted=self.adapted if was_trained else self.adapted | {subject: Factor()})
        factor = self.trained[subject].resume() if was_trained else self.new_factor()
        problem = self.problem([Group(subject, factor, torch.arange(len(y), device=y.device))], x, y, frozen=True)
        svi = self.settings
        for _ in descend(problem, svi.personalize_epochs, svi.optimizer, svi.learning_rate, svi.decay, svi.kl_weight):
            pass
        return replace(self, adapted=self.adapted | {subject: factor})

    @torch.no_grad()
    def draws(self, n: int) -> dict[str, Tensor]:
        draws: dict[str, Tensor] = {}
        for i in range(n):
            for name, value in joint_draw(self.program, self.params, self.shared, self.subjects()).items():
                if not i:
                    draws[name] = value.new_empty(1, n, *value.shape)
                draws[name][0, i] = value
        return draws

    def state(self) -> State:
        state = self.program.state() | {"adapted": torch.tensor(sorted(self.adapted), dtype=torch.long)}
        state |= nest("params", self.params) | nest("shared", self.shared.tensors) | nest("history", self.history)
        for kind, factors in (("trained", enumerate(self.trained)), ("adapted", self.adapted.items())):
            for subject, factor in factors:
                state |= nest(f"{kind}/{subject}", factor.tensors)
        return state

    @torch.no_grad()
    def diagnostics(self) -> dict[str, Tensor]:
        """The history, and each subject's posterior mean of every positive site, such as γ."""
        priors = _priors(self.program, self.params, self.shared, local=True)
        scales = {site: prior for site, prior in priors.items() if is_positive(prior)}
        means: dict[str, list[Tensor]] = {f"subject/{site.name}": [] for site in scales}
        for factor in self.subjects():
            values = []
            for _ in range(self.settings.draws):
                factor.begin()
                values.append([factor.sample(site, prior).mean() for site, prior in scales.items()])
            for site, mean in zip(scales, torch.tensor(values).mean(0), strict=True):
                means[f"subject/{site.name}"].append(mean)
        return self.history | {name: torch.stack(values) for name, values in means.items()}
