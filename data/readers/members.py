"""The files below a folder."""

import os
from pathlib import Path

from gesturezoo.data.errors import DataError
from gesturezoo.data.recordings import natural


def members(root: Path) -> list[Path]:
    """The files below a folder in natural order, less what systems and editors leave there."""

    def refuse(error: OSError) -> None:
        raise DataError(f"cannot read {error.filename}: {error.strerror}")

    def shown(name: str) -> bool:
        return not name.startswith((".", "~$", "__MACOSX")) and name.lower() not in ("thumbs.db", "desktop.ini")

    found = []
    for folder, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(folder)
        folders[:] = [
            name for name in filter(shown, folders) if not here.resolve().is_relative_to((here / name).resolve())
        ]
        found += [here / name for name in filter(shown, files)]
    return sorted(found, key=lambda path: [natural(part) for part in path.parts])
