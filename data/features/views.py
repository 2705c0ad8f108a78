"""Several views of a movement side by side, each standardised and given a share of the total variance.

Three are random convolutions, as in `rocket`: of the channels, of their running sums, and of their direction of
travel. Three say how pairs of channels move: together, one leading the other, and both of those in each part of the
sequence. The last is the channels' own course.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from gesturezoo.data.features import State, rocket
from gesturezoo.data.features.resample import blocks, centre_and_gain, median_length, require_count, sample

STREAMS = {"signal": 0.28, "sum": 0.19, "direction": 0.15}  # each view's share
PAIRS = {"together": 0.09, "leading": 0.1, "parts": 0.12}
SHARES = STREAMS | PAIRS | {"course": 0.07}
LAGS = (1 / 32, 1 / 16, 1 / 8, 1 / 4)  # as fractions of the sequence
HALVES = 3  # the parts of a sequence: its first, middle and last half
STAGES = 16  # the most that a course has
FEWEST_FRAMES = 32  # that many channels can bring a sequence down to
QUIET = 0.1  # movement below this fraction of the usual is not magnified to full size
LEAST_SPREAD = 0.02  # a feature that hardly varies in training is not magnified
FURTHEST = 6.0  # standard deviations, so that one glitch cannot outweigh all the other features


def size_of(x: Tensor, dims: int | tuple[int, ...]) -> Tensor:
    return x.square().mean(dims, keepdim=True).sqrt()


def movements(x: Tensor) -> dict[str, Tensor]:
    """Signals made from `x`, all `[channels, frames, sequences]`."""
    centred, step = x - x.mean(1, keepdim=True), x.diff(dim=1)
    return {"centred": centred, "sum": centred.cumsum(1), "step": torch.cat([step, step[:, -1:]], 1)}


def streams(state: State, x: Tensor) -> dict[str, Tensor]:
    moves = {name: move.mul_(state[f"{name}/gain"]) for name, move in movements(x).items()}
    speed = size_of(moves["step"], 0)
    return moves | {"signal": x, "direction": moves["step"] / (speed + QUIET * size_of(speed, 1) + 1e-6)}


def pooled(state: State, name: str, x: Tensor) -> Tensor:
    """The root of how often responses exceed their thresholds or, for every other threshold, of by how much."""
    kernels = {key: state[f"{name}/{key}"] for key in ("dilations", "counts", "channels", "thresholds")}
    parts = []
    for response, thresholds in rocket.responses(kernels, x):
        excess = (response - thresholds[..., None, None]).relu_()
        excess[::2].sign_()
        means = excess.mean(2)
        means[1::2] /= rocket.STEPS
        parts.append(means.flatten(0, 1))
    return torch.cat(parts).sqrt_().T


def correlations(x: Tensor, lags: Sequence[float], frames: int) -> list[Tensor]:
    """`[sequences, channels²]` at each lag: how each channel follows each other, in `[sequences, frames, channels]`."""
    x = x - x.mean(1, keepdim=True)
    x = x / (size_of(x, 1) + QUIET)
    shifts = [max(1, int(lag * frames)) for lag in lags]
    return [(x[:, shift:].mT @ x[:, :-shift]).flatten(1) / (x.shape[1] - shift) for shift in shifts]


def pairs(state: State, centred: Tensor) -> list[Tensor]:
    x, frames = centred.permute(2, 1, 0).contiguous(), centred.shape[1]
    matrices = correlations(x, LAGS, frames)
    for half in range(HALVES):
        matrices += correlations(x[:, half * frames // 4 : (half + 2) * frames // 4], LAGS[:1], frames)
    flat = torch.cat(matrices, 1)
    chosen = [state[f"{name}/pairs"] for name in PAIRS]
    return [(flat.index_select(1, there) + sign * flat.index_select(1, back)).float() for there, back, sign in chosen]


def choose_pairs(useful: Tensor, matrices: range, signs: tuple[int, ...], size: int) -> Tensor:
    """At most `size` sums or differences of a correlation and its mirror image: two positions and a sign each."""
    n, channels = len(useful), useful.nonzero()[:, 0].cpu()
    matrix, sign, i, j = torch.cartesian_prod(torch.tensor(matrices), torch.tensor(signs), channels, channels).T
    options = torch.stack([(matrix * n + i) * n + j, (matrix * n + j) * n + i, sign])
    options = options[:, (i < j) | ((i == j) & (sign > 0))]
    return options[:, torch.randperm(options.shape[1])[:size]].to(useful.device)


def views(state: State, sequences: Sequence[Tensor]) -> Iterator[tuple[slice, list[Tensor]]]:
    """For a block of sequences at a time, each view `[sequences, features]` in the order of SHARES."""
    channels, frames = len(state["channel_gain"]), int(state["frames"])
    for rows, block in blocks(sequences, max(2 * len(rocket.KERNELS) * frames, channels**2)):
        made = streams(state, rocket.standardise(state, block))
        convolved = [pooled(state, name, made[name]) for name in STREAMS]
        course = torch.nn.functional.adaptive_avg_pool1d(made["signal"].permute(2, 0, 1), int(state["stages"]))
        yield rows, [*convolved, *pairs(state, made["centred"]), course.flatten(1).float()]


def choose_views(state: State, x: Tensor, size: int) -> State:
    sizes, useful = {name: int(share * size) for name, share in SHARES.items()}, state["channel_gain"] > 0
    usual = {name: size_of(move, (1, 2)) for name, move in movements(x).items()}
    chosen = {f"{name}/gain": torch.where(value > 1e-9, 1 / value, 0) for name, value in usual.items()}
    made = streams(chosen, x)
    for name in STREAMS:
        chosen |= {f"{name}/{key}": value for key, value in rocket.fit_kernels(made[name], sizes[name]).items()}
    whole, halves = range(len(LAGS)), range(len(LAGS), len(LAGS) + HALVES)
    for name, matrices, signs in zip(PAIRS, (whole, whole, halves), ((1,), (-1,), (1, -1)), strict=True):
        chosen[f"{name}/pairs"] = choose_pairs(useful, matrices, signs, sizes[name])
    return chosen | {"stages": torch.tensor(min(max(sizes["course"] // len(x), 1), STAGES, x.shape[1]))}


def fit_scales(state: State, sequences: Sequence[Tensor]) -> State:
    """What standardises each feature, and then weights it so that the mean variance is about 1."""
    each_view = zip(*(found for _, found in views(state, sequences)), strict=True)
    centres, gains = zip(*(centre_and_gain(torch.cat(view)) for view in each_view), strict=True)
    shares = zip(gains, SHARES.values(), strict=True)
    weights = torch.cat([(gain > 0) * share / gain.count_nonzero().clamp(min=1) for gain, share in shares])
    return {
        "centre": torch.cat(centres),
        "gain": torch.cat(gains).clamp(max=1 / LEAST_SPREAD),
        "weight": (weights * len(weights) / weights.sum().clamp(min=1e-9)).sqrt(),
    }


@dataclass(frozen=True)
class Views:
    size: int
    frames: int
    values: int

    def __post_init__(self) -> None:
        require_count("size", self.size, 600)  # every stream needs a threshold for each kernel
        require_count("frames", self.frames, rocket.TAPS)
        require_count("values", self.values, 1)

    def fit(self, sequences: Sequence[Tensor]) -> State:
        few, affordable = sample(sequences), max(self.values // sequences[0].shape[1], FEWEST_FRAMES)
        state = rocket.fit_channels(few, max(min(median_length(sequences), self.frames, affordable), rocket.TAPS))
        state |= choose_views(state, rocket.standardise(state, few), self.size)
        return state | fit_scales(state, few)

    def transform(self, state: State, sequences: Sequence[Tensor]) -> Tensor:
        out = state["centre"].new_empty(len(sequences), len(state["centre"]))
        for rows, found in views(state, sequences):
            standard = torch.cat(found, 1).sub_(state["centre"]).mul_(state["gain"])
            out[rows] = standard.clamp_(-FURTHEST, FURTHEST).mul_(state["weight"])
        return out
