"""Posterior modes: the one L-BFGS loop, and the one fitter of temperatures and other calibration parameters."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution, biject_to

from gesturezoo.guides.families import typical
from gesturezoo.inference.base import State
from gesturezoo.inference.driver import TOLERANCE

SEARCH_RADIUS = 6.0  # from the prior's median, in unconstrained space: a factor of 400 on a positive parameter
SEARCH_TOLERANCE = 0.01  # likewise: 1%
CALIBRATION_ITERATIONS = 20  # of L-BFGS, at most
CALIBRATION_GTOL = 0.05  # the gradient, in nats a unit, within which the mode is far less than a standard error away
LAST_ITERATIONS = 2  # by whose gain a search is judged, since any one may be a short step


class Mode(NamedTuple):
    values: State
    trace: list[float]  # the objective after each iteration; the last is its value at the mode
    converged: bool = True


def maximize(
    objective: Callable[[State], Tensor],
    start: State,
    iterations: int,
    n_observed: int = 0,
    patience: int = 1,
    gtol: float = 1e-5,
) -> Mode:
    """By L-BFGS over unconstrained tensors, with gradients from autograd.

    It has converged once no gradient exceeds `gtol`, or it gains next to nothing for each of `n_observed` values.
    Until then it goes on past `iterations`, up to `patience` times as many.
    """
    from scipy.optimize import OptimizeResult, minimize  # slow to import, and a prediction needs none of it

    sizes = [value.numel() for value in start.values()]

    def unflatten(vector: Tensor) -> State:
        pieces = zip(start.items(), vector.split(sizes), strict=True)
        return {name: piece.view_as(like).to(like) for (name, like), piece in pieces}

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        vector = torch.tensor(point, requires_grad=True, device="cpu")
        with torch.enable_grad():
            value = -objective(unflatten(vector))
            return value.item(), torch.autograd.grad(value, vector)[0].numpy()

    trace: list[float] = []

    def is_level() -> bool:
        return len(trace) > LAST_ITERATIONS and trace[-1] - trace[-1 - LAST_ITERATIONS] <= TOLERANCE * n_observed

    def record(intermediate_result: OptimizeResult) -> None:
        trace.append(-intermediate_result.fun)
        if len(trace) >= iterations and is_level():
            raise StopIteration

    result = minimize(
        loss,
        torch.cat([value.flatten().double().cpu() for value in start.values()]).numpy(),
        jac=True,
        method="L-BFGS-B",
        callback=record,
        # A looser ftol stops on the plateau around a saddle.
        options={"maxiter": patience * iterations, "gtol": gtol, "ftol": 1e-9},
    )
    return Mode(
        unflatten(torch.tensor(result.x)), trace or [-result.fun], result.nit < patience * iterations or is_level()
    )


def fit_calibration(priors: Mapping[str, Distribution], log_likelihood: Callable[[State], Tensor | float]) -> Mode:
    """The posterior mode, in unconstrained space, of a few scalars, given the likelihood of held-out predictions.

    One scalar is found by Brent's method, which needs no gradient. Several are found by L-BFGS.
    """
    from scipy.optimize import minimize_scalar

    transforms = {name: biject_to(prior.support) for name, prior in priors.items()}
    start = {name: transforms[name].inv(typical(prior)) for name, prior in priors.items()}

    def constrained(free: State) -> State:
        return {name: transforms[name](value) for name, value in free.items()}

    def log_posterior(free: State) -> Tensor:
        values = constrained(free)
        log_prior = sum(priors[name].log_prob(value).double() for name, value in values.items())
        log_jacobian = sum(transforms[name].log_abs_det_jacobian(free[name], value) for name, value in values.items())
        return torch.as_tensor(log_prior + log_jacobian + log_likelihood(values))

    if len(start) > 1:
        mode = maximize(log_posterior, start, CALIBRATION_ITERATIONS, gtol=CALIBRATION_GTOL)
        return mode._replace(values=constrained(mode.values))
    [(name, middle)] = start.items()
    best = minimize_scalar(
        lambda step: -float(log_posterior({name: middle + step})),
        bounds=(-SEARCH_RADIUS, SEARCH_RADIUS),
        options={"xatol": SEARCH_TOLERANCE},
    )
    return Mode(constrained({name: middle + best.x}), [-best.fun])
