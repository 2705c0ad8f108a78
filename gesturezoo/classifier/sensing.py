"""The stage before the features: a fitted sensor, which normalises sequences and brings them into one placement."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gesturezoo.data.folds import codes
from gesturezoo.data.sensors import names
from gesturezoo.data.sensors.base import Sensor
from gesturezoo.inference.base import State, nest, part
from gesturezoo.inference.placement import training
from gesturezoo.inference.placement.density import Density
from gesturezoo.inference.placement.descriptors import moments
from gesturezoo.inference.placement.posterior import Belief, PlacementModel, evenly
from gesturezoo.validation.inputs import Sequences, Tensors

log = logging.getLogger(__name__)

Beliefs = tuple[Belief, ...]  # one session's, for each device
BLOCK = 64  # sequences whose placements are searched at once; more would not stay in cache


def placement_groups(subject: np.ndarray, session: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Number the sessions. One class leaves a placement in doubt, so a subject's sessions of one class count as one."""
    group = codes(subject, session)
    classes = np.bincount(np.unique(np.stack([group, y]), axis=1)[0])
    return codes(subject, np.where(classes[group] > 1, group + 1, 0))


@dataclass(frozen=True)
class FittedSensor:
    sensor: Sensor
    state: State
    models: tuple[PlacementModel, ...]  # one for each worn device
    device: torch.device

    @classmethod
    def fit(
        cls, sensor: Sensor, sequences: Sequences, y: np.ndarray, who: np.ndarray, on: torch.device
    ) -> "FittedSensor":
        """Without the `models`, which `with_models` adds."""
        if type(sensor) is Sensor and (kind := names.likely_kind(sequences.channels)):
            log.info("The channels' names suggest sensor=%s, with which a new person's placement may differ", kind)
        state = sensor.fit(Tensors(sequences.arrays, on), sequences.channels, y, who)
        return cls(sensor, {name: value.to(on) for name, value in state.items()}, (), on)

    def with_models(
        self, normal: Sequences, y: Tensor, n_classes: int, group: np.ndarray
    ) -> tuple["FittedSensor", list[Beliefs]]:
        """With a model of each device, and the placement of each `group` of the training set."""
        frames, y = Tensors(normal.arrays, self.device), y.to(self.device)
        found = [
            training.fit(symmetry, moments(frames, symmetry.channels), y, n_classes, group, self.sensor.usual)
            for symmetry in self.sensor.symmetries(self.state)
        ]
        beliefs = list(zip(*(beliefs for _, beliefs in found), strict=True))
        return replace(self, models=tuple(model for model, _ in found)), beliefs

    @torch.inference_mode()
    def _each(self, function: Callable[[State, Tensor], Tensor], sequences: Sequences) -> Sequences:
        return _with_frames(sequences, (function(self.state, x) for x in Tensors(sequences.arrays, self.device)))

    def normalised(self, sequences: Sequences) -> Sequences:
        """What all the methods below take."""
        return self._each(self.sensor.normalise, sequences) if self.normalises else sequences

    @property
    def normalises(self) -> bool:
        return type(self.sensor).normalise is not Sensor.normalise

    def invariants(self, normal: Sequences) -> Sequences:
        return replace(self._each(self.sensor.invariants, normal), channels=None)

    def fresh(self) -> Beliefs:
        return tuple(model.fresh() for model in self.models)

    def infer(self, normal: Sequences, classes: Tensor, before: Beliefs | None = None) -> Beliefs:
        """The placement of one session, from its sequences and the probabilities of their classes."""
        rows = evenly(len(normal))
        frames = Tensors([normal.arrays[row] for row in rows], self.device)
        return tuple(
            model.infer(moments(frames, model.symmetry.channels), classes[rows], before[index] if before else None)
            for index, model in enumerate(self.models)
        )

    def place(self, frames: Sequence[Tensor], beliefs: Beliefs, classes: Tensor) -> tuple[list[Tensor], Tensor]:
        """One session's sequences, each in its likeliest placement undone, and the probability of that placement."""
        matrices, probabilities = zip(
            *(
                model.place(belief, moments(frames, model.symmetry.channels), classes)
                for model, belief in zip(self.models, beliefs, strict=True)
            ),
            strict=True,
        )
        placed = [self.undo(x, [each[row] for each in matrices]) for row, x in enumerate(frames)]
        return placed, torch.stack(probabilities).amin(0)

    def place_each(self, normal: Sequences, beliefs: Sequence[Beliefs], classes: Tensor) -> tuple[Sequences, Tensor]:
        """As `place`, for sequences that each have their session's `beliefs`."""
        frames, sessions = Tensors(normal.arrays, self.device), dict[int, list[int]]()
        for row, own in enumerate(beliefs):
            sessions.setdefault(id(own), []).append(row)
        placed, probability = dict[int, Tensor](), classes.new_empty(len(normal), dtype=torch.float32)
        for rows in (own[at : at + BLOCK] for own in sessions.values() for at in range(0, len(own), BLOCK)):
            found, probability[rows] = self.place([frames[row] for row in rows], beliefs[rows[0]], classes[rows])
            placed |= zip(rows, found, strict=True)
        return _with_frames(normal, (placed[row] for row in range(len(normal)))), probability

    def undo(self, frames: Tensor, matrices: Iterable[Tensor]) -> Tensor:
        """The frames with one matrix applied to each device's channels."""
        for model, matrix in zip(self.models, matrices, strict=True):
            channels = model.symmetry.channels
            frames = frames.index_copy(1, channels, frames.index_select(1, channels) @ matrix.T)
        return frames

    def undo_each(self, normal: Sequences, matrices: Iterable[Iterable[Tensor]]) -> Sequences:
        """`undo`, with its own matrices for each sequence."""
        return _with_frames(normal, map(self.undo, Tensors(normal.arrays, self.device), matrices))

    def scattered(self, normal: Sequences) -> Sequences:
        """The sequences in all the placements in turn, which is what input may look like."""
        groups = [model.symmetry.candidates for model in self.models]
        return self.undo_each(normal, ([each[row % len(each)] for each in groups] for row in range(len(normal))))

    def packed(self) -> State:
        state = nest("sensor", self.state)
        for index, model in enumerate(self.models):
            state |= nest(f"devices/{index}", model.density._asdict() | {"prior": model.prior})
        return state

    @classmethod
    def unpacked(cls, sensor: Sensor, arrays: State, device: torch.device) -> "FittedSensor":
        state, models = part(arrays, "sensor"), []
        for index, symmetry in enumerate(sensor.symmetries(state)):
            own = part(arrays, f"devices/{index}")
            prior = own.pop("prior")
            models.append(PlacementModel(symmetry, Density(**own), prior))
        return cls(sensor, state, tuple(models), device)


def _with_frames(sequences: Sequences, frames: Iterable[Tensor]) -> Sequences:
    """Other frames under the same identifiers, in the precision of the old ones."""
    pairs = zip(frames, sequences.arrays, strict=True)
    arrays = [new.cpu().numpy().astype(np.promote_types(old.dtype, np.float32)) for new, old in pairs]
    return replace(sequences, arrays=arrays, source=sequences.source or sequences)
