"""Every edit to hridge either takes effect under inference=exact or is refused by site name."""

import pytest
import torch
from pyro.distributions import Normal

from gesturezoo import Classifier
from gesturezoo.models import hridge
from gesturezoo.models.errors import ModelError
from gesturezoo.models.one_hot import OneHotNormal
from tests import toys
from tests.toys import HBMR, HBNN, examples, gestures, part

GAMMA = 'gamma = pyro.sample("gamma", dist.HalfNormal(gamma_scale))'


def edited(old, new):
    return toys.edited(hridge, (old, new))


def fit(model):
    torch.manual_seed(0)
    return part("inference", "exact").fit(model, None, examples((12, 9, 10), features=4))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("dist.HalfNormal(gamma_scale)", "dist.LogNormal(1.0, 0.1)"),
        ("dist.HalfNormal(noise_scale)", "dist.Gamma(50.0, 10.0)"),
        ("dist.HalfNormal(gamma_scale)", 'dist.HalfNormal(pyro.sample("spread", dist.Uniform(1.0, 2.0)))'),
        (GAMMA, "gamma = 2.0"),
        ("dist.Normal(0.0, weight_scale)", 'dist.Normal(0.0, pyro.sample("size", dist.HalfCauchy(0.001)))'),
        ("dist.Normal(0.0, weight_scale)", "dist.Normal(0.0, torch.logspace(-3, 0, shape[0])[:, None])"),
        ("dist.Normal(shared, gamma)", "dist.Normal(shared, gamma * torch.logspace(0, 2, shape[0])[:, None])"),
        ("(scores, noise,", "(scores, 1 + noise,"),
        ("pad(batch.x /", "pad(batch.x.relu() /"),
    ],
)
@pytest.mark.slow
def test_an_edit_takes_effect(old, new):
    x = torch.randn(8, 4)
    assert (fit(edited(old, new)).scores(x, 0)[0] - fit(edited(old, old)).scores(x, 0)[0]).abs().max() > 0.01


def test_scales_stay_where_their_priors_put_them():
    found = fit(edited("dist.HalfNormal(gamma_scale)", "dist.Uniform(3.0, 3.1)"))
    assert 3.0 < found.metrics()["gamma"] < 3.1
    torch.testing.assert_close(found.prior.own, torch.full((5,), found.metrics()["gamma"] ** 2))


@pytest.mark.parametrize(
    ("old", "new", "site"),
    [
        ("dist.Normal(0.0, weight_scale)", "dist.Laplace(0.0, weight_scale)", "shared"),
        ("dist.Normal(0.0, weight_scale)", "dist.Normal(1.0, weight_scale)", "shared"),
        ("dist.Normal(0.0, weight_scale)", "dist.Normal(0.0, 1 + torch.arange(3.0))", "shared"),
        ("dist.Normal(shared, gamma)", "dist.StudentT(3.0, shared, gamma)", "weight"),
        ("dist.Normal(shared, gamma)", "dist.Normal(shared.clamp(-9, 9), gamma)", "weight"),
        ("dist.Normal(shared, gamma)", "dist.Normal(shared, gamma + shared.std())", "weight"),
        ("dist.Normal(shared, gamma)", "dist.Normal(shared, 1.0 + (batch.subjects == 1).view(-1, 1, 1, 1))", "weight"),
        ("dist.Normal(shared, gamma)", "dist.Normal(shared, gamma / batch.n_subjects)", "weight"),
        ("(shared, gamma)", '(shared, pyro.sample("own", dist.HalfNormal(gamma))[..., None, None])', "own"),
        ("design, weight)", "design, 2 * weight)", "weight"),
        ("pad(batch.x /", "pad(torch.nn.functional.dropout(batch.x) /", "label"),
        ("pad(batch.x /", "pad((batch.x - batch.x.mean(1, keepdim=True)) /", "label"),
        ("pad(batch.x /", "pad(noise * batch.x /", "weight"),
        ('linear("weight", design, weight)', "design @ weight[:, 0]", "label"),
        ("OneHotNormal(scores, noise, sharpness=sharpness)", "dist.Categorical(logits=scores)", "label"),
        ("(scores, noise,", "(scores.tanh(), noise,", "label"),
        ("(scores, noise,", "(scores, noise + batch.x[..., :1].abs(),", "label"),
        ("=sharpness)", "=2 * sharpness)", "label"),
        ("(scores, noise,", "(scores, noise * sharpness,", "label"),
        ("mask(mask=batch.mask)", "mask(mask=batch.mask & (batch.x[..., 0] > 0))", "label"),
        ("mask(mask=batch.mask)", "mask(mask=batch.mask), poutine.scale(scale=2.0)", "label"),
        (GAMMA, GAMMA + '; pyro.factor("penalty", -gamma)', "penalty"),
        (GAMMA, 'gamma = pyro.param("free", torch.tensor(0.1))', "free"),
        (GAMMA, 'gamma = pyro.sample("gamma", dist.Normal(0.0, 1.0)).exp()', "gamma"),
    ],
)
def test_an_edit_is_refused_by_name(old, new, site):
    with pytest.raises(ModelError, match=f"site '{site}'"):
        fit(edited(old, new))


@pytest.mark.parametrize("family", [OneHotNormal, Normal])
def test_a_density_that_is_edited_in_place_is_refused(family, monkeypatch):
    plain = family.log_prob
    monkeypatch.setattr(family, "log_prob", lambda self, value: 1.1 * plain(self, value))
    with pytest.raises(ModelError, match=f"its density must be {family.__name__}"):
        fit(edited("", ""))


@pytest.mark.parametrize("model", [HBMR, HBNN])
def test_the_papers_models_are_refused(model):
    with pytest.raises(ModelError, match="inference=svi"):
        part("inference", "exact").check(model, None, examples())


@pytest.mark.slow
def test_svi_runs_the_same_function():
    inference = {"name": "svi", "epochs": 60, "progress": False}
    fitted = Classifier(model="hridge", features="resample", inference=inference).fit(gestures())
    new = gestures(("d",), seed=1)
    assert fitted.score(new.sequences, new.labels, subjects="d") > 0.9
