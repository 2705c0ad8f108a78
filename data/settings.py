"""Settings are declared once, as annotated types that pydantic checks. Every layer may import this."""

from dataclasses import dataclass, fields
from functools import cache
from typing import Annotated, Any, ClassVar, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError

Whole = Annotated[int, Field(ge=0)]
Count = Annotated[int, Field(ge=1)]
Several = Annotated[int, Field(ge=2)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Fraction = Annotated[float, Field(gt=0, lt=1)]

_validator = cache(TypeAdapter)


class UsageError(ValueError):
    """An unknown option or setting, a value that it cannot have, or a combination that cannot work."""


class Incompatible(UsageError):
    """Options that each exist, but do not work together. A sweep skips such a job."""


def require(key: str, value: Any, kind: Any) -> None:
    """Refuse a `value` that is not of the annotated type `kind`. NumPy's numbers count as Python's."""
    try:
        _validator(kind).validate_python(value.tolist() if hasattr(value, "tolist") else value, strict=True)
    except ValidationError as error:
        wanted = dict.fromkeys(each["msg"].partition(" should ")[2] for each in error.errors())
        raise UsageError(f"{key} must {' or '.join(wanted)}, not {value!r}") from None


@dataclass(frozen=True)
class Settings:
    """An option of `conf/<group>/`, whose fields are the keys of its YAML file and are held to their annotations."""

    group: ClassVar[str]

    def __post_init__(self) -> None:
        kinds = get_type_hints(type(self), include_extras=True)
        for field in fields(self):
            require(f"{self.group}.{field.name}", getattr(self, field.name), kinds[field.name])
