"""Decide whether a new model file may take an old one's place."""

from pathlib import Path

import torch

from gesturezoo.errors import DataError, UsageError
from gesturezoo.fitted import Fitted
from gesturezoo.inference.base import UNLABELLED
from gesturezoo.modelfile import container, file, migrations
from gesturezoo.names import key


def require_nothing_lost(path: str | Path, fitted: Fitted | None, kept: frozenset[str] = frozenset()) -> None:
    """Refuse a file that cannot be read, or that was personalized with sequences that `fitted` and `kept` lack.

    Call it under `locked`, just before the file is replaced.
    """
    path = Path(path).expanduser()
    if not path.is_file() or not path.stat().st_size:
        return
    try:
        old = migrations.upgraded(container.read(path, file.FORMAT, migrations.VERSION, torch.device("cpu")))
    except DataError as error:
        raise DataError(f"{error}. It may hold someone's labels, so it is not replaced; move it away") from error
    people = {key(person.name): person for person in (fitted.people if fitted else ())}
    kept = kept.union(*(person.trained for person in people.values()), fitted.unowned if fitted else ())
    lost = []
    for person in old.header["people"]:
        if fitted is None or key(person["name"]) not in fitted.forgotten:
            given = people[name].given if (name := key(person["name"])) in people else {}
            for identifier, y, _ in person["given"]:
                held = identifier in given and (y == UNLABELLED or given[identifier].y != UNLABELLED)
                lost += [y] * (not held and identifier not in kept)
    if lost:
        labels = sum(y != UNLABELLED for y in lost)
        what = f"{labels} personal labels" if labels else f"{len(lost)} personal recordings"
        raise UsageError(
            f"{path} holds {what} that the new model would lack. Personalize that file instead, write elsewhere "
            "(on the command line, hydra.run.dir), or delete it first"
        )
