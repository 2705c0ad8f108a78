"""`inference=lbfgs`: the posterior mode, with each `choice` in the model made on validation data."""

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pyro
import torch
from pyro.distributions.util import scale_and_mask
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.distributions import biject_to
from tqdm import tqdm

from gesturezoo.inference.base import NO_SAVES, Inference, Posterior, Saves, State, Who
from gesturezoo.inference.folds import assign_folds
from gesturezoo.inference.runtime.given import Given, chain_of, probabilities
from gesturezoo.inference.states import nest, part, require_positive
from gesturezoo.models.batch import LABEL, Batch, Examples, Inputs, Model, Ragged
from gesturezoo.models.chain import best_paths
from gesturezoo.models.constants import CHOICE, STATISTIC
from gesturezoo.models.errors import ModelError

FOLDS = 3  # one of them validates
SPREAD = 0.2  # of the random starts, in unconstrained space; at zero every state is alike, which is a saddle


class Fit(NamedTuple):
    free: State  # the latent sites, unconstrained
    sites: State
    constants: State  # choices and statistics
    losses: list[float]


@dataclass(frozen=True)
class LBFGS(Inference):
    iterations: int
    restarts: int
    progress: bool

    def __post_init__(self) -> None:
        require_positive(self, int, "iterations", "restarts")

    def fit(self, model: Model, guide: Any, examples: Examples, saves: Saves = NO_SAVES) -> Posterior:
        everything = _batch(examples, torch.arange(len(examples.y)))
        candidates = _candidates(model, everything)
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        held = torch.from_numpy(assign_folds(rng, examples.y.numpy(), examples.subject.numpy(), FOLDS) == FOLDS - 1)
        held &= torch.isin(examples.y, examples.y[~held])
        with threadpool_limits(1, "blas"):  # the products are small, and two libraries' threads would contend
            if len(candidates) > 1 and held.any():
                training, validation = _batch(examples, ~held), _batch(examples, held)
                fits = self._fit_all(model, training, candidates)
                scores = np.reshape([_log_likelihood(model, validation, fit) for _, fit in fits], (-1, self.restarts))
                winner = int(np.median(scores, 1).argmax())  # the best of all the fits would be mostly the luckiest
                chosen, start = fits[winner * self.restarts + int(scores[winner].argmax())]
                best = self._optimise(model, everything, chosen, start.free)
            else:
                fits = self._fit_all(model, everything, [candidates[len(candidates) // 2]])
                best = min((fit for _, fit in fits), key=lambda fit: fit.losses[-1])
        states = chain_of(model, everything, best.constants | best.sites)[1].x.shape[-1]
        return Mode(model, best.sites, best.constants, torch.tensor(best.losses), examples.n_classes, states)

    def restore(self, model: Model, guide: Any, state: State) -> Posterior:
        sites, constants = part(state, "sites"), part(state, "constants")
        return Mode(model, sites, constants, state["loss"], int(state["classes"]), int(state["states"]))

    def check(self, model: Model, guide: Any, examples: Examples) -> list[str]:
        batch = _batch(examples, torch.arange(len(examples.y)))
        _candidates(model, batch)
        run = _inspect(model, batch, {})
        choices = {name: list(msg["args"][0]) for name, msg in run.of_type(CHOICE).items()}
        lines = [f"{name}: chosen from {values} on validation data" for name, values in choices.items()]
        return lines + [f"{name}: set to its posterior mode" for name in _latent(run)]

    def _fit_all(self, model: Model, batch: Batch, candidates: list[State]) -> list[tuple[State, Fit]]:
        fits = []
        bar = tqdm([chosen for chosen in candidates for _ in range(self.restarts)], "L-BFGS", disable=not self.progress)
        for chosen in bar:
            run = _inspect(model, batch, chosen)
            bar.set_postfix({name: msg["args"][0][int(msg["value"])] for name, msg in run.of_type(CHOICE).items()})
            shapes = {name: biject_to(msg["fn"].support).inv(msg["value"]) for name, msg in _latent(run).items()}
            start = {name: SPREAD * torch.randn_like(value) for name, value in shapes.items()}
            fits.append((chosen, self._optimise(model, batch, chosen, start)))
        return fits

    def _optimise(self, model: Model, batch: Batch, chosen: State, start: State) -> Fit:
        constants = chosen | {n: msg["value"] for n, msg in _inspect(model, batch, chosen).of_type(STATISTIC).items()}
        sizes = [value.numel() for value in start.values()]

        def unpack(vector: Tensor) -> State:
            return {n: v.view_as(start[n]).to(start[n]) for n, v in zip(start, vector.split(sizes), strict=True)}

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            vector = torch.tensor(point, requires_grad=True)
            with _Constrained(constants, unpack(vector)) as run:
                model(batch)
            loss = -torch.stack([_log_density(msg) for msg in run.of_type("sample").values()]).sum()
            return loss.item(), torch.autograd.grad(loss, vector)[0].numpy()

        losses: list[float] = []
        with torch.enable_grad(), pyro.validation_enabled(False):
            result = minimize(
                objective,
                torch.cat([value.flatten().double() for value in start.values()]).numpy(),
                jac=True,
                method="L-BFGS-B",
                callback=lambda intermediate_result: losses.append(intermediate_result.fun),
                options={"maxiter": self.iterations, "ftol": 1e-9},  # a looser one stops on the saddle's plateau
            )
        free = unpack(torch.tensor(result.x))
        with _Constrained(constants, free) as run:
            model(batch)
        for name, msg in run.of_type("sample").items():
            if not _log_density(msg).isfinite():
                raise ModelError(f"inference=lbfgs cannot honour site {name!r}: its log density is not finite")
        return Fit(free, {name: msg["value"] for name, msg in _latent(run).items()}, constants, losses or [result.fun])


@dataclass(frozen=True)
class Mode(Posterior):
    model: Model
    sites: State
    constants: State
    loss: Tensor  # minus the log joint density, at each iteration of the last fit
    n_classes: int
    states: int

    uncertain = False

    def predict(self, x: Inputs, who: Who) -> Tensor:
        return probabilities(self.model, Batch.of_one(x, None, self.n_classes), self.constants | self.sites)[None]

    def decode(self, x: Inputs) -> list[Tensor]:
        """The best path under the predicted class."""
        chain = chain_of(self.model, Batch.of_one(x, None, self.n_classes), self.constants | self.sites)
        return best_paths(*chain, self.predict(x, Who())[0].argmax(-1))

    def draws(self, n: int) -> dict[str, Tensor]:
        return {name: value[None, None].clone() for name, value in self.sites.items()}

    def diagnostics(self) -> dict[str, Tensor]:
        return {"loss": self.loss}

    def metrics(self) -> dict[str, float]:
        return {"states": float(self.states)}

    def state(self) -> State:
        sizes = {"classes": torch.tensor(self.n_classes), "states": torch.tensor(self.states)}
        return nest("sites", self.sites) | nest("constants", self.constants) | sizes | {"loss": self.loss}


class _Constrained(Given):
    """Gives each latent site its unconstrained value, mapped into the support of its prior."""

    def __init__(self, constants: State, free: State) -> None:
        super().__init__(constants)
        self.free = free

    def _process_message(self, msg: Any) -> None:
        super()._process_message(msg)
        if msg["name"] in self.free:
            msg["value"] = biject_to(msg["fn"].support)(self.free[msg["name"]])


def _inspect(model: Model, batch: Batch, chosen: State) -> Given:
    """Draw from the prior, and refuse what cannot be optimised."""
    with torch.no_grad(), Given(chosen) as run:
        model(batch)
    run.label()
    for name in run.of_type("param"):
        raise ModelError(f"inference=lbfgs cannot honour the parameter {name!r}: give it a prior with pyro.sample")
    for name, msg in _latent(run).items():
        if msg["fn"].support.is_discrete:
            raise ModelError(f"inference=lbfgs cannot honour site {name!r}: it is discrete and not observed")
    return run


def _candidates(model: Model, batch: Batch) -> list[State]:
    """Every combination of the model's choices, each tried on one example so that a bad one fails at once."""
    assert batch.y is not None
    one = Batch.of_one(batch.x[0, :1], batch.y[0, :1], batch.n_classes)
    choices = _inspect(model, one, {}).of_type(CHOICE)
    positions = product(*(torch.arange(len(msg["args"][0])) for msg in choices.values()))
    candidates = [dict(zip(choices, position, strict=True)) for position in positions]
    for chosen in candidates:
        run = _inspect(model, one, chosen)
    chain_of(model, one, {msg["name"]: msg["value"] for msg in run.messages if msg["name"]})
    return candidates


def _latent(run: Given) -> dict[str, Any]:
    return {name: msg for name, msg in run.of_type("sample").items() if not msg["is_observed"]}


def _log_density(msg: Any) -> Tensor:
    return scale_and_mask(msg["fn"].log_prob(msg["value"]).double(), msg["scale"], msg["mask"]).sum()


def _log_likelihood(model: Model, batch: Batch, fit: Fit) -> float:
    with torch.no_grad(), Given(fit.constants | fit.sites) as run:
        model(batch)
    return float(_log_density(run.of_type("sample")[LABEL]))


def _batch(examples: Examples, rows: Tensor) -> Batch:
    """These examples, with their frames gathered once rather than at every evaluation."""
    if not isinstance(examples.x, Ragged):
        raise ModelError("inference=lbfgs fits chain models, which need features=frames")
    x = examples.x[rows]
    packed = Ragged(x.packed(), x.lengths.cumsum(0) - x.lengths, x.lengths)
    return Batch.of_one(packed, examples.y[rows], examples.n_classes)
