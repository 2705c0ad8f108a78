"""What a fitted classifier keeps of each subject, beside their posterior."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gesturezoo.classifier.sensing import Beliefs, FittedSensor
from gesturezoo.data.folds import places
from gesturezoo.inference.base import State, Support
from gesturezoo.inference.calibration.templates import Templates
from gesturezoo.inference.placement.posterior import STAY
from gesturezoo.models.batch import UNLABELLED, Inputs, Ragged
from gesturezoo.validation.names import Name


class Given(NamedTuple):
    """One sequence that was personalized with."""

    x: Tensor  # its features, projected
    y: int  # or UNLABELLED
    session: str
    measures: State  # if it has a label, its `quality` and `trajectory`, as far as the classifier uses them
    frames: Tensor | None = None  # kept where placements are inferred, since later sequences may change its own


@dataclass(frozen=True)
class Person:
    name: Name
    sessions: tuple[str, ...] = ()  # those of training first; "" is the one that unnamed sequences share
    trained: dict[str, int] = field(default_factory=dict)  # the class of each training sequence, by identifier
    given: dict[str, Given] = field(default_factory=dict)  # since training, by identifier
    doubted: tuple[str, ...] = ()  # the identifiers of those whose labels look wrong, and are not learned from
    placements: dict[str, Beliefs] = field(default_factory=dict)  # by session, the latest last

    def plus(self, ids: Sequence[str], new: Sequence[Given]) -> "Person":
        """With these too. A sequence that comes again counts once, with its latest label and session."""
        given = dict(self.given)
        for name, one in zip(ids, new, strict=True):
            if (earlier := given.pop(name, None)) is not None:
                y = earlier.y if one.y == UNLABELLED else one.y
                one = one._replace(y=y, session=one.session or earlier.session)
            given[name] = one._replace(measures={}) if one.y == UNLABELLED else one
        sessions = dict.fromkeys([*self.sessions, *(one.session for one in given.values())])
        again = set(ids)
        doubted = tuple(name for name in self.doubted if name not in again)
        return replace(self, sessions=tuple(sessions), given=given, doubted=doubted)

    def beliefs(self, session: str, sensing: FittedSensor) -> Beliefs:
        """Of a session's placement. A new one is probably like their latest, or else follows the prior."""
        if session in self.placements:
            return self.placements[session]
        if not self.placements:
            return sensing.fresh()
        return tuple(belief.mixed(STAY) for belief in next(reversed(self.placements.values())))

    def labels(self) -> dict[str, int]:
        """The class of each sequence that they have labelled since training."""
        return {name: one.y for name, one in self.given.items() if one.y != UNLABELLED}

    def believed(self, labelled: bool = False) -> dict[str, Given]:
        """What they have given, without the doubted, and perhaps only the `labelled`."""
        names, doubted = self.labels() if labelled else self.given, set(self.doubted)
        return {name: self.given[name] for name in names if name not in doubted}

    @cached_property
    def classes(self) -> set[int]:
        """Those of which they have labelled examples, in training or since."""
        return {*self.trained.values(), *(one.y for one in self.believed(labelled=True).values())}

    def frames(self) -> list[Tensor]:
        """Those of all that they have given, if any are kept."""
        return [one.frames for one in self.given.values() if one.frames is not None]

    def measured(self, name: str) -> list[Tensor]:
        """One of the `measures` of each believed label."""
        return [one.measures[name] for one in self.believed(labelled=True).values() if name in one.measures]

    @cached_property
    def highest_quality(self) -> Tensor | None:
        """The highest of each signal quality index, among their believed labels."""
        return torch.stack(found).amax(0) if (found := self.measured("quality")) else None

    def templates(self, each: int) -> Templates | None:
        """Their latest takes of each class."""
        if each not in self._templates:
            self._templates[each] = self._latest_takes(each)
        return self._templates[each]

    @cached_property
    def _templates(self) -> dict[int, Templates | None]:
        return {}

    def _latest_takes(self, each: int) -> Templates | None:
        if not (trajectories := self.measured("trajectory")):
            return None
        y = np.array([one.y for one in self.believed(labelled=True).values()])
        rows = np.flatnonzero(places(y[::-1])[::-1] < each)
        labels = torch.as_tensor(y[rows], device=trajectories[0].device)
        return Templates(torch.stack([trajectories[row] for row in rows]), labels, torch.zeros_like(labels))

    def support(self, device: torch.device, labelled: bool = False) -> Support:
        given = list(self.believed(labelled).values())
        x: Inputs = torch.empty(0, 0, device=device)
        if given:
            x = torch.stack([one.x for one in given]) if given[0].x.dim() == 1 else Ragged.of([one.x for one in given])
        y = torch.tensor([one.y for one in given], dtype=torch.long, device=device)
        return Support(x, y, y.new_tensor([self.sessions.index(one.session) for one in given]))


def split_rows(x: Inputs) -> list[Tensor]:
    return list(x.packed().split(x.lengths.tolist()) if isinstance(x, Ragged) else x)


def original(identifier: str) -> str:
    """What the identifiers of exact copies share."""
    return identifier.partition("_")[0]
