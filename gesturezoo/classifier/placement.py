"""What is believed of a session's placement, and how doubt about it reaches the probabilities."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gesturezoo.classifier.class_rates import reweighted
from gesturezoo.classifier.fitted import Fitted
from gesturezoo.classifier.sensing import Beliefs
from gesturezoo.data.sensors.names import words
from gesturezoo.inference.placement.posterior import STAY
from gesturezoo.validation.names import Name

LEAST = 1e-9  # added to a probability before it is raised to a power


class Placement(NamedTuple):
    """How a session's sensor was placed, beside the commonest placement in training."""

    description: str
    probability: float  # that it is this one, given what the person has personalized with
    matrix: np.ndarray  # `frames @ matrix.T` undoes it. For landmarks the frames are the normalised points

    def __str__(self) -> str:
        return f"{self.description} ({self.probability:.0%} sure)"


def beliefs_of(fitted: Fitted, subject: Name | None, session: str) -> Beliefs:
    """A session's own. A known person's new one is probably like their latest, and a stranger's follows the prior."""
    known = {} if (index := fitted.index(subject)) is None else fitted.people[index].placements
    if session in known:
        return known[session]
    return tuple(belief.mixed(STAY) for belief in [*known.values()][-1]) if known else fitted.sensing.fresh()


def _shared_words(names: list[str]) -> str:
    """The words that all these channels' names have."""
    each = [words(name) for name in names]
    return " ".join(word for word in each[0] if all(word in others for others in each)) if each else ""


def described(fitted: Fitted, beliefs: Beliefs) -> Placement:
    sensing, channels = fitted.sensing, fitted.expected.channels
    texts = [model.symmetry.describe(belief.matrix) for model, belief in zip(sensing.devices, beliefs, strict=True)]
    if len(texts) > 1:
        own = ([channels[c] for c in model.symmetry.channels] if channels else [] for model in sensing.devices)
        titles = (_shared_words(names) or f"device {index + 1}" for index, names in enumerate(own))
        texts = [f"{title}: {text}" for title, text in zip(titles, texts, strict=True)]
    blank = torch.ones(1, fitted.expected.n_channels, dtype=torch.float64, device=fitted.device)
    eye = torch.eye(sensing.sensor.normalise(sensing.state, blank).shape[1]).to(blank)
    matrix = sensing.undone(eye, (belief.matrix for belief in beliefs)).T.cpu().numpy()
    return Placement("; ".join(texts) or "as usual", float(np.prod([float(each.probs[0]) for each in beliefs])), matrix)


def pooled(probs: Tensor, invariant: Tensor, weight: Tensor) -> Tensor:
    """Draws `[draws, examples, classes]` whose mean is the logarithmic opinion pool of theirs and the `invariant`."""
    probs = probs + LEAST
    return reweighted(probs, ((invariant.to(probs) + LEAST) / probs.mean(0)) ** (1 - weight[:, None].to(probs)))


def pooled_familiarity(own: Tensor, invariant: Tensor, weight: Tensor) -> Tensor:
    return weight * own + (1 - weight) * invariant.to(own)
