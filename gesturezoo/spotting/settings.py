"""A spotter's settings, which `conf/spotter/two_stage.yaml` explains."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from gesturezoo.data.settings import Count, Fraction, NonNegative, Positive, Settings, Several, Whole

Share = Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True)
class SpotterSettings(Settings):
    group = "spotter"

    false_alarms: Positive | None
    folds: Several
    before: NonNegative
    reach: Positive
    after: NonNegative
    wait: NonNegative
    overlap: Share
    spacing: Annotated[Positive, Field(gt=1)]
    gate: Share
    proposal_weight: Share
    segments: Annotated[int, Field(ge=30)]
    jitter: Annotated[float, Field(ge=0, lt=0.5)]
    miss: Fraction
    width: Count
    steps: Annotated[int, Field(ge=20)]
    personal_steps: Whole
    learning_rate: Positive
    dropout: Share
    warp: Share
    gain: Share
