"""From names and mappings to the model, features, inference and other options that they stand for."""

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib.resources import files
from typing import Any

from hydra.utils import get_object
from omegaconf import OmegaConf

from gesturezoo.data.settings import Incompatible, UsageError

# Each may bring defaults for those after it.
GROUPS = ("model", "features", "projection", "inference", "guide", "calibration", "sensor")
RESERVED = ("name", "_target_", "_partial_", "accepts", "needs", "gives", "uses")
CONF = files("gesturezoo.conf")


@cache
def _read(*path: str) -> dict[str, Any]:
    content: Any = OmegaConf.to_container(OmegaConf.create(CONF.joinpath(*path).read_text(encoding="utf-8")))
    return content


@cache
def names(group: str) -> tuple[str, ...]:
    """The packaged options of a group."""
    return tuple(sorted(path.name[:-5] for path in CONF.joinpath(group).iterdir() if path.name.endswith(".yaml")))


def _brought(content: dict[str, Any]) -> dict[str, str]:
    entries = [entry for entry in content.get("defaults", []) if isinstance(entry, dict)]
    return {group.rpartition("/")[2]: name for entry in entries for group, name in entry.items()}


def default(key: str) -> Any:
    """A top-level setting or group choice of `conf/config.yaml`."""
    content = _read("config.yaml")
    return (content | _brought(content))[key]


def top_level_keys() -> list[str]:
    content = _read("config.yaml")
    return [key for key in dict.fromkeys([*_brought(content), *GROUPS, *content]) if key not in ("defaults", "hydra")]


@dataclass(frozen=True)
class Option:
    """One choice in a group: `target` called with `settings`, or the user's ready object."""

    group: str
    name: str
    target: Any  # a dotted path, the thing itself, or None for guide=none
    settings: dict[str, Any] = field(default_factory=dict)
    accepts: dict[str, list[str]] = field(default_factory=dict)
    brings: dict[str, str] = field(default_factory=dict)
    kind: str | None = None  # what a model `needs` or features `give`: vectors or frames
    ready: bool = False  # whether `target` is to be used as it is
    lender: str | None = field(default=None, compare=False)  # the packaged model that a bare function took this from
    is_partial: bool = False  # Hydra's `_partial_`: apply the settings without calling, as for every model

    @property
    def is_packaged(self) -> bool:
        return self.name in names(self.group) and self.target == packaged(self.group, self.name).target

    @property
    def label(self) -> str:
        """What to call the target in a message."""
        if isinstance(self.target, str):
            return self.target
        return f"{self.function().__module__}.{self.function().__qualname__}"

    def function(self) -> Any:
        """The function or class behind the target."""
        target = self.bound() if isinstance(self.target, str) else self.target
        target = target.func if isinstance(target, partial) else target
        return target if hasattr(target, "__qualname__") else type(target)

    def given(self) -> Any:
        """What to pass to `Classifier` for this option."""
        if self.ready:
            return self.target
        own = {} if self.is_packaged else {"_target_": self.target, "_partial_": self.is_partial}
        return {"name": self.name, **own, **self.settings}

    def build(self) -> Any:
        """A model function with its settings applied; for any other group, what the target returns."""
        if self.ready or self.target is None:
            return self.target
        return self.bound() if self.group == "model" or self.is_partial else self.bound()()

    def bound(self) -> Callable[..., Any]:
        try:
            target = get_object(self.target) if isinstance(self.target, str) else self.target
        except ImportError as error:
            cause = error.__cause__ or error
            advice = "; install it or put its folder on PYTHONPATH" * isinstance(cause, ModuleNotFoundError)
            raise UsageError(f"{self.group}={self.name} cannot import {self.target}: {cause}{advice}") from error
        try:
            first = [None] if self.is_partial or self.group in ("model", "task") else []  # a batch, a job or a model
            inspect.signature(target).bind(*first, **self.settings)
        except TypeError as error:
            advice = "; give it with functools.partial" * (self.lender is not None)
            fault = f"the settings of {self.group}={self.name} do not fit {self.label}: {error}{advice}"
            raise UsageError(fault) from error
        return partial(target, **self.settings)


def _kind(keys: Mapping[str, Any]) -> str | None:
    return keys.get("needs") or keys.get("gives")


def packaged(group: str, name: str) -> Option:
    if name not in names(group):
        raise UsageError(f"unknown {group} {name!r}; choose from {', '.join(names(group))}")
    content = copy.deepcopy(_read(group, f"{name}.yaml"))
    keys = content[group] if "name" not in content else content
    settings = {key: value for key, value in keys.items() if key not in RESERVED}
    return Option(group, name, keys.get("_target_"), settings, keys.get("accepts", {}), _brought(content), _kind(keys))


def from_mapping(group: str, given: Mapping[str, Any]) -> Option:
    """The packaged option that `name` picks with these settings, or the user's `_target_` with them."""
    keys: Any = OmegaConf.to_container(given, resolve=True) if OmegaConf.is_config(given) else dict(given)
    if "name" not in keys and "_target_" not in keys:
        raise UsageError(f"a mapping for {group} needs a name, one of {', '.join(names(group))}")
    name = keys.get("name", "own")
    own = "_target_" in keys and name not in names(group)
    base = Option(group, name, None) if own else packaged(group, name)
    settings = {key: value for key, value in keys.items() if key not in RESERVED}
    option = replace(base, target=keys.get("_target_", base.target), accepts=keys.get("accepts", base.accepts))
    if option.is_packaged:
        for key, value in settings.items():
            _check_setting(base, key, value)
    option = replace(option, kind=_kind(keys) or base.kind)
    return replace(option, settings=base.settings | settings, is_partial=bool(keys.get("_partial_")))


def _owners(group: str, key: str) -> str:
    """The options of a group that have this setting, as `group=a|b`, if any do."""
    found = "|".join(name for name in names(group) if key in packaged(group, name).settings)
    return found and f"{group}={found}"


def _check_setting(option: Option, key: str, value: Any) -> None:
    where = f"{option.group}.{key}"
    if key not in option.settings:
        known = ", ".join(option.settings) or "no settings"
        owners = ", ".join(filter(None, (_owners(group, key) for group in dict.fromkeys([option.group, *GROUPS]))))
        hint = f", and {key} belongs to {owners}" if owners else ""
        raise UsageError(f"unknown key {where}; {option.group}={option.name} has {known}{hint}")
    usual = option.settings[key]
    if isinstance(usual, bool) and not isinstance(value, bool):
        raise UsageError(f"{where} must be true or false, not {value!r}")
    number = option.group in GROUPS and type(usual) in (int, float)  # a protocol's numbers may be lists, or "all"
    if number and type(value) not in (int, float):
        raise UsageError(f"{where} must be a number, not {value!r}")


def plain(value: Any) -> Any:
    """NumPy's numbers and arrays, as parameter grids supply them, and tuples, as Python's numbers and lists."""
    if isinstance(value, Mapping) and not OmegaConf.is_config(value):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if type(value).__module__ == "numpy" else value


def _giving(kind: str | None) -> list[str]:
    return [name for name in names("features") if packaged("features", name).kind == kind]


def _own_model(function: Any, chosen: dict[str, Any]) -> Option:
    """A bare function, which borrows from the packaged model that it most resembles.

    That model supplies the options of the other groups, and any setting that the function requires. Only a copy of
    it gets its projection, since another function may rely on what each feature means.
    """
    if not callable(function):
        raise UsageError(f"model must be a name, a mapping or a function, not {function!r}")
    parameters = list(inspect.signature(function).parameters.values())[1:]
    required = {p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    named = {group: given.get("name") if isinstance(given, Mapping) else given for group, given in chosen.items()}

    def resemblance(option: Option) -> tuple[int, int, bool, bool, bool]:
        accepted = sum(named.get(group) in allowed for group, allowed in option.accepts.items())
        accepted += named.get("features") in _giving(option.kind)
        keys = option.settings.keys()
        copied = len(keys) if keys <= {p.name for p in parameters} else 0
        return accepted, copied, required <= keys, option.brings["inference"] == "svi", option.name == "hbnn"

    like = max((packaged("model", name) for name in names("model")), key=resemblance)
    settings = {key: value for key, value in like.settings.items() if key in required}
    is_copy = like.settings.keys() <= {p.name for p in parameters}
    brings = {group: name for group, name in like.brings.items() if is_copy or group != "projection"}
    return Option("model", "own", function, settings, brings=brings, lender=like.name)


def choose(group: str, given: Any, chosen: dict[str, Any]) -> Option:
    """The option for a name, a mapping or an object. `chosen` is what the user gave for every group."""
    if isinstance(given, str):
        return packaged(group, given)
    if isinstance(given, Mapping):
        return from_mapping(group, plain(given))
    return _own_model(given, chosen) if group == "model" else Option(group, "own", given, ready=True)


def resolve(**chosen: Any) -> dict[str, Option]:
    """An option for each group, or a refusal that lists what would fit. None stands for the default."""
    options: dict[str, Option] = {}
    brought = _brought(_read("config.yaml")) | {"features": "rocket", "inference": "svi", "guide": "none"}
    for group in GROUPS:
        options[group] = choose(group, brought[group] if chosen.get(group) is None else chosen[group], chosen)
        if group in options["model"].brings and chosen.get(group) is None:
            options[group] = replace(options[group], lender=options["model"].lender)
        brought |= options[group].brings
    model, features = options["model"], options["features"]
    if model.kind and features.kind and model.kind != features.kind:
        raise Incompatible(
            f"model={model.name} needs {model.kind}, but features={features.name} gives {features.kind}; "
            f"it accepts features={'|'.join(_giving(model.kind))}"
        )
    for option in options.values():
        for group in GROUPS:
            if group in option.accepts:
                _check_fit(option, options[group], options["model"])
    return options


def borrowed(chosen: dict[str, Option]) -> str | None:
    """What a bare function was given without being asked, and from where."""
    model = chosen["model"]
    taken = [f"{key}={value!r}" for key, value in model.settings.items()]
    taken += [f"{group}={option.name}" for group, option in chosen.items() if option.lender and option is not model]
    if not (model.lender and taken):
        return None
    return f"{model.label} borrows {', '.join(taken)} from model={model.lender} (conf/model/{model.lender}.yaml)"


def _check_fit(option: Option, other: Option, model: Option) -> None:
    allowed = option.accepts[other.group]
    if other.name in allowed or (not other.is_packaged and allowed != ["none"]):
        return
    fitting = [
        f"{option.group}={name}"
        for name in names(option.group)
        if other.name in packaged(option.group, name).accepts.get(other.group, [])
        and name in model.accepts.get(option.group, [name])
    ]
    raise Incompatible(
        f"{option.group}={option.name} does not work with {other.group}={other.name}; "
        f"it accepts {other.group}={'|'.join(allowed)}"
        + (f", and {other.group}={other.name} works with {' or '.join(fitting)}" if fitting else "")
    )


def check_device(options: dict[str, Option], device: str) -> None:
    for option in options.values():
        kinds = option.accepts.get("device", ["cpu", "cuda"])
        if device.partition(":")[0] not in kinds:
            raise UsageError(f"{option.group}={option.name} needs device={'|'.join(kinds)}, not {device!r}")
