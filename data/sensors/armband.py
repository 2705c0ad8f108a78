"""`sensor=armband`: a ring of electrodes, which may be turned around the arm, or put on the other way round."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import conv1d

from gesturezoo.data.features import State
from gesturezoo.data.features.resample import median_length, sample
from gesturezoo.data.sensors import names
from gesturezoo.data.sensors.base import Sensor, Symmetry, other_channels
from gesturezoo.data.settings import UsageError

Ring = Annotated[list[str | int], Field(min_length=3)]
ENVELOPE = 20  # windows in a sequence of the usual length, over which activity is averaged
FLOOR = 0.02  # of the usual activity, added before a logarithm


@dataclass(frozen=True)
class Armband(Sensor):
    bands: list[Ring] | None
    mirror: bool

    def fit(self, sequences: Sequence[Tensor], channels: Sequence[str] | None, y: np.ndarray, who: np.ndarray) -> State:
        """Each electrode's column and `band`, in order around the arm; and the scales of the envelope."""
        n = sequences[0].shape[1]
        bands = names.electrodes(channels or ()) or [list(range(n))]
        if self.bands is not None:
            bands = [names.columns("bands", band, channels, n) for band in self.bands]
        elif n < 3 or (len(bands[0]) == n and names.grouped(channels or ())):
            raise UsageError("sensor=armband cannot tell which channels are a ring of electrodes; set sensor.bands")
        columns = [column for band in bands for column in band]
        names.require_distinct("bands", columns)
        activity = torch.cat(sample(sequences))[:, columns].abs().mean(0)
        return {
            "columns": torch.tensor(columns),
            "band": torch.tensor([index for index, band in enumerate(bands) for _ in band]),
            "floor": FLOOR * activity + 1e-30,
            "reach": torch.tensor(math.ceil(median_length(sequences) / ENVELOPE / 2)),
        }

    def symmetries(self, state: State) -> list[Symmetry]:
        found = []
        for band in state["band"].unique():
            columns = state["columns"][state["band"] == band]
            eye = torch.eye(len(columns), dtype=torch.float64, device=columns.device)
            ways = [eye, eye.flip(0).roll(1, 0)] if self.mirror else [eye]
            turns = torch.stack([way.roll(shift, 1) for way in ways for shift in range(len(eye))])
            found.append(Symmetry(columns, turns, _described))
        return found

    def invariants(self, state: State, frames: Tensor) -> Tensor:
        """The electrodes from strongest to weakest, and the log envelope's harmonics around the arm."""
        found = []
        for band in state["band"].unique().tolist():
            own = state["band"] == band
            x = frames.index_select(1, state["columns"][own])
            window = frames.new_ones(1, 1, 2 * int(state["reach"]) + 1)
            envelope = conv1d(x.abs().T[:, None], window / window.sum(), padding=int(state["reach"]))[:, 0].T
            order = x.square().mean(0).topk(x.shape[1]).indices
            found += [x.index_select(1, order), _harmonics((envelope / state["floor"][own].mean() + 1).log())]
        return torch.cat([*found, other_channels(frames, state["columns"])], 1)


def _harmonics(x: Tensor) -> Tensor:
    """The Fourier series around the ring, about the sequence's centre of activity. The sines lose their signs."""
    n = x.shape[1]
    angles = (2 * torch.pi * torch.arange(n)[:, None] * torch.arange(n // 2 + 1) / n).to(x)
    real, imaginary = x @ angles.cos(), x @ angles.sin()
    phase = torch.atan2(imaginary[:, 1].mean(), real[:, 1].mean() + 1e-4) * torch.arange(n // 2 + 1).to(x)
    sines = imaginary * phase.cos() - real * phase.sin()
    return torch.cat([real * phase.cos() + imaginary * phase.sin(), sines[:, 1 : (n + 1) // 2].abs()], 1)


def _described(matrix: Tensor) -> str:
    first, second = matrix.argmax(1)[:2].tolist()
    flipped, shift = (second - first) % len(matrix) != 1, min(first, len(matrix) - first)
    turned = f"turned by {shift} electrode{'s' * (shift > 1)}, or about {round(360 * shift / len(matrix))}°"
    return ", and ".join(filter(None, ["mirrored" * flipped, turned * (shift > 0)])) or "as usual"
