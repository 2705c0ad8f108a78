"""Empirical Bayes: the posterior mode of the scales' logarithms, with all effects integrated out."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.distributions import biject_to

from gesturezoo.data.folds import codes, places, some_subjects
from gesturezoo.data.seeding import numpy_generator
from gesturezoo.guides.families import typical
from gesturezoo.inference.base import State
from gesturezoo.inference.effects.algebra import Statistics, log_likelihood
from gesturezoo.inference.effects.form import Form
from gesturezoo.inference.optimize import quickprop
from gesturezoo.models.batch import Examples

MOST_CELLS = 400  # pairs of a subject and a class that the scales are fitted to, unless two subjects have more
MOST_SESSIONS = 12  # of one subject that they are fitted to


def fit_scales(form: Form, examples: Examples, subjects: int, steps: int) -> tuple[State, bool]:
    """From at most that many `subjects`, in `steps` or more of Quickprop; and whether that converged."""
    if not form.scales:
        return {}, True
    few = _subsample(examples, subjects)
    people = [own.grown(int(few.session.max()) + 1, few.n_classes) for own in Statistics.by_subject(few)]
    statistics = Statistics.stacked(people)
    squares = torch.zeros_like(statistics.total[0, 0]).double().index_add_(0, few.y, few.x.double().square())

    first = form.run({}, lambda msg: typical(msg["fn"]))
    transforms = {name: biject_to(first.sites[name]["fn"].support) for name in form.scales}
    start = {name: transforms[name].inv(first.values[name]) for name in form.scales}

    def constrained(free: State) -> State:
        return {name: transforms[name](value) for name, value in free.items()}

    def log_posterior(free: State) -> Tensor:
        run = form.run(constrained(free))
        log_prior = sum(run.log_density(name).sum() for name in free)
        log_jacobian = sum(transforms[name].log_abs_det_jacobian(free[name], run.values[name]).sum() for name in free)
        return log_likelihood(statistics, squares, form.variances(run)) + log_prior + log_jacobian

    mode = quickprop(log_posterior, start, steps, few.x.numel())
    return constrained(mode.values), mode.converged


def _subsample(examples: Examples, subjects: int) -> Examples:
    """Some subjects' examples, in some of their sessions, which are numbered anew."""
    (subject, session, _), rng = examples.groups(), numpy_generator()
    _, first, session = np.unique(codes(subject, session), return_index=True, return_inverse=True)
    session = places(subject[first], rng)[session]
    enough = max(2, MOST_CELLS // examples.n_classes)
    kept = some_subjects(subject, min(subjects, enough), rng) & (session < MOST_SESSIONS)
    return replace(examples, session=torch.as_tensor(session).to(examples.y)).take(torch.as_tensor(kept))
