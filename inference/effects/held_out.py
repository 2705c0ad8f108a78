"""What the model makes of training subjects when it has not seen them, which calibrates it and its familiarity."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from gesturezoo.inference.effects import cells
from gesturezoo.inference.effects.cells import Cells, Gaussian, Variances
from gesturezoo.inference.effects.density import Density, Fit
from gesturezoo.inference.effects.familiarity import Ordinary, cues
from gesturezoo.inference.effects.groups import NEVER, codes, places
from gesturezoo.models.batch import Examples

MOST_SUBJECTS = 32  # of a fold that are scored, and outside it that give the means
MOST_UNKNOWN = 6  # classes that are held out
MOST_EACH = 200  # examples of one of them that are scored


def cells_of(examples: Examples) -> list[Cells]:
    """Each subject's."""
    z, shares = examples.x, one_hot(examples.y, examples.n_classes)
    return [Cells.of(z[rows], shares[rows], examples.session[rows]) for rows in examples.rows_by_subject()]


def of_some_subjects(subject: Tensor, rows: Tensor, most: int) -> Tensor:
    present = subject[rows].unique()
    return rows[torch.isin(subject[rows], present[torch.randperm(len(present))[:most]])]


class Trial(NamedTuple):
    density: Density
    z: Tensor  # what it is to predict
    y: Tensor


@dataclass(frozen=True)
class Fold:
    examples: Examples  # all of them, in coordinates that were learned without the fold
    inside: Tensor  # rows that were learned from
    rows: Tensor  # those of the fold that are scored
    variances: Variances

    @cached_property
    def shared(self) -> Gaussian:
        return cells.shared_means(cells_of(self.examples.take(self.inside)), self.variances)

    def trial(self, given: Tensor, rows: Tensor) -> Trial:
        z, y = self.examples.x, self.examples.y
        own = Cells.of(z[given], one_hot(y[given], self.examples.n_classes), 0 * given)
        means = cells.subject_means(self.shared, own, self.variances)
        return Trial(Density.of(means, own, 0, self.variances, self.examples.n_classes), z[rows], y[rows])

    def before(self) -> Trial:
        return self.trial(self.rows[:0], self.rows)

    def after(self, labels_each: list[int], blind: bool) -> Iterator[Trial]:
        """Each subject, after a few labels from one session, or after their examples that were not held out."""
        y, subject, session = self.examples.y, self.examples.subject, self.examples.session * (not blind)
        for turn, index in enumerate(subject[self.rows].unique().tolist()):
            rows, trained = (own[subject[own] == index] for own in (self.rows, self.inside))
            if len(trained) >= len(rows):
                yield self.trial(trained, rows)
                continue
            rows = rows[session[rows] == session[rows[turn % len(rows)]]]
            given = places(y[rows]) < min(labels_each[turn % len(labels_each)], int(y[rows].bincount().max()) // 2)
            yield self.trial(rows[given], rows[~given])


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
            yield Fold(seen, inside, rows, variances)


def fits(trials: list[Trial]) -> tuple[Fit, Tensor]:
    """How every example fits each class, and its own class."""
    each = [trial.density.fit(trial.z) for trial in trials]
    columns = (torch.cat([fit[i].expand_as(fit.distance) for fit in each]).float() for i in range(3))
    lead = torch.cat([fit.lead for fit in each]).float()
    return Fit(*columns, lead, each[0].size.float()), torch.cat([trial.y for trial in trials])  # type: ignore[call-arg]


def ordinary(trials: list[Trial], tails: Tensor) -> Ordinary:
    found = [cues(density, z, tails, 0 * density.mean[:, 0]) for density, z, _ in trials]
    return Ordinary(torch.cat(found), torch.stack([trial.density.unsettled for trial in trials]).mean())


def unknown_classes(n_classes: int) -> list[int]:
    """Those to hold out in turn. Among three or fewer, what is left would be too unlike the real choice."""
    return torch.randperm(n_classes)[:MOST_UNKNOWN].tolist() if n_classes > 3 else []


def unknown(found: list[Fold], unseen: dict[int, Tensor], tails: Tensor) -> Tensor:
    """The cues of held-out examples whose class is held out too. `unseen` has their scores from a ridge without it."""
    each = [tails.new_zeros(0, 5)]
    for fold in found:
        density, z, y = fold.before()
        for label, scores in unseen.items():
            place = ((fold.examples.y == label).cumsum(0) - 1)[fold.rows[y == label]]
            strange = torch.cat([scores[place], z[y == label, scores.shape[1] :]], 1)
            each.append(cues(density, strange, tails, torch.eye(scores.shape[1])[label].to(tails)))
    return torch.cat(each)
