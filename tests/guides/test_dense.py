from dataclasses import replace

import pyro.distributions as dist
import pytest
import torch
from torch.distributions import MultivariateNormal

from gesturezoo.guides.dense import DenseGaussian
from gesturezoo.guides.families import centre, drawn_around
from gesturezoo.guides.gaussian import DiagonalGaussian

SHAPE, SIZE = (3, 2), 6


def dense(prior):
    return DenseGaussian(torch.randn(SHAPE), torch.randn(SHAPE), torch.randn(SIZE, SIZE), prior.to_event(2))


def test_it_is_the_conjugate_posterior_of_its_stand_in():
    """Whatever location is drawn, it is that prior times one and the same Gaussian."""
    mean, scale = torch.randn(SHAPE), torch.rand(3, 1) + 0.5
    q = dense(dist.Normal(drawn_around(mean, mean.clone()), scale))
    r = (torch.eye(SIZE) + q.off_diagonal.tril(-1)) @ (q.log_precision.flatten() / 2).exp().diag()
    prior_precision = scale.expand(SHAPE).flatten().pow(-2)
    precision = prior_precision.diag() + r @ r.T
    stand_in = precision @ (mean + q.offset).flatten() - prior_precision * mean.flatten()
    loc = drawn_around(mean, torch.randn(SHAPE))
    ours = DenseGaussian(q.offset, q.log_precision, q.off_diagonal, dist.Normal(loc, scale).to_event(2)).normal()
    exact = MultivariateNormal(
        torch.linalg.solve(precision, stand_in + prior_precision * loc.flatten()), precision_matrix=precision
    )
    torch.testing.assert_close(ours.mean.flip(0), exact.mean, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(ours.covariance_matrix.flip(0, 1), exact.covariance_matrix, atol=1e-4, rtol=1e-4)


def test_with_a_reference_the_stand_in_is_the_same_at_every_scale():
    loc, reference = torch.randn(SHAPE), torch.rand(SHAPE) + 0.5
    q = replace(dense(dist.Normal(loc, reference)), reference=reference)

    def stand_in(scale):
        """The precision times the mean, which adds up in a product of Gaussians, less the prior's."""
        normal = replace(q, prior=dist.Normal(drawn_around(loc, loc.clone()), scale).to_event(2)).normal()
        return (normal.precision_matrix @ normal.mean).flip(0) - (loc / scale**2).flatten()

    for factor in (0.3, 2.0):
        torch.testing.assert_close(stand_in(factor * reference), stand_in(reference), atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize("family", [dist.Normal, dist.Laplace])
def test_kl_equals_the_sampled_kl(family):
    q = dense(family(torch.randn(SHAPE), 0.7))
    values = q.normal().sample((50_000,))
    sampled = q.normal().log_prob(values) - q.prior.log_prob(values.flip(1).view(-1, *SHAPE))
    ours = torch.stack([q.kl(q.prior) for _ in range(500)])
    assert (ours.mean() - sampled.mean()).abs() < 4 * (sampled.var() / len(sampled) + ours.var() / len(ours)).sqrt()


def test_products_are_those_of_drawn_weights():
    q, a = dense(dist.Normal(torch.randn(SHAPE), 0.7)), torch.randn(3)
    ours, theirs = q.products(a.expand(1, 50_000, 3))[0], a @ q.normal().sample((50_000,)).flip(1).view(-1, *SHAPE)
    torch.testing.assert_close(ours.mean(0), theirs.mean(0), atol=0.03, rtol=0)
    torch.testing.assert_close(ours.T.cov(), theirs.T.cov(), atol=0.02, rtol=0.03)


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.slow
def test_integrating_the_location_out_averages_over_its_draws(diagonal):
    outer, a = dense(dist.Normal(torch.zeros(SHAPE), 1.0)), torch.randn(3)
    q = dense(dist.Normal(outer.mean.clone(), 0.7))

    def given(loc):
        if diagonal:
            return DiagonalGaussian(q.offset, q.log_precision, (loc, torch.tensor(0.7)), follows=True)
        return replace(q, prior=dist.Normal(loc, 0.7).to_event(2))

    whole, locs = replace(given(outer.mean.clone()), around=outer), [outer.rsample() for _ in range(1500)]
    kls = torch.stack([given(loc).kl(dist.Normal(loc, 0.7).to_event(2)) for loc in locs])
    assert (whole.kl(q.prior) - kls.mean()).abs() < 4 * kls.std() / len(kls) ** 0.5 + 1e-3
    ours, theirs = whole.products(a.expand(1, 20_000, 3))[0], torch.stack([a @ given(loc).rsample() for loc in locs])
    torch.testing.assert_close(ours.std(0), theirs.std(0), atol=0, rtol=0.08)
    torch.testing.assert_close(ours.mean(0), theirs.mean(0), atol=0.11 * float(ours.std(0).max()), rtol=0)


def test_only_an_untouched_draw_has_a_centre():
    mean = torch.randn(2, 2)
    value = drawn_around(mean, torch.randn(2, 2))
    torch.testing.assert_close(centre(dist.Normal(value, torch.ones(1, 1, 1, 1)))[0, 0], mean)
    assert all(centre(dist.Normal(loc, 1.0)) is None for loc in (2 * value, value.T, value[0], value[:1].expand(2, 2)))
