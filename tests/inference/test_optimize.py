import math

import pytest
import torch
from pyro.distributions import Gamma, LogNormal, Normal

from gesturezoo.inference.optimize import REACH, fit_calibration, quickprop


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


def normal_likelihood(spread, count):
    """Of `count` values about zero for each scale, which is the product of its own factor and a common one."""

    def objective(free):
        log_scale = free["own"] + free["common"]
        return -(count * (log_scale + (spread / log_scale.exp()).square() / 2)).sum()

    return objective, {"own": torch.zeros(len(spread)).double(), "common": torch.zeros(()).double()}


def test_quickprop_finds_scales_of_any_size_and_precision():
    spread, count = (1.5 * torch.randn(300)).exp(), torch.randint(2, 1000, (300,))
    found = quickprop(*normal_likelihood(spread, count), steps=40, n_observed=int(count.sum()))
    assert found.converged and len(found.trace) == 40
    torch.testing.assert_close(found.values["own"] + found.values["common"], spread.log().double(), atol=0.01, rtol=0)


def test_quickprop_goes_on_until_it_is_level_and_says_if_it_never_is():
    problem = normal_likelihood(torch.tensor([0.01, 30.0]), 100)
    assert not quickprop(*problem, steps=1, n_observed=200).converged
    found = quickprop(*problem, steps=6, n_observed=200)
    assert found.converged and len(found.trace) > 6
    assert (found.values["own"] + found.values["common"]).exp().tolist() == pytest.approx([0.01, 30], rel=0.1)


def test_quickprop_ends_at_the_last_point_that_had_a_value():
    found = quickprop(lambda at: at["x"] + 1e-3 * (1 - at["x"]).log(), {"x": torch.zeros(())}, steps=9, n_observed=1)
    assert not found.converged and 0 < found.values["x"] < 1


def test_a_scale_that_the_data_drive_to_zero_stays_within_reach():
    found = quickprop(*normal_likelihood(torch.zeros(3), 10), steps=50, n_observed=30)
    assert found.values["own"].tolist() == [-REACH] * 3
