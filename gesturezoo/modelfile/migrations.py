"""Bring the contents of an earlier model file up to the current version. `docs/model-files.md` lists the versions."""

import hashlib
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from gesturezoo.errors import DataError
from gesturezoo.inference.base import nest, part
from gesturezoo.modelfile import container
from gesturezoo.modelfile.container import MODEL, SPOTTER, Contents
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


def _channel_scales(old: Contents) -> None:
    """Its packaged features know each channel's level and spread. With a usual size of 0, no units are refused."""
    arrays, prefix = old.arrays, "features/channel_" if "features/channel_gain" in old.arrays else "features/"
    if old.header["options"]["features"]["own"] is None and f"{prefix}centre" in arrays:
        level, gain = (torch.atleast_2d(arrays[prefix + name]).mean(0) for name in ("centre", "gain"))
        arrays |= {"units/level": level, "units/movement": torch.where(gain > 0, 2 / gain, 0)}
        arrays |= {f"units/{name}": 0 * level for name in ("size", "largest", "liveliest", "roughest")}
        arrays |= {"units/smallest": level.new_zeros(()), "units/grounded": torch.tensor(False)}


def _stride(old: Contents) -> None:
    """Its `frames` features do not average frames down."""
    if "features/mean" in old.arrays and "features/gain" in old.arrays:
        old.arrays.setdefault("features/stride", torch.tensor(1))


def _fingerprint(old: Contents) -> None:
    """Its fingerprint lacks the sites that held-out data choose, such as the sharpness of `hridge`."""
    old.header["shapes"]["version"] = 1


def _diagonal(old: Contents) -> None:
    """Its Gaussian guides have no full covariance, and do not tie a subject's means to the shared ones."""
    if {"centred", "log_rate"} <= (settings := old.header["options"]["guide"]["settings"]).keys():
        settings |= {"dense": 0, "tied_rate": 0.0}


def _guide_seeds(old: Contents) -> None:
    """Its blocks of Pyro guides lack the seed that built them, which matters only to a flow's order of inputs."""
    for name in list(old.arrays):
        if block := re.match(r"(posterior/(shared|(trained|adapted)/\d+))/.+\.(shrink|held)$", name):
            old.arrays.setdefault(f"{block[1]}/seed", torch.tensor(0))
        if re.search(r"/param\.Auto(IAFNormal|NormalizingFlow)", name):
            raise DataError("this file lacks the random order of its guide's inputs; fit it again")


def _renamed(keys: dict[str, Any], pattern: str, new: str) -> None:
    """Substitute in every key that matches, keeping their order."""
    items = [(re.sub(pattern, new, key), value) for key, value in keys.items()]
    keys.clear()
    keys.update(items)


def _svi_words(old: Contents) -> None:
    """Version 2 has other names for some settings of SVI and its guides, and for two of a block's tensors."""
    inference, guide = (old.header["options"][group]["settings"] for group in ("inference", "guide"))
    _renamed(inference, r"^(adam|rmsprop)_memory$", r"\1_beta2")
    _renamed(guide, r"^tilt_rate$", "log_scale_rate")
    blocks = r"^(posterior/(?:shared|trained/[\d.]+|adapted/[\d.]+)/"
    _renamed(old.arrays, blocks + r")tilt$", r"\1log_scale")
    _renamed(old.arrays, blocks + r".+)\.shear$", r"\1.off_diagonal")


def _spotter_words(old: Contents) -> None:
    """Version 1 of a spotter's file calls the proposal network a scout, and the operating point a promise.

    Its minutes may count spliced frames, and it has no count of events, so the operating point states no evidence.
    """
    header = old.header
    header["proposers"], header["operating_point"] = header.pop("scouts"), header.pop("promise")
    del header["operating_point"]["minutes"]
    _renamed(header["settings"], r"^scout_share$", "proposal_weight")
    _renamed(old.arrays, r"^scout/", "proposer/")


def _history(old: Contents) -> None:
    """Version 2 has no history. One revision, named alike at every reading, stands for all its personal changes."""
    digest = hashlib.sha256(json.dumps(old.header["people"]).encode()).hexdigest()[:16]
    old.header["history"] = [f"personalize {digest}"] if any(person["given"] for person in old.header["people"]) else []


def _shapelets(old: Contents) -> None:
    """Version 2 has other names for the shapelets of `views`."""
    _renamed(old.arrays, r"^(features/.*)shapes/index$", r"\1shapelets/index")
    _renamed(old.arrays, r"^(features/.*)shapes/fragments$", r"\1shapelets/shapelets")


def _units(old: Contents) -> None:
    """Version 2 has other names for the bounds on units, and does not say how many subjects they were learned from."""
    old.header["expected"] |= {"n_subjects": old.header["n_trained"], "personal_sizes": {}}
    bounds = {"largest": "size", "liveliest": "movement", "roughest": "roughness"}
    for name, statistic in bounds.items():
        _renamed(old.arrays, f"^units/{name}$", f"units/high_{statistic}")
    _renamed(old.arrays, "^units/smallest$", "units/low_size")
    _renamed(old.arrays, "^units/grounded$", "units/has_offset")


def _training_events(old: Contents) -> None:
    """A spotter of version 1 has its training recordings' identifiers, without their subjects and events."""
    old.header["trained"] = {"": dict.fromkeys(old.header["trained"])}


# The steps from each version to the next. Each changes the header and the arrays in place.
Steps = dict[int, list[Callable[[Contents], None]]]
STEPS: Steps = {
    1: [_people, _expected, _channel_scales, _stride, _diagonal, _guide_seeds, _fingerprint],
    2: [_svi_words, _history, _shapelets, _units],
}
SPOTTER_STEPS: Steps = {
    1: [_spotter_words, _training_events],
}
VERSION, SPOTTER_VERSION = max(STEPS) + 1, max(SPOTTER_STEPS) + 1


def _upgraded(contents: Contents, steps: Steps) -> Contents:
    for version in range(contents.version, max(steps) + 1):
        for step in steps[version]:
            step(contents)
    return contents._replace(version=max(steps) + 1)


def read(path: str | Path, kind: str, device: torch.device) -> Contents:
    """A classifier's or a spotter's file of any released version, in today's form."""
    with container.parsing(path):
        if kind == MODEL:  # version 1 may have only HDF5's own checksums
            return _upgraded(container.read(path, MODEL, VERSION, device, signed_since=2), STEPS)
        _, header, arrays = _upgraded(container.read(path, SPOTTER, SPOTTER_VERSION, device), SPOTTER_STEPS)
        inner = _upgraded(Contents(**header["classifier"], arrays=part(arrays, "classifier")), STEPS)
        header["classifier"] = {"version": inner.version, "header": inner.header}
        own = {name: x for name, x in arrays.items() if not name.startswith("classifier/")}
        return Contents(SPOTTER_VERSION, header, own | nest("classifier", inner.arrays))
