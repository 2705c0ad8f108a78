"""From a function of tensors to an ONNX graph, in float32, with all that does not depend on its inputs worked out.

So the graph holds one person's weights and not the table that they were picked from, and fitted code may branch on
its state as it likes. Only a branch on the inputs' values cannot be traced.
"""

import io
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from typing import Any

import onnx
import pyro
import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map

from gesturezoo.export import graphs


class Untraceable(Exception):
    """The function does what a graph cannot."""


def _varies(value: Any) -> bool:
    if isinstance(value, slice):
        return any(map(_varies, (value.start, value.stop)))
    return isinstance(value, torch.SymInt | torch.SymFloat) or (isinstance(value, Tensor) and is_fake(value))


@contextmanager
def _untraced() -> Iterator[None]:
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        yield


def _float32(value: Any) -> Any:
    """float32 is the one type for which every runtime has every operator."""
    if isinstance(value, Tensor) and not is_fake(value):
        with _untraced():
            return value.detach().to(_float32(value.dtype), copy=True, memory_format=torch.contiguous_format)
    return torch.float32 if value is torch.float64 else value


def _solve_triangular(matrix: Tensor, right: Tensor, **how: bool) -> Tensor:
    with _untraced():
        inverse = torch.linalg.solve_triangular(matrix, torch.eye(len(matrix)).to(matrix), **how)
    return _float32(inverse) @ right if how.get("left", True) else right @ _float32(inverse)


# What ONNX lacks, in terms that it has.
_REWRITTEN: dict[Any, Callable[..., Tensor]] = {
    Tensor.double: Tensor.float,
    Tensor.copysign_: lambda x, sign: x.abs_().mul_(torch.where(sign < 0, -1.0, 1.0)),
    torch.linalg.solve_triangular: _solve_triangular,
}


class _ConstantFolding(TorchFunctionMode):
    """Calls a torch function at once if all its arguments are known. `new_empty` makes room for what is not."""

    def __init__(self) -> None:
        super().__init__()
        self.stored: dict[int, tuple[Any, Any]] = {}

    def _once(self, value: Any) -> Any:
        """A constant in float32: the same object each time, so that a matrix that is used twice is stored once."""
        if not isinstance(value, Tensor) or is_fake(value):
            return _float32(value)
        with _untraced():
            converted, earlier = _float32(value), self.stored.get(id(value))
            if earlier is None or not torch.equal(earlier[1], converted):
                self.stored[id(value)] = value, converted
        return self.stored[id(value)][1]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is not Tensor.new_empty and not any(map(_varies, tree_leaves((args, kwargs)))):
            with _untraced():
                return func(*args, **kwargs)
        if func in _REWRITTEN:
            return _REWRITTEN[func](*args, **kwargs)
        return func(*tree_map(self._once, args), **tree_map(self._once, kwargs))


class _Module(torch.nn.Module):
    def __init__(self, function: Callable[..., Sequence[Tensor]]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        with _ConstantFolding():
            return tuple(self.function(*inputs))


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter speaks of its own workings, and of packages that we do not use."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)


def trace(
    function: Callable[..., Sequence[Tensor]],
    inputs: dict[str, Tensor],
    outputs: Sequence[str],
    any_length: bool = False,
) -> onnx.GraphProto:
    """The graph of a function, of which `inputs` are example arguments.

    If `any_length`, the first dimension of the first may have any size.
    """
    shapes = (({0: torch.export.Dim.DYNAMIC}, *[None] * (len(inputs) - 1)),) if any_length else None
    try:
        with _quiet(), torch.no_grad(), pyro.validation_enabled(False):
            program = torch.export.export(_Module(function), tuple(inputs.values()), dynamic_shapes=shapes)
            exported = torch.onnx.export(
                program,
                input_names=[*inputs],
                output_names=outputs,
                opset_version=graphs.OPSET,
                optimize=False,
                verbose=False,
            )
    except GuardOnDataDependentSymNode as error:
        raise Untraceable("it branches on a sequence's values") from error
    except Exception as error:
        cause = error.__cause__ if isinstance(error, torch.onnx.OnnxExporterError) and error.__cause__ else error
        raise Untraceable(f"{type(cause).__name__}: {str(cause).strip().partition(chr(10))[0]:.200}") from error
    assert exported is not None
    return graphs.pruned(exported.model_proto.graph)
