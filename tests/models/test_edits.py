"""An edit to a model function takes effect, or is refused by the site's name."""

import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.infer.autoguide import AutoLowRankMultivariateNormal, AutoNormal
from pyro.infer.reparam import LocScaleReparam

from gesturezoo.inference.base import Who
from gesturezoo.models.errors import ModelError
from gesturezoo.models.network import linear
from tests import toys

GUIDES = ["local_reparam", "mean_field", "auto_normal", "map"]


def edited(gamma=lambda: dist.HalfNormal(1.0), use=None, label=None, inside=None, after=None):
    def model(batch):
        shared = pyro.sample("shared", dist.Normal(0.0, 1.0).expand([2, 3]).to_event(2))
        with pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2):
            scale = pyro.sample("gamma", gamma())
            w = pyro.sample("weight", dist.Normal(shared, scale[..., None, None]).to_event(2))
            logits = use(batch.x, w) if use else linear("weight", batch.x, w)
            with pyro.plate("examples", batch.n_examples, dim=-1), poutine.mask(mask=batch.mask):
                if inside:
                    inside()
                pyro.sample("label", label(logits) if label else dist.Categorical(logits=logits), obs=batch.y)
        if after:
            after(scale, batch)

    return model


def fit(model, guide="local_reparam", examples=None, **settings):
    svi = toys.part(
        "inference", "svi", **{"epochs": 40, "learning_rate": 0.1, "kl_weight": 1.0, "progress": False} | settings
    )
    return svi.fit(model, toys.part("guide", guide) if isinstance(guide, str) else guide, examples or toys.examples())


@pytest.mark.parametrize("guide", [*GUIDES, AutoLowRankMultivariateNormal])
@pytest.mark.slow
def test_an_edited_hyperprior_moves_gamma(guide):
    gamma = fit(edited(gamma=lambda: dist.LogNormal(-3.0, 0.05)), guide).draws(30)["gamma"]
    assert gamma.mean().item() == pytest.approx(0.05, rel=0.2)


@pytest.mark.parametrize(
    "use",
    [
        lambda x, w: linear("weight", x, 2 * w),
        lambda x, w: linear("weight", x, w[:]),
        lambda x, w: linear("weight", x, w) + torch.cat([w]).sum(-2),
        lambda x, w: linear("weight", x, w) + linear("weight", -x, w),
    ],
)
def test_local_reparam_samples_weights_that_are_touched(use):
    probs = []
    for guide in ("local_reparam", "mean_field"):
        torch.manual_seed(0)
        probs.append(fit(edited(use=use), guide, epochs=2).predict(torch.ones(1, 2), Who(0)))
    assert torch.equal(*probs)


def test_local_reparam_refuses_a_use_that_no_gradient_shows():
    with pytest.raises(ModelError, match=r"site 'weight'.*guide=mean_field"):
        fit(edited(use=lambda x, w: linear("weight", x, w) + (w[..., 0, :] > 0)))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"inside": lambda: pyro.sample("noise", dist.Normal(0.0, 1.0))}, "'noise' is latent inside"),
        ({"after": lambda *_: pyro.sample("switch", dist.Bernoulli(0.5))}, "'switch' is discrete"),
        ({"after": lambda scale, _: pyro.factor("tie", scale.sum().square())}, "'tie' depends on a subject"),
        ({"after": lambda _, batch: pyro.factor("total", batch.x.sum())}, "'total' depends on batch.x"),
        ({"after": poutine.scale(lambda *_: pyro.sample("z", dist.Normal(0.0, 1.0)), 2.0)}, "'z' is latent and scaled"),
        ({"gamma": lambda: dist.HalfNormal(-1.0)}, "parameter scale"),
    ],
)
def test_what_minibatches_would_get_wrong_is_refused(edit, message):
    with pytest.raises(ModelError, match=message):
        fit(edited(**edit))


def test_a_model_must_observe_the_label():
    with pytest.raises(ModelError, match="named 'label'"):
        fit(lambda batch: pyro.sample("y", dist.Normal(0.0, 1.0)))


def test_an_edited_likelihood_reaches_predictions():
    noisy = edited(label=lambda logits: dist.Categorical(0.4 * logits.softmax(-1) + 0.2))
    probs = fit(noisy, epochs=2).predict(100 * torch.randn(20, 2), Who(0))
    assert (probs.min().item(), probs.max().item()) == pytest.approx((0.2, 0.6))


@pytest.mark.slow
def test_a_param_is_learned_and_kept():
    model = edited(label=lambda logits: dist.Categorical(logits=logits + pyro.param("bias", torch.zeros(3))))
    examples = toys.examples()
    examples.y.fill_(2)
    fitted = fit(model, examples=examples)
    restored = fitted.settings.restore(model, fitted.guide, fitted.state())
    assert restored.predict(torch.zeros(1, 2), Who(None)).mean(0)[0, 2] > 0.9
    with pytest.raises(ModelError, match=r"'bias': it is a pyro\.param"):
        toys.part("inference", "nuts").fit(model, None, examples)


@pytest.mark.slow
def test_pyros_own_reparameterization_gives_the_same_posterior():
    examples = toys.simulated([0.5, 1.0], each=100, classes=3)
    recentred = poutine.reparam(toys.HBMR, {"weight": LocScaleReparam(0.0)})
    probs = [
        fit(model, examples=examples, epochs=200).predict(examples.x, Who(1)).mean(0)
        for model in (toys.HBMR, recentred)
    ]
    assert (probs[0] - probs[1]).abs().mean() < 0.04


def test_a_guide_that_misses_a_site_is_refused():
    with pytest.raises(ModelError, match="must sample site 'gamma'"):
        fit(edited(), lambda model: AutoNormal(poutine.block(model, hide=["gamma"])))
