"""How pairs of channels move: lagged correlations, over the whole sequence and over its first, middle and last half.

A correlation plus its mirror image says that two channels move together. Their difference says which one leads, and so
which way a path turns.
"""

from itertools import groupby

import torch
from torch import Tensor

from gesturezoo.data.features import State
from gesturezoo.data.features.rocket import is_varied

# Each matrix of correlations: the quarter at which its stretch starts and ends, and its lag as a part of the sequence.
MATRICES = (
    (0, 4, 1 / 32),
    (0, 4, 1 / 16),
    (0, 4, 1 / 8),
    (0, 4, 1 / 4),
    (0, 2, 1 / 32),
    (1, 3, 1 / 32),
    (2, 4, 1 / 32),
)
# Each view: its matrices, and the signs that it gives the mirror image.
VIEWS = {"together": ((0, 1, 2, 3), (1,)), "leading": ((0, 1, 2, 3), (-1,)), "parts": ((4, 5, 6), (1, -1))}
MOST_CHANNELS = 24  # in one matrix; each matrix draws its own
QUIET = 0.1  # movement below this fraction of the usual is not magnified to full size


def fit(x: Tensor, sizes: dict[str, int]) -> State:
    """Choose channels of `[channels, frames, sequences]`, and for each view two positions and a sign a feature."""
    useful = is_varied(x).cpu()
    n = min(max(int(useful.sum()), 1), MOST_CHANNELS)
    state = {"channels": (torch.rand(len(MATRICES), len(useful)) - useful.float()).argsort(1)[:, :n]}
    for name, (matrices, signs) in VIEWS.items():
        matrix, sign, i, j = torch.cartesian_prod(*map(torch.tensor, (matrices, signs, range(n), range(n)))).T
        options = torch.stack([(matrix * n + i) * n + j, (matrix * n + j) * n + i, sign])
        options = options[:, (i < j) | ((i == j) & (sign > 0))]
        state[name] = options[:, torch.randperm(options.shape[1])[: sizes[name]]]
    return {key: value.to(x.device) for key, value in state.items()}


def correlations(state: State, x: Tensor) -> list[Tensor]:
    """For each of VIEWS, the chosen lagged correlations of `x`, plus or minus their mirror images."""
    x, frames, matrices = x.permute(2, 0, 1).float().contiguous(), x.shape[1], []
    for (start, end), alike in groupby(enumerate(MATRICES), key=lambda matrix: matrix[1][:2]):
        rows, shifts = zip(*((row, max(1, int(lag * frames))) for row, (*_, lag) in alike), strict=True)
        channels = state["channels"][rows[0] : rows[-1] + 1]
        stretch = x[..., start * frames // 4 : end * frames // 4].index_select(1, channels.flatten())
        stretch -= stretch.mean(2, keepdim=True)
        stretch /= stretch.square().mean(2, keepdim=True).sqrt_() + QUIET
        for own, shift in zip(stretch.split(channels.shape[1], 1), shifts, strict=True):
            matrices.append((own[..., shift:] @ own[..., :-shift].mT).flatten(1) / (own.shape[2] - shift))
    there, back, sign = torch.cat([state[name] for name in VIEWS], 1)
    flat = torch.cat(matrices, 1).T.contiguous()
    found = flat.index_select(0, there) + sign[:, None] * flat.index_select(0, back)
    return [*found.T.split([state[name].shape[1] for name in VIEWS], 1)]
