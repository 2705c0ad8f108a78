"""The sensor's stages around a model's graph: normalising, undoing a placement, and pooling with the invariants."""

from collections.abc import Callable

import torch
from onnx import GraphProto
from torch import Tensor

from gesturezoo.classifier import placement
from gesturezoo.classifier.class_rates import reweighted
from gesturezoo.classifier.prediction import Predictor, Query
from gesturezoo.export import graphs
from gesturezoo.export.tracing import trace
from gesturezoo.models.batch import Inputs

# From a predictor, its input by name, some features and the names of its outputs, to the model's own graphs.
Parts = Callable[[Predictor, dict[str, Tensor], Inputs, list[str]], list[GraphProto]]


def with_sensor(
    parts: Parts, predictor: Predictor, query: Query, example: dict[str, Tensor], outputs: list[str]
) -> list[GraphProto]:
    """The graphs from the frames as recorded to the `outputs`: the probabilities, and perhaps the familiarity."""
    fitted, sensing, [frames] = predictor.fitted, predictor.fitted.sensing, example.values()

    def normalised(frames: Tensor) -> list[Tensor]:
        frames = torch.where(frames.isnan(), 0, frames) if sensing.sensor.has_points else frames
        return [sensing.sensor.normalise(sensing.state, frames)]

    first = []
    if sensing.normalises:
        first, frames = (
            [trace(normalised, example, ["normal"], any_length=True)],
            normalised(frames.double())[0].float(),
        )
        example = {"normal": frames}
    if query.invariant is None:
        return [*first, *parts(predictor, example, query.x, outputs)]

    def model(asked: Query, name: str, frames: Tensor) -> GraphProto:
        """With inner names of its own, since there are two."""
        who, named = asked.fitted.who(predictor.who.name, predictor.session), [f"{name}/{x}" for x in outputs]
        own = parts(
            predictor._replace(fitted=asked.fitted, who=who, class_weights=None), {name: frames}, asked.x, named
        )
        return graphs.apart(graphs.joined(own, [graphs.floats(name, "length", frames.shape[1])], named))

    def invariants(frames: Tensor) -> list[Tensor]:
        return [sensing.sensor.invariants(sensing.state, frames)]

    def placed(frames: Tensor, classes: Tensor) -> list[Tensor]:
        [own], probability = sensing.place([frames], beliefs, classes[None])
        return [own, probability]

    def pooled(certainty: Tensor, probs: Tensor, their_probs: Tensor, *familiarities: Tensor) -> list[Tensor]:
        probs = reweighted(
            placement.pooled(fitted, probs[None, None], their_probs[None], certainty), predictor.class_weights
        )
        if not familiarities:
            return [probs[0, 0]]
        return [probs[0, 0], placement.pooled_familiarity(fitted, familiarities[0], familiarities[1], certainty[0])]

    beliefs = placement.beliefs_of(fitted, predictor.who.name, predictor.session)
    blank = dict(zip(outputs, (torch.ones(len(fitted.classes)), torch.ones(())), strict=False))
    both = {f"{name}/{output}": value.clone() for output, value in blank.items() for name in ("placed", "invariants")}
    classes = {"invariants/probabilities": blank["probabilities"]}
    return [
        *first,
        trace(invariants, example, ["invariants"], any_length=True),
        model(query.invariant, "invariants", invariants(frames.double())[0].float()),
        trace(placed, example | classes, ["placed", "certainty"], any_length=True),
        model(query, "placed", frames),
        trace(pooled, {"certainty": torch.ones(1)} | both, outputs),
    ]
