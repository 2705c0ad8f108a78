"""A spotter's settings, which conf/spotter explains."""

from dataclasses import dataclass

from gesturezoo.data.settings import UsageError, require_positive, require_whole


@dataclass(frozen=True)
class Settings:
    false_alarms: float | None
    folds: int
    before: float
    reach: float
    after: float
    wait: float
    overlap: float
    spacing: float
    gate: float
    scout_share: float
    segments: int
    jitter: float
    miss: float
    width: int
    steps: int
    personal_steps: int
    learning_rate: float
    dropout: float
    warp: float
    gain: float

    def __post_init__(self) -> None:
        for name, least in (("folds", 2), ("segments", 30), ("width", 1), ("steps", 20), ("personal_steps", 0)):
            require_whole(f"spotter.{name}", getattr(self, name), least)
        for name in ("reach", "spacing", "learning_rate", *["false_alarms"] * (self.false_alarms is not None)):
            require_positive(f"spotter.{name}", getattr(self, name))
        require_positive("spotter.miss", self.miss, below=1)
        shares = dict.fromkeys(("overlap", "gate", "scout_share", "dropout", "warp", "gain"), 1.0) | {"jitter": 0.5}
        for name, below in (shares | dict.fromkeys(("before", "after", "wait"), float("inf"))).items():
            if getattr(self, name) != 0:
                require_positive(f"spotter.{name}, unless it is 0,", getattr(self, name), below)
        if self.spacing <= 1:
            raise UsageError(f"spotter.spacing must be above 1, not {self.spacing}")
