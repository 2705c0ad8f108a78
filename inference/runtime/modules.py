"""Let a model use the caller's torch modules without changing them.

A module computes with its own parameters, whatever `pyro.param` answers. So during a run every torch function that is
passed one of them gets the fit's value in its place.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import get_ident
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch.overrides import TorchFunctionMode

from gesturezoo.models.errors import ModelError


def module_weight(msg: Any) -> Parameter | None:
    """The module's own tensor, if this message of `pyro.param` registers one."""
    return msg["args"][1] if len(msg["args"]) > 1 and isinstance(msg["args"][1], Parameter) else None


class OwnWeights(TorchFunctionMode):
    """Outside `training` it also turns dropout off, as `module.eval()` would."""

    def __init__(self, training: bool) -> None:
        super().__init__()
        self.training = training
        self.theirs: dict[str, Parameter] = {}
        self.own: dict[int, Tensor] = {}

    def stand_in(self, name: str, theirs: Parameter, own: Tensor) -> None:
        if self.theirs.setdefault(name, theirs) is not theirs:
            raise ModelError(f"two modules have a parameter {name!r}; give each module its own name")
        self.own.setdefault(id(theirs), own)

    def _swap(self, value: Any) -> Any:
        return type(value)(map(self._swap, value)) if type(value) in (list, tuple) else self.own.get(id(value), value)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__self__", None) is Tensor.requires_grad:  # by which pyro.module tells what to register
            return func(*args)
        kwargs = {key: self._swap(value) for key, value in (kwargs or {}).items()}
        if "training" in kwargs and not self.training and func is not torch.nn.functional.batch_norm:
            kwargs["training"] = False
        return func(*self._swap(args), **kwargs)


@contextmanager
def modules_unchanged() -> Iterator[None]:
    """Refuse a module that changes as it runs, as batch norm does in training mode, and undo the change."""
    thread = get_ident()
    before: dict[int, tuple[str, Tensor, Tensor]] = {}

    def note(module: Module, _: Any) -> None:
        if get_ident() == thread:
            for name, buffer in module.named_buffers(type(module).__name__, recurse=False):
                before.setdefault(id(buffer), (name, buffer, buffer.clone()))

    try:
        with torch.nn.modules.module.register_module_forward_pre_hook(note):
            yield
    finally:
        changed = [entry for entry in before.values() if not torch.equal(entry[1].nan_to_num(), entry[2].nan_to_num())]
        for _, buffer, value in changed:
            buffer.data.copy_(value)
    if changed:
        raise ModelError(
            f"the buffer {changed[0][0]!r} changes with every batch, so an answer would depend on the batches before "
            "it; call .eval() on that module, or use LayerNorm in place of batch norm"
        )
