"""Random dilated shapelets (Guillaume, Vrain and Elloumi, 2022): a sequence's least distance to each of some patterns.

The paper cuts its shapelets from training sequences. Everyone shares these features, so ours are nobody's frames: they
are drawn from a heavy-tailed distribution with the mean and the covariance of the training windows.

Shapelets come in groups that share their channels and dilation, so one batched product gives all distances. As in
`rocket`, values are whole numbers, which makes the distances exact.
"""

import torch
from torch import Tensor

from gesturezoo.data.features import State
from gesturezoo.data.features.rocket import is_varied

TAPS, SLOTS, GROUP = 5, 6, 32  # a shapelet's frames, the most channels that it has, and the shapelets in a group
SPANS = (1 / 16, 1 / 8, 1 / 4, 1 / 2)  # of a shapelet, as fractions of the sequence
PLACES = 64  # the most at which a shapelet is tried
WINDOWS = 256  # of the training sequences, whose mean and covariance a group is drawn with
SCALE_SPREAD = 0.5  # of the log of a shapelet's size. Real windows vary in size, and Gaussian shapelets do less well
CACHED = 2**17  # distances that fit in a core's cache
LANES = 32  # torch vectorises a middle dimension's extremes only where the last is a multiple of this
STEPS, LIMIT = 32, 256  # whole numbers to a standard deviation, and the largest: TAPS × SLOTS × (2 LIMIT)² < 2²⁴


def for_extremes(x: Tensor) -> tuple[Tensor, int]:
    """`[..., frames, sequences]` laid out for a quick minimum or maximum over the frames, and their dimension."""
    return (x, -2) if x.shape[-1] % LANES == 0 else (x.mT.contiguous(), -1)


def table(x: Tensor) -> Tensor:
    """Whole numbers `[1 + channels × frames, sequences]`. The first row is zero, for the slots that a group skips."""
    return torch.nn.functional.pad((x.flatten(0, 1) * STEPS).round_().float().clamp_(-LIMIT, LIMIT), (0, 0, 1, 0))


def fit(x: Tensor, size: int) -> State:
    """Draw about `size` shapelets for `[channels, frames, sequences]`."""
    frames, useful = x.shape[1], is_varied(x).cpu()
    slots, places, groups = min(max(int(useful.sum()), 1), SLOTS), min(frames - TAPS + 1, PLACES), []
    for group in range(max(size // GROUP, 1)):
        dilation = max(1, round(SPANS[group % len(SPANS)] * frames / (TAPS - 1)))
        starts = torch.linspace(0, frames - 1 - (TAPS - 1) * dilation, places).round().long()
        channels = (torch.rand(len(useful)) - useful.float()).argsort()[:slots]
        index = 1 + channels[:, None, None] * frames + dilation * torch.arange(TAPS)[:, None] + starts
        index[int((slots + 1) ** torch.rand(())) :] = 0  # a log-uniform number of channels
        groups.append(index.flatten(0, 1).to(x.device))
    values = table(x)
    return {"index": torch.stack(groups), "shapelets": torch.stack([_draw(values, index) for index in groups])}


def _draw(values: Tensor, index: Tensor) -> Tensor:
    """One group, as `[shapelets, values]`. `index` is `[values, places]`: the rows of the table that a window reads."""
    places, sequences = (torch.randint(count, (WINDOWS,)) for count in (index.shape[1], values.shape[1]))
    windows = values[index[:, places], sequences].T
    mean = windows.mean(0)
    mixing = torch.randn(GROUP, WINDOWS) / WINDOWS**0.5
    sizes = (SCALE_SPREAD * torch.randn(GROUP, 1) - SCALE_SPREAD**2 / 2).exp()  # log-normal, with a mean of 1
    return (mean + (sizes * mixing).to(values.device) @ (windows - mean)).round_().clamp_(-LIMIT, LIMIT)


def least_distances(state: State, x: Tensor) -> Tensor:
    """`[sequences, shapelets]`: the root of the least distance from each shapelet."""
    values, shapelets, parts = table(x), state["shapelets"], []
    step = max(1, CACHED // (GROUP * state["index"].shape[2] * x.shape[2]))  # groups at once
    for index, own in zip(state["index"].split(step), shapelets.split(step), strict=True):
        found = values.index_select(0, index.flatten()).view(*index.shape[:2], -1)
        squares = torch.baddbmm(found.square().sum(1, keepdim=True), own, found, alpha=-2)
        parts.append(torch.amin(*for_extremes(squares.view(*own.shape[:2], -1, x.shape[2]))))
    least = torch.cat(parts) + shapelets.square().sum(2, keepdim=True)
    return (least.flatten(0, 1).T.sqrt() / STEPS).sqrt()
