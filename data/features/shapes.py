"""How near a sequence comes to each of some short training fragments: random dilated shapelets.

After Guillaume, Vrain and Elloumi (2022). Fragments come in groups that share their channels and dilation, so one
batched product gives all distances. As in `rocket`, values are whole numbers, which makes the distances exact.
"""

import torch
from torch import Tensor

from gesturezoo.data.features import State

TAPS, SLOTS, GROUP = 5, 6, 32  # a fragment's frames, the most channels that it has, and the fragments in a group
SPANS = (1 / 16, 1 / 8, 1 / 4, 1 / 2)  # of a fragment, as fractions of the sequence
PLACES = 64  # the most at which a fragment is tried
LANES = 32  # torch vectorises a middle dimension's extremes only where the last is a multiple of this
STEPS, LIMIT = 32, 256  # whole numbers to a standard deviation, and the largest: TAPS × SLOTS × (2 LIMIT)² < 2²⁴


def for_extremes(x: Tensor) -> tuple[Tensor, int]:
    """`[..., frames, sequences]` laid out for a quick minimum or maximum over the frames, and their dimension."""
    return (x, -2) if x.shape[-1] % LANES == 0 else (x.mT.contiguous(), -1)


def table(x: Tensor) -> Tensor:
    """Whole numbers `[1 + channels × frames, sequences]`. The first row is zero, for the slots that a group skips."""
    return torch.nn.functional.pad((x.flatten(0, 1) * STEPS).round_().float().clamp_(-LIMIT, LIMIT), (0, 0, 1, 0))


def fit(x: Tensor, size: int) -> State:
    """Choose about `size` fragments of `[channels, frames, sequences]`."""
    frames, useful = x.shape[1], x.flatten(1).any(1).cpu()
    slots, places, groups = min(max(int(useful.sum()), 1), SLOTS), min(frames - TAPS + 1, PLACES), []
    for group in range(max(size // GROUP, 1)):
        dilation = max(1, round(SPANS[group % len(SPANS)] * frames / (TAPS - 1)))
        starts = torch.linspace(0, frames - 1 - (TAPS - 1) * dilation, places).round().long()
        channels = (torch.rand(len(useful)) - useful.float()).argsort()[:slots]
        index = 1 + channels[:, None, None] * frames + dilation * torch.arange(TAPS)[:, None] + starts
        index[int((slots + 1) ** torch.rand(())) :] = 0  # a log-uniform number of channels
        groups.append(index.flatten(0, 1).to(x.device))
    values, fragments = table(x), []
    for index in groups:  # [values, places]
        fragments.append(values[index[:, torch.randint(places, (GROUP,))], torch.randint(x.shape[2], (GROUP,))].T)
    return {"index": torch.stack(groups), "fragments": torch.stack(fragments)}


def nearness(state: State, x: Tensor) -> Tensor:
    """`[sequences, fragments]`: the root of the least distance from each fragment."""
    values, fragments, parts = table(x), state["fragments"], []
    step = max(1, 2**17 // (GROUP * state["index"].shape[2] * x.shape[2]))  # groups that fit in a core's cache
    for index, own in zip(state["index"].split(step), fragments.split(step), strict=True):
        found = values.index_select(0, index.flatten()).view(*index.shape[:2], -1)
        squares = torch.baddbmm(found.square().sum(1, keepdim=True), own, found, alpha=-2)
        parts.append(torch.amin(*for_extremes(squares.view(*own.shape[:2], -1, x.shape[2]))))
    least = torch.cat(parts) + fragments.square().sum(2, keepdim=True)
    return (least.flatten(0, 1).T.sqrt() / STEPS).sqrt()
