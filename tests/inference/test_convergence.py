"""When a fit stops, and what it says of itself."""

import logging
from functools import partial

import numpy as np
import pytest
import torch
from pyro.infer.autoguide import AutoDelta, AutoLaplaceApproximation

from gesturezoo import Classifier, load
from gesturezoo.errors import ModelError
from gesturezoo.inference.driver import has_plateaued
from gesturezoo.inference.optimize import maximize
from gesturezoo.inference.svi.schedule import Schedule
from tests import toys
from tests.toys import further

DATA = toys.gestures(each=4)
SMALL = {"model": "hbmr", "features": {"name": "resample", "size": 4}}
SVI = {"name": "svi", "progress": False, "draws": 8}


def test_noise_is_a_plateau_and_a_rise_under_the_same_noise_is_not():
    torch.manual_seed(0)
    traces = 5 * torch.randn(200, 60)
    assert np.mean([has_plateaued(trace, 100) for trace in traces]) > 0.95
    assert not any(has_plateaued(trace + 0.4 * torch.arange(60), 100) for trace in traces)
    assert not has_plateaued(torch.zeros(3), 100)


def followed(schedule, objective):
    rates = []
    while len(rates) < schedule.end:
        rates.append(schedule.rate(len(rates)))
        schedule.watch(objective[: len(rates)], 1)
    return rates


def test_the_rate_falls_once_a_window_has_been_level():
    schedule = Schedule(10, most=100)
    rates = followed(schedule, 100.0 * torch.arange(100).clamp(max=25))
    assert schedule.plateau == 35 and len(rates) == 45
    assert rates[:36] == [1] * 36 and rates[40] == pytest.approx(0.5) and rates[-1] < 0.03


@pytest.mark.parametrize(("schedule", "epochs"), [(Schedule(10, most=30), 30), (Schedule(60), 60)])
def test_a_fit_that_is_level_only_as_its_rate_vanishes_has_not_converged(schedule, epochs):
    rates = followed(schedule, 100.0 * torch.arange(epochs).clamp(max=epochs * 2 // 3))
    assert schedule.plateau is None and len(rates) == epochs and rates[-1] < 0.03


def test_a_search_goes_on_while_it_gains():
    def rosenbrock(values):
        return -100 * (values["x"][1] - values["x"][0] ** 2) ** 2 - (1 - values["x"][0]) ** 2

    search = partial(maximize, rosenbrock, {"x": torch.tensor([-1.2, 1.0]).double()}, 5)
    assert not search().converged and len(search().trace) == 5
    assert search(patience=20).converged and search(patience=20).values["x"].tolist() == pytest.approx([1, 1], abs=1e-3)


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        (SMALL | {"inference": SVI | {"epochs": 9}}, "epochs"),
        (SMALL | {"inference": {"name": "nuts", "warmup": 2, "samples": 4, "max_depth": 1}}, "warmup"),
        ({"model": "hcrf", "inference": {"name": "lbfgs", "iterations": 2, "restarts": 1}}, "iterations"),
        ({"model": "ihcrf", "inference": {"name": "beam", "warmup": 0, "samples": 2, "chains": 1}}, "warmup"),
    ],
)
@pytest.mark.slow
def test_a_fit_that_stops_short_says_so_and_so_does_its_file(settings, remedy, caplog, tmp_path):
    with caplog.at_level(logging.WARNING):
        classifier = Classifier(**settings).fit(DATA)
    assert "has not converged" in caplog.text and f"inference.{remedy}" in caplog.text
    classifier.save(tmp_path / "model.h5")
    assert not classifier.diagnostics()["converged"] and not load(tmp_path / "model.h5").converged_


@pytest.mark.slow
@pytest.mark.parametrize("model", ["hgauss", "hridge", "hbmr", further("hcrf"), "ihcrf"])
def test_a_fit_under_defaults_converges(model):
    settings = SMALL if model == "hbmr" else {"model": model}
    classifier = Classifier(**settings).fit(DATA)
    assert classifier.diagnostics()["converged"]
    if classifier.adapts_:
        new = toys.gestures(["new"], swapped=["new"], each=2)
        assert classifier.personalize(new, new.labels, "new").converged_


@pytest.mark.slow
def test_a_personalization_that_stops_short_is_reported():
    classifier = Classifier(**SMALL, inference=SVI | {"personalize_epochs": 2}).fit(DATA)
    new = toys.gestures(["new"], each=2)
    assert classifier.converged_ and not classifier.personalize(new, new.labels, "new").converged_


def test_the_elbo_is_the_bound_whatever_the_weight():
    found = Classifier(**SMALL, inference=SVI | {"epochs": 2, "kl_weight": 0.1}).fit(DATA).diagnostics()
    np.testing.assert_allclose(found["elbo"], found["log_likelihood"] - found["kl"])
    assert found["kl_weight"] == 0.1


@pytest.mark.slow
def test_a_guide_that_collapses_is_refused_unless_it_says_so():
    def declared(model):
        return AutoLaplaceApproximation(model)

    declared.uncertain = False
    fit = partial(Classifier, **SMALL, inference=SVI | {"epochs": 1})
    with pytest.raises(ModelError, match="AutoLaplaceApproximation collapses to a point"):
        fit(guide=AutoLaplaceApproximation).fit(DATA)
    for guide in (declared, AutoDelta, partial(AutoDelta)):
        assert fit(guide=guide).fit(DATA).rule_ == "smallest margin"
