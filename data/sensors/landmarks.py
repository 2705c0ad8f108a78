"""`sensor=landmarks`: points of a body or a hand, as a camera sees them from any place. y is vertical.

Each sequence is moved, scaled and turned about the vertical to fit the training set's mean pose, by a weighted
Procrustes analysis in which the steadiest points count most. A left-handed person is a mirror image, which is inferred.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import pad

from gesturezoo.data.features import State
from gesturezoo.data.features.resample import resample
from gesturezoo.data.sensors import names, points
from gesturezoo.data.sensors.base import Sensor, Symmetry, other_channels

log = logging.getLogger(__name__)

QUANTITIES = ("position", "size", "viewpoint")
SAMPLE, FRAMES = 400, 8  # training sequences that the mean pose is fitted to, and the frames of each that count
ROUNDS = 2  # of aligning them, and averaging them anew
STEADY = 0.1  # of the points' mean variance, added to each one's before it becomes a weight
LEAST_GAIN, LEAST_ERRORS = 0.5, 0.05  # a quantity stays if it removes that share of the errors, and that of all answers


@dataclass(frozen=True)
class Landmarks(Sensor):
    layout: Literal["hand", "pose", "holistic", "xyz", "xy"] | None
    points: Annotated[list[str], Field(min_length=1)] | None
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
        state |= _mean_pose(state, x, present)
        keep = _telling(state, x, present, y[rows], who[rows]) if self.keep is None else self.keep
        if keep and self.keep is None:
            log.info("The classes differ in their %s, so that is kept (sensor.keep)", " and ".join(keep))
        return state | {"removed": state["removed"] & torch.tensor([x not in keep for x in QUANTITIES]).to(x.device)}

    def _roles(self, channels: Sequence[str] | None, frames: Tensor) -> State:
        every = points.find(channels, frames.shape[1], self.layout)
        kept = points.chosen(every, self.points)
        axes = [axis for axis in names.AXES if all(axis in parts for parts in kept.values())]
        seen = [next((parts[word] for word in names.VISIBILITY if word in parts), -1) for parts in kept.values()]
        partner = points.partners(kept)
        one_hand = partner == sorted(partner) and (self.layout == "hand" or any("thumb" in stem for stem in kept))
        return {
            "columns": torch.tensor([[parts[axis] for axis in axes] for parts in kept.values()]),
            "visibility": torch.tensor(seen),
            "used": torch.tensor([column for parts in every.values() for column in parts.values()]),
            "partner": torch.tensor(partner),
            "mirrors": torch.tensor(self.mirror and (one_hand or partner != sorted(partner))),
            "removed": torch.tensor([True, len(kept) > 1, len(axes) == 3 and len(kept) > 2 and not one_hand]),
        }

    def _filled(self, state: State, frames: Tensor) -> tuple[Tensor, Tensor]:
        """`[frames, points, axes]` with the gaps interpolated, and whether each point is ever present."""
        x = frames.index_select(1, state["columns"].flatten()).unflatten(1, state["columns"].shape)
        visibility = pad(frames, (0, 1), value=1.0).index_select(1, state["visibility"] % (frames.shape[1] + 1))
        return _interpolated(x, (x.abs().amax(2) > 0) & (visibility >= self.least_visibility))

    def normalise(self, state: State, frames: Tensor) -> Tensor:
        x, present = self._filled(state, frames)
        aligned = _aligned(state, x[None], present[None], state["removed"].tolist())[0]
        return torch.cat([aligned.flatten(1), other_channels(frames, state["used"])], 1)

    def symmetries(self, state: State) -> list[Symmetry]:
        if not state["mirrors"]:
            return []
        eye = torch.eye(state["columns"].numel(), dtype=torch.float64, device=state["columns"].device)
        mirror = _mirrored(state, eye.unflatten(1, state["columns"].shape)).flatten(1)
        channels = torch.arange(len(eye), device=eye.device)
        return [Symmetry(channels, torch.stack([eye, mirror]), _described)]

    def invariants(self, state: State, frames: Tensor) -> Tensor:
        """What the two sides do alike, and the size of their difference."""
        n, partner = state["columns"].numel(), state["partner"]
        x = frames[:, :n].unflatten(1, state["columns"].shape)
        one_side = (partner >= torch.arange(len(partner), device=partner.device)).nonzero()[:, 0]
        x, mirrored = (each.index_select(1, one_side).flatten(1) for each in (x, _mirrored(state, x)))
        return torch.cat([x + mirrored, (x - mirrored).abs(), frames[:, n:]], 1)


def _described(matrix: Tensor) -> str:
    return "as usual" if matrix.trace() == len(matrix) else "mirrored"


def _mirrored(state: State, x: Tensor) -> Tensor:
    """`[..., points, axes]` with x negated, and left and right swapped."""
    return x.index_select(-2, state["partner"]) * x.new_tensor([-1.0, 1.0, 1.0])[: x.shape[-1]]


def _interpolated(x: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
    """Linear between the frames in which a point is `seen`, and held at the ends."""
    count = seen.long().cumsum(0)
    total, time = count[-1:], torch.arange(x.shape[0], device=x.device)[:, None].expand_as(count)
    times = torch.zeros_like(pad(count, (0, 0, 0, 1))).scatter(0, count * seen.long(), time)  # row k: of the kth seen
    before, after = (times.gather(0, k.clamp(min=1).minimum(total)) for k in (count, count + 1))
    share = ((time - before).to(x) / (after - before).clamp(min=1)).clamp(0, 1)[..., None]
    first, second = (x.gather(0, frame[..., None].expand_as(x)) for frame in (before, after))
    return first + share * (second - first), total[0] > 0


def _aligned(state: State, x: Tensor, present: Tensor, removed: Sequence[bool]) -> Tensor:
    """`[sequences, frames, points, axes]` without the QUANTITIES that are `removed`. An absent point is at zero."""
    weight = (state["weight"] * present)[:, None, :, None]
    weight = weight / (weight.sum(2, keepdim=True) + 1e-30)
    centre, pose_centre = ((weight * each).sum(2, keepdim=True) for each in (x, state["pose"]))
    body, pose = x - centre, state["pose"] - pose_centre
    sizes = [(weight * each.square()).sum((2, 3), keepdim=True).mean(1, keepdim=True) for each in (body, pose)]
    tiny = 1e-6 * state["size"] ** 2
    scale = ((sizes[1] + tiny) / (sizes[0] + tiny)).sqrt() if removed[1] else 1.0
    middle = centre.mean(1, keepdim=True)
    x = (x - middle) * scale
    if removed[2]:
        (a, _, b), (c, _, d) = (weight * body.mean(1, keepdim=True) * scale).split(1, 3), pose.split(1, 3)
        cos, sin = (a * c + b * d).sum(2, keepdim=True) + tiny, (a * d - b * c).sum(2, keepdim=True)
        length, (a, up, b) = (cos.square() + sin.square()).sqrt(), x.split(1, 3)
        x = torch.cat([(a * cos - b * sin) / length, up, (a * sin + b * cos) / length], 3)
    x = x + (pose_centre if removed[0] else middle - state["centre"])
    return x * present[:, None, :, None] / state["size"]


def _mean_pose(state: State, x: Tensor, present: Tensor) -> State:
    """Generalized Procrustes analysis: the mean `pose`, each point's `weight`, and the usual `centre` and `size`."""
    seen = present[:, None, :, None].to(x).expand(-1, x.shape[1], -1, 1)
    count, paired = seen.sum((0, 1)), not state["partner"].equal(state["partner"].sort().values)
    centres = (x * seen).sum((1, 2), keepdim=True) / seen.sum((1, 2), keepdim=True).clamp(min=1)
    aligned = (x - centres) * seen
    size = (aligned.square().sum() / count.sum().clamp(min=1)).sqrt() + 1e-12
    found = {"centre": centres.mean((0, 1, 2)), "size": size}
    for _ in range(ROUNDS):
        pose = aligned.sum((0, 1)) / count.clamp(min=1)
        variance = (((aligned - pose) * seen).square().sum((0, 1)) / count.clamp(min=1)).sum(1)
        weight = (count[:, 0] / count.max().clamp(min=1)) / (
            variance / size**2 + STEADY * variance.mean() / size**2 + 1e-9
        )
        if state["mirrors"] and paired:  # or a mirror image would be aligned otherwise
            pose, weight = _symmetric(state, pose, count), weight.minimum(weight[state["partner"]]) + 1e-6 * weight
        found |= {"pose": pose, "weight": weight / (weight.max() + 1e-30)}
        aligned = _aligned(state | found, x, present, state["removed"].tolist()) * size
    return found


def _symmetric(state: State, pose: Tensor, count: Tensor) -> Tensor:
    """The pose turned to face the camera, and averaged with its mirror image."""
    if state["removed"][2]:
        across = (pose - pose[state["partner"]])[:, ::2] * (count * count[state["partner"]] > 0)
        cos, sin = torch.linalg.eigh(across.T @ across + 1e-12 * torch.tensor([[1, 0], [0, 0]]).to(pose))[1][:, -1]
        turn = torch.stack([cos, -sin, sin, cos]).view(2, 2) * (1 if cos >= 0 else -1)
        pose = pose.clone()
        pose[:, ::2] = pose[:, ::2] @ turn
    return (count * pose + count[state["partner"]] * _mirrored(state, pose)) / (count + count[state["partner"]]).clamp(
        min=1
    )


def _telling(state: State, x: Tensor, present: Tensor, y: np.ndarray, who: np.ndarray) -> list[str]:
    """The QUANTITIES without which far more sequences have their nearest neighbour, of another person, in another class."""
    others = who[:, None] != who if len(set(who)) > 1 else ~np.eye(len(y), dtype=bool)
    judged = (others & (y[:, None] == y)).any(1)

    def errors(kept: str | None) -> int:
        removed = [bool(can) and name != kept for name, can in zip(QUANTITIES, state["removed"], strict=True)]
        flat = _aligned(state, x, present, removed).flatten(1)
        nearest = np.where(others, torch.cdist(flat, flat).cpu().numpy(), np.inf).argmin(1)
        return int((y[nearest] != y)[judged].sum())

    without, gains = errors(None), {}
    for name in QUANTITIES:
        gains[name] = without - errors(name)
    return [
        name
        for name, gain in gains.items()
        if gain > max(LEAST_ERRORS * judged.sum(), 2) and gain >= LEAST_GAIN * without
    ]
