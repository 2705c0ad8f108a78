"""What the model makes of training subjects when it has not seen them, which calibrates it and its familiarity."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from gesturezoo.inference.effects import cells, familiarity
from gesturezoo.inference.effects.cells import Cells, Gaussian, Variances
from gesturezoo.inference.effects.density import Density, Fit
from gesturezoo.inference.effects.groups import NEVER, codes, places
from gesturezoo.models.batch import Examples

MOST_SUBJECTS = 32  # of a fold that are scored, and outside it that give the means
MOST_EACH = 200  # examples of one of them that are scored


def cells_of(examples: Examples) -> list[Cells]:
    """Each subject's."""
    z, shares = examples.x, one_hot(examples.y, examples.n_classes)
    return [Cells.of(z[rows], shares[rows], examples.session[rows]) for rows in examples.rows_by_subject()]


def of_some_subjects(subject: Tensor, rows: Tensor, most: int) -> Tensor:
    present = subject[rows].unique()
    return rows[torch.isin(subject[rows], present[torch.randperm(len(present))[:most]])]


@dataclass(frozen=True)
class Fold:
    examples: Examples  # all of them, in coordinates that were learned without the fold
    rows: Tensor  # those of the fold that are scored
    shared: Gaussian  # without it
    variances: Variances

    def density(self, own: Cells | None = None) -> Density:
        own = own or Cells.of(self.examples.x[:0], self.variances.noise.T[:0], self.rows[:0])
        means = cells.session_means(cells.subject_means(self.shared, own, self.variances), own, 0, self.variances)
        return Density.of(means, self.variances, self.examples.n_classes)

    def trials(self, labels_each: list[int], blind: bool) -> Iterator[tuple[Density, Tensor]]:
        """A density and the rows that it is to predict: before any labels, and after each subject has given a few."""
        z, y, subject = self.examples.x, self.examples.y, self.examples.subject[self.rows]
        yield self.density(), self.rows
        for turn, index in enumerate(subject.unique().tolist()):
            rows = self.rows[subject == index]
            if not blind:
                rows = rows[self.examples.session[rows] == self.examples.session[rows[turn % len(rows)]]]
            given = places(y[rows]) < labels_each[turn % len(labels_each)]
            shares = one_hot(y[rows[given]], self.examples.n_classes)
            yield self.density(Cells.of(z[rows[given]], shares, 0 * rows[given])), rows[~given]


def folds(
    examples: Examples, group: Tensor, n: int, variances: Variances, without: Callable[[Tensor], Tensor]
) -> Iterator[Fold]:
    """`without(rows)` gives all examples' coordinates, as learned from those rows alone."""
    fold = torch.where(group == NEVER, NEVER, (codes(group + 1) % n))
    for index in fold[fold != NEVER].unique():
        inside, rows = (fold != index).nonzero()[:, 0], (fold == index).nonzero()[:, 0]
        if not len(inside):
            continue
        seen = replace(examples, x=without(inside))
        inside, rows = (of_some_subjects(examples.subject, own, MOST_SUBJECTS) for own in (inside, rows))
        rows = rows[torch.isin(examples.y[rows], examples.y[inside])]
        if len(rows):
            rows = rows[places(examples.subject[rows]) < max(MOST_EACH, 5 * examples.n_classes)]
            yield Fold(seen, rows, cells.shared_means(cells_of(seen.take(inside)), variances), variances)


def fits(found: list[Fold], labels_each: list[int], blind: bool) -> tuple[Fit, Tensor]:
    """How every held-out example fits each class, and its own class."""
    trials = [(fold.examples, *trial) for fold in found for trial in fold.trials(labels_each, blind)]
    each = [density.fit(examples.x[rows]) for examples, density, rows in trials]
    columns = (torch.cat([fit[i].expand_as(fit.distance) for fit in each]).float() for i in range(3))
    return Fit(*columns, each[0].size.float()), torch.cat([examples.y[rows] for examples, _, rows in trials])


def cues(found: list[Fold], unseen: dict[int, Tensor], tails: Tensor) -> tuple[Tensor, Tensor]:
    """Those of held-out examples, and of examples whose class is held out too.

    `unseen` has, for some classes, the scores of their examples from a ridge without them.
    """
    known, unknown = [], []
    for fold in found:
        z, y, density = fold.examples.x, fold.examples.y, fold.density()
        barred = torch.eye(fold.examples.n_classes).to(density.mean)
        known.append(familiarity.cues(density, z[fold.rows], tails, 0 * barred[0]))
        for label, scores in unseen.items():
            rows = fold.rows[y[fold.rows] == label]
            strange = torch.cat([scores[((y == label).cumsum(0) - 1)[rows]], z[rows, scores.shape[1] :]], 1)
            unknown.append(familiarity.cues(density, strange, tails, barred[label]))
    return torch.cat(known), torch.cat([known[0][:0], *unknown])
