"""Under the paper's settings, the data decide γ and the weights' variances, and their starts do not."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from omegaconf import OmegaConf

from gesturezoo import Classifier
from gesturezoo.data import store
from gesturezoo.inference.runtime.program import Program
from gesturezoo.models.network import linear
from gesturezoo.models.structure import Site
from gesturezoo.runs import options
from tests import toys


def paper(start, hidden, epochs):
    joshi = OmegaConf.to_container(OmegaConf.load(options.CONF / "experiment" / "joshi.yaml"))
    return Classifier(
        model=joshi["model"] | {"name": "hbnn", "hidden": hidden},
        guide=joshi["guide"] | {"name": "local_reparam", "initial_gamma": start},
        inference=joshi["inference"] | {"name": "svi", "epochs": epochs, "progress": False},
        features="resample",
    )


def ends(train, new, **size):
    """Each subject's γ and the deviation of their first layer, from starts ten times apart."""
    for start in (0.1, 1.0):
        fitted = paper(start, **size).fit(train).personalize(new, new.labels, "new")
        deviation = fitted.posterior(draws=8)["weight_0"][0].std(0, ddof=1).mean((1, 2))
        yield np.stack([fitted.diagnostics()["subject/gamma"], deviation])


@pytest.mark.slow
def test_a_skewed_scale_fits_a_half_normal_better_than_a_log_normal_can():
    """With nothing observed the posterior is the prior, and the best log-normal is 0.153 nats from it."""
    torch.manual_seed(0)
    site, prior = Site("gamma", torch.Size(), None, False), dist.HalfNormal(0.5).expand([200])
    block = toys.part("guide", "mean_field").block({site: prior})
    optimizer = torch.optim.Adam([block.tensors[name].requires_grad_() for name in block.rates], lr=0.03)
    kls = []
    for _ in range(500):
        optimizer.zero_grad()
        (kl := block.train(site, prior)[1]).backward()
        optimizer.step()
        kls.append(kl.item() / 200)
    assert 0 < np.mean(kls[-100:]) < 0.15
    with torch.no_grad():
        levels = prior.cdf(torch.stack([block.sample(site, prior) for _ in range(50)]))
    assert levels.mean() == pytest.approx(0.5, abs=0.05) and levels.std() == pytest.approx(12**-0.5, abs=0.03)


@pytest.mark.slow
def test_starts_ten_times_apart_end_alike():
    low, high = ends(toys.gestures(noise=1.0), toys.gestures(["new"], each=3, noise=1.0), hidden=[32], epochs=100)
    np.testing.assert_allclose(low, high, rtol=0.25)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_they_do_on_real_data_at_the_papers_size(shared_data):
    everyone = store.read(shared_data / "msrc12.h5")
    *trained, last = sorted(set(everyone.subjects))[:4]
    train, new = (everyone.take(np.flatnonzero(np.isin(everyone.subjects, who))[::4]) for who in (trained, [last]))
    low, high = ends(train, new, hidden=[400, 400], epochs=70)
    np.testing.assert_allclose(low, high, rtol=0.25)


def test_tied_weights_start_at_their_own_gamma_whatever_positive_site_comes_first():
    def model(batch):
        shared = pyro.sample("shared", dist.Normal(0.0, 1.0).expand([2, 3]).to_event(2))
        with pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2):
            gain = pyro.sample("gain", dist.LogNormal(3.0, 0.1))
            gamma = pyro.sample("gamma", dist.HalfNormal(1.0))
            weight = pyro.sample("weight", dist.Normal(shared, gamma[..., None, None]).to_event(2))
            logits = gain[..., None] * linear("weight", batch.x, weight)
            with pyro.plate("examples", batch.n_examples, dim=-1), pyro.poutine.mask(mask=batch.mask):
                pyro.sample("label", dist.Categorical(logits=logits), obs=batch.y)

    guide = toys.part("guide", "mean_field", centred=True, initial_gamma=0.2)
    block = toys.part("inference", "svi").start(Program.of(model, toys.examples()), guide).trained[0,]
    np.testing.assert_allclose((block.tensors["weight.log_variance"] / 2).exp(), 0.2, rtol=1e-5)
