"""Supervised projections, which stand between the features and the model.

A projection that has seen an example's label fits that example too well. So it is cross-fitted: the model learns from
the values that each training example gets when its subject is held out.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import pad

from gesturezoo.data.features import State
from gesturezoo.data.features.ridge import BLOCK, INTERCEPT, Nystroem, Ridge, relevance
from gesturezoo.data.folds import Groups, codes, holdout_groups, stratified_sample
from gesturezoo.data.seeding import numpy_generator
from gesturezoo.data.settings import Count, Positive, Settings, Several, UsageError

FeaturesOf = Callable[[Sequence[int]], Any]  # some rows of the training set

PARTS = 8  # that a class is held out in, if one session has all of it
PCA_EXAMPLES = 2048  # that the principal subspace is found from
EXAMPLES_A_COMPONENT = 2  # fewer would find directions that hold the training examples and no others
# The prior on the scatter among one person's repetitions: in a score, whose target is 0 or 1; as a share of the
# features' variance; and how many repetitions it counts as.
SCORE_SCATTER, USUAL_SCATTER, PRIOR_DF = 0.2, 0.5, 4
BETWEEN_SHRINKAGE = 2.5  # times that of the scatter within people: the ratio that a direction without evidence gets


class CrossFit:
    """A projection of the training set. This base leaves the features as they are.

    `x` is what the model learns from, and `own_x`, where it differs, is what a known subject's next examples are like.
    `state` is what `transform` needs. Cross-validation uses the examples `rows`, and holds out each `group` whole.
    """

    def __init__(self, x: Any, y: Tensor, groups: Groups, rows: np.ndarray) -> None:
        labels, subject = y.cpu().numpy()[rows], groups.subject[rows]
        self.x, self.rows = x, torch.as_tensor(rows, device=y.device)
        self.own_x: Tensor | None = None
        self.group = holdout_groups(labels, [subject, codes(subject, groups.session[rows])], PARTS, numpy_generator())
        self.state: State = {}

    def learned_from(self, inside: np.ndarray) -> Any:
        """The values of all `rows`, had the projection been learned from the positions `inside` of them alone."""
        return self.x[self.rows]

    def unseen_scores(self, label: int) -> Tensor | None:
        """The class scores of those `rows` that have this label, had the projection never seen that class."""
        return None


@dataclass(frozen=True)
class Projection(Settings):
    """`projection=none`, and the base of the others."""

    group = "projection"

    def fit(self, x: Any, y: Tensor, n_classes: int, groups: Groups) -> CrossFit:
        return CrossFit(x, y, groups, groups.distinct(y.cpu().numpy()))

    def fit_lazily(self, features_of: FeaturesOf, y: Tensor, n_classes: int, groups: Groups) -> CrossFit:
        """`fit`, with the features computed on demand. One that learns from a sample need never hold them all."""
        return self.fit(features_of(range(len(y))), y, n_classes, groups)

    def transform(self, state: State, x: Any) -> Any:
        return x

    def n_scores(self, state: State) -> int:
        """How many of the first values are scores, one for each training class."""
        return 0


@dataclass(frozen=True)
class RidgePCA(Projection):
    """A ridge regression's score for each class, and then principal components.

    The scores hold what tells the known classes apart, and the components keep what else there is. Both are in units
    of the scatter among one person's repetitions of a class. Where the examples are fewer than `components`, random
    projections are added for those that lack: a new person's takes differ in ways that no training example shows.
    """

    examples: Annotated[int, Field(ge=100)]
    rank: Several
    relevance: Positive
    penalty: Positive
    components: Count
    shrinkage: Positive

    def fit(self, x: Any, y: Tensor, n_classes: int, groups: Groups) -> CrossFit:
        return _RidgePCAFit(self, lambda rows: x[rows], y, n_classes, groups)

    def fit_lazily(self, features_of: FeaturesOf, y: Tensor, n_classes: int, groups: Groups) -> CrossFit:
        if type(self).fit is not RidgePCA.fit:  # a subclass's own must not be passed over
            return super().fit_lazily(features_of, y, n_classes, groups)
        return _RidgePCAFit(self, features_of, y, n_classes, groups)

    def transform(self, state: State, x: Any) -> Tensor:
        return torch.addmm(state["offset"], x, state["matrix"])

    def n_scores(self, state: State) -> int:
        return int(state["n_scores"])


class _RidgePCAFit(CrossFit):
    def __init__(self, settings: RidgePCA, features_of: FeaturesOf, y: Tensor, n_classes: int, groups: Groups) -> None:
        labels, rng = y.cpu().numpy(), numpy_generator()
        rows = _whole_subjects(labels, groups, settings.examples, rng)
        if not isinstance(x := features_of(rows.tolist()), Tensor):
            raise UsageError("projection=ridge_pca needs one vector of features for each sequence; use projection=none")
        super().__init__(None, y, groups, rows)
        self.shrinkage, self.y = settings.shrinkage, y[self.rows]
        wanted = min(settings.components, x.shape[1])
        self.n_components = max(1, min(wanted, settings.rank, len(rows) // EXAMPLES_A_COMPONENT))
        session = groups.session * (not groups.sessions_name_classes(labels))
        self.cell = torch.as_tensor(codes(groups.subject[rows], session[rows], labels[rows]), device=y.device)

        landmarks = torch.as_tensor(stratified_sample(labels[rows], settings.rank, rng), device=y.device)
        weight = relevance(x, self.y, settings.relevance)
        basis = Nystroem(x, weight, landmarks)
        n_random = max(wanted - len(rows), 0)
        few = x if n_random else None
        del x  # the largest array of a fit
        self.z, self.ridge = basis.z, Ridge(basis.z, self.y, n_classes, settings.penalty)
        # Holding out one of few examples takes away much of what the ridge knows of their class.
        scores = self.ridge.leave_group_out(self.group).lerp(self.ridge.fitted, 1 / self.y.bincount()[self.y, None])
        self.centre, self.gain = scores.mean(0), self._gain(scores, SCORE_SCATTER**2)
        self.scores = self._standardised(scores)

        axes, centre = self._components(np.arange(len(rows)))
        directions, offset, self.random = weight[:, None][:, :0], weight[:0], self.z[:, :0]
        if few is not None:
            directions, offset = self._random_projections(few, weight, n_random)
            self.random = torch.addmm(offset, few, directions)
        learned = basis.on_features(torch.cat([self.gain * self.ridge.weights[:-1], axes], 1))
        self.state = {
            "matrix": torch.cat([learned, directions], 1),
            "offset": torch.cat([self._standardised(INTERCEPT * self.ridge.weights[-1]), -centre @ axes, offset]),
            "n_scores": torch.tensor(n_classes),
        }
        values = self.z.new_empty(len(y), len(self.state["offset"]))
        values[self.rows] = torch.cat([self.scores, (self.z - centre) @ axes, self.random], 1)
        others = np.setdiff1d(originals := groups.originals(labels), rows)
        for block in (others[start : start + BLOCK].tolist() for start in range(0, len(others), BLOCK)):
            values[block] = settings.transform(self.state, features_of(block))
        self.x = values[originals]
        # A known subject's next example is new to the ridge, but its cell is not: the fewer repetitions, the less so.
        in_sample = (self.cell.bincount()[self.cell, None] + 0.5) ** -0.5
        own_scores = self.ridge.leave_one_out().lerp(self.ridge.fitted, in_sample)
        values[self.rows, :n_classes] = self._standardised(own_scores)
        self.own_x = values[originals]

    def learned_from(self, inside: np.ndarray) -> Tensor:
        axes, centre = self._components(inside)
        return torch.cat([self.scores, self.z @ axes - centre @ axes, self.random], 1)

    def unseen_scores(self, label: int) -> Tensor:
        return self._standardised(self.ridge.without((self.y == label).nonzero()[:, 0]))

    def _standardised(self, scores: Tensor) -> Tensor:
        return self.gain * (scores - self.centre)

    def _gain(self, values: Tensor, prior: float) -> Tensor:
        """One over the scatter among a person's repetitions, given a `prior` guess of its square."""
        deviations, df = _within(values, self.cell)
        return ((deviations.square().mean(1).sum() + PRIOR_DF * prior) / (df + PRIOR_DF)).rsqrt()

    def _random_projections(self, x: Tensor, weight: Tensor, n: int) -> tuple[Tensor, Tensor]:
        """Gaussian directions `[features, n]` of the weighted features, and the offset that centres them."""
        directions = weight[:, None] * torch.randn(len(weight), n).to(x)
        z = x @ directions
        gain = self._gain(z, USUAL_SCATTER * float((z - z.mean(0)).square().mean()) + 1e-12)
        return gain * directions, -gain * z.mean(0)

    def _components(self, inside: np.ndarray) -> tuple[Tensor, Tensor]:
        """The axes and the centre that the rows `inside` give.

        Randomized PCA finds a subspace. In it, the scatter within cells and that within classes are diagonalised
        together, so people differ independently in each component, and most in the first.
        """
        y, cell, z = self.y[inside], self.cell[inside], self.z[inside]
        centre = z.mean(0)
        z -= centre
        some = z[stratified_sample(y.cpu().numpy(), PCA_EXAMPLES, numpy_generator())]
        sketch = some @ (some.T @ torch.randn(len(some), self.n_components).to(z))
        subspace = torch.linalg.qr(some.T @ torch.linalg.qr(sketch).Q).Q
        subspace = pad(subspace, (0, self.n_components - subspace.shape[1]))
        z = z @ subspace

        (in_cell, df), (in_class, _) = _within(z, cell), _within(z, y)
        within = (in_cell.T @ in_cell).double() / max(df, 1)
        between = (in_class.T @ in_class).double() / len(z)
        prior = z.square().mean() * (1e-3 + 1 / (1 + df))  # all that there is, where nobody repeated a class
        floor = self.shrinkage * within.diagonal().mean() + prior + 1e-12
        within.diagonal().add_(floor)
        between.diagonal().add_(BETWEEN_SHRINKAGE * floor)
        whiten = torch.linalg.inv(torch.linalg.cholesky(within)).T
        rotation = torch.linalg.eigh(whiten.T @ between @ whiten).eigenvectors.flip(1)
        return subspace @ (whiten @ rotation).float(), centre


def _whole_subjects(y: np.ndarray, groups: Groups, most: int, rng: np.random.Generator) -> np.ndarray:
    """At most `most` distinct examples, evenly over the classes, from as few subjects as that takes."""
    rows = groups.distinct(y)
    turn = rng.permutation(groups.subject.max() + 1)[groups.subject[rows]]
    rows = rows[np.lexsort((rng.random(len(rows)), turn))]
    return np.sort(rows[stratified_sample(y[rows], most)])


def _within(z: Tensor, key: Tensor) -> tuple[Tensor, int]:
    """Each row less the mean of the rows with its key, and the degrees of freedom that this leaves."""
    key = key.unique(return_inverse=True)[1]
    means = z.new_zeros(int(key.max()) + 1, z.shape[1]).index_add_(0, key, z) / key.bincount()[:, None]
    return z - means[key], len(z) - len(means)
