"""From checked sequences, labels, subjects and sessions to the tensors that inference sees."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gesturezoo.classifier.people import Person
from gesturezoo.data.errors import DataError
from gesturezoo.data.features import Features, State
from gesturezoo.data.identity import copies
from gesturezoo.models.batch import Examples, Inputs, Ragged, vectors
from gesturezoo.validation import names
from gesturezoo.validation.inputs import Sequences, Tensors
from gesturezoo.validation.names import Name

BLOCK = 1024  # sequences that are transformed at once


def encode(features: Features, state: State, sequences: Sequences, device: torch.device) -> Inputs:
    """The features of one or more sequences."""
    blocks = [slice(start, start + BLOCK) for start in range(0, len(sequences), BLOCK)]
    transform = torch.inference_mode()(features.transform)  # the copies below are ordinary tensors again
    parts = (transform(state, Tensors(sequences.arrays, device)[rows]) for rows in blocks)
    first = next(parts)
    if not isinstance(first, Tensor):
        x: Inputs = Ragged.of([frames for part in (first, *parts) for frames in part])
    else:
        x = torch.empty(len(sequences), first.shape[1], dtype=first.dtype, device=first.device)
        x[blocks[0]] = first
        for rows, part in zip(blocks[1:], parts, strict=True):
            x[rows] = torch.as_tensor(part)
    if not (finite := vectors(x).sum(-1).isfinite()).all():
        raise DataError(f"sequence {int(finite.int().argmin())} has values too far from the training data to use")
    return x


def lay_out(
    x: Inputs, y: Tensor, n_classes: int, people: Sequence[Name], owners: Sequence[Name], sessions: Sequence[str]
) -> tuple[Examples, list[tuple[str, ...]]]:
    """Examples of these `people`, and the names of each one's sessions, which count in order of appearance."""
    subject = names.codes(owners, people, "subject")
    own: list[dict[str, int]] = [{} for _ in people]
    session = [own[g].setdefault(name, len(own[g])) for g, name in zip(subject.tolist(), sessions, strict=True)]
    examples = Examples(
        x,
        y.to(x.device),
        subject.to(x.device),
        len(people),
        n_classes,
        session=torch.tensor(session, device=x.device),
        names=tuple(names.keys(people, "subject")),
    )
    return examples, [tuple(each) for each in own]


class Training(NamedTuple):
    classes: list[Name]
    people: list[Person]
    feature_state: State
    examples: Examples


def prepare(
    features: Features, sequences: Sequences, y: Any, subjects: Any, sessions: Any, device: torch.device
) -> Training:
    """Check a training set, fit the features to it and encode it."""
    if not len(sequences):
        raise DataError("there are no sequences to fit")
    if y is None:
        raise DataError("fit requires y to be passed, but the target y is None")
    labels, owners = names.column(y, len(sequences), "label"), names.column(subjects, len(sequences), "subject")
    classes, people = names.distinct(labels, "label"), names.distinct(owners, "subject")
    if len(classes) < 2:
        raise DataError(f"every sequence has the label {classes[0]!r}; fitting needs two classes or more")
    spelled: dict[str, Name] = {}
    for name in people:
        if (other := spelled.setdefault(names.loose(name), name)) != name:
            raise DataError(f"the subject {name!r} is also spelled {other!r}; use one spelling, or distinct names")
    codes, sessions = names.codes(labels, classes, "label"), names.sessions(sessions, len(sequences))
    state = features.fit(Tensors(sequences.arrays, device))
    examples, own = lay_out(encode(features, state, sequences, device), codes, len(classes), people, owners, sessions)
    persons = [Person(name, each) for name, each in zip(people, own, strict=True)]
    for identifier, subject, code in zip(sequences.ids(), examples.subject.tolist(), codes.tolist(), strict=True):
        persons[subject].trained[identifier] = code
    examples = replace(examples, copies=torch.from_numpy(copies(sequences.arrays)).to(device))
    return Training(classes, persons, state, examples)
