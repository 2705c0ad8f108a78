"""Set a model's `held_out` sites, by how a fit to the rest of the training set predicts one fold of it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gesturezoo.data.folds import assign_folds
from gesturezoo.data.seeding import numpy_generator, seeded
from gesturezoo.guides.families import typical
from gesturezoo.inference.base import State, Who
from gesturezoo.inference.optimize import fit_calibration
from gesturezoo.inference.runtime.program import Program
from gesturezoo.models.batch import Examples


def hold_out(examples: Examples, folds: int) -> Tensor:
    """Whether each example is in the one fold of `folds` that validates, and of a class that the others have."""
    subject, _, copies = examples.groups()
    fold = assign_folds(examples.y.cpu().numpy(), [subject], folds, numpy_generator(), copies)
    held = torch.as_tensor(fold == 0, device=examples.y.device)
    return held & torch.isin(examples.y, examples.y[~held])


def with_held_out_sites(
    program: Program, examples: Examples, folds: int, fit: Callable[[Program, Examples], Any]
) -> Program:
    """The program, with those sites among its constants. `fit` returns a posterior with the field `program`."""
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

    def log_likelihood(values: State) -> float:
        trial = replace(posterior, program=replace(posterior.program, constants=constants | values))
        with seeded(None, held.device):  # the same draws for every value
            probs = [trial.predict(examples.x[rows], who).mean(0) for who, rows in groups.items()]
        right = (p[range(len(p)), examples.y[rows]] for p, rows in zip(probs, groups.values(), strict=True))
        return sum(float(p.clamp(min=1e-30).log().sum()) for p in right)

    for name, prior in priors.items():
        constants |= fit_calibration({name: prior}, log_likelihood).values
    return replace(program, constants=constants)
