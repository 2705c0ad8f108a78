"""How common each class is in use, and the correction for label shift that follows (Saerens et al. 2002)."""

from collections.abc import Mapping
from typing import Any, Literal

import torch
from torch import Tensor

from gesturezoo.classifier.fitted import Fitted
from gesturezoo.data.recordings import listed
from gesturezoo.data.settings import Positive, UsageError, require
from gesturezoo.inference.calibration.stacking import Stacking
from gesturezoo.runs.options import plain
from gesturezoo.validation.names import key


def checked(rates: Any) -> str | dict[str, float] | None:
    """The argument `class_rates`, with its labels as text."""
    if isinstance(rates, Mapping):
        rates = {str(key(label)): plain(rate) for label, rate in rates.items()}
        for label, rate in rates.items():
            require(f"the rate of {label!r} in class_rates", rate, Positive)
    else:
        require("class_rates, unless it gives some labels' rates,", rates, Literal["equal", "training"] | None)
    return rates


def stated(rates: dict[str, float], classes: tuple[str, ...]) -> Tensor:
    """The classes that are left out share the rest equally. If none is, any units will do."""
    for label in rates.keys() - set(classes):
        raise UsageError(f"class_rates has the unknown label {label!r}; the model has {listed(classes)}")
    others, rest = len(classes) - len(rates), 1 - sum(rates.values())
    if others and rest < 1e-9:
        raise UsageError(f"class_rates adds up to {1 - rest:g}, which leaves nothing for the other {others} classes")
    return torch.tensor([rates[label] if label in rates else rest / others for label in classes], dtype=torch.float64)


def weights(rates: Any, fitted: Fitted) -> Tensor | None:
    """What to multiply each class's probability by: its rate in use, over that which the probabilities assume."""
    if (rates := checked(rates)) is None:
        return None
    counts = torch.tensor(fitted.class_counts, dtype=torch.float64)
    added = counts.mean().expand(len(fitted.classes) - len(counts))
    training = torch.cat([counts, added]).clamp(min=1)  # a class without examples is rare, and not impossible
    equal = torch.ones_like(training)
    if fitted.posterior.generative and not isinstance(fitted.calibration, Stacking):
        raise UsageError("this model has rates of the classes of its own; class_rates needs calibration=stacking")
    named = {"equal": equal, "training": training}
    wanted = stated(rates, fitted.model.class_names) if isinstance(rates, dict) else named[rates]
    ratio = wanted / (equal if fitted.posterior.generative else training)
    return ratio / ratio.mean()


def reweighted(probs: Tensor, class_weights: Tensor | None) -> Tensor:
    """Bayes' rule on the mean of the draws, each of which then sums to its importance weight."""
    if class_weights is None:
        return probs
    probs = probs * class_weights.to(probs)
    return probs / probs.sum(-1, keepdim=True).mean(0)
