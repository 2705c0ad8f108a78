"""Bring the contents of an earlier model file up to the current version. `docs/model-files.md` lists the versions."""

import hashlib
from collections.abc import Callable

from gesturezoo.modelfile.container import Contents
from gesturezoo.validation.expected import WINDOWS


def _people(old: Contents) -> None:
    """Version 1 has no sessions, and no identifiers for arrays or owners for those of training."""
    header, arrays = old.header, old.arrays
    header["people"] = [{"name": name, "sessions": [""], "trained": {}, "given": []} for name in header.pop("subjects")]
    for own in header.pop("labelled"):
        for row, (y, identifier) in enumerate(zip(own["y"], own["ids"], strict=True)):
            x = arrays[f"given/{own['subject']}/{row}"] = arrays.pop(f"labelled/{own['subject']}/{row}")
            identifier = identifier or f"{hashlib.sha256(x.cpu().numpy().tobytes()).hexdigest()[:16]}_{row}"
            header["people"][own["subject"]]["given"].append([identifier, y, ""])
    header["unowned"] = header.pop("trained_ids")
    if "recogniser/kept" in arrays:
        arrays["recogniser/kept_from"] = (arrays["recogniser/kept"] @ arrays["recogniser/outputs"]).argmax(-1)


def _expected(old: Contents) -> None:
    """Nor has it a rate or units, and it knows a length only for windows."""
    header = old.header
    header["shapes"] = header.pop("probe")
    header["settings"]["layout"] = None
    header["expected"] = {name: header.pop(name) for name in ("n_channels", "channels")}
    header["expected"] |= {"rate": None, "longest": header.pop("window"), "leeway": WINDOWS}


def _fingerprint(old: Contents) -> None:
    """Its fingerprint lacks the sites that held-out data choose, such as the sharpness of `hridge`."""
    old.header["shapes"]["version"] = 1


def _diagonal(old: Contents) -> None:
    """Its Gaussian guides have no full covariance, and do not tie a subject's means to the shared ones."""
    if {"centred", "log_rate"} <= (settings := old.header["options"]["guide"]["settings"]).keys():
        settings |= {"dense": 0, "tied_rate": 0.0}


# The steps from each version to the next. Each changes the header and the arrays in place.
STEPS: dict[int, list[Callable[[Contents], None]]] = {1: [_people, _expected, _diagonal, _fingerprint]}
VERSION = max(STEPS) + 1


def upgraded(contents: Contents) -> Contents:
    for version in range(contents.version, VERSION):
        for step in STEPS[version]:
            step(contents)
    return contents._replace(version=VERSION)
