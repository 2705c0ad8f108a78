"""The ReLU network that the neural models share."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from pyro.poutine.runtime import effectful
from torch import Tensor

from gesturezoo.models.batch import Batch
from gesturezoo.models.errors import ModelError


class Layer(NamedTuple):
    shape: tuple[int, int]  # [inputs + 1, outputs]: the last row is the bias
    unit: float  # what the layer's prior scales are multiplied by


def layers(batch: Batch, hidden: Sequence[int], fan_in: bool) -> list[Layer]:
    """The layers from the batch's features, through `hidden`, to its classes."""
    if not isinstance(hidden, list | tuple) or not all(type(width) is int and width > 0 for width in hidden):
        raise ModelError(f"model.hidden must be a list of positive widths, such as [64] or [400,400], not {hidden!r}")
    widths = [batch.n_features, *hidden, batch.n_classes]
    return [Layer((a + 1, b), (a + 1) ** -0.5 if fan_in else 1.0) for a, b in pairwise(widths)]


@effectful(type="linear")
def _linear(a: Tensor, w: Tensor) -> Tensor:
    return a @ (w.squeeze(-3) if w.dim() > 3 else w)


def linear(site: str, a: Tensor, w: Tensor) -> Tensor:
    """`a @ w` for each subject, where `w` is the value of `site`. A guide may sample the product instead of `w`.

    `a` is [subjects, examples, inputs]; `w` is [subjects, 1, inputs, outputs], or [inputs, outputs] if shared.
    """
    product = _linear(a, w, name=site)
    assert product is not None
    return product


def network(x: Tensor, weights: Mapping[str, Tensor]) -> Tensor:
    """Logits [subjects, examples, classes]. `weights` maps each layer's site to its value, first layer first."""
    for depth, (site, w) in enumerate(weights.items()):
        a = x.relu() if depth else x
        x = linear(site, torch.nn.functional.pad(a, (0, 1), value=1.0), w)
    return x
