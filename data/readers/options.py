"""The settings of data=file, which conf/data/file.yaml explains."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.text import tidy
from gesturezoo.data.recordings import caseless
from gesturezoo.data.settings import Count, Positive, Settings, Whole

ROLES = ("sequence", "label", "subject", "session", "time")
AXES = ("sequence", "frame", "channel")


@dataclass(frozen=True)
class Options(Settings):
    group = "data"

    pattern: str | None = None
    subject: str | None = None
    rate: Positive | None = None
    window: Count | None = None
    stride: Count | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # by role, where the user named one
    channels: Sequence[str] = ()
    ignore: Sequence[str] = ()
    skip_rows: Whole | None = None
    row_frames: Count | None = None
    blank_lines: Literal["split", "skip"] | None = None
    key: str | None = None
    axes: Sequence[str] = ()
    as_text: bool = False
    events: str | Path | None = None
    events_unit: Literal["seconds", "frames"] | None = None
    events_label: Sequence[str] = ()
    idle: Sequence[str] = ()
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None

    # These are not the user's to set.
    needed: Sequence[str] = ()  # a model's channels
    model_rate: float | None = None
    has_points: bool = False  # under sensor=landmarks, where a point that is empty or all zero is absent
    strict: bool = True  # whether each table must have all of `channels` and `ignore`
    prefix: str = ""  # of a sensor's file, whose column `x` is the channel `Gyroscope_x`

    @classmethod
    def parse(cls, given: dict[str, Any]) -> "Options":
        """From the values of YAML, in which a name may be a number, and a list of one may lack its brackets."""
        columns = given.get("columns", {})
        if not isinstance(columns, Mapping) or set(columns) - set(ROLES):
            raise DataError(f"data.columns maps any of {', '.join(ROLES)} to a column's name, and cannot be {columns}")
        if not isinstance(given.get("pattern"), str | None):
            raise DataError("""data.pattern is text, and needs both kinds of quotes: 'data.pattern="{label}/*.csv"'""")
        given["columns"] = {role: tidy(str(name)) for role, name in columns.items() if name is not None}
        for key in ("subject", "key", "encoding", "events"):
            if given.get(key) is not None:
                given[key] = tidy(str(given[key])) if key == "subject" else str(given[key])
        for key in ("channels", "ignore", "axes", "events_label", "idle", "needed"):
            given[key] = _names(given.get(key))
        return cls(**given)

    def __post_init__(self) -> None:
        super().__post_init__()
        axes = self.axes
        if axes and (set(axes) - set(AXES) or axes.count("frame") != 1 or axes.count("sequence") > 1):
            raise DataError(f"data.axes lists frame once, sequence at most once, and otherwise channel, not {axes}")
        if self.stride and not self.window:
            raise DataError("data.stride needs data.window")
        if self.subject == "":
            raise DataError("data.subject is empty: give a name, or leave it null")

    @property
    def decimal_mark(self) -> str | None:
        return {None: None, "point": ".", "comma": ","}[self.decimal]

    @cached_property
    def _kept(self) -> set[str]:
        names = self.channels if self.row_frames else (*self.channels, *self.needed)
        return {caseless(name).removeprefix(caseless(self.prefix)) for name in names}

    def keeps(self, name: str) -> bool:
        """Whether a setting or the model names this very column, so that it is a channel whatever it looks like."""
        return caseless(name) in self._kept

    def is_idle(self, label: str) -> bool:
        return caseless(label) in map(caseless, self.idle)


def _names(value: Any) -> list[str]:
    listing = isinstance(value, Sequence) and not isinstance(value, str)
    return [tidy(str(name)) for name in (value if listing else [value]) if name is not None]
