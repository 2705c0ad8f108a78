"""What the default promises, on invented features in which people differ by more than the classes do."""

from dataclasses import replace

import numpy as np
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.infer.mcmc.util import initialize_model

from gesturezoo import load
from gesturezoo.inference.base import Who
from gesturezoo.inference.effects.unlabelled import expected_shares
from tests import toys

MEANS = torch.randn(5, 12, generator=torch.Generator().manual_seed(0))


def person(each=10, classes=4, shift=None):
    y = torch.arange(classes).repeat(each)
    shift = 1.5 * torch.randn(12) if shift is None else shift
    x = (MEANS + shift + 0.2 * torch.randn(5, 12))[y] + 0.5 * torch.randn(len(y), 12)
    return x.numpy()[:, None], y.numpy()


def fit(sessions=lambda y: 0 * y):
    x, y = map(np.concatenate, zip(*(person() for _ in range(8)), strict=True))
    classifier = toys.vector_classifier(projection={"name": "ridge_pca", "components": 12})
    return classifier.fit(x, y, np.arange(8).repeat(40), sessions(y)).without_input_checks()


@pytest.fixture(scope="module")
def fitted():
    torch.manual_seed(0)
    return fit()


def wrong(classifier, x, y, subject="new"):
    return 1 - classifier.score(x, y, subject)


@pytest.mark.parametrize(
    ("choose", "most"),
    [
        (lambda x, y: (x[y == 0], y[y == 0]), 0.2),
        (lambda x, y: (x, None), 0.3),
        (lambda x, y: (x[y < 2], None), 1.0),
        (lambda x, y: (x, [y[0], *[None] * 39]), 0.2),
    ],
    ids=["one class", "unlabelled", "two classes unlabelled", "a mix"],
)
@pytest.mark.slow
def test_any_support_set_helps_all_classes(fitted, choose, most):
    found = []
    for _ in range(20):
        x, y = person(20)
        mine = fitted.personalize(*choose(x[:40], y[:40]), "new")
        found.append([wrong(classifier, x[40:], y[40:]) for classifier in (fitted, mine)])
    before, after = np.mean(found, 0)
    assert before > 0.05
    assert after < most * before


def test_class_shares_are_the_dirichlets():
    count, first = torch.tensor([3.0, 1.0, 0.0]), torch.tensor([1.0, 0.0, 0.0])
    torch.testing.assert_close(expected_shares(count, torch.tensor([2.0])), torch.tensor([5, 3, 2]) / 10)
    torch.testing.assert_close(expected_shares(count, torch.tensor([2.0]), first), torch.tensor([4, 3, 2]) / 9)
    assert expected_shares(9 * first, torch.tensor([0.1, 100.0]), first)[0] > 0.95


@pytest.mark.slow
def test_a_class_is_added_for_its_teacher_and_for_others(fitted, tmp_path):
    x, y = person(20, classes=5, shift=torch.zeros(12))
    grown = fitted.add_class(x[y == 4][:3], 4, "new")
    assert wrong(grown, x[20:], y[20:]) < 0.05
    assert wrong(grown, x[y == 4], y[y == 4], "stranger") < 0.2
    assert wrong(grown.forget("new"), x[y == 4], y[y == 4]) < 0.2
    now, before = (each.fitted_.posterior.predictive(Who(2)).mean for each in (grown, fitted))
    torch.testing.assert_close(now[:4], before)
    grown.save(tmp_path / "model.h5")
    again = load(tmp_path / "model.h5", features=toys.Given())
    assert all(np.array_equal(again.predict_proba(x, who), grown.predict_proba(x, who)) for who in ("new", 0, "other"))


def test_the_model_takes_the_draws_even_after_a_class_is_added(fitted):
    x, y = person(2, classes=5)
    grown = fitted.add_class(x[y == 4], 4, "new", session=0)
    draws = {name: torch.tensor(values[0, 0]) for name, values in grown.posterior(1).items()}
    batch = grown.batch(np.tile(x, (9, 1, 1)), np.tile(y, 9), np.repeat(grown.subjects_, 10), 0)
    prior = poutine.trace(grown.model_).get_trace(batch)
    shapes = {name: site["value"].shape for name, site in prior.iter_stochastic_nodes() if name in draws}
    assert len(shapes) == len(draws) == 17 and shapes["style"] == (9, 1, 5, 16)
    values = {name: draws[name].reshape(shape) for name, shape in shapes.items()}
    assert poutine.trace(poutine.condition(grown.model_, values)).get_trace(batch).log_prob_sum().isfinite()


def test_everyone_else_stays_bit_identical(fitted):
    x, y = person()
    first = fitted.personalize(x, y, "new")
    changed = first.personalize(x + 1, [label or None for label in y.tolist()], 3)
    for subject in ("stranger", 0, 7, "new"):
        for later in (changed, changed.forget(3)):
            assert np.array_equal(later.predict_proba(x, subject), first.predict_proba(x, subject))
    assert not np.array_equal(changed.predict_proba(x, 3), first.predict_proba(x, 3))


def test_a_session_is_learned_apart_from_the_others(fitted):
    (x, y), (later, _) = person(), person()
    both = fitted.personalize(x, y, "new", "first").personalize(later, y, "new", "later").fitted_
    z = both.encode(fitted.check(later))
    terms = (both.posterior.class_terms(z.x, both.who("new", session)) for session in ("later", "other", "first"))
    distance = [each.distance.sum(-1).amin(-1).mean() for each in terms]
    assert distance == sorted(distance)


@pytest.mark.slow
def test_a_session_of_one_class_does_not_give_it_away():
    fitted, (x, y) = fit(sessions=lambda y: y), person()
    mine = fitted.personalize(x[y == 0], y[y == 0], "new", 0)
    for subject, session in ((0, 0), (0, 3), ("new", 0)):
        assert np.array_equal(mine.predict_proba(x, subject, session), mine.predict_proba(x, subject, "other"))


def test_suggestions_cover_the_classes_that_have_no_label(fitted):
    covered = 0
    for _ in range(10):
        x, y = person()
        picks = fitted.personalize(x[:2], y[:2], "new").suggest(x[4:], 2, "new")
        covered += len(set(y[4:][picks]) & {2, 3})
    assert covered >= 16  # of 20, where chance gives 9


def log_evidence(model, batch):
    """Of a model that is Gaussian in its latent sites, where Laplace's method on Pyro's own potential is exact."""
    start, potential, _, _ = initialize_model(model, (batch,))

    def energy(flat):
        parts = flat.split([value.numel() for value in start.values()])
        return potential({name: part.view_as(start[name]) for name, part in zip(start, parts, strict=True)})

    zero = torch.zeros(sum(value.numel() for value in start.values()))
    hessian = torch.autograd.functional.hessian(energy, zero, vectorize=True)
    mode = -torch.linalg.solve(hessian, torch.autograd.functional.jacobian(energy, zero))
    return -energy(mode) - hessian.logdet() / 2


@pytest.mark.parametrize(("subject", "session"), [("a", 0), ("a", 7), ("new", 0), ("stranger", 0)])
@pytest.mark.slow
def test_without_calibration_it_is_the_posterior_predictive_that_pyro_gives_the_function(subject, session):
    """p(c | x, data) ∝ p(data, x, c), at the fitted scales. The labels' own part is by sampling their prior."""
    rng = np.random.default_rng(0)
    y, subjects = np.array([0, 0, 0, 1, 0, 1, 0, 1, 1, 0, 1, 1, 1, 0, 1]), np.repeat(["a", "b", "new"], 5)
    sessions = np.r_[0, 1, 1, np.zeros(12, int)]
    x = (rng.normal(size=(15, 2)) + y[:, None] + rng.normal(size=(3, 2)).repeat(5, 0))[:, None]
    classifier = toys.vector_classifier(projection="none", calibration="none").fit(
        x[:10], y[:10], subjects[:10], sessions[:10]
    )
    scales = {
        name: torch.tensor(v[0, 0]) for name, v in classifier.posterior(1).items() if name.endswith(("scale", "class"))
    }
    seen = 15 if subject == "new" else 10
    classifier = classifier.personalize(x[10:], y[10:], "new", 0) if subject == "new" else classifier

    shares = dist.Dirichlet(dist.LogNormal(1.0, 1.5).sample((200_000, 1)).expand(-1, 2)).sample()
    likelihood = shares[:, y[:seen][subjects[:seen] == subject]].prod(1, keepdim=True)
    log_prior = (likelihood * shares).sum(0).log()
    for query in ([0.5, 0.5], [1.5, -1.0]):
        everything = (
            np.r_[x[:seen], [[query]]],
            [*y[:seen], 0],
            [*subjects[:seen], subject],
            [*sessions[:seen], session],
        )
        batch, evidence = classifier.batch(*everything), []
        row = batch.names.index(subject)
        even = {"evenness": torch.ones(batch.n_subjects, 1), "shares": torch.full((batch.n_subjects, 1, 2), 0.5)}
        for label in range(2):
            labels = batch.y.clone()
            labels[row, batch.mask[row].sum() - 1] = label
            evidence.append(log_evidence(poutine.condition(classifier.model_, scales | even), replace(batch, y=labels)))
        expected = (torch.stack(evidence) + log_prior).softmax(0)
        np.testing.assert_allclose(classifier.predict_proba([[query]], subject, session)[0], expected, atol=0.004)
