"""A chain model's average over its draws: the forward recursion as a loop over the frames, with all draws side by side.

It runs in log space, since float32 cannot hold the potentials that the compiled recursion multiplies.
"""

from typing import NamedTuple

import torch
from onnx import GraphProto, helper
from torch import Tensor
from torch.nn.functional import pad

from gesturezoo.export import graphs
from gesturezoo.export.tracing import Untraceable, trace
from gesturezoo.inference.runtime.run import Run, chain_arguments
from gesturezoo.models.batch import Model
from gesturezoo.models.chain import CHAIN, FLOOR, Weights

NEVER = -1e6  # the log potential of a state that a draw does not have


class Chains(NamedTuple):
    """Every draw's weights, padded to the largest K, and the line from its log Z to its logits."""

    x: Tensor  # [draws, features, K]
    absent: Tensor  # [draws, K]: NEVER in the padding, and otherwise 0
    moves: Tensor  # [draws, classes, K + 1, K]
    slope: Tensor  # [draws, 1]
    intercept: Tensor  # [draws, classes]

    @classmethod
    def of(cls, weights: list[Weights], slope: Tensor, intercept: Tensor) -> "Chains":
        states, padded = max(each.x.shape[-1] for each in weights), []
        for each in weights:
            moves, more = each.moves(), states - each.x.shape[-1]
            moves = moves.maximum(moves.amax((1, 2), keepdim=True) + FLOOR)
            absent = pad(torch.zeros_like(each.x[0]), (0, more), value=NEVER)
            padded.append((pad(each.x, (0, more)), absent, pad(moves, (0, more, 0, more), value=NEVER)))
        x, absent, moves = map(torch.stack, zip(*padded, strict=True))
        return cls(x.float(), absent.float(), moves.float(), slope.float(), intercept.float())

    def start(self) -> Tensor:
        """The log message `[draws, classes, K + 1]` before the first frame."""
        return pad(torch.zeros_like(self.moves[..., :1, 0]), (0, self.moves.shape[-1]), value=NEVER)

    def step(self, message: Tensor, frame: Tensor) -> Tensor:
        """The next message, less a constant for each draw."""
        emit = frame @ self.x + self.absent
        emit = (emit - emit.amax(-1, keepdim=True)).clamp(min=FLOOR)
        message = (message[..., None] + self.moves).logsumexp(-2) + emit[:, None]
        return pad(message - message.amax((1, 2), keepdim=True), (1, 0), value=NEVER)

    def average(self, message: Tensor) -> Tensor:
        return (self.slope * message.logsumexp(-1) + self.intercept).softmax(-1).mean(0)


def _line(model: Model, run: Run) -> tuple[Tensor, Tensor]:
    """The slope and the intercepts, were the logits linear in log Z. The file's check refuses a model that is not."""

    def logits(log_z: Tensor) -> Tensor:
        again = Run(model, run.batch, run.values, chain=lambda msg: log_z)
        return again.batch.class_logits(again.label["fn"])[0, 0]

    zero = torch.zeros_like(run.of_type(CHAIN)[0]["value"])
    intercept, moved = logits(zero), logits(zero + (torch.arange(zero.shape[-1]) == 0))
    return (moved - intercept)[:2].diff().neg(), intercept


def averaged(model: Model, runs: list[Run]) -> list[GraphProto]:
    """The graphs from the chain's `features` to `average`. `runs` are the model's in each draw, on one sequence."""
    if any(len(run.of_type(CHAIN)) != 1 for run in runs):
        raise Untraceable("it reads every frame, and not through one call of log_partition")
    weights = [chain_arguments(run.of_type(CHAIN)[0])[1].at(0, 0) for run in runs]
    chains = Chains.of(weights, *map(torch.stack, zip(*(_line(model, run) for run in runs), strict=True)))
    example = {"message": chains.start(), "frame": torch.zeros(chains.x.shape[1])}
    body = trace(lambda message, frame: [chains.step(message, frame)], example, ["next"])
    scan = helper.make_node("Scan", ["start_of_chain", "features"], ["last"], body=body, num_scan_inputs=1)
    ending = trace(lambda last: [chains.average(last)], {"last": chains.start()}, ["average"])
    return [graphs.of_node(scan, start_of_chain=chains.start()), ending]
