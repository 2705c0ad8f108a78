"""`sensor=imu`: inertial sensors, each of which may be turned any way, or worn on the other side of the body.

A turn rotates every vector alike. The other side is a mirror image, under which a gyroscope also changes its sign,
since angular velocity is an axial vector.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import pad

from gesturezoo.data.features import State
from gesturezoo.data.recordings import listed
from gesturezoo.data.sensors import names
from gesturezoo.data.sensors.base import Sensor, Symmetry, other_channels
from gesturezoo.data.settings import UsageError

log = logging.getLogger(__name__)

Axes = Annotated[list[str | int | None], Field(min_length=2, max_length=3)]
Device = dict[Literal["gravity", "accelerometer", "magnetometer", "gyroscope"], Axes]
STEPS = (30, 20, 12, 6)  # degrees, by which the search refines one of the cube's turns
FAINT = 0.01  # of a vector's mean length, below which it has hardly a direction
START = 10  # the starting pose is the mean of one frame in so many


@dataclass(frozen=True)
class IMU(Sensor):
    devices: list[Device] | None
    mirror: bool

    def fit(self, sequences: Sequence[Tensor], channels: Sequence[str] | None, y: np.ndarray, who: np.ndarray) -> State:
        """Each vector's `columns`, with −1 for a missing axis; its `device`; and whether it is `axial`."""
        vectors = self._vectors(channels, sequences[0].shape[1])
        if not vectors:
            has = listed(channels) if channels else "fewer than three channels"
            raise UsageError(f"sensor=imu cannot tell which of {has} are its vectors; name them in sensor.devices")
        device, kinds, columns = zip(*sorted(vectors, key=lambda v: (v[0], [*names.VECTORS].index(v[1]))), strict=True)
        names.require_distinct("devices", [column for axes in columns for column in axes])
        state = {"device": device, "axial": [kind == "gyroscope" for kind in kinds], "columns": columns}
        return {name: torch.tensor(values) for name, values in state.items()}

    def _vectors(self, channels: Sequence[str] | None, n: int) -> list[tuple[int, str, list[int]]]:
        if self.devices is not None:
            return [
                (device, kind, names.columns("devices", [*axes, None][:3], channels, n))
                for device, vectors in enumerate(self.devices)
                for kind, axes in vectors.items()
            ]
        if channels is None or names.are_unnamed(channels):
            if n % 3 or n > 6:
                log.warning(
                    "sensor=imu turns the first %d of %d channels; sensor.devices says otherwise", min(n - n % 3, 6), n
                )
            return [(0, "accelerometer", [0, 1, 2]), (0, "gyroscope", [3, 4, 5])][: n // 3]
        found, others = [], []
        for stem, axes in names.grouped(channels).items():
            device, kind = names.vector_kind(stem) if set(stem) - {"axis"} else ((), "accelerometer")
            if kind is None:
                others += [channels[column] for column in axes.values()]
            else:
                found.append((device, kind, [axes.get(axis, -1) for axis in names.AXES]))
        if found and others:
            log.warning(
                "sensor=imu does not turn %s; if they are an IMU's, name them in sensor.devices", listed(others)
            )
        devices = [*dict.fromkeys(device for device, *_ in found)]
        is_one = len({kind for _, kind, _ in found}) == len(found)  # no kind comes twice, whatever the other words
        return [(0 if is_one else devices.index(device), kind, columns) for device, kind, columns in found]

    def symmetries(self, state: State) -> list[Symmetry]:
        each = (state["device"] == device for device in state["device"].unique())
        return [self._symmetry(state["columns"][own], state["axial"][own].tolist()) for own in each]

    def _symmetry(self, columns: Tensor, axial: list[bool]) -> Symmetry:
        """Where a vector lacks an axis, only turns about that axis can be undone."""
        measured, missing = columns.flatten().cpu() >= 0, (columns < 0).any(0).cpu().numpy()

        def acting(turns: np.ndarray) -> Tensor:
            turns = turns[np.isclose(np.abs(turns.diagonal(0, 1, 2))[:, missing], 1).all(1)]
            blocks = [[np.linalg.det(turn) * turn if flips else turn for flips in axial] for turn in turns]
            matrices = torch.stack([torch.block_diag(*map(torch.tensor, each)) for each in blocks])
            matrices = matrices[:, measured][:, :, measured]
            # A lone gyroscope, say, cannot tell a mirror image from a turn.
            is_first = ~(torch.cdist(matrices.flatten(1), matrices.flatten(1)) < 1e-6).tril(-1).any(1)
            return matrices[is_first].to(columns.device)

        cube = Rotation.create_group("O").as_matrix().round()
        cube = cube[np.argsort(-cube.trace(axis1=1, axis2=2), kind="stable")]
        directions = np.concatenate([np.zeros((1, 3)), np.eye(3), -np.eye(3)])
        steps = [acting(Rotation.from_rotvec(step * directions, degrees=True).as_matrix()) for step in STEPS]
        candidates = acting(np.concatenate([cube, -cube]) if self.mirror else cube)
        return Symmetry(
            columns[columns >= 0], candidates, partial(_described, columns[0].cpu().numpy() >= 0, axial[0]), steps
        )

    def invariants(self, state: State, frames: Tensor) -> Tensor:
        """Each vector's length, and its parts along and across gravity, along the starting pose and along the tilt."""
        padded, found = pad(frames, (0, 1)), []
        for device in state["device"].unique().tolist():
            columns = state["columns"][state["device"] == device] % padded.shape[1]
            first, *others = (padded.index_select(1, own) for own in columns)
            tiny = FAINT * _length(first).mean() + 1e-18
            early = torch.arange(first.shape[0], device=first.device)[:, None] <= first.shape[0] // START
            up, start = (_direction(x.sum(0, keepdim=True), tiny) for x in (first, first * early))
            tilt = torch.linalg.cross(up.expand_as(first), first)
            moving = [_direction(first, tiny), _direction(tilt, _length(tilt).square().mean().sqrt() + tiny)]
            for vector in (first, *others):
                found += [_length(vector), vector @ up.T, _length(vector - vector @ up.T * up), vector @ start.T]
            found += [(vector * direction).sum(1, keepdim=True) for vector in others for direction in moving]
        return torch.cat([*found, other_channels(frames, state["columns"])], 1)


def _length(vectors: Tensor) -> Tensor:
    return vectors.square().sum(1, keepdim=True).sqrt()


def _direction(vectors: Tensor, faint: Tensor) -> Tensor:
    """Of length 1, but fading where they are shorter than `faint`, so that no invariant jumps."""
    return vectors / (_length(vectors).square() + faint.square()).sqrt()


def _described(measured: np.ndarray, axial: bool, matrix: Tensor) -> str:
    """From what the placement does to the first vector. A mirror image is taken in the plane that leaves least."""
    turn, n = np.eye(3), int(measured.sum())
    turn[np.ix_(measured, measured)] = matrix[:n, :n].cpu().numpy().T
    mirrored = bool(np.linalg.det(turn) < 0) and not axial
    if np.linalg.det(turn) < 0:
        turn = max((turn * (1 - 2 * axis) for axis in np.eye(3)), key=np.trace)
    vector = Rotation.from_matrix(turn).as_rotvec(degrees=True)
    angle, axis = np.linalg.norm(vector), np.abs(vector).argmax()
    about = f" about {names.AXES[axis]}" if abs(vector[axis]) > 0.9 * angle else ""
    turned = f"turned by about {15 * round(angle / 15)}°{about}" if angle > 20 else ""
    return ", and ".join(filter(None, ["mirrored" * mirrored, turned])) or "as usual"
