"""A digest of a user's function or object, by which a resumed fit is known to be of the very same model."""

import copyreg
import hashlib
import inspect
import logging
import secrets
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pickle import PicklingError
from types import CellType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from torch import Tensor

log = logging.getLogger(__name__)


def value_digest(value: Any) -> str:
    """Of all that a value's behaviour depends on: a function's code, defaults, closure and globals, an object's state.

    It is the same in another process. A value that cannot be looked into, such as an open file, is unlike any other.
    """
    digest, pending = hashlib.sha256(), [value]
    seen: dict[int, tuple[int, Any]] = {}  # each object is kept, so that no other gets its id
    while pending:
        item = pending.pop()
        if isinstance(item, bytes):
            digest.update(hashlib.sha256(item).digest())
        elif item is None or item is ... or isinstance(item, str | int | float | complex):
            digest.update(repr(item).encode())
        elif id(item) in seen:
            digest.update(f"@{seen[id(item)][0]}".encode())
        else:
            seen[id(item)] = len(seen), item
            parts = _parts(item)
            digest.update(f"<{type(item).__qualname__} {len(parts)}>".encode())
            pending += parts
    return digest.hexdigest()


def _parts(value: Any) -> list[Any]:
    """What a value is made of: as for pickling, but code counts by its content and not by its name."""
    if type(value) in (list, tuple):
        return [*value]
    if type(value) in (set, frozenset):
        return sorted(value, key=repr)
    if isinstance(value, dict | MappingProxyType):
        return [*value.keys(), *value.values()]
    if isinstance(value, Tensor):  # whose pickle has addresses in it
        return [str(value.dtype), value.detach().cpu().numpy()]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, FunctionType):
        return [value.__code__, value.__defaults__, value.__kwdefaults__, value.__closure__, _globals_read(value)]
    if isinstance(value, CellType):
        with suppress(ValueError):  # a variable that has no value yet
            return [value.cell_contents]
        return []
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, staticmethod | classmethod | property | cached_property):
        return [member for _, member in inspect.getmembers(value, inspect.isfunction)]
    if hasattr(value, "cache_info"):  # a cached function pickles as its name
        return [value.__wrapped__]
    if isinstance(value, ModuleType):
        return [value.__name__]
    if isinstance(value, type):
        if _is_library(value.__module__):
            return [value.__module__, value.__qualname__]
        members = {name: x for name, x in vars(value).items() if inspect.isfunction(x) or not name.startswith("__")}
        members.pop("_abc_impl", None)
        return [value.__bases__, members]
    try:
        reduced = copyreg.dispatch_table.get(type(value), lambda x: x.__reduce_ex__(4))(value)
    except (TypeError, RuntimeError, PicklingError):
        log.warning("Your model refers to a %s, which cannot be compared, so it is not resumed", type(value).__name__)
        return [secrets.token_hex()]
    return [reduced] if isinstance(reduced, str) else [[*x] if isinstance(x, Iterator) else x for x in reduced]


def _globals_read(function: FunctionType) -> dict[str, Any]:
    """The globals that a user's function names, and the attributes that it names of the user's modules."""
    if _is_library(function.__globals__.get("__name__", "")):
        return {}
    names: set[str] = set()
    codes = [function.__code__]
    for code in codes:
        names.update(code.co_names)
        codes += [nested for nested in code.co_consts if isinstance(nested, CodeType)]
    found = {name: function.__globals__[name] for name in sorted(names & function.__globals__.keys())}
    modules = [x for x in found.values() if isinstance(x, ModuleType) and not _is_library(x.__name__)]
    return found | {f"{x.__name__}.{name}": vars(x)[name] for x in modules for name in sorted(names & vars(x).keys())}


def _is_library(module: str) -> bool:
    """Whether a module is Python's, ours or an installed one, whose versions stand for its code."""
    installed = "-packages" in str(getattr(sys.modules.get(module), "__file__", "")) and module != "__main__"
    return installed or module.partition(".")[0] in ("gesturezoo", *sys.stdlib_module_names)
