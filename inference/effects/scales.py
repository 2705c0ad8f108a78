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
from gesturezoo.inference.optimize import maximize
from gesturezoo.models.batch import Examples

MOST_CELLS = 400  # pairs of a subject and a class that the scales are fitted to, unless two subjects have more
MOST_SESSIONS = 12  # of one subject that they are fitted to
PATIENCE = 5  # times the steps, after which a search that is still rising gives up
REACH = 10.0  # that a log scale may move, so that a line search cannot overflow
PRIOR_PRECISION = 4.0  # about that of a log scale which governs no value


def fit_scales(form: Form, examples: Examples, subjects: int, steps: int) -> tuple[State, bool]:
    """From at most that many `subjects`, in `steps` or more of L-BFGS; and whether that converged."""
    if not form.scales:
        return {}, True
    few = _subsample(examples, subjects)
    people = [own.grown(int(few.session.max()) + 1, few.n_classes) for own in Statistics.by_subject(few)]
    statistics = Statistics.stacked(people)
    squares = torch.zeros_like(statistics.total[0, 0]).double().index_add_(0, few.y, few.x.double().square())

    first, errors = form.run({}, lambda msg: typical(msg["fn"])), _standard_errors(form, statistics.count.double())
    transforms = {name: biject_to(first.sites[name]["fn"].support) for name in form.scales}
    start = {name: transforms[name].inv(first.values[name]) for name in form.scales}

    def unconstrained(moves: State) -> State:
        """Each move is in standard errors, which preconditions the search."""
        return {name: start[name] + REACH * torch.tanh(move * errors[name] / REACH) for name, move in moves.items()}

    def log_posterior(moves: State) -> Tensor:
        free = unconstrained(moves)
        run = form.run({name: transforms[name](value) for name, value in free.items()})
        log_prior = sum(run.log_density(name).sum() for name in free)
        log_jacobian = sum(transforms[name].log_abs_det_jacobian(free[name], run.values[name]).sum() for name in free)
        return log_likelihood(statistics, squares, form.variances(run)) + log_prior + log_jacobian

    no_moves = {name: torch.zeros_like(value) for name, value in start.items()}
    mode = maximize(log_posterior, no_moves, steps, few.x.numel(), PATIENCE)
    return {name: transforms[name](value) for name, value in unconstrained(mode.values).items()}, mode.converged


def _subsample(examples: Examples, subjects: int) -> Examples:
    """Some subjects' examples, in some of their sessions, which are numbered anew."""
    (subject, session, _), rng = examples.groups(), numpy_generator()
    _, first, session = np.unique(codes(subject, session), return_index=True, return_inverse=True)
    session = places(subject[first], rng)[session]
    enough = max(2, MOST_CELLS // examples.n_classes)
    kept = some_subjects(subject, min(subjects, enough), rng) & (session < MOST_SESSIONS)
    return replace(examples, session=torch.as_tensor(session).to(examples.y)).take(torch.as_tensor(kept))


def _standard_errors(form: Form, count: Tensor) -> State:
    """For each scale, about that of its logarithm: one over the root of how many values it governs."""
    run = form.run({})
    values = {name: run.values[name].clone().requires_grad_() for name in form.scales}
    sessions, cells = (count.sum(2) > 0).sum(), count.sign().sum((0, 1))
    with torch.enable_grad():
        common, own, noise = form.variances(form.run(values))
        governed = (count.sum((0, 1)) @ noise.log()).sum() + (own[0] + 1e-9).log().sum()
        governed += sessions * (common[1:].sum(0) + 1e-9).log().sum() + (cells @ (own[1:].sum(0) + 1e-9).log()).sum()
        slopes = torch.autograd.grad(governed, list(values.values()), materialize_grads=True)
    precisions = {name: (slope * values[name]).abs().detach() for name, slope in zip(values, slopes, strict=True)}
    return {name: (precision + PRIOR_PRECISION).rsqrt() for name, precision in precisions.items()}
