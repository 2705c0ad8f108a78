"""Fit a hierarchical linear-Gaussian model by Gaussian algebra."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from gesturezoo.data.settings import UsageError, require_positive, require_whole
from gesturezoo.inference.base import NO_CHECKPOINTS, Checkpointer, Inference, State
from gesturezoo.inference.exact import conjugate, held_out
from gesturezoo.inference.exact.gaussian_posterior import GaussianPosterior, variances
from gesturezoo.inference.exact.linear_gaussian import LinearGaussian
from gesturezoo.inference.runtime.program import Program
from gesturezoo.models.batch import LABEL, Examples, Model
from gesturezoo.models.errors import ModelError


@dataclass(frozen=True)
class Exact(Inference):
    held_out: int
    rounds: int
    quantiles: list[float]
    labels_each: int
    fewest_each: int
    folds: int
    sharpness: list[float]
    rank: int
    tolerance: float
    draws: int

    def __post_init__(self) -> None:
        least = {"held_out": 2, "rounds": 1, "labels_each": 1, "fewest_each": 1, "folds": 2, "rank": 1, "draws": 2}
        for name in least:
            require_whole(f"inference.{name}", getattr(self, name), least[name])
        require_pairs(self.draws)
        require_positive("inference.tolerance", self.tolerance, below=1)
        if not (isinstance(self.quantiles, list) and self.quantiles and np.shape(self.sharpness) == (3,)):
            raise UsageError("inference.quantiles must be a list of numbers, and inference.sharpness a list of three")
        for name, below in (("quantiles", 1.0), ("sharpness", float("inf"))):
            for value in getattr(self, name):
                require_positive(f"each of inference.{name}", value, below)

    @torch.no_grad()
    def fit(
        self, model: Model, guide: Any, examples: Examples, checkpointer: Checkpointer = NO_CHECKPOINTS
    ) -> GaussianPosterior:
        form, x, y = _read(model, examples), examples.x, examples.y
        rows, normals = examples.rows_by_subject(), even_normals(self.draws, examples.n_classes).to(x.device)
        try:
            prior, sharpness = held_out.choose(form, examples, self, normals)
            designs = conjugate.Designs(lambda own: form.design(x[own], prior.scales), rows)
            targets = one_hot(y[torch.cat(rows)], examples.n_classes)
            solution = conjugate.solve(designs, targets, prior, self.rank, self.tolerance)
        except torch.linalg.LinAlgError as error:
            raise ModelError(f"site {LABEL!r} has too little noise beside the weights' scales to solve for") from error
        return GaussianPosterior(form, prior, solution, sharpness, normals, {})

    def restore(self, model: Model, guide: Any, state: State) -> GaussianPosterior:
        shape = torch.tensor([*state["shape"].tolist(), False, len(state["own"])], device=state["own"].device)
        form = LinearGaussian.of(Program.restore(model, state | {"shape": shape}))
        for name in form.scales:
            if f"scale/{name}" not in state:
                raise ModelError(f"site {name!r} was not in the model that was fitted; fit it again")
        prior = form.prior(lambda name, _: state[f"scale/{name}"])
        for name, now, then in zip((form.shared, form.own, LABEL), variances(prior), state["prior"], strict=True):
            if now.shape != then.shape or not torch.allclose(now, then, atol=0):
                raise ModelError(f"site {name!r} has changed since the model was fitted; fit it again")
        return GaussianPosterior.restore(form, prior, state)

    def check(self, model: Model, guide: Any, examples: Examples) -> list[str]:
        form = _read(model, examples)
        return [
            *(f"{name}: a quantile of its prior, chosen on held-out training subjects" for name in form.scales),
            f"{form.shared}: Gaussian, with its exact mean and its covariance in {self.rank} directions",
            f"{form.own}: Gaussian, updated in closed form by a subject's labels",
            f"{LABEL}: a softmax of the scores, whose sharpness "
            + ("the model fixes" if isinstance(form.sharpness, float) else "held-out training subjects choose"),
        ]


def _read(model: Model, examples: Examples) -> LinearGaussian:
    x = examples.x
    form = LinearGaussian.of(Program.of(model, examples).require("exact"))
    form.verify(x[torch.linspace(0, len(x) - 1, 8).long()])
    return form


def require_pairs(draws: int) -> None:
    if draws % 2:
        raise UsageError(f"inference.draws must be even, since draws come in opposite pairs, not {draws}")


def even_normals(draws: int, classes: int) -> Tensor:
    """Standard normal `[draws, classes]` in opposite pairs, with each class at evenly spaced quantiles."""
    half = torch.special.ndtri((torch.arange(draws // 2) + 0.5) / draws)
    half = (half / half.square().mean().sqrt())[torch.rand(draws // 2, classes).argsort(0)]
    half = half * (2 * torch.randint(2, half.shape) - 1)
    return torch.cat([half, -half])
