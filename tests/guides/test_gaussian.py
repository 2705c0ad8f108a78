import pyro.distributions as dist
import pytest
import torch
from torch.distributions import Normal, kl_divergence

from gesturezoo.guides.families import location_scale
from gesturezoo.guides.gaussian import DiagonalGaussian

SHAPE = (3, 2)


def leaves(scale_shape=()):
    offset, log_variance, loc = (torch.randn(SHAPE, dtype=torch.float64, requires_grad=True) for _ in range(3))
    return offset, log_variance, loc, (torch.rand(scale_shape, dtype=torch.float64) + 0.5).requires_grad_()


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("scale_shape", [(), (3, 1)])
def test_kl_and_its_written_out_gradient_equal_torchs(centred, scale_shape):
    tensors = offset, log_variance, loc, scale = leaves(scale_shape)
    prior = dist.Normal(loc, scale).to_event(2)
    ours = DiagonalGaussian(offset, log_variance, None if centred else location_scale(prior), not centred).kl(prior)
    sd = (log_variance / 2).exp()
    theirs = kl_divergence(Normal(offset, sd) if centred else Normal(loc + offset, scale * sd), prior.base_dist).sum()
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(kl, tensors, materialize_grads=True) for kl in (ours, theirs)))


@pytest.mark.parametrize("family", [dist.Normal, dist.Laplace, lambda loc, scale: dist.StudentT(3.0, loc, scale)])
@torch.no_grad()
def test_kl_equals_the_sampled_kl(family):
    offset, log_variance, loc, scale = leaves()
    prior = family(loc, scale).to_event(2)
    q = DiagonalGaussian(offset, log_variance, location_scale(prior), follows=True)
    reference = Normal(loc + offset, scale * (log_variance / 2).exp())
    values = reference.sample((100_000,))
    sampled = reference.log_prob(values).sum((1, 2)) - prior.log_prob(values)
    ours = torch.stack([q.kl(prior) for _ in range(500)])
    error = (sampled.var() / len(sampled) + ours.var() / len(ours)).sqrt()
    assert (ours.mean() - sampled.mean()).abs() < 4 * error


def test_a_draws_gradient_equals_finite_differences():
    def repeatable(mean, log_variance, spread):
        torch.manual_seed(1)
        return DiagonalGaussian(mean, log_variance, (torch.zeros(()), spread), follows=True).rsample()

    mean, log_variance, _, spread = leaves()
    assert torch.autograd.gradcheck(repeatable, (mean, log_variance, spread))


def test_a_row_of_zeros_has_a_finite_gradient():
    a, log_variance = torch.zeros(1, 3, requires_grad=True), torch.zeros(SHAPE, requires_grad=True)
    DiagonalGaussian(torch.zeros(SHAPE), log_variance, None, follows=False).products(a).sum().backward()
    assert a.grad.isfinite().all() and log_variance.grad.isfinite().all()


def test_a_transposed_location_is_not_mistaken_for_its_origin():
    loc = torch.randn(2, 2).T
    torch.testing.assert_close(location_scale(dist.Normal(loc, 1.0).expand([1, 1, 2, 2]))[0][0, 0], loc)


@pytest.mark.parametrize("scale_shape", [(), (3, 1)])
def test_products_have_both_levels_variance_and_the_right_gradient(scale_shape):
    def products(a, offset, log_variance, loc, scale, outer_log_variance, outer_scale):
        torch.manual_seed(1)
        outer = DiagonalGaussian(loc, outer_log_variance, (torch.zeros(()), outer_scale), follows=True)
        return DiagonalGaussian(offset, log_variance, (loc, scale), follows=True, around=outer).products(a)

    own, (_, *outer), a = leaves(scale_shape), leaves(), torch.randn(1, 2, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(products, (a, *own, outer[0], outer[2]))
    found = products(a[:, :1].expand(1, 20_000, 3), *own, outer[0], outer[2])[0]
    variance = own[3].square() * own[1].exp() + outer[2].square() * outer[0].exp()
    torch.testing.assert_close(found.var(0), a[0, 0].square() @ variance, rtol=0.05, atol=0)
