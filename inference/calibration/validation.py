"""Cross-validation over training subjects, before and after a few of their labels, and what is fitted to it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from gesturezoo.data.features.projection import CrossFit
from gesturezoo.data.folds import NEVER, deal, places, some_subjects
from gesturezoo.data.seeding import numpy_generator
from gesturezoo.inference.base import Posterior, State, Support, Who
from gesturezoo.inference.calibration.base import Calibration, HeldOut
from gesturezoo.inference.calibration.familiarity import Cues, Familiarity, with_unseen_differences
from gesturezoo.inference.calibration.templates import Templates, similarity
from gesturezoo.models.batch import Examples

MOST_SUBJECTS = 32  # of a fold that are scored, and outside it that are refitted
MOST_EACH = 200  # examples of one subject that are scored, or five a class if that is more
MOST_UNKNOWN = 6  # classes that are held out in turn, for the familiarity
FEWEST_KNOWN = 3  # classes that must remain, or the choice would be too unlike the real one

Similarity = Callable[[ndarray, ndarray], Tensor]  # of some rows, once their subject has given some others


class Question(NamedTuple):
    posterior: Posterior
    who: Who
    rows: ndarray  # to predict
    given: ndarray = np.arange(0)  # the rows that the subject was personalized with


class Alignment(NamedTuple):
    """What the training set is aligned by."""

    trajectories: Callable[[Tensor], Tensor]  # of some of its rows
    rows: Tensor  # those that are templates
    templates: Templates


@dataclass(frozen=True)
class Fold:
    examples: Examples  # all of them, as a projection learned without the fold gives them
    inside: ndarray  # the rows that `posterior` was fitted to
    rows: ndarray  # those that it is to predict
    posterior: Posterior

    def before(self) -> Iterator[Question]:
        """Each subject as a fresh one."""
        for index, rows in self._by_subject():
            yield Question(self.posterior, Who(None, None, self._name(index)), rows)

    def after(self, labels_each: list[int], ignore_sessions: bool) -> Iterator[Question]:
        """Each subject in one session: as fitted, if most of their examples were, or else after a few labels."""
        y, (subject, session, _) = self.examples.y.cpu().numpy(), self.examples.groups()
        session, fitted = session * (not ignore_sessions), np.unique(subject[self.inside]).tolist()
        for turn, (index, rows) in enumerate(self._by_subject()):
            known = (subject[self.inside] == index).sum() >= len(rows)
            chosen = int(session[rows[turn % len(rows)]])
            rows = rows[session[rows] == chosen]
            if known:
                yield Question(self.posterior, Who(fitted.index(index), chosen, self._name(index)), rows)
                continue
            each = min(labels_each[turn % len(labels_each)], np.bincount(y[rows]).max() // 2)
            given = places(y[rows], numpy_generator()) < each
            labels, who = self.examples.y[rows[given]], Who(len(fitted), 0, self._name(index))
            support = Support(self.examples.x[rows[given]], labels, torch.zeros_like(labels))
            yield Question(self.posterior.personalize(support, who), who, rows[~given], rows[given])

    def _by_subject(self) -> list[tuple[int, ndarray]]:
        subject = self.examples.subject.cpu().numpy()[self.rows]
        return [(index, self.rows[subject == index]) for index in np.unique(subject).tolist()]

    def _name(self, subject: int) -> str | None:
        return self.examples.names[subject] if self.examples.names else None


def folds(examples: Examples, cross_fit: CrossFit, n: int, refit: Callable[[Examples], Posterior]) -> Iterator[Fold]:
    """`examples` are the `rows` of `cross_fit`."""
    y, subject, rng = examples.y.cpu().numpy(), examples.groups().subject, numpy_generator()
    fold = np.where(cross_fit.group == NEVER, NEVER, deal(cross_fit.group, n))
    for index in np.unique(fold[fold != NEVER]):
        inside, rows = np.flatnonzero(fold != index), np.flatnonzero(fold == index)
        if not len(inside):
            continue
        seen = replace(examples, x=cross_fit.learned_from(inside), own_x=None)  # which is on other axes
        inside, rows = (own[some_subjects(subject[own], MOST_SUBJECTS, rng)] for own in (inside, rows))
        rows = rows[np.isin(y[rows], y[inside])]
        rows = rows[places(subject[rows], rng) < max(MOST_EACH, 5 * examples.n_classes)]
        if len(rows):
            yield Fold(seen, inside, rows, refit(seen.take(torch.as_tensor(inside))))


def _similarity(fold: Fold, alignment: Alignment, places_in_training: Tensor) -> Similarity:
    """To the templates that the fold was fitted with, and to those of the rows that a subject has given."""
    examples, place = fold.examples, np.zeros(len(fold.examples.y), int)
    place[fold.rows] = np.arange(len(fold.rows))
    trajectories = alignment.trajectories(places_in_training[fold.rows])
    templates = alignment.templates.take(torch.isin(alignment.rows, places_in_training[fold.inside]))
    shared = templates.nearest(trajectories, examples.n_classes, n_trained=examples.n_classes)

    def near(rows: ndarray, given: ndarray) -> Tensor:
        every = Templates(trajectories[place[given]], examples.y[given], examples.subject[given])
        own = every.if_complete(examples.n_classes)
        return similarity(shared[place[rows]], own, trajectories[place[rows]], novelty=0.0)

    return near


def calibrate(
    settings: Calibration,
    posterior: Posterior,
    examples: Examples,
    cross_fit: CrossFit,
    refit: Callable[[Examples], Posterior],
    refits: int | None,
    alignment: Alignment | None,
) -> tuple[State, Familiarity | None]:
    """The calibration parameters and, for a generative model, its familiarity, from at most `refits` of the folds."""
    if type(settings) is Calibration and not posterior.generative:
        return {}, None
    examples = examples.take(cross_fit.rows)
    found = list(islice(folds(examples, cross_fit, settings.folds, refit), refits))
    in_sample, every = not found, np.arange(len(examples.y))
    found = found or [Fold(examples, every, every, posterior)]
    ignore_sessions = examples.groups().sessions_name_classes(examples.y.cpu().numpy())
    held_out: list[HeldOut] = []

    @torch.no_grad()
    def ask(fold: Fold, questions: Iterator[Question], near: Similarity | None) -> Iterator[Cues]:
        for fitted, who, rows, given in questions:
            x = fold.examples.x[rows]
            terms = fitted.class_terms(x, who)._replace(similarity=near(rows, given) if near else None)
            held_out.append(HeldOut(terms, fold.examples.y[rows]))
            yield Cues.of(*with_unseen_differences(terms, x, examples.n_subjects))

    before: list[Cues] = []
    after: list[Cues] = []
    for fold in found:
        near = alignment and _similarity(fold, alignment, cross_fit.rows)
        before += ask(fold, fold.before(), near)
        if posterior.adapts:
            after += ask(fold, fold.after(settings.labels_each, ignore_sessions), near)
    state = {
        name: value.to(examples.y.device)
        for name, value in settings.fit(held_out, 0 if in_sample else examples.n_subjects).items()
    }
    if not posterior.generative:
        return state, None
    unknown = [] if in_sample else list(_unknown_classes(found, cross_fit, examples.y, examples.n_subjects))
    return state, Familiarity.fit(settings, before, after, unknown)


@torch.no_grad()
def _unknown_classes(found: list[Fold], cross_fit: CrossFit, y: Tensor, people: int) -> Iterator[Cues]:
    """The cues of held-out examples whose class neither the projection nor the posterior may use."""
    classes, labels = y.unique().cpu(), y.cpu().numpy()
    if len(classes) <= FEWEST_KNOWN:
        return
    for label in classes[torch.randperm(len(classes))[:MOST_UNKNOWN]].tolist():
        scores, place = cross_fit.unseen_scores(label), np.cumsum(labels == label) - 1
        for fold in found:
            if len(rows := fold.rows[labels[fold.rows] == label]):
                posterior, who, *_ = next(fold.before())
                x = fold.examples.x[rows]
                if scores is not None:
                    x = torch.cat([scores[place[rows]], x[:, scores.shape[1] :]], 1)
                yield Cues.of(*with_unseen_differences(posterior.class_terms(x, who), x, people), barred=label)
