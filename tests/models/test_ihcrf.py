import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine

from gesturezoo.models.batch import Batch, Ragged
from gesturezoo.models.ihcrf import ihcrf, signed_parts
from gesturezoo.models.links import LINKS, log_link
from gesturezoo.models.sticks import GEM


def test_sticks_have_the_means_of_beta_breaks():
    draws = GEM(torch.tensor(3.0), 4).sample((20_000,))
    expected = torch.tensor([0.25 * 0.75**k for k in range(4)] + [0.75**4]).double()
    torch.testing.assert_close(GEM(torch.tensor(3.0), 4).mean, expected)
    assert ((draws.mean(0) - expected).abs() < 4 * draws.std(0) / 20_000**0.5).all()


def test_the_density_of_sticks_is_that_of_their_breaks():
    breaks = torch.rand(4).double()

    def pieces(v):
        return v * torch.cat([v.new_ones(1), (1 - v).cumprod(0)[:-1]])

    value = torch.cat([pieces(breaks), (1 - breaks).prod(0, keepdim=True)])
    jacobian = torch.autograd.functional.jacobian(pieces, breaks).logdet()
    expected = dist.Beta(torch.tensor(1.0).double(), 2.5).log_prob(breaks).sum() - jacobian
    torch.testing.assert_close(GEM(torch.tensor(2.5), 4).log_prob(value), expected)


@pytest.mark.parametrize("link", LINKS)
def test_the_model_runs_forward_at_its_cap(link):
    batch = Batch.of_one(Ragged.of([torch.randn(n, 2) for n in (5, 1, 3)]), None, 4)
    with pyro.get_param_store().scope():
        trace = poutine.trace(ihcrf).get_trace(batch, link=link, max_states=100)
    assert trace.nodes["pi_e"]["value"].shape == (4, 101, 101)
    assert trace.nodes["own_e"]["value"].shape == (1, 1, 4, 101, 101)
    assert trace.nodes["label"]["value"].shape == (1, 3)
    assert trace.log_prob_sum().isfinite()


def test_the_log_link_tells_apart_states_that_differ_only_in_level_and_size():
    states = torch.tensor([0] * 900 + [1] * 90 + [2] * 10)
    f = signed_parts(Ragged.of([torch.tensor([-0.3, 1.0, 3.0])[states, None]])).frames
    sums = f.T @ torch.eye(3).double()[states]
    even = torch.full((2, 4, 3), 1 / 3)
    weights = log_link(sums / sums.sum(1, keepdim=True), even[:, 0], even, f.mean(0))
    assert torch.equal((f @ weights.x).argmax(1), states)
