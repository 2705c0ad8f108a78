"""A spotter's file: one step, from the last `history` frames to a candidate's `length`, `label` and `score`.

The rule that turns candidates into events has a memory, so it is the app's. Its numbers are in the metadata.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from onnx import GraphProto, helper
from scipy.special import expit
from torch import Tensor

from gesturezoo.classifier.fitted import Fitted
from gesturezoo.export import classifier, file, graphs
from gesturezoo.export.tracing import trace
from gesturezoo.spotting.rule import Rule
from gesturezoo.spotting.scorer import GRAIN, Scorer

OUTPUTS = ["length", "label", "score"]
CHECKED_ON, TIES = 24, 2  # steps, and those of them in which float32 may tip the choice of a length
CLEAR = 0.6  # a probability above which no other label is near enough for float32 to tip the choice


def _stages(scorer: Scorer, frames: Tensor) -> tuple[GraphProto, GraphProto]:
    """The proposal network's graph, which runs before the classifier, and the one that combines their scores."""
    grid, n = scorer.grid, len(scorer.columns)
    stop = grid.history - grid.after

    def proposer(frames: Tensor) -> list[Tensor]:
        length, proposed, passes = scorer.propose(frames, torch.tensor([stop]))
        return [length[0], stop - grid.before - length, proposed, passes[0], (0 * frames).sum()]

    def weigh(proposed: Tensor, classified: Tensor, asks: Tensor, fault: Tensor) -> list[Tensor]:
        odds = scorer.odds(proposed, classified[None])[0]
        return [odds.argmax(0), torch.where(asks, (odds.amax(0) / GRAIN).round() * GRAIN, -torch.inf) + fault]

    both = {
        "proposed": torch.zeros(1, n),
        "classified": torch.ones(n),
        "asks": torch.tensor(True),
        "fault": torch.zeros(()),
    }
    before = trace(proposer, {"frames": frames}, ["length", "start", "proposed", "passes", "fault"])
    return before, trace(weigh, both, ["label", "score"])


def _if_asked(of_segment: GraphProto, n: int) -> GraphProto:
    """The classifier's probabilities as `classified`. Most steps are idle, and do not pay for them."""
    cut = helper.make_node("Slice", ["frames", "start", "end"], ["segment"])
    asked = graphs.joined([graphs.of_node(cut, end=torch.tensor([2**30])), of_segment], [], ["probabilities"])
    blank = helper.make_node("Identity", ["ones"], ["unasked"])
    unasked = graphs.of_node(blank, graphs.floats("unasked", n), ones=torch.ones(n))
    return graphs.of_node(helper.make_node("If", ["asks"], ["classified"], then_branch=asked, else_branch=unasked))


def _check(model: bytes, scorer: Scorer, fitted: Fitted) -> None:
    """Hold the file to the spotter on invented steps. Scores count as probabilities, and may round either way."""
    session, grid, ties = graphs.session(model), scorer.grid, 0
    stop = grid.history - grid.after
    for frames in file.invented(fitted, [grid.history] * CHECKED_ON):
        length, label, score = session.run(OUTPUTS, {"frames": frames})
        found = scorer.candidates(frames.astype(np.float64), np.array([stop]), 0, -np.inf)
        if found and found[0].start != stop - length:
            ties += 1
        else:
            ours = expit(found[0].score) if found else 0.0
            file.require_close("score", expit(score), ours, file.TOLERANCE + GRAIN / 4)
            if ours > CLEAR and found[0].label != scorer.classes[label]:
                raise file.Inexact("label would differ from the spotter's")
    if ties > TIES:
        raise file.Inexact("length would differ from the spotter's")


def export(scorer: Scorer, rule: Rule, path: str | Path) -> None:
    file.require_replaceable(path)
    predictor = scorer.classifier.for_export(scorer.subject, scorer.session)
    fitted, grid = predictor.fitted, scorer.grid
    frames = torch.zeros(grid.history, fitted.expected.n_channels)
    steps = {name: getattr(grid, name) for name in ("history", "step", "after")}
    metadata = file.metadata(fitted, scorer.classes) | {"rate": grid.rate} | steps | rule._asdict()
    with file.refusing(fitted):
        classified = _if_asked(classifier.checked(predictor, "segment", False)[0], len(scorer.columns))
        proposer, weigh = _stages(scorer, frames)
        for always in (True, False):  # few invented steps pass the gate, so a file without one is checked first
            asks = graphs.of_node(helper.make_node("Or", ["passes", "always"], ["asks"]), always=torch.tensor(always))
            inputs = [graphs.floats("frames", *frames.shape)]
            graph = graphs.joined([proposer, asks, classified, weigh], inputs, OUTPUTS)
            model = graphs.finished(graph, metadata)
            _check(model, replace(scorer, gate=0, fall=np.inf) if always else scorer, fitted)
    file.write(path, model, fitted, predictor.who)
