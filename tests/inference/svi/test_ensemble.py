"""`inference.chains`, and the importance weights of a guide."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

from gesturezoo import load
from gesturezoo.inference.base import Who
from tests import toys
from tests.toys import further

DATA, NEW = toys.gestures(each=3), toys.gestures(["new"], each=2)


@pytest.mark.parametrize("scheme", ["svi", "laplace"])
@pytest.mark.slow
def test_an_ensemble_personalizes_forgets_and_is_saved_whole(scheme, tmp_path):
    inference = {"name": scheme, "chains": 2, "epochs": 2, "personalize_epochs": 2, "draws": 4}
    fitted = toys.quick(model="hbmr", features={"name": "resample", "size": 2}, inference=inference).fit(DATA)
    mine = fitted.personalize(NEW, NEW.labels, "new").forget("b")
    mine.save(tmp_path / "model.h5")
    loaded = load(tmp_path / "model.h5")
    np.testing.assert_array_equal(loaded.predict_proba(NEW), mine.predict_proba(NEW))
    np.testing.assert_array_equal(loaded.predict_proba(DATA, "c"), fitted.predict_proba(DATA, "c"))
    shared = loaded.posterior(5)["shared"]
    assert shared.shape[:2] == (2, 5) and np.abs(shared[0].mean(0) - shared[1].mean(0)).max() > 0.1
    assert not loaded.converged_ and loaded.diagnostics()["log_likelihood"].shape == (2, 2)


def test_an_ensemble_of_points_is_the_mean_of_its_members_and_is_uncertain():
    examples = toys.examples()
    fitted = toys.part("inference", "svi", chains=3, epochs=2).fit(toys.HBNN, toys.part("guide", "map"), examples)
    each = torch.cat([member.predict(examples.x, Who(0)) for member in fitted.members])
    torch.testing.assert_close(fitted.predict(examples.x, Who(0)), each)
    assert fitted.acquisition == "BALD" and each.std(0).mean() > 0.01 and fitted.log_weights(examples, 6) is None


def test_an_ensemble_of_points_gives_the_likelihood_of_known_and_fresh_subjects_together():
    fitted = toys.quick(guide="map", inference={"name": "svi", "chains": 2, "epochs": 1, "draws": 4}).fit(DATA)
    known = fitted.log_likelihood(DATA.take([0, 1]), subjects=["a", "new"])[..., 0]
    assert known.shape == (2, 4) and not np.ptp(known, axis=1).any() and known[0, 0] != known[1, 0]


def one_weight_each(batch):
    shared = pyro.sample("shared", dist.Normal(0.0, 1.0))
    with pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2):
        gamma = pyro.sample("gamma", dist.LogNormal(-1.0, 0.3))
        weight = pyro.sample("weight", dist.Normal(shared, gamma))
        pyro.factor("pull", -0.3 * weight.square())
        with pyro.plate("examples", batch.n_examples, dim=-1), pyro.poutine.mask(mask=batch.mask):
            logits = (weight * batch.x[..., 0])[..., None] * torch.tensor([0.0, 1.0])
            pyro.sample("label", dist.Categorical(logits=logits), obs=batch.y)


@pytest.mark.slow
@pytest.mark.parametrize(
    "scheme, guide",
    [
        ("svi", {"name": "local_reparam"}),
        ("svi", {"name": "mean_field", "dense": 0}),
        further("svi", {"name": "auto_normal"}),
        ("laplace", {"name": "none"}),
    ],
)
def test_importance_weights_average_to_the_evidence(scheme, guide):
    examples, n = toys.examples(sizes=(4, 3), features=1, classes=2), 200_000
    weight = torch.randn(n, 1) + dist.LogNormal(-1.0, 0.3).sample((n, 2)) * torch.randn(n, 2)
    labels = dist.Bernoulli(logits=weight[:, examples.subject] * examples.x[:, 0]).log_prob(examples.y.float())
    evidence = (labels.sum(1) - 0.3 * weight.square().sum(1)).exp().mean().log()
    wide = toys.part("inference", scheme, epochs=100, learning_rate=0.1, kl_weight=3.0)  # or the weights' tail is heavy
    fitted = wide.fit(one_weight_each, toys.part("guide", **guide), examples)
    log_weights = fitted.log_weights(examples, 300)
    ratios = (log_weights - evidence).exp()
    assert (ratios.mean() - 1).abs() < 4 * ratios.std() / len(ratios) ** 0.5 < 0.5
    assert evidence - 1 < log_weights.mean() < evidence + 0.05
