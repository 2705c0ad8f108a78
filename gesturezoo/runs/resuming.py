"""Keep a long fit's progress in a folder, so that the same fit goes on from there after a kill."""

import hashlib
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import torch

from gesturezoo.inference.base import NO_CHECKPOINTS, Checkpointer, State
from gesturezoo.modelfile import container
from gesturezoo.models.batch import Examples, Ragged
from gesturezoo.runs import options
from gesturezoo.runs.digest import value_digest
from gesturezoo.runs.provenance import PROGRESS, code_digest

log = logging.getLogger(__name__)

FORMAT, VERSION = "gesturezoo progress", 1


@dataclass
class FolderCheckpointer(Checkpointer):
    """Each fit has files of its own, named by a digest of its code, settings and data. So no other is ever resumed."""

    path: Path
    every: float  # seconds
    key: str
    device: torch.device
    since: float = field(default_factory=time.time)

    def _file(self, name: str) -> Path:
        return self.path / f"{self.key}-{quote(name, safe='')}.h5"

    def last(self, name: str) -> State | None:
        if not (path := self._file(name)).exists():
            return None
        log.info("Resuming from %s", path)
        return container.read(path, FORMAT, VERSION, self.device).arrays

    def offer(self, name: str, state: Callable[[], State], final: bool = False) -> None:
        if final or time.time() - self.since >= self.every:
            container.write(self._file(name), FORMAT, container.Contents(VERSION, {}, state()))
            self.since = time.time()


def _own(option: options.Option) -> object:
    """The user's function or object, with its settings applied."""
    return option.target if option.ready or option.target is None else option.bound()


def checkpointer_for(
    resume: str | Path | None,
    chosen: dict[str, options.Option],
    seed: int,
    examples: Examples,
    classes: tuple[str, ...],
) -> Checkpointer:
    """What saves this fit's progress: in `resume`, or else in the folder of the job that is running, if any."""
    place = PROGRESS.get() if resume is None else (Path(resume).expanduser(), options.default("save_every"))
    if place is None:
        return NO_CHECKPOINTS
    parts = [(option.name, option.settings) if option.is_packaged else _own(option) for option in chosen.values()]
    described = [seed, examples.names, classes, torch.get_num_threads(), code_digest(chosen.values()), parts]
    digest = hashlib.sha256(value_digest(described).encode())
    x = [examples.x.packed(), examples.x.lengths] if isinstance(examples.x, Ragged) else [examples.x]
    for tensor in (*x, examples.y, examples.subject, examples.session):
        digest.update(tensor.cpu().contiguous().numpy().data)
    return FolderCheckpointer(place[0], place[1], digest.hexdigest()[:20], examples.y.device)
