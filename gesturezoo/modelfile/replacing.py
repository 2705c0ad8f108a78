"""Decide whether a new model file may take an old one's place."""

from pathlib import Path

import torch

from gesturezoo.classifier.fitted import Fitted
from gesturezoo.errors import DataError, UsageError
from gesturezoo.inference.base import UNLABELLED
from gesturezoo.modelfile import container, file, migrations
from gesturezoo.validation.names import key

SPOTTER = "gesturezoo spotter"


def _personal(path: Path) -> dict[str | None, list[tuple[str, int]]]:
    """For each subject in a file, the identifier and the number of labels of each sequence given since training."""
    if container.kind_of(path) == SPOTTER:
        given = container.read(path, SPOTTER, migrations.SPOTTER_VERSION, torch.device("cpu")).header["given"]
        return {name: [(identifier, len(events)) for identifier, events in own.items()] for name, own in given.items()}
    old = migrations.upgraded(container.read(path, file.FORMAT, migrations.VERSION, torch.device("cpu")))
    return {
        key(person["name"]): [(identifier, int(y != UNLABELLED)) for identifier, y, _ in person["given"]]
        for person in old.header["people"]
    }


def require_nothing_lost(
    path: str | Path,
    fitted: Fitted | None,
    kept: frozenset[str] = frozenset(),
    forgotten: frozenset[str] = frozenset(),
) -> None:
    """Refuse a file that cannot be read, or that was personalized with sequences that `fitted` and `kept` lack.

    Those of `forgotten` subjects may go. Call it under `locked`, just before the file is replaced.
    """
    path = Path(path).expanduser()
    if not path.is_file() or not path.stat().st_size:
        return
    try:
        old = _personal(path)
    except DataError as error:
        raise DataError(f"{error}. It may hold someone's labels, so it is not replaced; move it away") from error
    people = {key(person.name): person for person in (fitted.people if fitted else ())}
    kept = kept.union(*(person.trained for person in people.values()), fitted.unowned if fitted else ())
    lost = []
    for name in old.keys() - forgotten.union(fitted.forgotten if fitted else ()):
        given = people[name].given if name in people else {}
        for identifier, labels in old[name]:
            held = identifier in given and (not labels or given[identifier].y != UNLABELLED)
            lost += [labels] * (not held and identifier not in kept)
    if lost:
        what = f"{sum(lost)} personal labels" if sum(lost) else f"{len(lost)} personal recordings"
        raise UsageError(
            f"{path} holds {what} that the new model would lack. Personalize that file instead, write elsewhere "
            "(on the command line, hydra.run.dir), or delete it first"
        )
