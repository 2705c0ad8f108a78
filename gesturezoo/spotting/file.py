"""All that a fitted spotter knows, as the contents of a model file and back."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from gesturezoo.classifier import estimator
from gesturezoo.errors import MISTAKES, DataError
from gesturezoo.inference.base import State, nest, part
from gesturezoo.modelfile import container
from gesturezoo.modelfile.migrations import SPOTTER_STEPS, SPOTTER_VERSION, upgraded
from gesturezoo.modelfile.replacing import SPOTTER
from gesturezoo.spotting.grid import CandidateGrid
from gesturezoo.spotting.operating import OperatingPoint
from gesturezoo.spotting.rule import Rule
from gesturezoo.spotting.scorer import Scorer
from gesturezoo.spotting.settings import SpotterSettings


@dataclass(frozen=True)
class FittedSpotter:
    settings: SpotterSettings
    seed: int
    scorer: Scorer  # of a new person
    rule: Rule
    operating_point: OperatingPoint
    trained: frozenset[str]  # the identifiers of the training recordings
    given: dict[str, dict[str, list]] = field(
        default_factory=dict
    )  # each subject's recordings since, with their events
    proposers: dict[str, State] = field(default_factory=dict)  # of the subjects who have their own
    forgotten: frozenset[str] = frozenset()  # subjects whose recordings a saved file may lose


def packed(fitted: FittedSpotter) -> container.Contents:
    scorer, inner = fitted.scorer, fitted.scorer.classifier.contents()
    arrays = nest("classifier", inner.arrays) | nest("proposer", scorer.proposer)
    for index, state in enumerate(fitted.proposers.values()):
        arrays |= nest(f"own/{index}", state)
    header = {
        "classifier": {"version": inner.version, "header": inner.header},
        "settings": asdict(fitted.settings),
        "seed": fitted.seed,
        "grid": asdict(scorer.grid),
        "classes": scorer.classes,
        "rule": fitted.rule._asdict(),
        "operating_point": asdict(fitted.operating_point),
        "trained": sorted(fitted.trained),
        "given": fitted.given,
        "proposers": list(fitted.proposers),
    }
    return container.Contents(SPOTTER_VERSION, header, arrays)


def read(path: str | Path, own: dict[str, Any], device: torch.device) -> FittedSpotter:
    """`own` has the caller's objects for the classifier, by group."""
    contents = container.read(path, SPOTTER, SPOTTER_VERSION, device)

    def proposer(prefix: str) -> State:
        return {name: x.cpu() for name, x in part(arrays, prefix).items()}

    try:
        _, header, arrays = upgraded(contents, SPOTTER_STEPS)
        inner = container.Contents(**header["classifier"], arrays=part(arrays, "classifier"))
        segments = estimator.restored(path, inner, own, str(device))
        settings, grid = SpotterSettings(**header["settings"]), CandidateGrid(**header["grid"])
        grid = replace(grid, lengths=tuple(grid.lengths))
        return FittedSpotter(
            settings,
            header["seed"],
            Scorer(grid, header["classes"], proposer("proposer"), segments, settings.gate, settings.proposal_weight),
            Rule(**header["rule"]),
            OperatingPoint(**header["operating_point"]),
            frozenset(header["trained"]),
            header["given"],
            {name: proposer(f"own/{index}") for index, name in enumerate(header["proposers"])},
        )
    except MISTAKES:
        raise
    except (LookupError, TypeError) as error:
        raise DataError(f"{path} is damaged: {error!r}") from error
