"""What a model function is given, and the names that inference looks for in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Distribution

SUBJECTS = "subjects"  # the plate of subjects, at dim -2
EXAMPLES = "examples"  # the plate of examples, at dim -1
LABEL = "label"  # the observed site
_UNSET: Any = None


@dataclass(frozen=True)
class Ragged:
    """An array of sequences of unequal length, indexed like a tensor, without padding or copying frames."""

    frames: Tensor  # [total frames, features]
    starts: Tensor  # each sequence's first row in `frames`; any shape
    lengths: Tensor  # the shape of `starts`

    @classmethod
    def of(cls, sequences: Sequence[Tensor]) -> "Ragged":
        lengths = torch.tensor([len(sequence) for sequence in sequences])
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
        return self.frames[torch.arange(int(lengths.sum())) + shift.repeat_interleave(lengths)]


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

    @classmethod
    def of_one(cls, x: Inputs, y: Tensor | None, n_classes: int) -> "Batch":
        """`[examples, features]` as the only subject of a batch."""
        mask = torch.ones(1, len(x), dtype=torch.bool, device=x.device)
        first = torch.zeros(1, dtype=torch.long, device=x.device)
        return cls(x[None], None if y is None else y[None], mask, first, 1, n_classes)

    def class_probs(self, label: Distribution) -> Tensor:
        """`[subjects, examples, classes]`, from the label site's distribution, so that an edited likelihood counts."""
        classes = torch.arange(self.n_classes, device=self.mask.device)
        return label.log_prob(classes[:, None, None]).movedim(0, -1).softmax(-1)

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
    subject: Tensor  # [examples] subject indices; every index below n_subjects occurs
    n_subjects: int
    n_classes: int
    session: Tensor = _UNSET  # [examples] among its subject's own; 0 if left out
    copies: Tensor = _UNSET  # [examples] equal for copies, which no hold-out parts
    names: tuple[str, ...] = ()  # of the subjects

    def __post_init__(self) -> None:
        if self.session is None:
            object.__setattr__(self, "session", torch.zeros_like(self.subject))
        if self.copies is None:
            object.__setattr__(self, "copies", torch.arange(len(self.y), device=self.y.device))

    def rows_by_subject(self) -> list[Tensor]:
        counts = torch.bincount(self.subject, minlength=self.n_subjects)
        return list(torch.argsort(self.subject, stable=True).split(counts.tolist()))

    def pooled(self) -> "Examples":
        return Examples(self.x, self.y, torch.zeros_like(self.subject), 1, self.n_classes, copies=self.copies)

    def batch(self) -> Batch:
        """Everything at once, padded to the largest subject."""
        rows = torch.nn.utils.rnn.pad_sequence(self.rows_by_subject(), batch_first=True, padding_value=-1)
        subjects = torch.arange(self.n_subjects, device=rows.device)
        return Batch(self.x[rows], self.y[rows], rows >= 0, subjects, self.n_subjects, self.n_classes)


Model = Callable[[Batch], Any]
