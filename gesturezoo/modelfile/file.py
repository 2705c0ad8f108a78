"""Model files: HDF5 holding one JSON header and plain arrays. `docs/model-files.md` has the layout."""

import json
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch

from gesturezoo import options
from gesturezoo.data import hdf5
from gesturezoo.data.errors import DataError
from gesturezoo.errors import MISTAKES, UsageError
from gesturezoo.fitted import Fitted, Labelled
from gesturezoo.inference.base import State
from gesturezoo.inference.runtime.fingerprint import fingerprint, require_unchanged
from gesturezoo.inference.states import nest, part
from gesturezoo.inference.subject_network import SubjectNetwork
from gesturezoo.isolation import isolated
from gesturezoo.options import Option

FORMAT, VERSION = "gesturezoo model", 1
# The fields of Fitted that JSON holds as they are.
PLAIN = ("classes", "subjects", "n_trained", "n_channels", "window", "probe", "fingerprint", "trained_ids")


def _storable(value: Any) -> bool:
    try:
        json.dumps(value)
    except TypeError:
        return False
    return True


def _describe(option: Option) -> dict[str, Any]:
    settings = {key: value for key, value in option.settings.items() if _storable(value)}
    whole = option.is_packaged and len(settings) == len(option.settings)
    return {"name": option.name, "settings": settings, "own": None if whole else option.label}


def write(path: str | Path, fitted: Fitted, settings: dict[str, Any]) -> None:
    arrays = nest("features", fitted.feature_state) | nest("posterior", fitted.posterior.state())
    if fitted.recogniser is not None:
        arrays |= nest(
            "recogniser", {item.name: getattr(fitted.recogniser, item.name) for item in fields(SubjectNetwork)}
        )
    for subject, own in fitted.labelled.items():
        arrays |= {f"labelled/{subject}/{row}": x for row, x in enumerate(own.x)}
    header = {name: getattr(fitted, name) for name in PLAIN} | {
        "channels": fitted.channels,
        "settings": settings,
        "options": {group: _describe(option) for group, option in fitted.options.items()},
        "labelled": [{"subject": subject, "y": own.y, "ids": own.ids} for subject, own in fitted.labelled.items()],
        "arrays": list(arrays),
    }
    with hdf5.created(path) as file:
        file.attrs.update(format=FORMAT, version=VERSION)
        file.create_dataset("header", data=np.frombuffer(json.dumps(header).encode(), np.uint8), fletcher32=True)
        for index, tensor in enumerate(arrays.values()):
            checksum = bool(tensor.dim() and tensor.numel())
            file.create_dataset(f"arrays/{index}", data=tensor.detach().cpu().numpy(), fletcher32=checksum)


def _header(path: str | Path, file: h5py.File) -> dict[str, Any]:
    if str(file.attrs.get("format")) != FORMAT:
        kind = "holds recordings, not a model; pass it as data.path" if "frames" in file else "is not a model file"
        raise DataError(f"{path} {kind}")
    if (version := file.attrs["version"]) != VERSION:
        raise DataError(f"{path} has format version {version}, and this gesturezoo reads up to {VERSION}; upgrade it")
    return dict(json.loads(file["header"][:].tobytes()))


def personal_ids(path: Path) -> list[str]:
    """The identifier of each example that a file was personalized with; none if it is not a readable model."""
    try:
        with hdf5.opened(path) as file:
            return [name for own in _header(path, file)["labelled"] for name in own["ids"]]
    except (ValueError, LookupError):
        return []


def _option(path: str | Path, group: str, saved: dict[str, Any], given: Any) -> Option:
    """The file only ever picks among the packaged options by name; anything else comes from the caller."""
    if saved["own"] is None:
        if given is not None:
            raise UsageError(f"{path} has its own {group}, {saved['name']}, so it cannot be given another")
        settings = {key: value for key, value in saved["settings"].items() if key not in options.RESERVED}
        return options.from_mapping(group, {"name": saved["name"], **settings})
    if given is None:
        raise UsageError(
            f"{path} was fitted with your own {group}, {saved['own']}, and a model file holds no code. Pass it again: "
            f"gesturezoo.load(path, {group}=...), or name its YAML file with {group}= and --config-dir"
        )
    option = options.choose(group, given, {})
    # A model may have been renamed, since its fingerprint is checked.
    if group != "model" and option.label.rpartition(".")[2] != saved["own"].rpartition(".")[2]:
        raise UsageError(f"{path} was fitted with the {group} {saved['own']}, not {option.label}")
    return replace(option, settings=option.settings | saved["settings"])


def read(path: str | Path, own: dict[str, Any], device: torch.device) -> tuple[Fitted, dict[str, Any]]:
    """The fitted state and the classifier's settings. `own` has the caller's objects, by group."""
    try:
        with hdf5.opened(path) as file:
            header = _header(path, file)
            arrays = {
                name: torch.from_numpy(np.asarray(file[f"arrays/{index}"][()])).to(device)
                for index, name in enumerate(header["arrays"])
            }
        chosen = {group: _option(path, group, header["options"][group], own[group]) for group in options.GROUPS}
        settings = {name: header["settings"][name] for name in ("seed", "averaging")}
        return _restore(header, arrays, chosen, device), settings
    except MISTAKES:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise DataError(f"{path} is damaged, or does not fit this model: {error!r}") from error


def _restore(header: dict[str, Any], arrays: State, chosen: dict[str, Option], device: torch.device) -> Fitted:
    options.check_device(chosen, device.type)
    parts = {group: option.build() for group, option in chosen.items()}
    with isolated(0, "load", device):
        require_unchanged(header["fingerprint"], fingerprint(parts["model"], **header["probe"]))
        posterior = parts["inference"].restore(parts["model"], parts["guide"], part(arrays, "posterior"))
    labelled = {
        own["subject"]: Labelled(
            [arrays[f"labelled/{own['subject']}/{row}"] for row in range(len(own["y"]))], own["y"], own["ids"]
        )
        for own in header["labelled"]
    }
    return Fitted(
        **{name: header[name] for name in PLAIN},
        options=chosen,
        device=device,
        channels=header["channels"] and tuple(header["channels"]),
        features=parts["features"],
        feature_state=part(arrays, "features"),
        posterior=posterior,
        recogniser=SubjectNetwork(**part(arrays, "recogniser")) if posterior.adapts else None,
        labelled=labelled,
    )
