"""Pyro's own tools run our models on `Classifier.batch`."""

from dataclasses import replace

import numpy as np
import pyro
import pytest
import torch
from pyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO
from pyro.infer.autoguide import AutoNormal
from pyro.infer.inspect import get_model_relations

from gesturezoo import Classifier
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
