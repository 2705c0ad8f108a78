"""Folds of the training set, and the sites that are chosen on one of them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from numpy.random import Generator
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.distributions import Distribution, biject_to

from gesturezoo.guides.families import typical
from gesturezoo.inference.base import Who
from gesturezoo.inference.runtime.program import Program
from gesturezoo.models.batch import Examples


def assign_folds(rng: Generator, y: ndarray, subject: ndarray, n: int, copies: ndarray | None = None) -> ndarray:
    """Each example's fold, below `n`. Examples that are equal in `copies` all go where the first of them does.

    Whole subjects, where there are two for each fold and every fold then has every class. Otherwise each class is
    dealt out in turn.
    """
    if copies is not None:
        _, first, original = np.unique(copies, return_index=True, return_inverse=True)
        return assign_folds(rng, y[first], subject[first], n)[original]
    subjects, index = np.unique(subject, return_inverse=True)
    if len(subjects) >= 2 * n:
        folds = rng.permutation(len(subjects))[index] % n
        if len(np.unique(y * n + folds)) == n * len(np.unique(y)):
            return folds
    folds = np.empty(len(y), np.int64)
    folds[np.lexsort((rng.random(len(y)), y))] = np.arange(len(y)) % n
    return folds


def hold_out(examples: Examples, folds: int) -> Tensor:
    """Whether each example is in the one fold of `folds` that validates, and of a class that the others have."""
    rng = np.random.default_rng(int(torch.randint(2**62, ())))
    y, subject, copies = (column.cpu().numpy() for column in (examples.y, examples.subject, examples.copies))
    held = torch.from_numpy(assign_folds(rng, y, subject, folds, copies) == folds - 1).to(examples.y.device)
    return held & torch.isin(examples.y, examples.y[~held])


def likeliest(prior: Distribution, log_likelihood: Callable[[Tensor], float]) -> tuple[Tensor, float]:
    """One number's posterior mode in unconstrained space, and the log posterior there, up to a constant."""
    transform, middle = biject_to(prior.support), typical(prior)
    start = transform.inv(middle)

    def loss(step: float) -> float:
        value = transform(start + step)
        return -log_likelihood(value) - float(
            prior.log_prob(value) + transform.log_abs_det_jacobian(start + step, value)
        )

    best = minimize_scalar(loss, bounds=(-6, 6), options={"xatol": 0.01})
    return transform(start + best.x), -best.fun


def calibrated(program: Program, examples: Examples, folds: int, fit: Callable[[Program, Examples], Any]) -> Program:
    """With each `held_out` site set by how a fit to the other folds predicts one of them.

    `fit` returns a posterior with the field `program`.
    """
    if not (priors := program.structure.held_out):
        return program
    constants = program.constants | {name: typical(prior) for name, prior in priors.items()}
    held = hold_out(examples, folds)
    seen = examples.take(~held)
    smaller = replace(program, constants=constants, names=seen.names * program.structure.reads_names)
    posterior = fit(replace(smaller, n_subjects=seen.n_subjects if program.structure.depth else 1), seen)
    groups: dict[Who, list[int]] = {}
    index = {g: i for i, g in enumerate(examples.subject[~held].unique().tolist()) if program.structure.depth}
    for row in held.nonzero()[:, 0].tolist():
        g, session = int(examples.subject[row]), int(examples.session[row]) if program.structure.depth > 1 else 0
        groups.setdefault(Who(index.get(g), session, *program.names[g : g + 1]), []).append(row)

    def log_likelihood(name: str, value: Tensor) -> float:
        trial = replace(posterior, program=replace(posterior.program, constants=constants | {name: value}))
        with torch.random.fork_rng(devices=[]):  # the same draws for every value
            probs = [trial.predict(examples.x[rows], who).mean(0) for who, rows in groups.items()]
        right = (p[range(len(p)), examples.y[rows]] for p, rows in zip(probs, groups.values(), strict=True))
        return sum(float(p.clamp(min=1e-30).log().sum()) for p in right)

    for name, prior in priors.items():
        constants[name] = likeliest(prior, partial(log_likelihood, name))[0]
    return replace(program, constants=constants)
