"""From a posterior's terms to one subject's answers: calibrated probabilities, and how familiar a sequence is."""

import math

import torch
from torch import Tensor

from gesturezoo.classifier.encoding import Encoded
from gesturezoo.classifier.fitted import Fitted
from gesturezoo.classifier.people import Person
from gesturezoo.data.features import quality
from gesturezoo.inference.base import Unsupported, Who
from gesturezoo.inference.calibration.familiarity import UNFAMILIAR
from gesturezoo.inference.calibration.templates import Templates, similarity
from gesturezoo.inference.terms import ClassTerms

# A poor signal alone leaves a familiarity of UNFAMILIAR to this power, since a tracker may freeze in a real take.
POOREST = 2.0


def probabilities(fitted: Fitted, encoded: Encoded, who: Who) -> Tensor:
    """Calibrated, as `[draws, examples, classes]` in the form of `Posterior.predict`."""
    if not fitted.calibration_state:
        return fitted.posterior.predict(encoded.x, who)
    terms = fitted.posterior.class_terms(encoded.x, who)._replace(offsets=class_offsets(fitted, who))
    if "distance" in (measures := encoded.measures):
        found = similarity(measures["distance"], own_templates(fitted, who), measures["trajectory"], terms.novelty)
        terms = terms._replace(similarity=found)
    probs = fitted.calibration.probs(fitted.calibration_state, terms)
    if has_outliers(fitted):
        best = best_familiarity(fitted, encoded, who, terms)[:, None]
        known = (best / UNFAMILIAR).clamp(max=1) ** fitted.calibration.outlier_power  # that it is of any class
        probs = known * probs + (1 - known) / len(fitted.classes)
    return probs


def own_templates(fitted: Fitted, who: Who) -> Templates | None:
    """The templates of a subject's latest labels, once they cover every class."""
    own = None if who.subject is None else fitted.people[who.subject].templates(fitted.calibration.templates)
    return own and own.if_complete(len(fitted.classes))


def class_offsets(fitted: Fitted, who: Who) -> Tensor:
    """Added to the logit of a class that fewer people recorded, until the subject has examples of it."""
    person = Person("") if who.subject is None else fitted.people[who.subject]
    offsets, most = [0.0] * len(fitted.classes), max(fitted.class_subjects, default=1)
    for y, subjects in enumerate(fitted.class_subjects):
        if subjects and y not in person.classes:
            offsets[y] = fitted.calibration.lone_class_offset * (1 / subjects - 1 / most)
    return torch.tensor(offsets, device=fitted.device)


def familiarity(fitted: Fitted, encoded: Encoded, who: Who, terms: ClassTerms | None = None) -> Tensor:
    """The familiarity by the model's `terms`, or lower for a poor signal."""
    if fitted.familiarity is None:
        raise Unsupported("does not model the features, so it has no familiarity; the default model does")
    found = fitted.familiarity(terms or fitted.posterior.class_terms(encoded.x, who), encoded.x)
    if "quality" not in encoded.measures:
        return found
    poor = quality_excess(fitted, encoded, who).square().clamp(max=POOREST)
    return torch.minimum(found, (math.log(UNFAMILIAR) * poor).exp())


def quality_excess(fitted: Fitted, encoded: Encoded, who: Who) -> Tensor:
    """Above 1 for a poor signal. What a person has labelled is no poor signal for them."""
    usual = fitted.signals["usual_quality"]
    own = None if who.subject is None else fitted.people[who.subject].highest_quality
    return quality.excess(encoded.measures["quality"], usual if own is None else usual.maximum(own))


def has_outliers(fitted: Fitted) -> bool:
    """Whether a sequence may be of none of the classes."""
    return fitted.familiarity is not None and fitted.calibration.outlier_power > 0


def best_familiarity(fitted: Fitted, encoded: Encoded, who: Who, terms: ClassTerms | None = None) -> Tensor:
    """The higher of this subject's and a new one's: what is strange only for them is still one of the classes."""
    own = familiarity(fitted, encoded, who, terms)
    return own if who.subject is None else own.maximum(familiarity(fitted, encoded, Who(None, None, who.name)))
