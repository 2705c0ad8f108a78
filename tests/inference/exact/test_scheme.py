"""inference=exact against dense Gaussian algebra and NUTS."""

from dataclasses import replace

import numpy as np
import pyro
import pytest
import torch
from pyro import poutine
from pyro.ops.stats import effective_sample_size
from torch.nn.functional import one_hot, pad

from gesturezoo import Classifier
from gesturezoo.errors import UsageError
from gesturezoo.inference.base import Who
from gesturezoo.inference.exact import conjugate, held_out
from gesturezoo.inference.exact.linear_gaussian import PriorVariances
from gesturezoo.models.batch import Examples
from gesturezoo.models.errors import ModelError
from gesturezoo.models.one_hot import OneHotNormal
from tests.toys import examples, gestures, part, support

HRIDGE = part("model", "hridge")


def fit(data, model=HRIDGE, **settings):
    return part("inference", "exact", **settings).fit(model, None, data)


def design(x):
    return pad(x.double() / x.shape[1] ** 0.5, (0, 1), value=HRIDGE.keywords["intercept"])


def dense(prior, data, x, subject):
    """The mean and variance of one subject's scores at `x`, by conditioning the joint Gaussian of all labels."""
    a, owner = design(torch.cat([data.x, x])), pad(data.subject, (0, len(x)), value=subject)
    k, n = a * prior.shared @ a.T + (owner[:, None] == owner) * (a * prior.own @ a.T), len(data.y)
    gain = torch.linalg.solve(k[:n, :n] + prior.noise * torch.eye(n), k[:n, n:]).T
    return gain @ one_hot(data.y, data.n_classes).double(), (k[n:, n:] - gain @ k[:n, n:]).diagonal()


def joined(data, x, y):
    subject = pad(data.subject, (0, len(y)), value=data.n_subjects)
    return Examples(torch.cat([data.x, x]), torch.cat([data.y, y]), subject, data.n_subjects + 1, data.n_classes)


def people(subjects, each, apart=1.0, noise=1.5, classes=4, features=30):
    """Class means, each subject's own version of them, and noise."""
    subject, y = torch.arange(subjects).repeat_interleave(each), torch.arange(subjects * each) % classes
    means = 0.5 * torch.randn(classes, features) + apart * torch.randn(subjects, classes, features)
    x = means[subject, y] + noise * torch.randn(len(y), features)
    return Examples(x / x.std(), y, subject, subjects, classes)


def take(data, rows):
    present, subject = data.subject[rows].unique(return_inverse=True)
    return Examples(data.x[rows], data.y[rows], subject, len(present), data.n_classes)


def test_the_likelihood_is_a_normal_density_of_the_one_hot_label():
    loc, y = torch.randn(5, 3), torch.tensor([0, 2, 1, 1, 0])
    normal = torch.distributions.MultivariateNormal(loc, 0.25 * torch.eye(3))
    torch.testing.assert_close(OneHotNormal(loc, 0.5).log_prob(y), normal.log_prob(torch.eye(3)[y]))
    seen = one_hot(OneHotNormal(loc, 0.9).sample((4000,)), 3).float().mean(0)
    assert (seen - OneHotNormal(loc, 0.9).log_prob(torch.arange(3)[:, None]).T.softmax(-1)).abs().max() < 0.04


@pytest.mark.parametrize(("sizes", "features"), [((7, 3, 5), 40), ((60, 1, 30), 6)])
def test_fresh_and_personalized_subjects_match_dense_algebra(sizes, features):
    data, new, x = examples(sizes, features), examples((4,), features), torch.randn(6, features)
    posterior = fit(data, tolerance=1e-6)
    adapted = posterior.personalize(support(new.x, new.y), Who(3))
    for found, expected in (
        (posterior.scores(x, None), dense(posterior.prior, data, x, 3)),
        (adapted.scores(x, 3), dense(posterior.prior, joined(data, new.x, new.y), x, 3)),
    ):
        torch.testing.assert_close(found, expected, rtol=2e-3, atol=1e-4, check_dtype=False)


def test_means_are_exact_at_a_low_rank_and_for_a_subject_in_several_pieces(monkeypatch):
    monkeypatch.setattr(conjugate, "KEPT", 1)  # the later subjects' designs are made again at every pass
    data, x = examples((600, 20, 90), 50), torch.randn(6, 50)
    posterior = fit(data, rank=8, tolerance=1e-5, held_out=100)
    assert len(posterior.diagnostics()["residual"]) > 3
    for subject in (0, 1, 2, None):
        mean, variance = dense(posterior.prior, data, x, 3 if subject is None else subject)
        torch.testing.assert_close(posterior.scores(x, subject)[0], mean.float(), rtol=0, atol=1e-3)
    assert ((posterior.scores(x, None)[1] / variance).log().abs() < 0.4).all()


@pytest.mark.slow
def test_the_update_matches_nuts_on_the_same_function():
    model = part("model", "hridge", weight_scale=0.5, gamma_scale=0.7, noise_scale=0.7, intercept=1.0)
    data, new = examples((6, 4), features=2, classes=2), examples((5,), features=2, classes=2)
    posterior = fit(data, model, tolerance=1e-6)
    adapted = posterior.personalize(support(new.x, new.y), Who(2))
    kernel = pyro.infer.NUTS(
        poutine.condition(model, posterior.prior.scales | {"sharpness": torch.ones(())}), max_tree_depth=4
    )
    sampler = pyro.infer.MCMC(kernel, 300, 60, disable_progbar=True)
    sampler.run(joined(data, new.x, new.y).batch())
    sampled, exact = sampler.get_samples()["weight"][:, 2, 0], adapted.draws(20_000)["weight"][0, :, 2]
    error = sampled.std(0) / effective_sample_size(sampled[None]).clamp(max=300).sqrt()
    assert ((sampled.mean(0) - exact.mean(0)).abs() < 4 * error).all()
    assert ((sampled.mean(0) - posterior.solution.shared).abs() > 5 * error).any()  # the labels have moved it
    assert ((sampled.std(0) / exact.std(0)).log().abs() < 0.2).all()


def test_draws_of_the_weights_give_the_scores_mean_and_variance():
    data, new, x = examples((30, 20), 12), examples((8,), 12), torch.randn(5, 12)
    posterior = fit(data, rank=4).personalize(support(new.x, new.y), Who(2))
    draws = posterior.draws(5000)
    assert draws["gamma"].shape == (1, 5000)
    assert draws["shared"].shape == (1, 5000, 13, 3)
    for subject in range(3):
        scores, (mean, variance) = design(x).float() @ draws["weight"][0, :, subject], posterior.scores(x, subject)
        assert ((scores.mean(0) - mean).abs() < 4.5 * (variance[:, None] / 5000).sqrt()).all()
        torch.testing.assert_close(scores.var(0).mean(-1), variance, rtol=0.06, atol=0)


def test_held_out_predictions_are_those_of_a_fit_without_the_subject():
    data = people(3, 6, classes=2, features=5)
    prior = PriorVariances({}, 0.0, torch.rand(6), torch.rand(6), 0.3)
    found = held_out.LeaveSubjectOut(design(data.x), data, 3, 8).predictions(prior)
    before = dense(prior, take(data, data.subject > 0), data.x[:6], 2)
    after = dense(prior, joined(take(data, data.subject > 0), data.x[:4], data.y[:4]), data.x[4:5], 2)
    for rows, expected in ((slice(6), before), (slice(10, 11), after)):
        torch.testing.assert_close((found.mean[rows], found.deviation[rows] ** 2), expected, check_dtype=False)


@pytest.mark.slow
def test_subjects_who_differ_more_get_a_larger_gamma():
    alike, unlike = (fit(people(8, 40, apart)).metrics() for apart in (0.0, 1.5))
    assert unlike["gamma"] / unlike["noise"] > 2 * alike["gamma"] / alike["noise"]


@pytest.mark.parametrize(("apart", "noise"), [(0.3, 1.0), (0.7, 1.5), (0.0, 6.0)])
@pytest.mark.slow
def test_new_subjects_are_calibrated(apart, noise):
    data = people(80, 32, apart, noise)
    test = take(data, data.subject >= 20)
    confidence, guess = fit(take(data, data.subject < 20)).predict(test.x, Who(None)).mean(0).max(-1)
    assert abs(confidence.mean() - (guess == test.y).float().mean()) < 0.07


@pytest.mark.parametrize(
    "keep",
    [
        lambda data: data.subject == 0,
        lambda data: data.subject < 2,
        lambda data: (data.y > 0) | (data.subject == 0),  # a class that only one subject has
        lambda data: data.y == data.subject,  # nobody shares a class
        lambda data: torch.arange(len(data.y)) < 4,  # one example of each class
    ],
)
def test_small_and_lopsided_sets_give_a_useful_model(keep):
    data = people(5, 40, apart=0.1, noise=0.3)
    posterior, test = fit(take(data, keep(data) & (data.subject < 4))), take(data, data.subject == 4)
    probs = posterior.predict(test.x, Who(None)).mean(0)
    assert (probs.argmax(1) == test.y).float().mean() > 0.9
    assert probs[torch.arange(40), test.y].mean() > 0.75


@pytest.mark.slow
def test_a_class_with_one_example_can_be_predicted_and_harms_no_other():
    data, new = gestures(each=10), gestures(("d",), seed=1)
    fitted = Classifier(model="hridge").fit(data.take((data.labels != "circle") | (np.arange(len(data)) == 0)))
    right = fitted.predict(new.sequences, "d") == new.labels
    assert right[new.labels != "circle"].all()
    assert right[new.labels == "circle"].mean() >= 0.5


def test_personalizing_changes_one_subject_and_no_labels_change_nothing():
    data, new, x = examples(), examples((4,)), torch.randn(5, 2)
    posterior = fit(data).personalize(support(new.x, new.y), Who(3))
    for subject in (1, 3, 4):
        adapted = posterior.personalize(support(new.x, (new.y + 1) % 3), Who(subject))
        for other in (0, 1, 2, 3, None):
            assert torch.equal(adapted.predict(x, Who(other)), posterior.predict(x, Who(other))) == (other != subject)
    for subject, like in ((1, 1), (4, None)):
        unlabelled = posterior.personalize(support(torch.empty(0, 0), new.y[:0]), Who(subject))
        assert torch.equal(unlabelled.predict(x, Who(subject)), posterior.predict(x, Who(like)))


def test_suggestions_find_a_subjects_odd_class_and_skip_copies():
    data = people(6, 40, apart=0.1, noise=0.3)
    posterior, own = fit(take(data, data.subject < 5)), take(data, data.subject == 5)
    odd = (own.x[own.y == 0] + own.x[own.y == 1])[:3] / 2 + torch.randn(30)  # like neither class
    pool = torch.cat([odd, own.x]).repeat(2, 1)
    picks = torch.tensor(posterior.suggest(pool, 6, Who(None), None)) % 43
    assert picks[0] < 3
    assert len(picks.unique()) == 6
    adapted = posterior.personalize(support(odd, torch.zeros(3, dtype=torch.long)), Who(5))
    assert adapted.suggest(pool, 1, Who(5), None)[0] % 43 >= 3


def test_a_restored_posterior_is_the_same_and_an_edited_model_is_refused():
    data, new = examples(), examples((4,))
    posterior = fit(data).personalize(support(new.x, new.y), Who(3)).personalize(support(new.x[:0], new.y[:0]), Who(4))
    restored = part("inference", "exact").restore(
        HRIDGE, None, {k: v.contiguous() for k, v in posterior.state().items()}
    )
    for subject in (0, 3, 4, None):
        assert torch.equal(restored.predict(data.x, Who(subject)), posterior.predict(data.x, Who(subject)))
    assert restored.draws(2)["weight"].shape == (1, 2, 5, 3, 3)
    with pytest.raises(ModelError, match="'shared' has changed"):
        part("inference", "exact").restore(part("model", "hridge", weight_scale=1.0), None, posterior.state())


@pytest.mark.parametrize("setting", [{"rank": 0}, {"draws": 3}, {"held_out": 1.5}, {"tolerance": 0.0}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(UsageError, match=f"inference.{next(iter(setting))}"):
        part("inference", "exact", **setting)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_fit_on_a_gpu_is_restored_on_a_cpu():
    data = examples()
    moved = replace(data, x=data.x.cuda(), y=data.y.cuda(), subject=data.subject.cuda())
    posterior = fit(moved).personalize(support(moved.x, moved.y), Who(3))
    restored = part("inference", "exact").restore(HRIDGE, None, {k: v.cpu() for k, v in posterior.state().items()})
    torch.testing.assert_close(
        restored.predict(data.x, Who(3)), posterior.predict(moved.x, Who(3)).cpu(), rtol=0, atol=1e-3
    )


@pytest.mark.parametrize("gone", [1, 3])
def test_forgetting_leaves_everyone_else_bit_identical(gone):
    data = examples()
    both = fit(data)
    for subject in (3, 4):
        both = both.personalize(support(data.x[subject:], data.y[subject:]), Who(subject))
    less = both.forget(gone)
    assert len(less.diagnostics()["subject/distance"]) == 4
    for before, after in zip((s for s in range(5) if s != gone), range(4), strict=True):
        assert torch.equal(less.predict(data.x, Who(after)), both.predict(data.x, Who(before)))
