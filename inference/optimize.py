"""Posterior modes: by L-BFGS, by Quickprop, and the one fitter of temperatures and other calibration parameters."""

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
FIRST_STEP, LONGEST_STEP = 0.5, 1.0  # of Quickprop, in any coordinate
REACH = 10.0  # from its start, so that a scale which the data drive to zero cannot underflow
GROWTH = 0.3, 1.4  # the least and the greatest ratio of a step to the one before
PATIENCE = 5  # times its steps, after which a Quickprop that has not levelled off gives up

Objective = Callable[[State], Tensor]


class Mode(NamedTuple):
    values: State
    trace: list[float]  # the objective after each iteration
    converged: bool = True


class _Loss(NamedTuple):
    """Minus an objective of tensors `like` these, as a function of one vector."""

    objective: Objective
    like: State

    def start(self) -> np.ndarray:
        return torch.cat([value.flatten().double().cpu() for value in self.like.values()]).numpy()

    def unflatten(self, vector: Tensor) -> State:
        pieces = zip(self.like.items(), vector.split([like.numel() for like in self.like.values()]), strict=True)
        return {name: piece.view_as(like).to(like) for (name, like), piece in pieces}

    def with_gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        vector = torch.tensor(point, requires_grad=True, device="cpu")
        with torch.enable_grad():
            value = -self.objective(self.unflatten(vector))
            return value.item(), torch.autograd.grad(value, vector)[0].numpy()


def _is_level(trace: list[float], n_observed: int) -> bool:
    """Whether the last iterations have moved the objective by next to nothing for each observed value."""
    return len(trace) > LAST_ITERATIONS and bool(np.ptp(trace[-1 - LAST_ITERATIONS :]) <= TOLERANCE * n_observed)


def lbfgs(objective: Objective, start: State, iterations: int, n_observed: int = 0, gtol: float = 1e-5) -> Mode:
    """Maximise over unconstrained tensors. It has converged once it is level, or no gradient exceeds `gtol`."""
    from scipy.optimize import minimize  # slow to import, and a prediction needs none of it

    loss = _Loss(objective, start)
    trace: list[float] = []
    result = minimize(
        loss.with_gradient,
        loss.start(),
        jac=True,
        method="L-BFGS-B",
        callback=lambda intermediate_result: trace.append(-intermediate_result.fun),
        options={"maxiter": iterations, "gtol": gtol, "ftol": 1e-9},  # a looser ftol stops around a saddle
    )
    converged = result.nit < iterations or _is_level(trace, n_observed)
    return Mode(loss.unflatten(torch.tensor(result.x)), trace or [-result.fun], converged)


def quickprop(objective: Objective, start: State, steps: int, n_observed: int) -> Mode:
    """Maximise by Quickprop (Fahlman, 1988), in at least so many `steps`: the secant method, in each coordinate alone.

    It suits thousands of logarithms that hardly interact, where L-BFGS needs twice as many gradients. Should it leave
    the objective's domain, it ends, unconverged, at the point before.
    """
    loss = _Loss(objective, start)
    point = last_valid = loss.start()
    bounds, before, converged = (point - REACH, point + REACH), np.zeros_like(point), False
    trace: list[float] = []
    while not converged and len(trace) < PATIENCE * steps:
        value, gradient = loss.with_gradient(point)
        if not np.isfinite(value + gradient.sum()):
            point = last_valid
            break
        if not trace:  # shorter where the gradient is slight, but never zero, from which it could not grow
            size = FIRST_STEP * np.tanh(np.abs(gradient) / 2 + 1e-3)
        else:  # to where the gradient would vanish, if it went on falling as it did over the last step
            fall = np.maximum((before - gradient) * np.sign(before), 1e-12)
            size = np.minimum(size * np.clip(np.abs(gradient) / fall, *GROWTH), LONGEST_STEP)
        last_valid, before = point, gradient
        point = np.clip(point - size * np.sign(gradient), *bounds)
        trace.append(-value)
        converged = len(trace) >= steps and _is_level(trace, n_observed)
    return Mode(loss.unflatten(torch.tensor(point)), trace, converged)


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
        mode = lbfgs(log_posterior, start, CALIBRATION_ITERATIONS, gtol=CALIBRATION_GTOL)
        return mode._replace(values=constrained(mode.values))
    [(name, middle)] = start.items()
    best = minimize_scalar(
        lambda step: -float(log_posterior({name: middle + step})),
        bounds=(-SEARCH_RADIUS, SEARCH_RADIUS),
        options={"xatol": SEARCH_TOLERANCE},
    )
    return Mode(constrained({name: middle + best.x}), [-best.fun])
