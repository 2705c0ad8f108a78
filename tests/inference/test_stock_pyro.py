"""Pyro's own tools run our models on `Classifier.batch`."""

from dataclasses import replace

import numpy as np
import pyro
import pytest
import torch
from pyro import poutine
from pyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO
from pyro.infer.autoguide import AutoNormal
from pyro.infer.inspect import get_model_relations

from gesturezoo import Classifier
from gesturezoo.inference.beam.kernel import BeamKernel
from gesturezoo.models.ihcrf import signed_parts
from tests import toys

DATA = toys.gestures(each=4).take(range(2, 36))  # subjects of unequal sizes, so that the batch is padded
BRIEF = {"name": "svi", "epochs": 1, "draws": 2, "progress": False}


def fitted(model, inference=BRIEF):
    features = {"name": "resample", "size": 8} if "crf" not in model else "frames"
    clf = Classifier(model=model, features=features, inference=inference).fit(DATA)
    return clf, clf.batch(DATA, DATA.labels)


def accuracy(labels, batch):
    """Of the commonest of `[draws, ..., subjects, examples]` drawn labels."""
    return (labels.reshape(-1, *batch.y.shape).mode(0).values == batch.y)[batch.mask].float().mean()


@pytest.fixture(autouse=True)
def own_parameters():
    with pyro.get_param_store().scope():
        yield


@pytest.mark.parametrize("model", ["hbnn", "hbmr", "bnn", "hridge", "hcrf"])
def test_svi_predictive_and_the_graph(model):
    clf, batch = fitted(model)
    guide = AutoNormal(clf.model_)
    svi = SVI(clf.model_, guide, pyro.optim.Adam({"lr": 0.05}), Trace_ELBO())
    losses = [svi.step(batch) for _ in range(16)]
    assert np.mean(losses[-4:]) < np.mean(losses[:4])
    drawn = Predictive(clf.model_, guide=guide, num_samples=3)(replace(batch, y=None))["label"]
    assert drawn.shape == (3, *batch.y.shape) and (drawn != batch.y).any()
    assert "label" in get_model_relations(clf.model_, (batch,))["plate_sample"]["examples"]
    pytest.importorskip("graphviz")
    assert "-> label" in pyro.render_model(clf.model_, (batch,)).source


@pytest.mark.slow
def test_mcmc_and_predictive_of_our_own_posterior():
    clf, batch = fitted("hbmr", BRIEF | {"epochs": 40, "learning_rate": 0.1})
    sampler = MCMC(NUTS(clf.model_, max_tree_depth=3), 20, 25, disable_progbar=True)
    sampler.run(batch)
    unlabelled = clf.batch(DATA)
    assert accuracy(Predictive(clf.model_, sampler.get_samples())(unlabelled)["label"], batch) > 0.8
    ours = {name: torch.from_numpy(draws[0]) for name, draws in clf.posterior(20).items()}
    ours |= {name: ours[name].unsqueeze(2) for name in ("gamma", "weight")}  # the place of the examples' plate
    for parallel in (False, True):
        assert accuracy(Predictive(clf.model_, ours, parallel=parallel)(unlabelled)["label"], batch) > 0.8


@pytest.mark.filterwarnings("ignore:num_chains")
@pytest.mark.slow
def test_the_beam_kernel_gives_draws_and_r_hat(monkeypatch, capsys):
    monkeypatch.setattr(pyro.infer.mcmc.api.mp, "cpu_count", lambda: 1)  # the chains take turns
    quick = {"name": "beam", "chains": 1, "warmup": 1, "samples": 1, "progress": False}
    clf = Classifier(model={"name": "ihcrf", "max_states": 12}, inference=quick).fit(DATA)
    batch = clf.batch(DATA, DATA.labels)
    sampler = MCMC(BeamKernel(clf.model_, initial_states=6), 8, 4, num_chains=2, disable_progbar=True)
    sampler.run(batch)
    diagnostics = sampler.diagnostics()
    for name in ("log_likelihood", "alpha_e", "gamma_x"):
        expected = pyro.ops.stats.split_gelman_rubin(sampler.get_samples(group_by_chain=True)[name])
        assert np.isfinite(float(expected)) and diagnostics[name]["r_hat"] == expected
    sampler.summary()
    assert "r_hat" in capsys.readouterr().out
    assert accuracy(Predictive(clf.model_, sampler.get_samples())(replace(batch, y=None))["label"], batch) > 0.8
    last = {name: draws[-1] for name, draws in sampler.get_samples().items()}
    everyones = {f"own_{name}": last[f"pi_{name}"].expand_as(last[f"own_{name}"]) for name in "xye"}
    everyones["own_means"] = signed_parts(batch.x[batch.mask]).packed().mean(0)[:-1].expand_as(last["own_means"])
    label = poutine.trace(poutine.condition(clf.model_, last | everyones)).get_trace(batch).nodes["label"]
    assert label["fn"].log_prob(batch.y)[batch.mask].sum().item() == pytest.approx(
        last["log_likelihood"].item(), abs=1e-3
    )


@pytest.mark.slow
def test_pyro_infers_the_labels_of_a_model_of_the_features():
    data = toys.gestures()
    fitted = Classifier(features="resample").fit(data)
    draw = {name: torch.tensor(values[0, 0]) for name, values in fitted.posterior(1).items()}
    draw |= {name: draw[name][:, None] for name in ("evenness", "shares", "shift", "style")}
    given = pyro.infer.config_enumerate(pyro.poutine.condition(fitted.model_, draw))
    best = pyro.infer.infer_discrete(given, first_available_dim=-3, temperature=0)
    labels = pyro.poutine.trace(best).get_trace(fitted.batch(data)).nodes["label"]["value"]
    assert torch.equal(labels, fitted.batch(data, data.labels).y)
