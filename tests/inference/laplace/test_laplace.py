"""The Laplace approximation, which is exact for a linear-Gaussian model."""

import pyro
import pyro.distributions as dist
import pytest
import torch

from gesturezoo.inference.base import Who
from gesturezoo.models.batch import Examples
from gesturezoo.models.one_hot import OneHotNormal
from tests import toys

SCALES = {"shared": 1.0, "weight": 0.6, "drift": 0.4}
NOISE = 0.5


def three_levels(batch):
    shared = pyro.sample("shared", dist.Normal(0.0, SCALES["shared"]))
    with pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2):
        weight = pyro.sample("weight", dist.Normal(shared, SCALES["weight"]))
        with pyro.plate("sessions", batch.n_sessions, dim=-1):
            drift = pyro.sample("drift", dist.Normal(weight, SCALES["drift"]))
        with pyro.plate("examples", batch.n_examples, dim=-1), pyro.poutine.mask(mask=batch.mask):
            score = batch.by_session(drift) * batch.x[..., 0]
            pyro.sample("label", OneHotNormal(torch.stack([0 * score, score], -1), NOISE), obs=batch.y)


@pytest.mark.slow
def test_the_whole_hessian_gives_the_exact_joint_posterior():
    subject, session = torch.tensor([0] * 8 + [1] * 8), torch.tensor([0, 1] * 8)
    x, y = torch.randn(16, 1), torch.randint(2, (16,))
    fitted = toys.part("inference", "laplace", epochs=150, learning_rate=0.05).fit(
        three_levels, None, Examples(x, y, subject, 2, 2, session)
    )
    # shared, two weights and four drifts, as sums of independent effects
    parents = torch.eye(7)
    for child, parent in enumerate([0, 0, 1, 1, 2, 2], 1):
        parents[child] += parents[parent]
    root = parents * torch.tensor([SCALES["shared"], *[SCALES["weight"]] * 2, *[SCALES["drift"]] * 4])
    design = x * torch.nn.functional.one_hot(3 + 2 * subject + session, 7)
    covariance = torch.linalg.inv(torch.linalg.inv(root @ root.T) + design.T @ design / NOISE**2)
    mean = covariance @ design.T @ y.float() / NOISE**2

    n = 1000
    draws = torch.cat([values.reshape(n, -1) for values in fitted.draws(n).values()], 1)
    white = torch.linalg.solve_triangular(torch.linalg.cholesky(covariance), (draws - mean).T, upper=False)
    assert white.mean(1).abs().max() < 4.5 / n**0.5
    assert (white.cov() - torch.eye(7)).abs().max() < 4.5 * (2 / n) ** 0.5


def pooled(batch):
    weight = pyro.sample("weight", dist.Normal(0.0, 1.0).expand([2, 3]).to_event(2))
    with pyro.plate("examples", batch.n_examples, dim=-1), pyro.poutine.mask(mask=batch.mask):
        pyro.sample("label", dist.Categorical(logits=batch.x @ weight), obs=batch.y)


@pytest.mark.slow
def test_a_large_model_gets_the_diagonal_of_the_tempered_fisher_information():
    examples = toys.examples(sizes=(40,))
    fitted = toys.part("inference", "laplace", epochs=5, dense=0, probes=800, kl_weight=0.5).fit(pooled, None, examples)
    probs = (examples.x @ fitted.shared.tensors["weight.mode"]).softmax(-1)
    fisher = examples.x.square().T @ (probs * (1 - probs))
    torch.testing.assert_close(fitted.draws(500)["weight"][0].std(0), (1 + 2 * fisher).rsqrt(), rtol=0.15, atol=0)
    torch.testing.assert_close(fitted.predict(examples.x, Who()), fitted.predict(examples.x, Who()))


def one_scale(batch):
    with pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2):
        gamma = pyro.sample("gamma", dist.HalfNormal(1.0))
        weight = pyro.sample("weight", dist.Normal(torch.zeros(8, 1), gamma[..., None, None]).to_event(2))
        with pyro.plate("examples", batch.n_examples, dim=-1), pyro.poutine.mask(mask=batch.mask):
            scores = torch.nn.functional.pad(batch.x @ weight.squeeze(-3), (1, 0))
            pyro.sample("label", OneHotNormal(scores, NOISE), obs=batch.y)


@pytest.mark.slow
def test_a_scale_ends_at_the_mode_of_its_marginal_posterior():
    examples = toys.examples(sizes=(30,), features=8, classes=2)
    fitted = toys.part("inference", "laplace", epochs=400, learning_rate=0.03).fit(one_scale, None, examples)
    gamma = torch.linspace(0.01, 1, 500)
    covariance = gamma[:, None, None] ** 2 * examples.x @ examples.x.T + NOISE**2 * torch.eye(30)
    evidence = dist.MultivariateNormal(torch.zeros(30), covariance).log_prob(examples.y.float())
    best = gamma[(evidence + dist.HalfNormal(1.0).log_prob(gamma) + gamma.log()).argmax()]
    assert fitted.trained[0,].tensors["gamma.mode"].exp().item() == pytest.approx(float(best), rel=0.05)


def a_scale_each(batch):
    scales = pyro.sample("scales", dist.HalfNormal(1.0).expand([4, 1]).to_event(2))
    weight = pyro.sample("weight", dist.Normal(0.0, scales).expand([4, 3]).to_event(2))
    with pyro.plate("examples", batch.n_examples, dim=-1), pyro.poutine.mask(mask=batch.mask):
        pyro.sample("label", dist.Categorical(logits=batch.x @ weight), obs=batch.y)


@pytest.mark.parametrize("relevant", [0, 3])
@pytest.mark.slow
def test_the_largest_of_several_scales_is_that_of_the_feature_that_matters(relevant):
    x = torch.randn(120, 4)
    y = dist.Categorical(logits=x[:, relevant, None] * torch.tensor([-3.0, 0.0, 3.0])).sample()
    examples = Examples(x, y, torch.zeros_like(y), 1, 3)
    fitted = toys.part("inference", "laplace", epochs=150, learning_rate=0.08).fit(a_scale_each, None, examples)
    scales = fitted.shared.tensors["scales.mode"].exp().flatten()
    assert scales.argmax() == relevant and scales.topk(2).values[1] < scales.max() / 2


@pytest.mark.slow
def test_people_who_personalize_alike_still_have_independent_draws():
    examples = toys.examples(features=8, classes=2)
    fitted = toys.part("inference", "laplace", epochs=3, personalize_epochs=3).fit(one_scale, None, examples)
    for subject in (3, 4):
        torch.manual_seed(0)
        fitted = fitted.personalize(toys.support(examples.x, examples.y), Who(subject))
    assert torch.corrcoef(fitted.draws(100)["gamma"][0, :, 3:].log().T)[0, 1].abs() < 0.4
