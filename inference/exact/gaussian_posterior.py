"""A Gaussian posterior over each subject's weights, and its closed-form update."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from gesturezoo.inference import acquisition
from gesturezoo.inference.acquisition import SHORTLIST
from gesturezoo.inference.base import Posterior, State, Support, Who, nest
from gesturezoo.inference.exact.conjugate import Covariance, Solution
from gesturezoo.inference.exact.linear_gaussian import LinearGaussian, PriorVariances
from gesturezoo.models.batch import Inputs, vectors

MOST_VALUES = 2**29  # in the draws of the subjects' weights: 2 GB


class Rows(NamedTuple):
    """Some examples' design, and its projection on the covariance's basis."""

    design: Tensor  # [examples, inputs]
    projected: Tensor  # [examples, rank]


class Update(NamedTuple):
    """A subject's weights, conditioned on the labels that they have given since training."""

    mean: Tensor  # [inputs, classes]
    design: Tensor  # of the labelled examples
    projected: Tensor
    root: Tensor  # the Cholesky factor of their labels' covariance


@dataclass(frozen=True)
class GaussianPosterior(Posterior):
    """Before any update, a subject's weights have a fresh subject's covariance: that of W0, plus t².

    A training subject differs from a fresh one in their mean alone, so no training example needs to be kept.
    """

    form: LinearGaussian
    prior: PriorVariances
    solution: Solution
    sharpness: float  # what the class scores are multiplied by before the softmax
    normals: Tensor  # [draws, classes]: the same for every prediction
    updates: dict[int, Update | None]  # None for a subject who was added with no labels

    adapts, has_sessions = True, False

    @property
    def acquisition(self) -> str:
        return "expected variance reduction"

    def scores(self, x: Tensor, subject: int | None) -> tuple[Tensor, Tensor]:
        """The mean `[examples, classes]` and the variance `[examples]` of the class scores."""
        rows = self._rows(x)
        variance = rows.design.square() @ self._diagonal + rows.projected.square() @ self.solution.covariance.change
        return rows.design @ self._mean(subject), (variance - self._explained(rows, subject).square().sum(0)).relu()

    def predict(self, x: Inputs, who: Who) -> Tensor:
        subject = who.subject
        mean, variance = self.scores(vectors(x), subject)
        return (self.sharpness * (mean + variance.sqrt()[:, None] * self.normals[:, None])).softmax(-1)

    def personalize(self, given: Support, who: Who) -> "GaussianPosterior":
        x, y, subject = given.x, given.y, who.subject
        assert subject is not None
        if not len(y):
            return replace(self, updates=self.updates | {subject: None})
        rows, start = self._rows(vectors(x)), self._start(subject)
        exact = Rows(rows.design.double(), rows.projected.double())
        covariance = self._between(exact, exact)
        covariance.diagonal().add_(self.prior.noise)
        root = torch.linalg.cholesky(covariance).contiguous()
        errors = one_hot(y, start.shape[1]) - rows.design @ start
        update = Update((start + self._shift(rows, root, errors)).contiguous(), *rows, root)
        return replace(self, updates=self.updates | {subject: update})

    def forget(self, subject: int) -> "GaussianPosterior":
        own = self.solution.own
        updates = {index - (index > subject): update for index, update in self.updates.items() if index != subject}
        solution = self.solution._replace(own=torch.cat([own[:subject], own[subject + 1 :]]))
        return replace(self, solution=solution, updates=updates)

    def suggest(self, x: Inputs, n: int, who: Who, predict: Callable[[], Tensor]) -> list[int]:
        """Prefer an example of high Gini impurity whose label would most reduce the variance of other such ones."""
        subject = who.subject
        x, mean = vectors(x), self._mean(subject)
        short = torch.arange(len(x), device=x.device)
        if len(x) > max(SHORTLIST, n):
            scores = torch.cat([self.form.design(block, self.prior.scales) @ mean for block in x.split(4096)])
            short = self._impurity(scores).argsort(descending=True, stable=True)[: max(SHORTLIST, n)]
            x = x[short]
        rows = self._rows(x)
        impurity = self._impurity(rows.design @ mean)
        explained = self._explained(rows, subject)
        covariance = (self._between(rows, rows) - explained.T @ explained).double()
        worth = impurity * (covariance.square() @ impurity) / (covariance.diagonal().relu() + self.prior.noise)
        return short[acquisition.diverse(worth / worth.max().clamp(min=1e-300), x, n)].tolist()

    def draws(self, n: int) -> dict[str, Tensor]:
        shared, count = self.solution.shared, self._count
        n = max(1, min(n, MOST_VALUES // (count * shared.numel())))
        scatter, own = self._shared_scatter(n), shared.new_empty(n, count, *shared.shape)
        for subject in range(count):
            apart = scatter + self.prior.own.sqrt()[:, None] * torch.randn_like(scatter)
            if update := self._update(subject):  # Matheron's rule: update the draw as the labels did the mean
                seen = update.design @ apart
                seen += self.prior.noise**0.5 * torch.randn_like(seen)
                apart -= self._shift(Rows(update.design, update.projected), update.root, seen)
            own[:, subject] = self._mean(subject) + apart
        scales = {name: value.expand(n, *value.shape) for name, value in self.prior.scales.items()}
        if self.form.sharpness_site:
            scales[self.form.sharpness_site] = shared.new_full((n,), self.sharpness)
        sites = scales | {self.form.shared: shared + scatter, self.form.own: own}
        return {name: value[None] for name, value in sites.items()}

    def diagnostics(self) -> dict[str, Tensor]:
        distances = [(self._mean(subject) - self.solution.shared).norm() for subject in range(self._count)]
        return {"residual": self.solution.residuals, "subject/distance": torch.stack(distances)}

    def metrics(self) -> dict[str, float]:
        scales = {name: float(value) for name, value in self.prior.scales.items()}
        return scales | {"sharpness": self.sharpness, "converged": 1.0}  # a solve that has not is an error

    def state(self) -> State:
        solution, blank = self.solution, self.form.program.blank
        state = {
            "shape": torch.tensor([blank.n_features, blank.n_classes]),
            "prior": variances(self.prior),
            "shared": solution.shared,
            "own": solution.own,
            "residuals": solution.residuals,
            "sharpness": torch.tensor(self.sharpness, dtype=torch.float64),
            "normals": self.normals,
            "updated": torch.tensor(list(self.updates), dtype=torch.long),
        }
        state |= nest("scale", self.prior.scales) | nest("covariance", solution.covariance._asdict())
        state |= nest("constants", self.form.program.constants)
        for subject, update in self.updates.items():
            if update:
                state |= nest(f"update/{subject}", update._asdict())
        return state

    @classmethod
    def restore(cls, form: LinearGaussian, prior: PriorVariances, state: State) -> "GaussianPosterior":
        covariance = Covariance(*(state[f"covariance/{key}"] for key in Covariance._fields))
        solution = Solution(state["shared"], state["own"], covariance, state["residuals"])
        updates: dict[int, Update | None] = dict.fromkeys(state["updated"].tolist())
        for subject in updates:
            if f"update/{subject}/mean" in state:
                updates[subject] = Update(*(state[f"update/{subject}/{key}"] for key in Update._fields))
        return cls(form, prior, solution, float(state["sharpness"]), state["normals"], updates)

    @property
    def _count(self) -> int:
        return max(len(self.solution.own), max(self.updates, default=0) + 1)

    @property
    def _diagonal(self) -> Tensor:
        return self.solution.covariance.diagonal + self.prior.own

    def _impurity(self, scores: Tensor) -> Tensor:
        probs = (self.sharpness * scores.double()).softmax(-1)
        return (probs * (probs.sum(-1, keepdim=True) - probs)).sum(-1)

    def _rows(self, x: Tensor) -> Rows:
        design = self.form.design(x, self.prior.scales)
        return Rows(design, design @ self.solution.covariance.basis)

    def _start(self, subject: int | None) -> Tensor:
        trained = subject is not None and subject < len(self.solution.own)
        return self.solution.own[subject].T if trained else self.solution.shared

    def _update(self, subject: int | None) -> Update | None:
        return None if subject is None else self.updates.get(subject)

    def _mean(self, subject: int | None) -> Tensor:
        return update.mean if (update := self._update(subject)) else self._start(subject)

    def _between(self, a: Rows | Update, b: Rows) -> Tensor:
        """The covariance of two sets of examples' scores, before any update."""
        return a.design * self._diagonal @ b.design.T + a.projected * self.solution.covariance.change @ b.projected.T

    def _explained(self, rows: Rows, subject: int | None) -> Tensor:
        """E `[labels, examples]`, where the subject's labels take EᵀE off that covariance."""
        if not (update := self._update(subject)):
            return rows.design.new_zeros(0, len(rows.design))
        return torch.linalg.solve_triangular(update.root, self._between(update, rows).double(), upper=False).float()

    def _shift(self, rows: Rows, root: Tensor, errors: Tensor) -> Tensor:
        """How far the weights move for these errors `[..., labels, classes]` in the rows' scores."""
        _, basis, change = self.solution.covariance
        solved = torch.cholesky_solve(errors.double(), root).float()
        low_rank = basis @ (change[:, None] * (rows.projected.T @ solved))
        return self._diagonal[:, None] * (rows.design.T @ solved) + low_rank

    def _shared_scatter(self, n: int) -> Tensor:
        """Draws of W0 less its mean. The basis is orthonormal once divided by the prior's standard deviation."""
        diagonal, basis, change = self.solution.covariance
        scale, rest = self.prior.shared.sqrt()[:, None], diagonal[0] / self.prior.shared[0]
        white = torch.randn(n, *self.solution.shared.shape, device=basis.device)
        along = ((rest + change).relu().sqrt() - rest.sqrt())[:, None] * ((basis / scale).T @ white)
        return rest.sqrt() * scale * white + basis @ along


def variances(prior: PriorVariances) -> Tensor:
    """`[3, inputs]`: s², t² and σ²."""
    return torch.stack([prior.shared, prior.own, torch.full_like(prior.own, prior.noise)])
