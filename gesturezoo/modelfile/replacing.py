"""Saving a classifier or a spotter, which must never undo the personal changes of the file that it replaces.

Each `personalize`, `add_class` and `forget` adds a revision to a model's history, as a commit does in version control.
A file with such changes may be replaced by a descendant, which has its last revision, or by a model that has the same
changes by another route. A revision is a random name, so that the history says nothing about anyone who was forgotten.
"""

import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import torch

from gesturezoo.classifier.people import original
from gesturezoo.data.recordings import Recordings
from gesturezoo.errors import DataError, UsageError
from gesturezoo.modelfile import container, migrations
from gesturezoo.modelfile.container import MODEL, SPOTTER, Contents
from gesturezoo.models.batch import UNLABELLED
from gesturezoo.validation.names import key

FORGET = "forget"
ANY = ...  # the label of a training sequence, where that is not known


def revision(change: str) -> str:
    return f"{change} {secrets.token_hex(8)}"


@dataclass(frozen=True)
class Holdings:
    """Whose sequences a model has learned, and with which labels. A spotter's label is a recording's list of events."""

    subjects: set[str]
    classes: set[str]
    trained: dict[str, Any]  # the label of each training sequence, by identifier
    given: dict[tuple[str, str], tuple[Any, str]] = field(default_factory=dict)  # label and session, by subject and id
    history: list[str] = field(default_factory=list)
    kind: str | None = None

    @classmethod
    def of(cls, kind: str, header: dict[str, Any]) -> "Holdings":
        """From the header of a file of today's version."""
        if kind == SPOTTER:
            inner = cls.of(MODEL, header["classifier"]["header"])
            trained = {name: events for own in header["trained"].values() for name, events in own.items()}
            given = {(who, name): (events, "") for who, own in header["given"].items() for name, events in own.items()}
            trained = {name: ANY if events is None else events for name, events in trained.items()}
            return cls(inner.subjects, {*map(str, header["classes"])}, trained, given, inner.history, kind)
        classes = {code: str(key(label)) for code, label in enumerate(header["classes"])}
        people = {str(key(person["name"])): person for person in header["people"]}
        trained = dict.fromkeys(map(original, header["unowned"]), ANY)
        given = {}
        for who, person in people.items():
            trained |= {original(name): classes[y] for name, y in person["trained"].items()}
            for name, y, session in person["given"]:
                given[who, name] = None if y == UNLABELLED else classes[y], session
        return cls({*people}, {*classes.values()}, trained, given, header["history"], kind)

    @classmethod
    def planned(cls, training: Recordings) -> "Holdings":
        """Those of a fit that has not begun, so that one which could not be saved is refused early."""
        classes = {*training.labels, *(str(label) for own in training.events or () for *_, label in own)}
        return cls({*training.subjects}, classes, dict.fromkeys(map(original, training.ids()), ANY))

    def has(self, subject: str, identifier: str, label: Any, session: str) -> bool:
        if (subject, identifier) in self.given:
            own_label, own_session = self.given[subject, identifier]
            return label in (None, own_label) and session in ("", own_session)
        identifier = original(identifier)
        return identifier in self.trained and (label is None or self.trained[identifier] in (ANY, label))

    def undoes(self, old: "Holdings") -> str | None:
        """What would be undone if this model took the place of `old`."""
        if self.kind == old.kind and old.history and old.history[-1] in self.history:
            return None
        if lost := [label for place, (label, session) in old.given.items() if not self.has(*place, label, session)]:
            labels = sum(len(label) if isinstance(label, list) else label is not None for label in lost)
            what = f"{labels} personal labels" if labels else f"{len(lost)} personal recordings"
            return f"holds {what} that the new model lacks or contradicts"
        if any(name.startswith(FORGET) and name not in self.history for name in old.history):
            if self.subjects - old.subjects or self.given.keys() - old.given.keys():
                return "has forgotten someone, whom the new model may bring back"
            if old.classes - self.classes:
                return "has a class that the new model lacks"
        return None

    def require_may_replace(self, path: str | Path) -> None:
        """Refuse a file that cannot be read, or whose changes would be undone. Call it under the folder's lock."""
        path = Path(path).expanduser()
        if not path.is_file() or not path.stat().st_size:
            return
        try:
            kind = SPOTTER if container.kind_of(path) == SPOTTER else MODEL
            contents = migrations.read(path, kind, torch.device("cpu"))
            with container.parsing(path):
                old = Holdings.of(kind, contents.header)
        except DataError as error:
            raise DataError(f"{error}. It may hold someone's labels, so it is not replaced; move it away") from error
        if undone := self.undoes(old):
            raise UsageError(
                f"{path} {undone}. Go on from that file instead, write elsewhere (on the command line, "
                "hydra.run.dir), or delete it first"
            )


class SaveMixin:
    """Gives `save` to an estimator that has `contents`."""

    FORMAT: ClassVar[str]

    def contents(self) -> Contents:
        """What a model file holds."""
        raise NotImplementedError

    def save(self, path: str | Path) -> None:
        """Write a model file. One that is there stays if it cannot be read, or has personal changes that this lacks."""
        contents = self.contents()
        container.write(path, self.FORMAT, contents, Holdings.of(self.FORMAT, contents.header).require_may_replace)

    def require_may_replace(self, path: str | Path) -> None:
        """Raise what `save` would for the file that is now at `path`."""
        Holdings.of(self.FORMAT, self.contents().header).require_may_replace(path)
