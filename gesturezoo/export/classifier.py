"""A classifier's file: `frames` in, and `probabilities` and perhaps `familiarity` out."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from onnx import GraphProto
from torch import Tensor

from gesturezoo.classifier import decision
from gesturezoo.classifier.class_rates import reweighted
from gesturezoo.classifier.encoding import Encoded
from gesturezoo.classifier.fitted import Fitted
from gesturezoo.classifier.prediction import Predictor, Query
from gesturezoo.export import chain, draws, file, graphs
from gesturezoo.export.sensor import with_sensor
from gesturezoo.export.tracing import Untraceable, trace
from gesturezoo.inference.base import Who
from gesturezoo.inference.runtime.run import chain_of
from gesturezoo.inference.terms import ClassTerms
from gesturezoo.models.batch import Inputs, Ragged
from gesturezoo.validation import inputs
from gesturezoo.validation.names import NEW_PERSON

log = logging.getLogger(__name__)

SHORT = [1, 2, 3, 5, 8, 13]  # frames in the sequences that a file is checked on,
USUAL, LONG = np.linspace(0.2, 1, 24), [2, 10]  # and multiples of the longest in training


def _checked_on(predictor: Predictor) -> Query:
    """The question about invented sequences that a file is checked on."""
    fitted, who, seed, class_weights, session = predictor
    longest = fitted.expected.longest or 100
    sequences = file.invented(fitted, [*SHORT, *(2 + int(longest * times) for times in (*USUAL, *LONG))])
    subjects, sessions = [who.name or NEW_PERSON] * len(sequences), [session] * len(sequences)
    return Query.of(fitted, inputs.sequences(sequences), subjects, sessions, seed, class_weights=class_weights)


def _answers(predictor: Predictor, x: Encoded, familiarity: bool) -> dict[str, Tensor]:
    fitted, who, seed, class_weights, _ = predictor
    with fitted.running(seed, "predict"), torch.no_grad():
        found = {"probabilities": reweighted(decision.probabilities(fitted, x, who), class_weights).mean(0)}
        return found | ({"familiarity": decision.familiarity(fitted, x, who)} if familiarity else {})


def _parts(predictor: Predictor, example: dict[str, Tensor], x: Inputs, outputs: list[str]) -> list[GraphProto]:
    """The graphs from frames to outputs. A NaN or an infinity in a frame makes `fault` NaN, and so every output."""
    fitted, who, seed, class_weights, _ = predictor

    def features(frames: Tensor) -> list[Tensor]:
        x = fitted.project(torch.as_tensor(fitted.features.transform(fitted.feature_state, [frames])))
        return [torch.as_tensor(x), (0 * frames).sum()]

    def answers(frames: Tensor) -> list[Tensor]:
        x, fault = features(frames)
        encoded = Encoded(x, fitted.measure([frames]))
        return [answer[0] + fault for answer in _answers(predictor, encoded, len(outputs) > 1).values()]

    if isinstance(x, Tensor) and not isinstance(fitted.posterior, draws.Drawing):
        return [trace(answers, example, outputs, any_length=True)]
    if fitted.posterior.generative:
        raise Untraceable("a model of the features is exported only under inference=effects")

    def calibrated(average: Tensor, fault: Tensor) -> list[Tensor]:
        if fitted.calibration_state:
            average = fitted.calibration.probs(fitted.calibration_state, ClassTerms.of_probs(average[None, None]))[0, 0]
        return [reweighted(average[None, None], class_weights)[0, 0] + fault]

    last = {"average": torch.ones(len(fitted.classes)), "fault": torch.zeros(())}
    if isinstance(x, Ragged):
        return [*_chain_parts(fitted, who, seed, example, x), trace(calibrated, last, outputs)]
    first = trace(features, example, ["features", "fault"], any_length=True)
    return [first, *draws.averaged(fitted, who, seed, x), trace(calibrated, last, outputs)]


@torch.no_grad()
def _chain_parts(fitted: Fitted, who: Who, seed: int, example: dict[str, Tensor], x: Ragged) -> list[GraphProto]:
    """The graphs from frames to `average`, through the features that the model passes to `log_partition`."""
    with fitted.running(seed, "predict"):
        runs = list(fitted.posterior.runs(x[:1].compact(), who))
    averaged = chain.averaged(fitted.model, runs)

    def features(frames: Tensor) -> list[Tensor]:
        [own] = fitted.features.transform(fitted.feature_state, [frames])
        lengths = torch.full((1, 1), own.shape[0])
        batch = replace(runs[0].batch, x=Ragged(own, torch.zeros_like(lengths), lengths))
        return [chain_of(fitted.model, batch, runs[0].values)[0].frames, (0 * frames).sum()]

    return [trace(features, example, ["features", "fault"], any_length=True), *averaged]


def checked(predictor: Predictor, name: str, familiarity: bool) -> tuple[GraphProto, bytes]:
    """The graph whose input has this `name`, and its file, which has given the model's own answers."""
    fitted, query = predictor.fitted, _checked_on(predictor)
    ours = {"probabilities": query.classes()} | ({"familiarity": query.model_familiarity()} if familiarity else {})
    sequences = query.sequences.arrays
    parts = with_sensor(_parts, predictor, query, {name: torch.from_numpy(sequences[-1]).to(fitted.device)}, [*ours])
    graph = graphs.joined(parts, [graphs.floats(name, "length", fitted.expected.n_channels)], [*ours])
    session = graphs.session(model := graphs.finished(graph, file.metadata(fitted, fitted.classes)))
    theirs = zip(*(session.run([*ours], {name: frames}) for frames in sequences), strict=True)
    for (output, answers), their_answers in zip(ours.items(), theirs, strict=True):
        file.require_close(output, their_answers, answers.cpu().numpy())
    return graph, model


def export(predictor: Predictor, path: str | Path) -> None:
    file.require_replaceable(path)
    with file.refusing(fitted := predictor.fitted):
        _, model = checked(predictor, "frames", fitted.posterior.generative)
    file.write(path, model, fitted, predictor.who)
    file.log_templates(fitted, predictor.who)
    if not fitted.posterior.generative:
        log.info("model=%s has no familiarity, so the file has no such output", fitted.options["model"].name)
