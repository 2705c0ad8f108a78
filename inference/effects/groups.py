"""Which training examples the shared parts are learned from, and which of them are held out together."""

import torch
from torch import Tensor

from gesturezoo.models.batch import Examples

NEVER = -1  # the group of an example that is its class's only one


def codes(*columns: Tensor) -> Tensor:
    """A number from 0 for each distinct row of these columns, in sorted order."""
    code = torch.zeros_like(columns[0])
    for column in columns:
        code = (code * (int(column.max()) + 1) + column).unique(return_inverse=True)[1]
    return code


def places(key: Tensor, order: Tensor | None = None) -> Tensor:
    """Each row's place among those with its key, by `order` or else at random."""
    order = torch.randperm(len(key)).to(key.device) if order is None else order
    order, counts = order[key[order].argsort(stable=True)], key.bincount()
    within = torch.arange(len(key), device=key.device) - (counts.cumsum(0) - counts)[key[order]]
    return torch.empty_like(key).index_copy_(0, order, within)


def evenly(y: Tensor, most: int, order: Tensor | None = None) -> Tensor:
    """At most `most` rows, taken from the classes in turn so that a rare one keeps all of its own."""
    return places(y, order).argsort(stable=True)[:most].sort().values


def sample(examples: Examples, most: int) -> Tensor:
    """Rows without copies, which could otherwise meet across a hold-out. Of too many, whole subjects' are kept."""
    every = torch.arange(len(examples.y), device=examples.y.device)
    rows = every[places(codes(examples.copies, examples.y), every) == 0]
    rank = torch.randperm(examples.n_subjects).to(every)[examples.subject[rows]]
    return rows[evenly(examples.y[rows], most, (rank + torch.rand(len(rows)).to(rank.device)).argsort())]


def held_together(examples: Examples, folds: int) -> Tensor:
    """Each example's group: its subject if another has the class, or else its session likewise, or else a fold."""
    y, group, used = examples.y, torch.full_like(examples.y, NEVER), 0
    for unit in (examples.subject, codes(examples.subject, examples.session), places(y) % folds):
        units = torch.zeros_like(y).index_copy_(0, codes(y, unit), y)[: int(codes(y, unit).max()) + 1]
        settled = (group == NEVER) & (units.bincount(minlength=examples.n_classes)[y] > 1)
        group, used = torch.where(settled, unit + used, group), used + int(unit.max()) + 1
    return group


def one_class(count: Tensor) -> Tensor:
    """Whether each session of `count` `[sessions, classes]` has examples, and nearly all of them in one class."""
    total = count.sum(-1)
    return (total > 0) & (count.amax(-1) > 0.95 * total - 0.5)


def sessions_name_classes(examples: Examples) -> bool:
    """Whether most examples are in a session that holds one class, as when each recording repeats one gesture."""
    session = codes(examples.subject, examples.session)
    count = (session * examples.n_classes + examples.y).bincount(
        minlength=(int(session.max()) + 1) * examples.n_classes
    )
    return bool(one_class(count.view(-1, examples.n_classes))[session].float().mean() > 0.5)
