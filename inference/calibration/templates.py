"""Nearest-neighbour templates under dynamic time warping: a few takes of each class, as trajectories."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gesturezoo.data.features import alignment
from gesturezoo.data.features.derived import once_for
from gesturezoo.data.folds import codes, places

MOST = 256  # of the training set in all, or two a class if that is more: a prediction's time grows with them
FAR = 1e6  # the distance to a class that has no template
LEAST_DISTANCE = 0.01  # added before a logarithm, so that a copy of a template is not infinitely near
DOUBLING_TAKES = 3  # a class, of a person's own, with which other people's count as twice as far in a known session
COPY = 1e-4  # the distance within which two takes are the same, but for rounding
REPEATED = 0.5  # of the distance to the nearest template, within which a repetition lies
COMPARED, USUAL_QUANTILE = 32, 0.75  # templates whose distances to the others show the usual one, and which that is
# A distance over more channels says more, by these powers for the path and for the vigour.
USUAL_CHANNELS, CHANNEL_POWERS = 8, (0.2, 0.4)


class Templates(NamedTuple):
    trajectories: Tensor  # [templates, frames, values]
    y: Tensor  # [templates]
    subject: Tensor  # [templates]: whose each is

    def take(self, rows: Tensor) -> "Templates":
        return Templates(*(column[rows] for column in self))

    def if_complete(self, n_classes: int) -> "Templates | None":
        """A person's own count only once every class has some, or they would draw all to the classes that do."""
        return self if len(self.y.unique()) == n_classes else None

    def without(self, subject: int) -> "Templates":
        """Those of the other subjects, of whom the later ones move down by one."""
        others = self.take(self.subject != subject)
        return others._replace(subject=others.subject - (others.subject > subject).long())

    def nearest(self, trajectories: Tensor, n_classes: int, n_trained: int = 0) -> Tensor:
        """`[examples, classes, 2]`: the least distance to a template of each class, by path and by vigour.

        A class without any is FAR. If it is among the first `n_trained`, as after `forget`, it has the others' mean.
        """
        far = torch.full_like(trajectories[:, :1, :2], FAR)
        found = [alignment.distances(trajectories, self.trajectories)] if len(self.y) else []
        columns, lacking = _by_class(self.y, n_classes, n_trained)
        least = torch.cat([*found, far], 1).index_select(1, columns).unflatten(1, (-1, n_classes)).amin(1)
        if not (len(self.y) and any(lacking)):
            return least
        mean = least.index_select(1, self.y.unique()).mean(1, keepdim=True)
        return torch.where(torch.tensor(lacking, device=least.device)[:, None], mean, least)

    def repeated(self, trajectories: Tensor, nearest: Tensor) -> Tensor:
        """Whether each of some strange sequences is a person's own way of making a gesture, and no junk.

        For that, by path or by vigour, another of them lies far nearer than the `nearest` templates do, and about as
        near as templates lie to each other.
        """
        if len(trajectories) < 2 or len(self.y) < 2:
            return torch.zeros_like(trajectories[:, 0, 0], dtype=torch.bool)
        some = self.trajectories[:: len(self.y) // COMPARED + 1]
        usual = _to_another(some, self.trajectories).quantile(USUAL_QUANTILE, 0)
        return (_to_another(trajectories, trajectories) < usual.minimum(REPEATED * nearest.amin(1))).any(1)


@once_for(lambda y: y)
def _by_class(labels: Tensor, n_classes: int, n_trained: int) -> tuple[Tensor, list[bool]]:
    """A flattened table with a column of templates for each class, and whether each is a training class without any.

    Its empty cells have the place after the last template.
    """
    y = labels.cpu().numpy()
    count = np.bincount(y, minlength=n_classes)
    table = np.full((max(count.max(), 1), n_classes), len(y))
    table[places(y), y] = np.arange(len(y))
    return torch.as_tensor(table.ravel()).to(labels), ((count == 0) & (np.arange(n_classes) < n_trained)).tolist()


def _to_another(queries: Tensor, among: Tensor) -> Tensor:
    """`[queries, 2]`: the least distance to any but itself and its copies."""
    found = alignment.distances(queries, among)
    return found.masked_fill(found.amax(2, keepdim=True) < COPY, FAR).amin(1)


def chosen(y: np.ndarray, subject: np.ndarray, each: int, rng: np.random.Generator) -> np.ndarray:
    """The rows of at most `each` takes a class, from as many subjects as possible, and from the same in every class."""
    turn = rng.permutation(subject.max() + 1)[subject]
    rows = np.lexsort((turn, places(codes(subject, y), rng)))
    return np.sort(rows[places(y[rows]) < min(each, max(MOST // len(np.unique(y)), 2))])


def similarity(shared: Tensor, own: Templates | None, trajectories: Tensor, novelty: Tensor | float = 1.0) -> Tensor:
    """`[examples, classes, 2]`: minus the log of each class's distance over the least. 0 for one without templates.

    `shared` are the distances to the training set's. A person's `own` templates are of every class.
    """
    n_classes = shared.shape[1]
    if own is not None:
        further = 1 + (1 - float(novelty)) * len(own.y) / n_classes / DOUBLING_TAKES
        shared = torch.minimum(further * shared, own.nearest(trajectories, n_classes))
    log_distance = (shared + LEAST_DISTANCE).log()
    evidence = (trajectories.shape[2] / 3 / USUAL_CHANNELS) ** torch.tensor(CHANNEL_POWERS, device=shared.device)
    return evidence * (log_distance.amin(1, keepdim=True) - log_distance) * (shared < FAR)
