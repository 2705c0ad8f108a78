"""Personalization: which sequences to ask a person to label, and what to learn from those that they give."""

import logging
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
import torch

from gesturezoo.classifier import decision, support
from gesturezoo.classifier.encoding import Encoded
from gesturezoo.classifier.fitted import Fitted
from gesturezoo.classifier.label_noise import with_doubts
from gesturezoo.classifier.people import Person, original
from gesturezoo.classifier.support import RawSupport, as_given
from gesturezoo.data.readers.text import is_letter
from gesturezoo.data.recordings import listed
from gesturezoo.data.settings import Whole, require
from gesturezoo.errors import DataError
from gesturezoo.inference.base import Who
from gesturezoo.inference.calibration.familiarity import UNFAMILIAR
from gesturezoo.models.batch import UNLABELLED
from gesturezoo.validation import names
from gesturezoo.validation.inputs import Sequences
from gesturezoo.validation.names import Name

log = logging.getLogger(__name__)

MOST_COMPARED = 256  # strange sequences of a pool that are searched for repetitions


def suggest(fitted: Fitted, pool: Sequences, n: int, who: Who, strategy: str, seed: int, session: str) -> np.ndarray:
    """Positions in the pool, none of which the model has been given with a label."""
    require("strategy", strategy, Literal["active", "random"])
    require("n", n, Whole)
    if not (n and len(pool)):
        return np.arange(0)
    seen = {original(name) for person in fitted.people for name in person.labels()}
    seen |= fitted.training_labels(who.name, anyones=not pool.plain).keys()
    encoded = None
    if strategy == "active":
        encoded = fitted.cache.pool(support.placed_pool(fitted, pool, who.name, session, seed), fitted.encode)

    def picked(rows: np.ndarray) -> np.ndarray:
        with fitted.running(seed, "predict"), torch.no_grad():
            if encoded is None or not len(rows):
                return rows[torch.randperm(len(rows))[:n].numpy()]
            junk = _is_junk(fitted, encoded[torch.from_numpy(rows)], who)
            picks = _best(fitted, encoded, rows[~junk], int(n), who)
            return np.concatenate([picks, _best(fitted, encoded, rows[junk], int(n) - len(picks), who)])

    def unseen(rows: np.ndarray) -> np.ndarray:
        return rows[np.array([original(name) not in seen for name in pool.ids(rows)], dtype=bool)]

    picks = picked(np.arange(len(pool)))  # hashing a whole pool is slow, and a labelled sequence is seldom picked
    return picks if len(unseen(picks)) == len(picks) else picked(unseen(np.arange(len(pool))))


def _best(fitted: Fitted, pool: Encoded, rows: np.ndarray, n: int, who: Who) -> np.ndarray:
    """At most `n` of these rows, by the posterior's acquisition function."""
    candidates, n = pool[torch.from_numpy(rows)], min(n, len(rows))

    predict = partial(decision.probabilities, fitted, candidates, who)

    return rows[fitted.posterior.suggest(candidates.x, n, who, predict)] if n else rows[:0]


def _is_junk(fitted: Fitted, pool: Encoded, who: Who) -> np.ndarray:
    """Whether each is unfamiliar, and is no sound signal that the pool repeats."""
    if not decision.has_outliers(fitted):
        return np.zeros(len(pool), dtype=bool)
    junk = decision.best_familiarity(fitted, pool, who) < UNFAMILIAR
    if fitted.templates is not None:
        sound = (junk & (decision.quality_excess(fitted, pool, who) < 1)).nonzero()[:MOST_COMPARED, 0]
        measures = pool[sound].measures
        junk[sound] = ~fitted.templates.repeated(measures["trajectory"], measures["distance"])
    return junk.cpu().numpy()


def personalize(
    fitted: Fitted, given: Sequences, y: Any, subject: Name, sessions: Any, seed: int, added: Name | None = None
) -> Fitted:
    """`added` is a class that the model does not have yet."""
    [subject] = names.column([subject], 1, "subject")
    if names.key(subject) is None:
        raise DataError("personalize needs the subject's name")
    classes = fitted.classes if added is None else [*fitted.classes, added]
    labels = names.codes(names.column(y, len(given), "label"), classes, "label").tolist()
    trained = fitted.training_labels(subject, anyones=not given.plain)
    given = given.take(range(len(given)))  # which keeps their identifiers, so that they are hashed once
    sessions, ids = names.sessions(sessions, len(given)), given.ids()
    for row, name in enumerate(map(original, ids)):
        if labels[row] != UNLABELLED and trained.get(name) not in (None, labels[row]):
            raise DataError(f"sequence {row} was in the training set with another label; to correct that, fit again")
    rows = [row for row, name in enumerate(ids) if original(name) not in trained]
    if len(rows) < len(given):
        log.warning("Leaving out %d sequences that the model was trained on", len(given) - len(rows))
    if added is not None and not rows:
        raise DataError(f"the class {added!r} needs at least one sequence that the model was not trained on")
    fitted = replace(fitted, expected=fitted.expected.with_examples(str(names.key(subject)), given))
    new = RawSupport(
        fitted.sensing.normalised(given.take(rows)), [labels[row] for row in rows], [sessions[row] for row in rows]
    )
    fitted = _learned(fitted, new, subject, seed, added)
    person = fitted.people[fitted.index(subject) or 0]
    if named := [f"sequence {row} ({classes[person.given[ids[row]].y]})" for row in rows if ids[row] in person.doubted]:
        log.warning("These labels of %s look wrong, and are set aside until others agree: %s", subject, listed(named))
    return fitted


def _learned(fitted: Fitted, new: RawSupport, subject: Name, seed: int, added: Name | None) -> Fitted:
    index = len(fitted.people) if (found := fitted.index(subject)) is None else found
    person = Person(subject) if found is None else fitted.people[index]
    if fitted.invariant is None:
        person = person.plus(new.sequences.ids(), as_given(fitted, new))
    else:
        usable = new if fitted.posterior.generative else new.labelled()
        invariants = usable._replace(sequences=fitted.sensing.invariants(usable.sequences))
        fitted = replace(fitted, invariant=_learned(fitted.invariant, invariants, subject, seed, added))
        person = support.with_placements(fitted, person, new, seed)
    if added is None:
        person = with_doubts(fitted, person, Who(index, None, names.key(subject)))
    return fitted.personalized(person, index, seed, added)


def new_class(fitted: Fitted, label: Any) -> Name:
    """The label, in the type of the others where it can be, unless it is one of them."""
    if (text := names.key(label)) is None:
        raise DataError("add_class needs the new class's name")
    for known in fitted.classes:
        if names.key(known) == text or (not is_letter(text) and names.loose(known) == names.loose(text)):
            raise DataError(f"the model already has the class {known!r}; personalize adds examples of it")
    [label] = names.column([label], 1, "label")
    return text if isinstance(fitted.classes[0], str) else label
