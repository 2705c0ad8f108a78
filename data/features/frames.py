"""Every frame, standardised by channel, for the chain models."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from gesturezoo.data.features import State

LIMIT = 1e6  # standard deviations; keeps a wild value finite in float32


@dataclass(frozen=True)
class Frames:
    def fit(self, sequences: Sequence[Tensor]) -> State:
        std, mean = torch.std_mean(torch.cat(list(sequences)), 0, correction=0)
        varies = std > 1e-12 * mean.abs()  # training says nothing about a constant channel, so it is silenced
        return {"mean": mean, "gain": torch.where(varies, 1 / std, 0.0)}

    def transform(self, state: State, sequences: Sequence[Tensor]) -> list[Tensor]:
        return [((frames - state["mean"]) * state["gain"]).clamp(-LIMIT, LIMIT).float() for frames in sequences]
