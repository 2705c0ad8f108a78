"""From the sequences that a person gives to their support set, in the placement that those sequences show."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gesturezoo.classifier.fitted import Fitted
from gesturezoo.classifier.people import Given, Person, split_rows
from gesturezoo.classifier.prediction import Query
from gesturezoo.classifier.sensing import Beliefs, placement_groups
from gesturezoo.models.batch import UNLABELLED
from gesturezoo.validation.inputs import Sequences, Tensors
from gesturezoo.validation.names import key


class RawSupport(NamedTuple):
    """Some of one person's sequences, normalised."""

    sequences: Sequences
    y: list[int]
    sessions: list[str]

    def labelled(self) -> "RawSupport":
        rows = [row for row, y in enumerate(self.y) if y != UNLABELLED]
        return RawSupport(
            self.sequences.take(rows), [self.y[row] for row in rows], [self.sessions[row] for row in rows]
        )


def as_given(fitted: Fitted, new: RawSupport) -> list[Given]:
    """Encoded, as they are in the usual placement.

    Their distances change with the templates, so those go into the cache, and the person does not keep them.
    """
    if not new.y:
        return []
    encoded = fitted.cache.look_up(new.sequences) or fitted.encode(new.sequences)
    given = []
    for row, x in enumerate(split_rows(encoded.x)):
        measures = {name: values[row] for name, values in encoded.measures.items()}
        if (distance := measures.pop("distance", None)) is not None:
            fitted.cache.distances[measures["trajectory"]] = distance
        given.append(Given(x, new.y[row], new.sessions[row], measures))
    return given


def _classes(fitted: Fitted, new: RawSupport, subject: str | None, seed: int) -> Tensor:
    """`[sequences, classes]`: each one's label, or else what the model of invariants makes of it."""
    assert fitted.invariant is not None
    y = torch.tensor(new.y, device=fitted.device)
    classes = torch.eye(len(fitted.invariant.classes), dtype=torch.float64, device=fitted.device)[y]
    if rows := (y == UNLABELLED).nonzero()[:, 0].tolist():
        invariants, sessions = fitted.sensing.invariants(new.sequences.take(rows)), [new.sessions[row] for row in rows]
        classes[rows] = Query.of(fitted.invariant, invariants, [subject] * len(rows), sessions, seed).classes()
    return classes


def _placements(fitted: Fitted, person: Person, given: RawSupport, classes: Tensor) -> dict[str, Beliefs]:
    """The person's, with those of the `given` sessions inferred anew and last.

    A session is probably placed like the latest other one, or as in training. One class leaves a placement in doubt,
    so the first of several such sessions is probably placed as they all together are.
    """
    placements, sessions = dict(person.placements), np.array(given.sessions)

    def infer(among: np.ndarray, before: Beliefs | None) -> Beliefs:
        rows = np.flatnonzero(among).tolist()
        return fitted.sensing.infer(given.sequences.take(rows), classes[rows], before)

    group = placement_groups(np.zeros(len(sessions)), sessions, classes.argmax(1).cpu().numpy())
    for index in dict.fromkeys(group):
        own = dict.fromkeys(sessions[group == index].tolist())
        earlier = [placements.pop(name) for name in own if name in placements]
        before = next(reversed(earlier if earlier and person.trained else [*placements.values()]), None)
        before = infer(group == index, before) if len(own) > 1 else before
        for name in own:
            placements[name] = before = infer(sessions == name, before)
    return placements


def with_placements(fitted: Fitted, person: Person, new: RawSupport, seed: int) -> Person:
    """The person with these sequences too. The placements that they bear on are inferred, and encoded, anew."""
    frames = Tensors(new.sequences.arrays, fitted.device)
    unplaced = [Given(x, y, session, {}, x) for x, y, session in zip(frames, new.y, new.sessions, strict=True)]
    person = person.plus(new.sequences.ids(), unplaced)
    if not new.y:
        return person
    labels: dict[str, set[int]] = {}
    for one in person.given.values():
        labels.setdefault(one.session, set()).add(one.y)
    settled = {name for name, own in labels.items() if len(own) > 1 or UNLABELLED in own}  # need no others
    settled -= {person.given[name].session for name in new.sequences.ids()}
    kept = {
        name: x
        for name, x in zip(person.given, person.frames(), strict=True)
        if person.given[name].session not in settled
    }
    y, sessions = [person.given[name].y for name in kept], [person.given[name].session for name in kept]
    given = RawSupport(Sequences([x.cpu().numpy() for x in kept.values()], None, None, [*kept]), y, sessions)
    believed = [UNLABELLED if name in person.doubted else label for name, label in zip(kept, y, strict=True)]
    classes = _classes(fitted, given._replace(y=believed), key(person.name), seed)
    placements = _placements(fitted, person, given, classes)
    placed, _ = fitted.sensing.place_each(given.sequences, [placements[name] for name in sessions], classes)
    encoded = as_given(fitted, given._replace(sequences=placed))
    again = [one._replace(frames=x) for one, x in zip(encoded, kept.values(), strict=True)]
    return replace(person.plus([*kept], again), placements=placements, doubted=person.doubted)


def placed_pool(fitted: Fitted, pool: Sequences, subject: str | None, session: str, seed: int) -> Sequences:
    """A pool in the usual placement. That of a session that has given nothing is inferred from the pool itself."""
    normal, index = fitted.sensing.normalised(pool), fitted.index(subject)
    if fitted.invariant is None:
        return normal
    classes = _classes(fitted, RawSupport(normal, [UNLABELLED] * len(pool), [session] * len(pool)), subject, seed)
    known = {} if index is None else fitted.people[index].placements
    beliefs = known.get(session) or fitted.sensing.infer(normal, classes, next(reversed(known.values()), None))
    return fitted.sensing.place_each(normal, [beliefs] * len(pool), classes)[0]
