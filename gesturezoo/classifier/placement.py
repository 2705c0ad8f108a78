"""What is believed of a session's placement, and how doubt about it reaches the probabilities."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gesturezoo.classifier.fitted import Fitted
from gesturezoo.classifier.people import Person
from gesturezoo.classifier.sensing import Beliefs
from gesturezoo.data.sensors.names import words
from gesturezoo.validation.names import Name

LEAST = 1e-9  # added to a probability before it is raised to a power
FLATTENING = 0.6  # the power of a placement's certainty that is the inverse temperature of its answer


class Placement(NamedTuple):
    """How a session's sensor was placed, beside the commonest placement in training."""

    description: str
    probability: float  # that it is this one, given what the person has personalized with
    matrix: np.ndarray  # `frames @ matrix.T` undoes it. For landmarks the frames are the normalised points
    inferred: bool  # False if this is only the prior, since the session has given nothing

    def __str__(self) -> str:
        return f"{self.description} ({self.probability:.0%} {'sure' if self.inferred else 'by the prior alone'})"


def beliefs_of(fitted: Fitted, subject: Name | None, session: str) -> Beliefs:
    index = fitted.index(subject)
    return (Person("") if index is None else fitted.people[index]).beliefs(session, fitted.sensing)


def _shared_words(names: list[str]) -> str:
    """The words that all these channels' names have."""
    each = [words(name) for name in names]
    return " ".join(word for word in each[0] if all(word in others for others in each)) if each else ""


def placement_of(fitted: Fitted, subject: Name | None, session: str) -> Placement:
    beliefs, index = beliefs_of(fitted, subject, session), fitted.index(subject)
    inferred = not beliefs or (index is not None and session in fitted.people[index].placements)
    sensing, channels = fitted.sensing, fitted.expected.channels
    texts = [model.symmetry.describe(belief.matrix) for model, belief in zip(sensing.models, beliefs, strict=True)]
    if len(texts) > 1:
        own = ([channels[c] for c in model.symmetry.channels] if channels else [] for model in sensing.models)
        titles = (_shared_words(names) or f"device {index + 1}" for index, names in enumerate(own))
        texts = [f"{title}: {text}" for title, text in zip(titles, texts, strict=True)]
    blank = torch.ones(1, fitted.expected.n_channels, dtype=torch.float64, device=fitted.device)
    eye = torch.eye(sensing.sensor.normalise(sensing.state, blank).shape[1]).to(blank)
    matrix = sensing.undo(eye, (belief.matrix for belief in beliefs)).T.cpu().numpy()
    probability = float(np.prod([float(belief.probs[0]) for belief in beliefs]))
    return Placement("; ".join(texts) or "as usual", probability, matrix, inferred)


def of_subject(fitted: Fitted, subject: Name) -> dict[str, list[str]]:
    """A subject's sessions, by what was found of their placement."""
    alike: dict[str, dict[str, Placement]] = {}
    index = fitted.index(subject)
    for session in () if index is None else fitted.people[index].placements:
        found = placement_of(fitted, subject, session)
        alike.setdefault(found.description, {})[session] = found
    return {f"{text} ({_sureness([*own.values()])} sure)": [*own] for text, own in alike.items()}


def _sureness(placements: list[Placement]) -> str:
    low, high = (f"{extreme(found.probability for found in placements):.0%}" for extreme in (min, max))
    return low if low == high else f"{low} to {high}"


def pooled(fitted: Fitted, probs: Tensor, invariant: Tensor, certainty: Tensor) -> Tensor:
    """Draws `[draws, examples, classes]` whose mean is a logarithmic opinion pool of theirs and the `invariant` one.

    The less the `certainty` of an example's placement, the more the invariants count, and the flatter the result.
    """
    probs, invariant, certainty = probs + LEAST, invariant.to(probs) + LEAST, certainty[:, None].to(probs)
    weight, mean = (1 - fitted.invariant_share) * certainty, probs.mean(0)
    logits = certainty**FLATTENING * (weight * mean.log() + (1 - weight) * invariant.log())
    return probs * (logits.softmax(-1) / mean)


def pooled_familiarity(fitted: Fitted, own: Tensor, invariant: Tensor, certainty: Tensor) -> Tensor:
    weight = (1 - fitted.invariant_share) * certainty
    return weight * own + (1 - weight) * invariant.to(own)
