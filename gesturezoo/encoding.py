"""From checked sequences, labels and subjects to the tensors that inference sees."""

import warnings
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gesturezoo import inputs
from gesturezoo.data.errors import DataError
from gesturezoo.data.features import Features, State
from gesturezoo.data.recordings import UNNAMED
from gesturezoo.inputs import Name, Sequences, Tensors
from gesturezoo.models.batch import Examples, Inputs, Ragged, vectors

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


class Training(NamedTuple):
    classes: list[Name]
    subjects: list[Name]
    feature_state: State
    examples: Examples


def prepare(features: Features, sequences: Sequences, y: Any, subjects: Any, device: torch.device) -> Training:
    """Check a training set, fit the features to it and encode it."""
    if not len(sequences):
        raise DataError("there are no sequences to fit")
    labels = inputs.column(y, len(sequences), "label")
    classes = inputs.distinct(labels, "label")
    if len(classes) < 2:
        raise DataError(f"every sequence has the label {classes[0]!r}; fitting needs two classes or more")
    if subjects is None:
        warnings.warn(f"no subjects were given, so all sequences count as one subject, {UNNAMED!r}", stacklevel=3)
    owners = inputs.column(UNNAMED if subjects is None else subjects, len(sequences), "subject")
    people = inputs.distinct(owners, "subject")
    state = features.fit(Tensors(sequences.arrays, device))
    examples = Examples(
        encode(features, state, sequences, device),
        inputs.codes(labels, classes, "label").to(device),
        inputs.codes(owners, people, "subject").to(device),
        len(people),
        len(classes),
    )
    return Training(classes, people, state, examples)
