"""Several views of a movement side by side, each standardised and given a share of the total variance.

Four are random convolutions, as in `rocket`: of the channels, their running sums, their direction of travel and their
distance from their mean. One is the peaks of those responses, and one the distances to shapelets. Three
say how pairs of channels move: together, one leading the other, and both of those in each part of the sequence. The
next is the channels' own course. All those are of the stretched sequence; the last, `raw`, is of the recorded frames.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from gesturezoo.data.features import State, pairs, raw, rocket, shapelets
from gesturezoo.data.features.derived import once_for
from gesturezoo.data.features.pooling import Pooling
from gesturezoo.data.features.resample import centre_and_gain, median_length, sample
from gesturezoo.data.settings import Count, Positive, Settings

STREAMS = {"signal": 0.17, "sum": 0.115, "direction": 0.07, "distance": 0.07}  # each view's share of the features
SHARES = STREAMS | {"peaks": 0.14, "shapelets": 0.205, "together": 0.05, "leading": 0.07, "parts": 0.07, "course": 0.04}
BLOCK = 6144  # frames that are worked on at once, which keeps their responses in cache
SCALED_ON = 320  # training sequences
STAGES = 16  # the most that a course has
FEWEST_FRAMES = 32  # that many channels can bring a sequence down to
LEAST_SPREAD = 0.02  # a feature that hardly varies in training is not magnified
FEW = 128  # training sequences, beyond which the saturation gives way in proportion
FURTHEST = 6.0  # standard deviations, so that one glitch cannot outweigh all the other features


def rms(x: Tensor, dims: int | tuple[int, ...]) -> Tensor:
    return x.square().mean(dims, keepdim=True).sqrt()


def movements(x: Tensor) -> dict[str, Tensor]:
    """`x` about its mean, the running sum of that, and its first difference: all `[channels, frames, sequences]`."""
    centred, step = x - x.mean(1, keepdim=True), x.diff(dim=1)
    return {"centred": centred, "sum": centred.cumsum(1), "step": torch.cat([step, step[:, -1:]], 1)}


def streams(state: State, x: Tensor) -> dict[str, Tensor]:
    """The signals that are convolved, and the `movements` that they are made from, each at unit size in training."""
    moves = {name: move.mul_(state[f"gain/{name}"]) for name, move in movements(x).items()}
    speed = rms(moves["step"], 0)
    direction = moves["step"] / (speed + pairs.QUIET * rms(speed, 1) + 1e-6)
    return moves | {"signal": x, "direction": direction, "distance": moves["centred"].abs()}


def part(state: State, name: str) -> State:
    return {key.removeprefix(f"{name}/"): value for key, value in state.items() if key.startswith(f"{name}/")}


@once_for(itemgetter("peaks"))
def _parts(state: State) -> dict[str, State]:
    return {name: part(state, name) for name in (*STREAMS, "shapelets", "pairs", "raw")}


@once_for(itemgetter("peaks"))
def _pooling(state: State, of_few: bool) -> Pooling:
    return Pooling.of([_parts(state)[name] for name in STREAMS], state["peaks"], int(state["frames"]), of_few)


def signed_root(quantized: Tensor) -> Tensor:
    """The signed square root, in standard deviations, which shortens a feature's tails."""
    return (quantized / rocket.STEPS).abs_().sqrt_().copysign_(quantized)


def views(state: State, sequences: Sequence[Tensor]) -> Iterator[tuple[slice, list[Tensor]]]:
    """For a block of sequences at a time, each view `[sequences, features]` in the order of SHARES, then any `raw`."""
    parts = _parts(state)
    sizes = [*(parts[name]["thresholds"].numel() for name in STREAMS), len(state["peaks"])]
    step = shapelets.LANES * max(1, BLOCK // (shapelets.LANES * int(state["frames"])))
    for start in range(0, len(sequences), step):
        block = sequences[start : start + step]
        spare = -len(block) % shapelets.LANES if len(block) > shapelets.LANES / 2 else 0  # full lanes are quicker
        made = streams(state, rocket.standardise(state, [*block, *block[:spare]]))
        pooled = _pooling(state, len(block) <= rocket.FEW)([made[name] for name in STREAMS])
        course = torch.nn.functional.adaptive_avg_pool1d(made["signal"].permute(2, 0, 1), int(state["stages"]))
        found = [
            *signed_root(pooled).split(sizes, 1),
            shapelets.least_distances(parts["shapelets"], made["centred"]),
            *pairs.correlations(parts["pairs"], made["centred"]),
            course.flatten(1).float(),
        ]
        found += [raw.measures(parts["raw"], block)] if parts["raw"] else []
        yield slice(start, start + step), [view[: len(block)] for view in found]


def choose_views(x: Tensor, size: int) -> State:
    """Draw the kernels, shapelets and channel pairs of about `size` features of `[channels, frames, sequences]`."""
    sizes = {name: int(share * size) for name, share in SHARES.items()}
    usual = {name: rms(move, (1, 2)) for name, move in movements(x).items()}
    state = {f"gain/{name}": torch.where(value > 1e-9, 1 / value, 0) for name, value in usual.items()}
    made = streams(state, x)
    parts = {name: rocket.fit_kernels(made[name], sizes[name]) for name in STREAMS}
    peaks = sum(2 * len(rocket.KERNELS) * len(kernels["dilations"]) for kernels in parts.values())
    parts["shapelets"] = shapelets.fit(made["centred"], sizes["shapelets"])
    parts["pairs"] = pairs.fit(made["centred"], sizes)
    state |= {f"{name}/{key}": value for name, own in parts.items() for key, value in own.items()}
    return state | {
        "peaks": torch.randperm(peaks)[: sizes["peaks"]].to(x.device),
        "stages": torch.tensor(min(max(sizes["course"] // len(x), 1), STAGES, x.shape[1])),
    }


def squashed(state: State, x: Tensor) -> Tensor:
    """The views side by side, standardised, and levelled off by a tanh. `x` is overwritten."""
    standard = x.sub_(state["centre"]).mul_(state["gain"]).clamp_(-FURTHEST, FURTHEST)
    return standard.div_(state["saturation"]).tanh_().mul_(state["saturation"])


def fit_scales(state: State, sequences: Sequence[Tensor], raw_share: float, saturation: float) -> State:
    """Each feature's mean and gain, and a weight that gives its view its share of a mean variance of about 1."""
    each_view = [torch.cat(view) for view in zip(*(found for _, found in views(state, sequences)), strict=True)]
    centres, gains = zip(*map(centre_and_gain, each_view), strict=True)
    shares = zip(gains, [*((1 - raw_share) * share for share in SHARES.values()), raw_share], strict=False)
    weights = torch.cat([(gain > 0) * share / gain.count_nonzero().clamp(min=1) for gain, share in shares])
    scales = {
        "centre": torch.cat(centres),
        "gain": torch.cat(gains).clamp(max=1 / LEAST_SPREAD),
        "saturation": weights.new_tensor(saturation),
    }
    variance, mean = torch.var_mean(squashed(scales, torch.cat(each_view, 1)), 0, correction=0)
    return scales | {
        "squashed_centre": mean,
        "weight": (weights * len(weights) / (weights @ variance).clamp(min=1e-9)).sqrt(),
    }


@dataclass(frozen=True)
class Views(Settings):
    group = "features"

    size: Annotated[int, Field(ge=1200)]  # every stream needs a threshold for each kernel
    frames: Annotated[int, Field(ge=rocket.TAPS)]
    values: Count
    raw: Annotated[float, Field(ge=0, lt=1)]
    saturation: Positive

    def fit(self, sequences: Sequence[Tensor]) -> State:
        few, affordable = sample(sequences), max(self.values // sequences[0].shape[1], FEWEST_FRAMES)
        state = rocket.fit_channels(few, max(min(median_length(sequences), self.frames, affordable), rocket.TAPS))
        state |= choose_views(rocket.standardise(state, few), self.size)
        if self.raw:
            state |= {f"raw/{key}": value for key, value in raw.fit(few[:SCALED_ON]).items()}
        return state | fit_scales(state, few[:SCALED_ON], self.raw, self.saturation * max(len(sequences) / FEW, 1))

    def transform(self, state: State, sequences: Sequence[Tensor]) -> Tensor:
        out = state["centre"].new_empty(len(sequences), len(state["centre"]))
        for rows, found in views(state, sequences):
            out[rows] = squashed(state, torch.cat(found, 1)).sub_(state["squashed_centre"]).mul_(state["weight"])
        return out
