import math

import pytest
import torch
from pyro.distributions import Gamma, LogNormal, Normal

from gesturezoo.inference.optimize import fit_calibration


def test_one_parameter_reaches_the_conjugate_mode_of_its_logarithm():
    """A Gamma(a, b) posterior has the mode a / b in log space."""
    found = fit_calibration({"rate": Gamma(2.0, 1.0)}, lambda at: 10 * math.log(at["rate"]) - 3 * float(at["rate"]))
    assert float(found.values["rate"]) == pytest.approx(12 / 4, rel=0.01)


def test_several_parameters_reach_the_conjugate_mode():
    def log_likelihood(at):
        return Normal(at["shift"], 1.0).log_prob(torch.tensor(4.0)) + Normal(at["slope"].log(), 1.0).log_prob(
            torch.tensor(2.0)
        )

    found = fit_calibration({"shift": Normal(0.0, 1.0), "slope": LogNormal(0.0, 1.0)}, log_likelihood).values
    assert [float(found["shift"]), float(found["slope"].log())] == pytest.approx([2.0, 1.0], abs=1e-3)


def test_a_calibration_stops_at_its_mode_though_rounding_keeps_the_gradient_from_zero():
    x, calls = torch.randn(5000, 2), []
    y = (x @ torch.tensor([1.0, 2.0]) + torch.randn(5000)).sign()

    def log_likelihood(at):
        calls.append(at)
        return 500 * torch.sigmoid(y * (x[:, 0] * at["a"] + x[:, 1] * at["b"])).log().mean()

    found = fit_calibration({"a": LogNormal(0.0, 1.0), "b": LogNormal(0.0, 1.0)}, log_likelihood).values
    assert float(found["b"] / found["a"]) == pytest.approx(2, rel=0.1) and len(calls) < 15
