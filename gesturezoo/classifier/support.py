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
from gesturezoo.inference.placement.posterior import MOST_SEQUENCES, evenly
from gesturezoo.models.batch import UNLABELLED
from gesturezoo.validation.inputs import Sequences, Tensors
from gesturezoo.validation.names import key

CHECK_EVERY = 12  # sequences of a long session, since fewer could hardly outweigh the others
SURE = 0.99  # the probability from which a placement may count as settled
LEAST_MOVE = 0.3  # in an entry of a placement's matrix: a turn of 20° to 30°, by its axis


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
    """Some of what they have given, as it was recorded. A doubted label counts as none."""
    doubted, arrays, y = set(person.doubted), [], []
    for name in names:
        one = person.given[name]
        assert one.frames is not None
        arrays.append(one.frames.cpu().numpy())
        y.append(UNLABELLED if name in doubted else one.y)
    return RawSupport(Sequences(arrays, None, None, names), y, [person.given[name].session for name in names])


def _is_settled(fitted: Fitted, person: Person, names: list[str], new: set[str], seed: int) -> bool:
    """Whether the session of these sequences is long, and sure of a placement that the `new` ones hardly move.

    It is long once it has more sequences than a placement is inferred from.
    """
    before = person.placements.get(person.given[names[0]].session)
    earlier = [person.given[name].y for name in names if name not in new]
    if any(person.given[name].y != UNLABELLED for name in new):  # a label says more than any number of guesses
        earlier = [y for y in earlier if y != UNLABELLED]
    if before is None or len(earlier) <= MOST_SEQUENCES or any(belief.probs[0] < SURE for belief in before):
        return False
    if len(names) // CHECK_EVERY == len(set(names) - new) // CHECK_EVERY:
        return True
    sample = _raw(person, [names[row] for row in evenly(len(names))])
    after = fitted.sensing.infer(sample.sequences, _classes(fitted, sample, key(person.name), seed), before)
    return all((old.matrix - now.matrix).abs().max() < LEAST_MOVE for old, now in zip(before, after, strict=True))


def with_placements(fitted: Fitted, person: Person, new: RawSupport, seed: int) -> Person:
    """The person with these sequences too. The placements that they bear on are inferred, and encoded, anew.

    A settled session keeps its placement and its earlier features, so that only its new sequences are encoded.
    """
    frames = Tensors(new.sequences.arrays, fitted.device)
    unplaced = [Given(x, y, session, {}, x) for x, y, session in zip(frames, new.y, new.sessions, strict=True)]
    person = person.plus(new.sequences.ids(), unplaced)
    if not new.y:
        return person
    fresh = set(new.sequences.ids())
    sessions = _open_sessions(person, fresh)
    settled = {session for session, names in sessions.items() if _is_settled(fitted, person, names, fresh, seed)}
    in_open = {name: one for name, one in person.given.items() if one.session in sessions}

    placements = dict(person.placements)
    if unsettled := [name for name, one in in_open.items() if one.session not in settled]:
        given = _raw(person, unsettled)
        classes = _classes(fitted, given, key(person.name), seed)
        placements = _placements(fitted, person, given, classes)
        in_open |= _encoded(fitted, person, given, classes, placements)
    if added := [name for name, one in in_open.items() if one.session in settled and name in fresh]:
        given = _raw(person, added)
        in_open |= _encoded(fitted, person, given, _classes(fitted, given, key(person.name), seed), placements)
        for session in given.sessions:
            placements[session] = placements.pop(session)  # the latest come last
    # `plus` makes these their latest takes, and would lift the doubt on any of them.
    return replace(person.plus([*in_open], [*in_open.values()]), placements=placements, doubted=person.doubted)


def _encoded(
    fitted: Fitted, person: Person, given: RawSupport, classes: Tensor, placements: dict[str, Beliefs]
) -> dict[str, Given]:
    """These of their sequences, by identifier, with the features that they have in their sessions' placements."""
    names = given.sequences.ids()
    placed, _ = fitted.sensing.place_each(given.sequences, [placements[own] for own in given.sessions], classes)
    encoded = as_given(fitted, RawSupport(placed, [person.given[name].y for name in names], given.sessions))
    return {name: one._replace(frames=person.given[name].frames) for name, one in zip(names, encoded, strict=True)}


def placed_pool(fitted: Fitted, pool: Sequences, subject: str | None, session: str, seed: int) -> Sequences:
    """A pool in the usual placement. That of a session that has given nothing is inferred from the pool itself."""
    normal, index = fitted.sensing.normalised(pool), fitted.index(subject)
    if fitted.invariant is None:
        return normal
    classes = _classes(fitted, RawSupport(normal, [UNLABELLED] * len(pool), [session] * len(pool)), subject, seed)
    known = {} if index is None else fitted.people[index].placements
    beliefs = known.get(session) or fitted.sensing.infer(normal, classes, next(reversed(known.values()), None))
    return fitted.sensing.place_each(normal, [beliefs] * len(pool), classes)[0]
