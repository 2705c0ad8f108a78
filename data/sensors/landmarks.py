"""`sensor=landmarks`: points of a body or a hand, as a camera sees them from any place. y is vertical.

Each sequence is moved, scaled and turned about the vertical to fit the training set's mean pose, by a weighted
Procrustes analysis in which the steadiest points count most. A left-handed person is a mirror image, which is inferred.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import pad

from gesturezoo.data.features import State
from gesturezoo.data.features.resample import resample
from gesturezoo.data.sensors import names, points, procrustes
from gesturezoo.data.sensors.base import Sensor, Symmetry, other_channels
from gesturezoo.data.sensors.mediapipe import POINTS
from gesturezoo.data.sensors.procrustes import QUANTITIES, mirrored

log = logging.getLogger(__name__)

SAMPLE, FRAMES = 400, 8  # training sequences that the mean pose is fitted to, and the frames of each that count


@dataclass(frozen=True)
class Landmarks(Sensor):
    layout: Literal["hand", "pose", "holistic", "xyz", "xy"] | None
    points: Annotated[list[str | int], Field(min_length=1)] | None
    keep: list[Literal["position", "size", "viewpoint"]] | None
    mirror: bool
    least_visibility: Annotated[float, Field(ge=0, le=1)]

    has_points = True

    def fit(self, sequences: Sequence[Tensor], channels: Sequence[str] | None, y: np.ndarray, who: np.ndarray) -> State:
        state = {name: value.to(sequences[0].device) for name, value in self._roles(channels, sequences[0]).items()}
        rows = torch.randperm(len(sequences))[:SAMPLE].numpy()
        filled = [self._filled(state, sequences[row]) for row in rows]
        x, present = resample([x.flatten(1) for x, _ in filled], FRAMES), torch.stack([seen for _, seen in filled])
        x = x.unflatten(2, state["columns"].shape)
        state |= procrustes.mean_pose(state, x, present)
        keep = procrustes.discriminative(state, x, present, y[rows], who[rows]) if self.keep is None else self.keep
        if keep and self.keep is None:
            log.info("The classes differ in their %s, so that is kept (sensor.keep)", " and ".join(keep))
        return state | {"removed": state["removed"] & torch.tensor([x not in keep for x in QUANTITIES]).to(x.device)}

    def _roles(self, channels: Sequence[str] | None, frames: Tensor) -> State:
        every = points.find(channels, frames.shape[1], self.layout)
        kept = points.chosen(every, self.points)
        axes = [axis for axis in names.AXES if all(axis in parts for parts in kept.values())]
        seen = [next((parts[word] for word in names.VISIBILITY if word in parts), -1) for parts in kept.values()]
        partner = points.partners(kept)
        has_sides = points.has_sides(partner)
        one_hand = not has_sides and (self.layout == "hand" or any("thumb" in stem for stem in kept))
        if self.mirror and not (one_hand or has_sides) and len(kept) == len(POINTS["hand"][0]):
            log.info("If these are MediaPipe's points of a hand, sensor.layout=hand lets a left hand be mirrored")
        return {
            "columns": torch.tensor([[parts[axis] for axis in axes] for parts in kept.values()]),
            "visibility": torch.tensor(seen),
            "used": torch.tensor([column for parts in every.values() for column in parts.values()]),
            "partner": torch.tensor(partner),
            "mirrors": torch.tensor(self.mirror and (one_hand or has_sides)),
            "removed": torch.tensor([True, len(kept) > 1, len(axes) == 3 and len(kept) > 2 and not one_hand]),
        }

    def _filled(self, state: State, frames: Tensor) -> tuple[Tensor, Tensor]:
        """`[frames, points, axes]` with the gaps interpolated, and whether each point is present at all."""
        x = frames.index_select(1, state["columns"].flatten()).unflatten(1, state["columns"].shape)
        visibility = pad(frames, (0, 1), value=1.0).index_select(1, state["visibility"] % (frames.shape[1] + 1))
        hidden = (visibility > 0) & (visibility < self.least_visibility)  # a tracker that has none writes 0
        return _interpolated(x, (x.abs().amax(2) > 0) & ~hidden)

    def normalise(self, state: State, frames: Tensor) -> Tensor:
        x, present = self._filled(state, frames)
        aligned = procrustes.aligned(state, x[None], present[None], state["removed"].tolist())[0]
        return torch.cat([aligned.flatten(1), other_channels(frames, state["used"])], 1)

    def symmetries(self, state: State) -> list[Symmetry]:
        """A left hand's swipe to the left has a mirrored shape on the same path, so those may be mirrored apart."""
        if not state["mirrors"]:
            return []
        partner, axes = _with_path(state), state["columns"].shape[1]
        eye = torch.eye(len(partner) * axes, dtype=torch.float64, device=partner.device)
        both, channels = mirrored(eye.unflatten(1, (-1, axes)), partner).flatten(1), torch.arange(len(eye)).to(partner)
        shape = torch.where(channels < state["columns"].numel(), both, eye)
        candidates = [eye, both, shape, shape @ both] if state["travels"] else [eye, both]
        return [Symmetry(channels, torch.stack(candidates), partial(_described, axes))]

    def invariants(self, state: State, frames: Tensor) -> Tensor:
        """What the two sides do alike, and the size of their difference."""
        partner, axes = _with_path(state), state["columns"].shape[1]
        x = frames[:, : len(partner) * axes].unflatten(1, (-1, axes))
        one_side = (partner >= torch.arange(len(partner), device=partner.device)).nonzero()[:, 0]
        x, image = (each.index_select(1, one_side).flatten(1) for each in (x, mirrored(x, partner)))
        return torch.cat([x + image, (x - image).abs(), frames[:, len(partner) * axes :]], 1)


def _with_path(state: State) -> Tensor:
    """The partners of the points, and of the copies of their centre, each of which is its own mirror image."""
    partner, copies = state["partner"], procrustes.path_copies(state, state["removed"].tolist())
    return torch.cat([partner, len(partner) + torch.arange(copies).to(partner)])


def _interpolated(x: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
    """Linear between the frames in which a point is `seen`, and held at the ends."""
    count = seen.long().cumsum(0)
    total, time = count[-1:], torch.arange(x.shape[0], device=x.device)[:, None].expand_as(count)
    times = torch.zeros_like(pad(count, (0, 0, 0, 1))).scatter(0, count * seen.long(), time)  # row k: of the kth seen
    before, after = (times.gather(0, k.clamp(min=1).minimum(total)) for k in (count, count + 1))
    share = ((time - before).to(x) / (after - before).clamp(min=1)).clamp(0, 1)[..., None]
    first, second = (x.gather(0, frame[..., None].expand_as(x)) for frame in (before, after))
    return first + share * (second - first), seen.to(x).mean(0) > points.STRAY + 1e-6


def _described(axes: int, matrix: Tensor) -> str:
    """By whether the x of the first point, and that of the path, stay as they are."""
    shape, path = (bool(matrix[column, column] != 1) for column in (0, -axes))
    if shape == path:
        return "mirrored" if shape else "as usual"
    return "mirrored in shape, but not in direction" if shape else "mirrored in direction alone"
