"""SVI beside the exact sampler, on data simulated from a tiny HBMR."""

import pytest
import torch

from gesturezoo.inference.acquisition import bald
from gesturezoo.inference.base import Who
from gesturezoo.models.batch import Examples
from gesturezoo.models.errors import ModelError
from tests import toys
from tests.toys import support

GAMMAS = [0.1, 0.1, 0.1, 1.5, 1.5, 0.1]
TRAINED = 5
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def data():
    torch.manual_seed(0)
    everyone = toys.simulated(GAMMAS, each=60, features=2, classes=3)
    old = everyone.subject < TRAINED
    return (
        Examples(everyone.x[old], everyone.y[old], everyone.subject[old], TRAINED, 3),
        everyone.x[~old],
        everyone.y[~old],
    )


def svi(data, **guide):
    torch.manual_seed(1)
    settings = {"epochs": 200, "learning_rate": 0.05, "personalize_epochs": 200, "draws": 200}
    inference = toys.part("inference", "svi", progress=False, **settings)
    return inference.fit(toys.HBMR, toys.part("guide", "local_reparam", **guide), data[0])


@pytest.fixture(scope="module")
def variational(data):
    return svi(data)


@pytest.fixture(scope="module")
def exact(data):
    """No comparison runs unless this has converged. At 100 effective draws, a mean is off by 0.1 deviations."""
    torch.manual_seed(2)
    nuts = toys.part("inference", "nuts", warmup=80, samples=240, max_depth=5, progress=False)
    posterior = nuts.fit(toys.HBMR, None, data[0])
    health = posterior.metrics()
    assert 1 < health["r_hat"] < 1.05 and health["ess"] >= 100 and health["divergences"] == 0, health
    return posterior


def gap(first, second, subjects):
    x = torch.randn(100, 2)
    return (
        torch.stack([first.predict(x, Who(g)).mean(0) - second.predict(x, Who(g)).mean(0) for g in subjects])
        .abs()
        .mean()
    )


def test_class_probabilities_agree(variational, exact):
    assert gap(variational, exact, range(TRAINED)) < 0.05
    assert gap(variational, exact, [None]) < 0.08  # a fresh subject's draws add Monte Carlo error


def uncertainty(posterior, examples):
    """The deviation of each site, of the differences between its classes, and the epistemic entropy."""
    draws = [value.flatten(0, 1) for name, value in posterior.draws(120).items() if name in ("shared", "weight")]
    deviations = [w.std(0).mean() for value in draws for w in (value, value.diff(dim=-1))]
    known = torch.cat([bald(posterior.predict(examples.x[examples.subject == g], Who(g))) for g in range(TRAINED)])
    return torch.stack([*deviations, known.mean(), bald(posterior.predict(examples.x, Who())).mean()])


def test_under_defaults_a_small_model_is_as_unsure_as_it_should_be(data, exact):
    default = toys.part("inference", "svi").fit(toys.HBMR, toys.part("guide", "local_reparam"), data[0])
    ratios = uncertainty(default, data[0]) / uncertainty(exact, data[0])
    assert ((ratios > 0.5) & (ratios < 2)).all(), ratios


def personalized(posterior, data):
    """With labels unlike anyone else's, so that ignoring them would show."""
    return posterior.personalize(support(data[1], (data[2] + 1) % 3), Who(TRAINED))


@pytest.fixture(scope="module")
def exact_personalized(data, exact):
    torch.manual_seed(3)
    return personalized(exact, data)


@pytest.mark.exhaustive
@pytest.mark.parametrize("scheme, guide", [("svi", "flow"), ("svi", "low_rank"), ("laplace", "none")])
def test_other_guides_and_schemes_agree_under_defaults(data, exact, exact_personalized, scheme, guide):
    torch.manual_seed(1)
    inference = toys.part("inference", scheme, draws=200, progress=False)
    fitted = inference.fit(toys.HBMR, toys.part("guide", guide), data[0])
    ratios = uncertainty(fitted, data[0]) / uncertainty(exact, data[0])
    assert gap(fitted, exact, range(TRAINED)) < 0.05 and ((ratios > 0.5) & (ratios < 2)).all(), ratios
    assert gap(personalized(fitted, data), exact_personalized, [TRAINED]) < 0.05


def test_personalized_probabilities_agree(data, variational, exact, exact_personalized):
    assert gap(personalized(variational, data), exact_personalized, [TRAINED]) < 0.05
    moved = exact_personalized.predict(data[1], Who(TRAINED)).mean(0) - exact.predict(data[1], Who(None)).mean(0)
    assert moved.abs().mean() > 0.1


def test_subjects_who_differ_more_get_larger_gamma(variational, exact):
    for posterior in (variational, exact):
        gamma = posterior.diagnostics()["subject/gamma"]
        assert gamma[3:].min() > 1.5 * gamma[:3].max()


@pytest.mark.parametrize("factor", [0.1, 10])
@pytest.mark.exhaustive
def test_where_gamma_starts_does_not_matter(data, variational, factor):
    other = svi(data, initial_gamma=0.674 * factor)
    gammas = [posterior.diagnostics()["subject/gamma"] for posterior in (variational, other)]
    torch.testing.assert_close(*gammas, rtol=0.2, atol=0.1)
    assert gap(variational, other, range(TRAINED)) < 0.025


def test_nuts_gives_its_draws_by_chain(exact):
    assert exact.draws(50)["weight"].shape == (2, 50, TRAINED, 3, 3)


def test_nuts_refuses_a_large_model(data):
    with pytest.raises(ModelError, match="59 values"):
        toys.part("inference", "nuts", max_values=10).fit(toys.HBMR, None, data[0])
