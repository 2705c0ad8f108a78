"""From checked sequences, labels, subjects and sessions to the tensors that inference sees."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from gesturezoo.classifier.people import Person, split_rows
from gesturezoo.data.errors import DataError
from gesturezoo.data.features import Features, State
from gesturezoo.models.batch import Examples, Inputs, Ragged, vectors
from gesturezoo.validation import names
from gesturezoo.validation.inputs import Sequences, Tensors
from gesturezoo.validation.names import Name

BLOCK = 1024  # sequences that are transformed at once


@dataclass(frozen=True)
class Encoded:
    """Some sequences as a fitted classifier reads them."""

    x: Inputs  # what the model is given
    measures: State  # a row for each: its `quality`, `trajectory` and `distance` to the templates, as far as are used

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Any) -> "Encoded":
        return Encoded(self.x[rows], {name: values[rows] for name, values in self.measures.items()})


def in_blocks(sequences: Sequences, device: torch.device) -> Iterator[list[Tensor]]:
    return (Tensors(sequences.arrays, device)[start : start + BLOCK] for start in range(0, len(sequences), BLOCK))


def encode(
    features: Features,
    state: State,
    sequences: Sequences,
    device: torch.device,
    rows: Sequence[int] | None = None,
    project: Callable[[Inputs], Inputs] = lambda x: x,
) -> Inputs:
    """The features of one or more sequences, or of these `rows` of them. Each block is projected before the next."""
    rows, frames = range(len(sequences)) if rows is None else rows, Tensors(sequences.arrays, device)

    def encoded(block: Sequence[int]) -> Inputs:
        with torch.inference_mode():  # the copies below are ordinary tensors again
            found = features.transform(state, [frames[row] for row in block])
        x = found if isinstance(found, Tensor) else Ragged.of(found)
        if not (finite := vectors(x).sum(-1).isfinite()).all():
            row = block[int(finite.int().argmin())]
            raise DataError(f"sequence {row} has values too far from the training data to use")
        return project(x)

    parts = (encoded(rows[start : start + BLOCK]) for start in range(0, len(rows), BLOCK))
    first = next(parts)
    if isinstance(first, Ragged):
        return Ragged.of([own for part in (first, *parts) for own in split_rows(part)])
    whole = torch.empty(len(rows), first.shape[1], dtype=first.dtype, device=first.device)
    for place, part in zip(whole.split(BLOCK), chain([first], parts), strict=True):
        place.copy_(torch.as_tensor(part))
    return whole


def lay_out(
    x: Inputs, y: Tensor, n_classes: int, people: Sequence[Person], owners: Sequence[Name], sessions: Sequence[str]
) -> tuple[Examples, list[Person]]:
    """Examples of these `people`, and the people with any new sessions, which count in order of appearance."""
    subject = names.codes(owners, [person.name for person in people], "subject")
    own = [{name: index for index, name in enumerate(person.sessions)} for person in people]
    session = [own[g].setdefault(name, len(own[g])) for g, name in zip(subject.tolist(), sessions, strict=True)]
    examples = Examples(
        x,
        y.to(x.device),
        subject.to(x.device),
        len(people),
        n_classes,
        session=torch.tensor(session, device=x.device),
        names=tuple(names.keys([person.name for person in people], "subject")),
    )
    return examples, [replace(person, sessions=tuple(each)) for person, each in zip(people, own, strict=True)]
