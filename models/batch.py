"""What a model function is given, and the names that inference looks for in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Distribution

from gesturezoo.data.folds import Groups

SUBJECTS = "subjects"  # the plate of subjects, at dim -2
SESSIONS = "sessions"  # the plate of a subject's sessions, at dim -1
EXAMPLES = "examples"  # the plate of examples, at dim -1
LABEL = "label"  # the observed site
UNLABELLED = -1  # the class index of an example that has none
_UNSET: Any = None


@dataclass(frozen=True)
class Ragged:
    """An array of sequences of unequal length, indexed like a tensor, without padding or copying frames."""

    frames: Tensor  # [total frames, features]
    starts: Tensor  # each sequence's first row in `frames`; any shape
    lengths: Tensor  # the shape of `starts`

    @classmethod
    def of(cls, sequences: Sequence[Tensor]) -> "Ragged":
        lengths = torch.tensor([len(sequence) for sequence in sequences], device=sequences[0].device)
        return cls(torch.cat(list(sequences)), lengths.cumsum(0) - lengths, lengths)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.lengths.shape, self.frames.shape[-1])

    @property
    def device(self) -> torch.device:
        return self.frames.device

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: Any) -> "Ragged":
        return Ragged(self.frames, self.starts[index], self.lengths[index])

    def packed(self) -> Tensor:
        """The frames of these sequences, end to end in row-major order."""
        lengths = self.lengths.flatten()
        shift = self.starts.flatten() - (lengths.cumsum(0) - lengths)
        return self.frames[torch.arange(int(lengths.sum()), device=self.device) + shift.repeat_interleave(lengths)]

    def padded(self) -> tuple[Tensor, Tensor]:
        """The frames as `[*sequences, longest, features]`, and whether each is real. Padding repeats the last frame."""
        time, last = torch.arange(int(self.lengths.max()), device=self.device), self.lengths[..., None] - 1
        return self.frames[self.starts[..., None] + torch.minimum(time, last)], time <= last

    def compact(self) -> "Ragged":
        """The same sequences, with no other frames beside theirs."""
        lengths = self.lengths.flatten()
        return Ragged(self.packed(), (lengths.cumsum(0) - lengths).view(self.lengths.shape), self.lengths)


Inputs = Tensor | Ragged


def vectors(x: Inputs) -> Tensor:
    """`[examples, features]`, with each sequence of a Ragged reduced to its mean frame."""
    if isinstance(x, Ragged):
        return torch.stack([frames.mean(0) for frames in x.packed().split(x.lengths.tolist())])
    return x


@dataclass(frozen=True)
class Batch:
    """Examples laid out by subject. A model without a subject plate gets them all in one row."""

    x: Any  # [subjects, examples, features]: a Tensor, or for chain models a Ragged
    y: Tensor | None  # [subjects, examples] class indices; None when predicting
    mask: Any  # [subjects, examples], a boolean Tensor that is False where a row is padding
    subjects: Tensor  # [subjects]: the plate index of each row
    n_subjects: int
    n_classes: int
    names: tuple[str | None, ...] = (None,)  # of each row's subject, by which to look up covariates
    session: Tensor = _UNSET  # [subjects, examples]: each example's place in the plate of sessions
    n_sessions: int = 1  # the most that any row has
    class_names: tuple[str, ...] = ()  # in the order of the class indices
    n_scores: int = 0  # how many of the first features are a projection's scores, one for each training class

    def __post_init__(self) -> None:
        if self.session is None:
            object.__setattr__(self, "session", torch.zeros_like(self.mask, dtype=torch.long))

    @classmethod
    def of_one(cls, x: Inputs, y: Tensor | None, n_classes: int) -> "Batch":
        """`[examples, features]` as the only subject of a batch."""
        mask = torch.ones(1, len(x), dtype=torch.bool, device=x.device)
        first = torch.zeros(1, dtype=torch.long, device=x.device)
        return cls(x[None], None if y is None else y[None], mask, first, 1, n_classes)

    def by_session(self, value: Tensor) -> Tensor:
        """Each example's own of `value`, from `[subjects, sessions, ...]` to `[subjects, examples, ...]`."""
        return value[torch.arange(len(self.session), device=self.session.device)[:, None], self.session]

    def class_logits(self, label: Distribution, stated: bool = True) -> Tensor:
        """`[subjects, examples, classes]`, from the label site's distribution, so that an edited likelihood counts.

        They are each class's log density, unless the distribution states `class_logits` of its own.
        """
        if stated and (logits := getattr(label, "class_logits", None)) is not None:
            return logits
        classes = torch.arange(self.n_classes, device=self.mask.device)
        return label.log_prob(classes[:, None, None]).movedim(0, -1)

    def class_probs(self, label: Distribution) -> Tensor:
        return self.class_logits(label).softmax(-1)

    @property
    def n_examples(self) -> int:
        return self.mask.shape[-1]

    @property
    def n_features(self) -> int:
        return self.x.shape[-1]


@dataclass(frozen=True)
class Examples:
    """A labelled training set."""

    x: Any  # [examples, features]: a Tensor, or for chain models a Ragged
    y: Tensor  # [examples] class indices
    subject: Tensor  # [examples] subject indices; for a fit, every index below n_subjects occurs
    n_subjects: int
    n_classes: int
    session: Tensor = _UNSET  # [examples] among its subject's own; 0 if left out
    copies: Tensor = _UNSET  # [examples] equal for copies, which no hold-out parts
    names: tuple[str, ...] = ()  # of the subjects
    own_x: Any = None  # where x is cross-fitted: as it would be had the projection seen its subject's other examples

    def __post_init__(self) -> None:
        if self.session is None:
            object.__setattr__(self, "session", torch.zeros_like(self.subject))
        if self.copies is None:
            object.__setattr__(self, "copies", torch.arange(len(self.subject), device=self.subject.device))

    def rows_by_subject(self) -> list[Tensor]:
        counts = torch.bincount(self.subject, minlength=self.n_subjects)
        return list(torch.argsort(self.subject, stable=True).split(counts.tolist()))

    def take(self, rows: Tensor) -> "Examples":
        """These examples, with their subjects renumbered from 0 in the same order."""
        present, subject = self.subject[rows].unique(return_inverse=True)
        names = tuple(self.names[g] for g in present.tolist()) if self.names else ()
        columns = {name: getattr(self, name)[rows] for name in ("x", "y", "session", "copies")}
        own_x = None if self.own_x is None else self.own_x[rows]
        return replace(self, subject=subject, n_subjects=len(present), names=names, own_x=own_x, **columns)

    def groups(self) -> Groups:
        return Groups(*(column.cpu().numpy() for column in (self.subject, self.session, self.copies)))

    def pooled(self) -> "Examples":
        everyone = torch.zeros_like(self.subject)
        return replace(self, subject=everyone, n_subjects=1, session=everyone, names=())

    def batch(self) -> Batch:
        """Everything at once: a row for each subject who has examples, padded to the largest."""
        subjects, present = self.subject.unique(), [rows for rows in self.rows_by_subject() if len(rows)]
        rows = torch.nn.utils.rnn.pad_sequence(present, batch_first=True, padding_value=-1)
        mask, rows = rows >= 0, torch.where(rows >= 0, rows, rows[:, :1])
        names = tuple(self.names[g] if self.names else None for g in subjects.tolist())
        x, y, session = self.x[rows], None if self.y is None else self.y[rows], self.session[rows]
        return Batch(x, y, mask, subjects, self.n_subjects, self.n_classes, names, session, int(session.max()) + 1)


Model = Callable[[Batch], Any]


@dataclass(frozen=True)
class WithClasses:
    """A model whose every batch says what the classes are, so that no inference scheme has to pass that on."""

    model: Model
    class_names: tuple[str, ...]
    n_scores: int

    @classmethod
    def of(cls, model: Model, classes: Sequence[Any], n_scores: int) -> "WithClasses":
        return cls(model, tuple(map(str, classes)), n_scores)

    def __call__(self, batch: Batch) -> Any:
        return self.model(replace(batch, class_names=self.class_names[: batch.n_classes], n_scores=self.n_scores))


def n_scores(model: Model) -> int:
    """The `batch.n_scores` that this model is given."""
    return model.n_scores if isinstance(model, WithClasses) else 0
