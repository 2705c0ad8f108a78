"""All that a fitted spotter knows, as the contents of a model file and back."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from gesturezoo.classifier import estimator
from gesturezoo.errors import MISTAKES, DataError
from gesturezoo.inference.base import State, nest, part
from gesturezoo.modelfile import container
from gesturezoo.modelfile.replacing import SPOTTER, SPOTTER_VERSION
from gesturezoo.spotting.grid import Grid
from gesturezoo.spotting.judge import Judge
from gesturezoo.spotting.operating import Promise
from gesturezoo.spotting.rule import Rule
from gesturezoo.spotting.settings import Settings


@dataclass(frozen=True)
class Fitted:
    settings: Settings
    seed: int
    judge: Judge  # of a new person
    rule: Rule
    promise: Promise
    trained: frozenset[str]  # the identifiers of the training recordings
    given: dict[str, dict[str, list]] = field(
        default_factory=dict
    )  # each subject's recordings since, with their events
    scouts: dict[str, State] = field(default_factory=dict)  # of the subjects who have their own
    forgotten: frozenset[str] = frozenset()  # subjects whose recordings a saved file may lose


def packed(fitted: Fitted) -> container.Contents:
    judge, inner = fitted.judge, fitted.judge.classifier.contents()
    arrays = nest("classifier", inner.arrays) | nest("scout", judge.scout)
    for index, state in enumerate(fitted.scouts.values()):
        arrays |= nest(f"own/{index}", state)
    header = {
        "classifier": {"version": inner.version, "header": inner.header},
        "settings": asdict(fitted.settings),
        "seed": fitted.seed,
        "grid": asdict(judge.grid),
        "classes": judge.classes,
        "rule": fitted.rule._asdict(),
        "promise": asdict(fitted.promise),
        "trained": sorted(fitted.trained),
        "given": fitted.given,
        "scouts": list(fitted.scouts),
    }
    return container.Contents(SPOTTER_VERSION, header, arrays)


def read(path: str | Path, own: dict[str, Any], device: torch.device) -> Fitted:
    """`own` has the caller's objects for the classifier, by group."""
    _, header, arrays = container.read(path, SPOTTER, SPOTTER_VERSION, device)

    def scout(prefix: str) -> State:
        return {name: x.cpu() for name, x in part(arrays, prefix).items()}

    try:
        inner = container.Contents(**header["classifier"], arrays=part(arrays, "classifier"))
        segments = estimator.restored(path, inner, own, str(device))
        settings, grid = Settings(**header["settings"]), Grid(**header["grid"])
        grid = replace(grid, lengths=tuple(grid.lengths))
        return Fitted(
            settings,
            header["seed"],
            Judge(grid, header["classes"], scout("scout"), segments, settings.gate, settings.scout_share),
            Rule(**header["rule"]),
            Promise(**header["promise"]),
            frozenset(header["trained"]),
            header["given"],
            {name: scout(f"own/{index}") for index, name in enumerate(header["scouts"])},
        )
    except MISTAKES:
        raise
    except (LookupError, TypeError) as error:
        raise DataError(f"{path} is damaged: {error!r}") from error
