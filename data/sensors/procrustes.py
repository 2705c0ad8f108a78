"""Weighted Procrustes analysis of landmarks `[sequences, frames, points, axes]`, with turns about y alone.

`present` is `[sequences, points]`. The state has each point's mirror image as `partner`, and says which of the
QUANTITIES are `removed`.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gesturezoo.data.features import State
from gesturezoo.data.sensors.points import has_sides

QUANTITIES = ("position", "size", "viewpoint")
ROUNDS = 2  # of aligning the sequences, and averaging them anew
STEADY = 0.3  # of the points' mean variance, added to each one's before it becomes a weight
LEAST_GAIN, LEAST_SHARE = 0.5, 0.05  # a quantity is kept if that mends such shares of the errors, and of all answers


def mirrored(x: Tensor, partner: Tensor) -> Tensor:
    """`[..., points, axes]` with x negated, and left and right swapped."""
    return x.index_select(-2, partner) * x.new_tensor([-1.0, 1.0, 1.0])[: x.shape[-1]]


def aligned(state: State, x: Tensor, present: Tensor, removed: Sequence[bool]) -> Tensor:
    """Each point about its frame's centre, and then that centre's path, in usual sizes. An absent point is at zero."""
    weight = (state["weight"] * present)[:, None, :, None]
    weight = weight / (weight.sum(2, keepdim=True) + 1e-30)
    centre, pose_centre = ((weight * each).sum(2, keepdim=True) for each in (x, state["pose"]))
    body, pose, middle = x - centre, state["pose"] - pose_centre, centre.mean(1, keepdim=True)
    tiny = 1e-6 * state["size"] ** 2
    x = torch.cat([body, centre - middle], 2)
    if removed[1]:
        own, usual = ((weight * each.square()).sum((2, 3), keepdim=True).mean(1, keepdim=True) for each in (body, pose))
        x = x * ((usual + tiny) / (own + tiny)).sqrt()
    if removed[2]:
        (a, _, b), (c, _, d) = (weight * body.mean(1, keepdim=True)).split(1, 3), pose.split(1, 3)
        cos, sin = (a * c + b * d).sum(2, keepdim=True) + tiny, (a * d - b * c).sum(2, keepdim=True)
        length, (a, up, b) = (cos.square() + sin.square()).sqrt(), x.split(1, 3)
        x = torch.cat([(a * cos - b * sin) / length, up, (a * sin + b * cos) / length], 3)
    path = x[:, :, -1:] if removed[0] else x[:, :, -1:] + middle - state["centre"]
    body = (x[:, :, :-1] + pose_centre) * present[:, None, :, None]
    return torch.cat([body, path.repeat(1, 1, path_copies(state, removed), 1)], 2) / state["size"]


def path_copies(state: State, removed: Sequence[bool]) -> int:
    """A body's sway counts as one point. A hand that `travels`, or a position that is kept, counts as many."""
    return max(len(state["partner"]) // 2, 1) if state["travels"] or not removed[0] else 1


def mean_pose(state: State, x: Tensor, present: Tensor) -> State:
    """The mean `pose`, each point's `weight`, the usual `centre` and `size`, and whether the whole `travels`."""
    seen, partner = present[:, None, :, None].to(x).expand(-1, x.shape[1], -1, 1), state["partner"]
    count = seen.sum((0, 1))
    centres = (x * seen).sum((1, 2), keepdim=True) / seen.sum((1, 2), keepdim=True).clamp(min=1)
    body = (x - centres) * seen
    size = (body.square().sum() / count.sum().clamp(min=1)).sqrt() + 1e-12
    found, body = {"centre": centres.mean((0, 1, 2)), "size": size, "travels": present.new_zeros(())}, body / size
    for _ in range(ROUNDS):
        pose = body.sum((0, 1)) / count.clamp(min=1)
        variance = (((body - pose) * seen).square().sum((0, 1)) / count.clamp(min=1)).sum(1)
        weight = count[:, 0] / (variance + STEADY * variance.mean() + 1e-9)
        if state["mirrors"] and has_sides(partner.tolist()):  # so that a mirror image is aligned alike
            pose, weight = _symmetric(state, pose, count), weight + weight[partner]
        pose = pose - weight @ pose / (weight.sum() + 1e-30)  # or a mirror image would lie beside its original
        found |= {"pose": pose * size, "weight": weight / (weight.max() + 1e-30)}
        body, path = aligned(state | found, x, present, state["removed"].tolist()).split([len(pose), 1], 2)
    return found | {"travels": path.var(1).mean() > body.var(1).mean()}


def _symmetric(state: State, pose: Tensor, count: Tensor) -> Tensor:
    """The pose turned to face the camera, and averaged with its mirror image."""
    partner = state["partner"]
    if state["removed"][2]:
        a, b = ((pose - pose[partner]) * (count * count[partner] > 0))[:, ::2].T
        angle = torch.atan2(2 * a @ b, a @ a - b @ b) / 2  # of the principal axis from one side to the other
        a, up, b = pose.T
        pose = torch.stack([a * angle.cos() + b * angle.sin(), up, b * angle.cos() - a * angle.sin()], 1)
    return (count * pose + count[partner] * mirrored(pose, partner)) / (count + count[partner]).clamp(min=1)


def discriminative(state: State, x: Tensor, present: Tensor, y: np.ndarray, who: np.ndarray) -> list[str]:
    """The QUANTITIES that tell classes apart, by the errors of the nearest neighbour among other people's sequences."""
    others = who[:, None] != who if len(set(who)) > 1 else ~np.eye(len(y), dtype=bool)
    judged = (others & (y[:, None] == y)).any(1)

    def errors(kept: list[str]) -> int:
        removed = [bool(can) and name not in kept for name, can in zip(QUANTITIES, state["removed"], strict=True)]
        flat = aligned(state, x, present, removed).flatten(1)
        nearest = np.where(others, torch.cdist(flat, flat).cpu().numpy(), np.inf).argmin(1)
        return int((y[nearest] != y)[judged].sum())

    kept: list[str] = []
    for name in reversed(QUANTITIES):  # position comes last, since the others move the centre too
        before = errors(kept)
        if before - errors([*kept, name]) >= max(LEAST_GAIN * before, LEAST_SHARE * judged.sum(), 3):
            kept.append(name)
    return kept
