"""From the sequences that a person gives to their support set, in the placement that those sequences show."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gesturezoo.classifier.fitted import Fitted
from gesturezoo.classifier.people import Given, Person, split_rows
from gesturezoo.classifier.placement import beliefs_of
from gesturezoo.classifier.prediction import Query
from gesturezoo.classifier.sensing import placement_groups
from gesturezoo.models.batch import UNLABELLED
from gesturezoo.validation.inputs import Sequences, Tensors
from gesturezoo.validation.names import key

SURE = 0.9  # the probability with which later sequences overrule the placement of a training session


class New(NamedTuple):
    """Some of one person's sequences, normalised."""

    sequences: Sequences
    y: list[int]
    sessions: list[str]

    def labelled(self) -> "New":
        rows = [row for row, y in enumerate(self.y) if y != UNLABELLED]
        return New(self.sequences.take(rows), [self.y[row] for row in rows], [self.sessions[row] for row in rows])


def as_given(fitted: Fitted, new: New) -> list[Given]:
    """Encoded, as they are in the usual placement."""
    if not new.y:
        return []
    encoded = fitted.encode(new.sequences)
    kept = {name: values for name, values in encoded.measures.items() if name != "distance"}
    return [
        Given(x, new.y[row], new.sessions[row], {name: values[row] for name, values in kept.items()})
        for row, x in enumerate(split_rows(encoded.x))
    ]


def _classes(fitted: Fitted, new: New, subject: str | None, seed: int) -> Tensor:
    """`[sequences, classes]`: each one's label, or else what the model of invariants makes of it."""
    assert fitted.invariant is not None
    y = torch.tensor(new.y, device=fitted.device)
    classes = torch.eye(len(fitted.invariant.classes), dtype=torch.float64, device=fitted.device)[y]
    if rows := (y == UNLABELLED).nonzero()[:, 0].tolist():
        invariants, sessions = fitted.sensing.invariants(new.sequences.take(rows)), [new.sessions[row] for row in rows]
        classes[rows] = Query.of(fitted.invariant, invariants, [subject] * len(rows), sessions, seed).classes()
    return classes


def with_placements(fitted: Fitted, person: Person, new: New, seed: int) -> Person:
    """The person with these sequences too. Placements are inferred anew, and so their earlier ones are encoded anew."""
    frames = Tensors(new.sequences.arrays, fitted.device)
    unplaced = [Given(x, y, session, {}, x) for x, y, session in zip(frames, new.y, new.sessions, strict=True)]
    person = person.plus(new.sequences.ids(), unplaced)
    if not new.y:
        return person
    ids, kept = [*person.given], person.frames()
    y, sessions = [one.y for one in person.given.values()], [one.session for one in person.given.values()]
    every = New(Sequences([x.cpu().numpy() for x in kept], None, None, ids), y, sessions)
    classes, placements = _classes(fitted, every, key(person.name), seed), dict(person.placements)
    group = placement_groups(np.zeros(len(ids)), np.array(sessions), classes.argmax(1).cpu().numpy())
    for index in reversed(dict.fromkeys(group[::-1])):  # the latest last
        rows = np.flatnonzero(group == index).tolist()
        beliefs = fitted.sensing.infer(every.sequences.take(rows), classes[rows])
        is_sure = all(belief.probs[0] > SURE for belief in beliefs)
        for name in dict.fromkeys(sessions[row] for row in rows):
            before = placements.pop(name, beliefs)
            placements[name] = before if person.trained and not is_sure else beliefs
    placed, _ = fitted.sensing.placed(every.sequences, [placements[name] for name in sessions], classes)
    given = [
        one._replace(frames=x) for one, x in zip(as_given(fitted, every._replace(sequences=placed)), kept, strict=True)
    ]
    return replace(person.plus(ids, given), placements=placements, doubted=person.doubted)


def placed_pool(fitted: Fitted, pool: Sequences, subject: str | None, session: str, seed: int) -> Sequences:
    """A pool in the usual placement. That of a session that has given nothing is inferred from the pool itself."""
    normal, index = fitted.sensing.normalised(pool), fitted.index(subject)
    if fitted.invariant is None:
        return normal
    classes = _classes(fitted, New(normal, [UNLABELLED] * len(pool), [session] * len(pool)), subject, seed)
    known = index is not None and session in fitted.people[index].placements
    beliefs = beliefs_of(fitted, subject, session) if known else fitted.sensing.infer(normal, classes)
    return fitted.sensing.placed(normal, [beliefs] * len(pool), classes)[0]
