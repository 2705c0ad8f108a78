"""Segments to learn from: some anywhere in the recordings, and as many near their events."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gesturezoo.data.events import Event
from gesturezoo.inference.base import State
from gesturezoo.spotting import proposal
from gesturezoo.spotting.annotated import AnnotatedRecording
from gesturezoo.spotting.grid import CandidateGrid
from gesturezoo.validation import names
from gesturezoo.validation.names import Name

ANYWHERE, NEAR = 40_000, 20_000  # segments at most
NEAR_EACH = 100  # for one event, at most
SPREADS = (0.08, 0.4)  # of a near segment's middle and log length, in lengths of its event


class SegmentPool(NamedTuple):
    """Each `[segments]`, but for `frames`: the recordings end to end, each with its first and last frames held."""

    frames: Tensor
    starts: Tensor
    stops: Tensor
    overlap: Tensor  # over union, with the nearest event
    label: Tensor  # of that event
    near: Tensor  # whether it was drawn near an event
    recording: Tensor

    @classmethod
    def of(
        cls,
        recordings: Sequence[AnnotatedRecording],
        grid: CandidateGrid,
        classes: list[Name],
        rng: np.random.Generator,
    ) -> "SegmentPool":
        frames, events = (sum(len(getattr(one, part)) for one in recordings) for part in ("frames", "events"))
        density = min(ANYWHERE / frames, len(grid.lengths) / grid.step)
        each, margin = int(np.clip(NEAR // max(events, 1), 2, NEAR_EACH)), grid.history + grid.lengths[-1]
        columns, padded, offset = [], [], margin
        for row, one in enumerate(recordings):
            stops = rng.integers(1, len(one.frames) + 1, int(density * len(one.frames)) + 1)
            spans = np.concatenate(
                [np.c_[stops - rng.choice(grid.lengths, len(stops)), stops], _near(one, grid, each, rng)]
            )
            overlap, nearest = overlaps(spans, one.events)
            labels = np.r_[names.codes([event[2] for event in one.events], classes, "label").numpy(), 0][nearest]
            near, kept = np.arange(len(spans)) >= len(stops), overlaps(spans, one.excused)[0] <= overlap
            columns.append([x[kept] for x in (*(spans + offset).T, overlap, labels, near, np.full(len(spans), row))])
            padded.append(np.pad(one.frames, ((margin, margin), (0, 0)), "edge"))
            offset += len(padded[-1])
        joined = (np.concatenate(padded, dtype=np.float64), *map(np.concatenate, zip(*columns, strict=True)))
        return cls(*map(torch.from_numpy, joined))

    def likeness(self, state: State, sums: Tensor, rows: Tensor) -> Tensor:
        """The proposal network's probability that each of these is a gesture."""
        return -proposal.scores(state, sums, self.starts[rows], self.stops[rows])[:, -1].expm1()


def _near(one: AnnotatedRecording, grid: CandidateGrid, each: int, rng: np.random.Generator) -> np.ndarray:
    spans = np.array([event[:2] for event in one.events], dtype=float).reshape(-1, 2).repeat(each, 0)
    own, spread = spans[:, 1] - spans[:, 0], rng.choice(SPREADS, len(spans))
    wider, later = spread * rng.normal(size=(2, len(spans))).clip(-2.5, 2.5)
    lengths = (own * np.exp(wider)).clip(max(0.9 * grid.lengths[0], 1), 1.1 * grid.lengths[-1])
    stops = (spans.mean(1) + own * later + lengths / 2).clip(1, len(one.frames))
    return np.c_[stops - lengths, stops]


def overlaps(spans: np.ndarray, events: Sequence[Event]) -> tuple[np.ndarray, np.ndarray]:
    """The greatest overlap over union of each `[start, stop]` with an event, and that event's position."""
    best, nearest = np.zeros(len(spans)), np.zeros(len(spans), dtype=int)
    starts, stops = spans.T
    for index, (start, stop, _) in enumerate(events):
        rows = np.flatnonzero((starts < stop) & (stops > start))
        a, b = starts[rows], stops[rows]
        share = (np.minimum(b, stop) - np.maximum(a, start)) / (np.maximum(b, stop) - np.minimum(a, start))
        nearest[rows[share > best[rows]]] = index
        best[rows] = np.maximum(best[rows], share)
    return best, nearest
