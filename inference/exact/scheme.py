"""Fit a hierarchical linear-Gaussian model by Gaussian algebra."""

from dataclasses import dataclass
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import one_hot

from gesturezoo.data.settings import Count, Fraction, Several
from gesturezoo.inference.base import NO_CHECKPOINTS, Checkpointer, Inference, State, part
from gesturezoo.inference.exact import conjugate, held_out
from gesturezoo.inference.exact.gaussian_posterior import GaussianPosterior, variances
from gesturezoo.inference.exact.linear_gaussian import LinearGaussian, PriorVariances, match
from gesturezoo.inference.runtime.program import Program, blank_batch
from gesturezoo.inference.terms import Pairs, antithetic_normals
from gesturezoo.models.batch import LABEL, Examples, Model
from gesturezoo.models.errors import ModelError


@dataclass(frozen=True)
class Exact(Inference):
    held_out: Several
    rounds: Count
    quantiles: Annotated[list[Fraction], Field(min_length=1)]
    labels_each: Count
    fewest_each: Count
    folds: Several
    rank: Count
    tolerance: Fraction
    draws: Pairs

    @torch.no_grad()
    def fit(
        self, model: Model, guide: Any, examples: Examples, checkpointer: Checkpointer = NO_CHECKPOINTS
    ) -> GaussianPosterior:
        form, x, y = _read(model, examples), examples.x, examples.y
        rows, normals = examples.rows_by_subject(), antithetic_normals(self.draws, examples.n_classes).to(x.device)
        try:
            prior, sharpness = self.choose(form, examples, normals)
            designs = conjugate.Designs(lambda own: form.design(x[own], prior.scales), rows)
            targets = one_hot(y[torch.cat(rows)], examples.n_classes)
            solution = conjugate.solve(designs, targets, prior, self.rank, self.tolerance)
        except torch.linalg.LinAlgError as error:
            raise ModelError(f"site {LABEL!r} has too little noise beside the weights' scales to solve for") from error
        return GaussianPosterior(form, prior, solution, sharpness, normals, {})

    def choose(self, form: LinearGaussian, examples: Examples, normals: Tensor) -> tuple[PriorVariances, float]:
        """The prior and the sharpness, by cross-validation in subsamples of the examples."""
        scales = held_out.at_quantiles(form, dict.fromkeys(form.scales, 0.5)).scales  # the design is the same at any

        def subsample() -> held_out.LeaveSubjectOut:
            few = examples.take(held_out.subsample(examples, self.held_out, self.fewest_each))
            return held_out.LeaveSubjectOut(form.design(few.x, scales), few, self.labels_each, self.folds)

        prior, first = held_out.choose_scales(form, subsample(), self.quantiles)
        rounds = min(len(examples.y) // self.held_out, self.rounds)
        more = [subsample().predictions(prior) for _ in range(1, rounds)]
        predictions = held_out.HeldOutScores(*map(torch.cat, zip(first, *more, strict=True)))
        return prior, held_out.fit_sharpness(form, prior, predictions, normals)[0]

    def restore(self, model: Model, guide: Any, state: State) -> GaussianPosterior:
        n_features, n_classes = state["shape"].tolist()
        blank = blank_batch(n_features, n_classes, False, state["own"].device)
        form = LinearGaussian.of(Program.read(model, blank, part(state, "constants")))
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
            + ("held-out training subjects choose" if form.sharpness_site else "the model fixes"),
        ]


def _read(model: Model, examples: Examples) -> LinearGaussian:
    x = examples.x
    form = LinearGaussian.of(Program.of(model, examples).require(match))
    form.verify(x[torch.linspace(0, len(x) - 1, 8).long()])
    return form
