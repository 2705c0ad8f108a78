"""All that a fitted spotter knows, as the contents of a model file and back."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from gesturezoo.classifier import estimator
from gesturezoo.inference.base import State, nest, part
from gesturezoo.modelfile import container, migrations
from gesturezoo.spotting.grid import CandidateGrid, SpotterSettings
from gesturezoo.spotting.operating import OperatingPoint
from gesturezoo.spotting.rule import Rule
from gesturezoo.spotting.scorer import Scorer


@dataclass(frozen=True)
class FittedSpotter:
    settings: SpotterSettings
    seed: int
    scorer: Scorer  # of a new person
    rule: Rule
    operating_point: OperatingPoint
    trained: dict[str, dict[str, list]]  # by subject and identifier, the events of each training recording
    given: dict[str, dict[str, list]] = field(default_factory=dict)  # and of each that was personalized with
    proposers: dict[str, State] = field(default_factory=dict)  # of the subjects who have their own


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
        "trained": fitted.trained,
        "given": fitted.given,
        "proposers": list(fitted.proposers),
    }
    return container.Contents(migrations.SPOTTER_VERSION, header, arrays)


def read(path: str | Path, own: dict[str, Any], device: torch.device) -> FittedSpotter:
    """`own` has the caller's objects for the classifier, by group."""
    _, header, arrays = migrations.read(path, container.SPOTTER, device)

    def proposer(prefix: str) -> State:
        return {name: x.cpu() for name, x in part(arrays, prefix).items()}

    with container.parsing(path):
        inner = container.Contents(**header["classifier"], arrays=part(arrays, "classifier"))
        segments = estimator.Classifier.restored(path, inner, own, str(device))
        settings, grid = SpotterSettings(**header["settings"]), CandidateGrid(**header["grid"])
        grid = replace(grid, lengths=tuple(grid.lengths))
        return FittedSpotter(
            settings,
            header["seed"],
            Scorer(grid, header["classes"], proposer("proposer"), segments, settings.gate, settings.proposal_weight),
            Rule(**header["rule"]),
            OperatingPoint(**header["operating_point"]),
            header["trained"],
            header["given"],
            {name: proposer(f"own/{index}") for index, name in enumerate(header["proposers"])},
        )
