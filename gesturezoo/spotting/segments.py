"""Segments to learn from: some anywhere in the recordings, and as many near their events."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gesturezoo.data.events import Event
from gesturezoo.inference.base import State
from gesturezoo.spotting import proposal
from gesturezoo.spotting.annotated import AnnotatedRecording, iou
from gesturezoo.spotting.grid import CandidateGrid
from gesturezoo.validation import names
from gesturezoo.validation.names import Name

ANYWHERE, NEAR = 40_000, 20_000  # segments at most, which bounds the time that mining hard negatives takes
NEAR_EACH = (2, 100)  # the range of those near one event
SPREADS = (0.08, 0.4)  # of a near segment's middle and log length, in lengths of its event: hits, and near misses
TRUNCATION = 2.5  # spreads, beyond which a segment would no longer be near
LENGTHS = (0.9, 1.1)  # of the shortest and the longest candidate: no other length is ever scored


class SegmentPool:
    """`frames` are the recordings end to end, each with its first and last frames held. The rest are `[segments]`."""

    def __init__(
        self,
        recordings: list[AnnotatedRecording],
        grid: CandidateGrid,
        classes: list[Name],
        proposer: State,
        rng: np.random.Generator,
    ) -> None:
        self.recordings = recordings
        density = min(ANYWHERE / sum(len(one.frames) for one in recordings), len(grid.lengths) / grid.step)
        each = int(np.clip(NEAR // max(sum(len(one.events) for one in recordings), 1), *NEAR_EACH))
        margin = grid.history + grid.lengths[-1]
        columns, padded, offset = [], [], margin
        for row, one in enumerate(recordings):
            stops = rng.integers(1, len(one.frames) + 1, int(density * len(one.frames)) + 1)
            anywhere = np.c_[stops - rng.choice(grid.lengths, len(stops)), stops]
            spans = np.concatenate([anywhere, _near(one, grid, each, rng)])
            overlap, nearest = overlaps(spans, one.events)
            labels = np.r_[names.codes([event[2] for event in one.events], classes, "label").numpy(), 0][nearest]
            near = np.arange(len(spans)) >= len(anywhere)
            kept = overlaps(spans, one.excused)[0] <= overlap
            columns.append([x[kept] for x in (*(spans + offset).T, overlap, labels, near, np.full(len(spans), row))])
            padded.append(np.pad(one.frames, ((margin, margin), (0, 0)), "edge"))
            offset += len(padded[-1])
        self.frames = torch.from_numpy(np.concatenate(padded, dtype=np.float64))
        joined = (torch.from_numpy(np.concatenate(column)) for column in zip(*columns, strict=True))
        # `iou` and `label` are of the nearest event, and `near` says whether the segment was drawn near one.
        self.starts, self.stops, self.iou, self.label, self.near, self.recording = joined
        self.sums = proposal.running_sums(proposer, self.frames)  # training leaves the network's scales as they are

    def hard_negatives(self, proposer: State, chosen: Tensor) -> Tensor:
        """A distribution over the `chosen` segments, in proportion to the network's probability of a gesture."""
        chances = torch.zeros(len(chosen), dtype=torch.float64)
        if chosen.any():
            starts, stops = self.starts[chosen], self.stops[chosen]
            nothing = proposal.scores(proposer, self.sums, starts, stops, torch.float32)[:, -1]
            chances[chosen] = 1e-9 - nothing.double().expm1()
        return chances / chances.sum().clamp(min=1e-9)


def uniform(chosen: Tensor) -> Tensor:
    """The uniform distribution over the `chosen` segments."""
    return chosen.double() / chosen.sum().clamp(min=1)


def _near(one: AnnotatedRecording, grid: CandidateGrid, each: int, rng: np.random.Generator) -> np.ndarray:
    spans = np.array([event[:2] for event in one.events], dtype=float).reshape(-1, 2).repeat(each, 0)
    own, spread = spans[:, 1] - spans[:, 0], rng.choice(SPREADS, len(spans))
    wider, later = spread * rng.normal(size=(2, len(spans))).clip(-TRUNCATION, TRUNCATION)
    lengths = (own * np.exp(wider)).clip(max(LENGTHS[0] * grid.lengths[0], 1), LENGTHS[1] * grid.lengths[-1])
    stops = (spans.mean(1) + own * later + lengths / 2).clip(1, len(one.frames))
    return np.c_[stops - lengths, stops]


def overlaps(spans: np.ndarray, events: Sequence[Event]) -> tuple[np.ndarray, np.ndarray]:
    """The greatest intersection over union (IoU) of each `[start, stop]` with an event, and that event's position."""
    best, nearest = np.zeros(len(spans)), np.zeros(len(spans), dtype=int)
    for index, (start, stop, _) in enumerate(events):
        rows = np.flatnonzero((spans[:, 0] < stop) & (spans[:, 1] > start))
        shared = iou(spans[rows, 0], spans[rows, 1], start, stop)
        nearest[rows[shared > best[rows]]] = index
        best[rows] = np.maximum(best[rows], shared)
    return best, nearest
