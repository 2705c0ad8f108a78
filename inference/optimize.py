"""Posterior modes: the one L-BFGS loop, and the one fitter of temperatures and other calibration parameters."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize, minimize_scalar
from torch import Tensor
from torch.distributions import Distribution, biject_to

from gesturezoo.guides.families import typical
from gesturezoo.inference.base import State

SEARCH_RADIUS = 6.0  # from the prior's median, in unconstrained space: a factor of 400 on a positive parameter
SEARCH_TOLERANCE = 0.01  # likewise: 1%


class Mode(NamedTuple):
    values: State
    trace: list[float]  # the objective after each iteration; the last is its value at the mode


def maximize(objective: Callable[[State], Tensor], start: State, iterations: int) -> Mode:
    """By L-BFGS over unconstrained tensors, with gradients from autograd."""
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
    result = minimize(
        loss,
        torch.cat([value.flatten().double().cpu() for value in start.values()]).numpy(),
        jac=True,
        method="L-BFGS-B",
        callback=lambda intermediate_result: trace.append(-intermediate_result.fun),
        options={"maxiter": iterations, "ftol": 1e-9},  # a looser one stops on the plateau around a saddle
    )
    return Mode(unflatten(torch.tensor(result.x)), trace or [-result.fun])


def fit_calibration(
    priors: Mapping[str, Distribution], log_likelihood: Callable[[State], Tensor | float], iterations: int = 20
) -> Mode:
    """The posterior mode, in unconstrained space, of a few scalars, given the likelihood of held-out predictions.

    One scalar is found by Brent's method, which needs no gradient. Several are found by L-BFGS.
    """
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
        free, trace = maximize(log_posterior, start, iterations)
        return Mode(constrained(free), trace)
    [(name, middle)] = start.items()
    best = minimize_scalar(
        lambda step: -float(log_posterior({name: middle + step})),
        bounds=(-SEARCH_RADIUS, SEARCH_RADIUS),
        options={"xatol": SEARCH_TOLERANCE},
    )
    return Mode(constrained({name: middle + best.x}), [-best.fun])
