"""What follows from a fitted state alone is worked out once, and not at every prediction."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

Result = TypeVar("Result")


def once_for(tensor_of: Callable[[Any], Tensor]) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Memoise a function for as long as the tensor that stands for its first argument lives, which must not change.

    Further arguments must be hashable, and the result must not hold that tensor or a view of it.
    """

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        cache = WeakTensorKeyDictionary()

        @wraps(function)
        def memoised(first: Any, *others: Any) -> Result:
            results = cache.setdefault(tensor_of(first), {})
            if others not in results:
                results[others] = function(first, *others)
            return results[others]

        return memoised

    return decorate
