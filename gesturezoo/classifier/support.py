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
from gesturezoo.inference.placement.posterior import MOST, Belief, evenly
from gesturezoo.models.batch import UNLABELLED
from gesturezoo.validation.inputs import Sequences, Tensors
from gesturezoo.validation.names import key

LEAST_MOVE = 0.3  # in an entry of a placement's matrix: a turn of about 20°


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


def _open_sessions(person: Person, new: set[str]) -> dict[str, list[str]]:
    """The identifiers in each session whose placement the `new` ones bear on: their own, and any of one class."""
    sessions: dict[str, list[str]] = {}
    for name, one in person.given.items():
        sessions.setdefault(one.session, []).append(name)

    def is_open(names: list[str]) -> bool:
        labels = {person.given[name].y for name in names}
        return not new.isdisjoint(names) or (len(labels) == 1 and UNLABELLED not in labels)

    return {session: names for session, names in sessions.items() if is_open(names)}


def _raw(person: Person, names: list[str]) -> RawSupport:
    """Some of what they have given. A doubted label counts as none."""
    given, doubted = [person.given[name] for name in names], set(person.doubted)
    arrays = [one.frames.cpu().numpy() for one in given if one.frames is not None]
    y = [UNLABELLED if name in doubted else one.y for name, one in zip(names, given, strict=True)]
    return RawSupport(Sequences(arrays, None, None, names), y, [one.session for one in given])


def _has_moved(before: Beliefs, after: Beliefs) -> bool:
    return any((old.matrix - new.matrix).abs().max() > LEAST_MOVE for old, new in zip(before, after, strict=True))


def with_placements(fitted: Fitted, person: Person, new: RawSupport, seed: int) -> Person:
    """The person with these sequences too. The placements that they bear on are inferred, and encoded, anew.

    A long session keeps its matrix, and its earlier sequences their features, unless its placement has clearly moved.
    Beside new labels, only earlier labels make it long.
    """
    frames, ids = Tensors(new.sequences.arrays, fitted.device), new.sequences.ids()
    person = person.plus(ids, [Given(x, y, own, {}, x) for x, y, own in zip(frames, new.y, new.sessions, strict=True)])
    if not ids:
        return person
    sessions, known = _open_sessions(person, {*ids}), dict[str, Tensor]()

    def with_classes(chosen: set[str]) -> tuple[RawSupport, Tensor]:
        names = [name for name in person.given if name in chosen]
        if others := [name for name in names if name not in known]:
            known.update(zip(others, _classes(fitted, _raw(person, others), key(person.name), seed), strict=True))
        return _raw(person, names), torch.stack([known[name] for name in names])

    sample = {names[row] for names in sessions.values() for row in evenly(len(names))}
    placements, stale = _placements(fitted, person, *with_classes(sample)), {*ids}
    earlier = (person.labels() if new.labelled().y else person.given).keys() - {*ids}
    for session, names in sessions.items():
        before, after = person.placements.get(session), placements[session]
        if before is None or len(earlier.intersection(names)) <= MOST or _has_moved(before, after):
            stale.update(names)
        else:
            placements[session] = tuple(Belief(old.matrix, one.probs) for old, one in zip(before, after, strict=True))
    return _encoded_anew(fitted, replace(person, placements=placements), *with_classes(stale))


def _encoded_anew(fitted: Fitted, person: Person, given: RawSupport, classes: Tensor) -> Person:
    """With these of their sequences encoded in their sessions' placements."""
    beliefs, names = [person.placements[session] for session in given.sessions], given.sequences.ids()
    placed, _ = fitted.sensing.place_each(given.sequences, beliefs, classes)
    encoded = as_given(fitted, RawSupport(placed, [person.given[name].y for name in names], given.sessions))
    again = [one._replace(frames=person.given[name].frames) for name, one in zip(names, encoded, strict=True)]
    return replace(person.plus(names, again), doubted=person.doubted)


def placed_pool(fitted: Fitted, pool: Sequences, subject: str | None, session: str, seed: int) -> Sequences:
    """A pool in the usual placement. That of a session that has given nothing is inferred from the pool itself."""
    normal, index = fitted.sensing.normalised(pool), fitted.index(subject)
    if fitted.invariant is None:
        return normal
    classes = _classes(fitted, RawSupport(normal, [UNLABELLED] * len(pool), [session] * len(pool)), subject, seed)
    known = {} if index is None else fitted.people[index].placements
    beliefs = known.get(session) or fitted.sensing.infer(normal, classes, next(reversed(known.values()), None))
    return fitted.sensing.place_each(normal, [beliefs] * len(pool), classes)[0]
