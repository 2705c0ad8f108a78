"""A job's files. They are written aside, and enter its folder together once all of them are whole."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gesturezoo.data.files import Guard, locked, put_in_place, replacing, require_writable, temporary, temporary_folder
from gesturezoo.errors import UsageError


def write_json(path: Path, content: dict[str, Any]) -> None:
    with replacing(path) as file:
        file.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


class Outputs:
    """The files of a job, in a temporary folder `aside`. `inputs` are the paths that the job reads, by their key."""

    def __init__(self, folder: Path, aside: Path, inputs: dict[str, Path]) -> None:
        self.folder, self.aside, self.inputs = folder, aside, inputs
        self.guards: dict[str, Guard | None] = {}

    def path(self, name: str, guard: Guard | None = None) -> Path:
        """Where to write `name`. The `guard` is asked now, so that no time is wasted, and again when publishing."""
        self.guards[name] = guard
        target = self.folder / name
        for key, given in self.inputs.items():
            if (target.exists() and target.samefile(given)) or target.resolve().is_relative_to(given.resolve()):
                raise UsageError(f"{target} would be written over or into the input {key}; set hydra.run.dir elsewhere")
        self._require_replaceable(name)
        return self.aside / name

    def written(self) -> list[str]:
        """Guarded files first, and otherwise in the order in which they were named."""
        return sorted((name for name in self.guards if (self.aside / name).exists()), key=lambda x: not self.guards[x])

    def _require_replaceable(self, name: str) -> None:
        require_writable(self.folder / name)
        if guard := self.guards[name]:
            guard(self.folder / name)

    def publish(self) -> None:
        """Old files go before any new one comes, so not even a kill here leaves a mix. The first is never absent."""
        names = self.written()
        with locked(self.folder):
            for name in names:
                self._require_replaceable(name)
            for name in reversed(names[1:]):
                (self.folder / name).resolve().unlink(missing_ok=True)
            for name in names:
                (self.folder / name).parent.mkdir(exist_ok=True)
                put_in_place(self.aside / name, (self.folder / name).resolve())


@contextmanager
def publishing(folder: Path, inputs: dict[str, Path]) -> Iterator[Outputs]:
    """A block that ends without error publishes what it wrote."""
    with temporary(temporary_folder(folder)) as aside:
        aside.mkdir()
        outputs = Outputs(folder, aside, inputs)
        yield outputs
        outputs.publish()
