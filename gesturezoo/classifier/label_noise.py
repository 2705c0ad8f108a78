"""Which of a person's labels are wrong, if each is with a small chance: Bayes' rule on leave-one-out predictions."""

import math
from collections import Counter
from dataclasses import replace

import torch
from torch import Tensor

from gesturezoo.classifier import decision
from gesturezoo.classifier.encoding import Encoded
from gesturezoo.classifier.fitted import Fitted
from gesturezoo.classifier.people import Person
from gesturezoo.inference.base import Support, Who
from gesturezoo.inference.calibration.templates import similarity

MOST_SET_ASIDE = 0.02  # the share of a class's labels in one round, rounded up, so that more labels need no more rounds


def _encoded(fitted: Fitted, person: Person, support: Support) -> Encoded:
    if fitted.templates is None:
        return Encoded(support.x, {})
    trajectories, known = person.measured("trajectory"), fitted.cache.distances
    if new := [one for one in trajectories if one not in known]:
        for one, distance in zip(new, fitted.distances(torch.stack(new)), strict=True):
            known[one] = distance
    distances = torch.stack([known[one] for one in trajectories])
    return Encoded(support.x, {"trajectory": torch.stack(trajectories), "distance": distances})


def _label_probabilities(fitted: Fitted, support: Support, encoded: Encoded, who: Who) -> Tensor:
    """Of each label, given all the others. 1 under a scheme that cannot leave one out."""
    found, measures = torch.ones(len(support.y), device=fitted.device), encoded.measures
    for rows, terms in fitted.posterior.leave_one_out(support, who):
        near = similarity(measures["distance"][rows], None, measures["trajectory"][rows]) if measures else None
        terms = terms._replace(similarity=near, offsets=decision.class_offsets(fitted, Who()))
        probs = fitted.calibration.probs(fitted.calibration_state, terms).mean(0)
        found[rows] = probs.gather(1, support.y[rows, None])[:, 0]
    return found


def _is_habit(label: int, looks: int, pairs: Counter[tuple[int, int]]) -> bool:
    """Whether more of the person's takes make the same mistake, or its reverse, than get either class right.

    `pairs` counts their takes by label, and by the class that each would be of in a stranger.
    """
    agreeing = pairs[label, looks] - 1 + pairs[looks, label]
    return label != looks and agreeing >= max(pairs[label, label] + pairs[looks, looks], 1)


def _slips(fitted: Fitted, person: Person, who: Who) -> list[str]:
    """The worst few of each class, since a wrong label casts doubt on the right ones of its class too."""
    noise, support = fitted.calibration.label_noise, person.support(fitted.device, labelled=True)
    encoded, labels = _encoded(fitted, person, support), support.y.tolist()
    right = _label_probabilities(fitted, support, encoded, who)
    wrong = (1 - noise) * right < noise * (1 - right) / (len(fitted.classes) - 1)
    if not wrong.any():
        return []
    looks = decision.probabilities(fitted, encoded, Who(None, None, who.name)).mean(0).argmax(1).tolist()
    pairs, names = Counter(zip(labels, looks, strict=True)), list(person.believed(labelled=True))
    trained = {y for y, count in enumerate(fitted.class_counts) if count}  # no other class can be judged
    worst: dict[int, list[str]] = {}
    for row in right.argsort().tolist():
        if wrong[row] and labels[row] in trained and not _is_habit(labels[row], looks[row], pairs):
            worst.setdefault(labels[row], []).append(names[row])
    return [name for y, own in worst.items() for name in own[: math.ceil(MOST_SET_ASIDE * labels.count(y))]]


@torch.no_grad()
def with_doubts(fitted: Fitted, person: Person, who: Who) -> Person:
    """With the labels that are more likely wrong than right, judged anew."""
    person = replace(person, doubted=())
    while fitted.calibration.label_noise and person.believed(labelled=True) and (slips := _slips(fitted, person, who)):
        person = replace(person, doubted=(*person.doubted, *slips))
    return person
