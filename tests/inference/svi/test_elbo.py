"""The ELBO that training ascends, against independent estimates of it."""

from dataclasses import replace

import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine

from gesturezoo.inference.runtime.program import Program
from gesturezoo.models.network import linear
from tests import toys
from tests.toys import further


def elbo_of(model, examples, guide, batch_size=100, **settings):
    torch.manual_seed(3)  # every guide starts at the same parameters
    svi = toys.part("inference", "svi", batch_size=batch_size)
    return svi.elbo(Program.of(model, examples), toys.part("guide", guide, **settings), examples)[1]


def epoch(elbo):
    batches = elbo.minibatches()
    terms = [elbo.terms(index, rows, len(batches)) for index, rows in batches]
    return sum(log_likelihood - kl for log_likelihood, kl in terms)


def standard_errors(a, b):
    return (a.mean(0) - b.mean(0)).abs() / (a.var(0) / len(a) + b.var(0) / len(b)).sqrt()


@pytest.mark.slow
@pytest.mark.parametrize(
    "other, family", [("mean_field", {"dense": 0}), further("mean_field", {}), ("sampled_joint", {"centred": True})]
)
def test_local_reparameterization_has_the_same_elbo_and_gradient_with_less_noise(other, family):
    examples, values, gradients = toys.examples(sizes=(100,)), {}, {}
    for guide in ("local_reparam", other):
        one = elbo_of(toys.HBNN, examples, guide, initial_gamma=1.0, **family)
        own = {name: tensor.requires_grad_() for name, tensor in one.blocks[0,].tensors.items() if "weight" in name}
        elbos = [epoch(one) for _ in range(400)]
        values[guide] = torch.stack(elbos).detach()
        flat = [torch.cat([g.flatten() for g in torch.autograd.grad(elbo, list(own.values()))]) for elbo in elbos]
        gradients[guide] = torch.stack(flat)
    assert standard_errors(*values.values()) < 4
    assert standard_errors(*gradients.values()).nan_to_num().max() < 4.5
    assert gradients["local_reparam"].var(0).sum() < 0.7 * gradients[other].var(0).sum()


@pytest.mark.slow
def test_shared_weights_that_are_not_drawn_keep_their_gradient():
    examples, gradients = toys.examples(sizes=(30,)), []
    for guide in ("local_reparam", "mean_field"):
        one = elbo_of(toys.HBMR, examples, guide, dense=0, initial_scale=2.0)
        shared = [tensor.requires_grad_() for tensor in one.blocks[()].tensors.values()]
        gradients.append(
            torch.stack([torch.cat(torch.autograd.grad(epoch(one), shared)).flatten() for _ in range(200)])
        )
    assert standard_errors(*gradients).max() < 4.5
    assert gradients[0].var(0).sum() < 0.5 * gradients[1].var(0).sum()


def with_factors(batch):
    """Terms outside the plates and in each of them, and a scaled likelihood."""
    shared = pyro.sample("shared", dist.Normal(0.0, 1.0).expand([2, 3]).to_event(2))
    pyro.factor("on_shared", -shared.square().sum())
    with pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2):
        weight = pyro.sample("weight", dist.Normal(shared, 0.7).to_event(2))
        pyro.factor("on_subject", -weight.abs().sum((-1, -2)))
        with pyro.plate("examples", batch.n_examples, dim=-1), poutine.mask(mask=batch.mask), poutine.scale(scale=2.0):
            pyro.sample("label", dist.Categorical(logits=linear("weight", batch.x, weight)), obs=batch.y)


@pytest.mark.parametrize("batch_size", [2, 3, 100])
def test_minibatches_of_unequal_subjects_add_up_to_the_full_log_joint(batch_size):
    """Under a point estimate the ELBO is the log joint, which Pyro computes from the whole batch."""
    examples = toys.examples()
    one = elbo_of(with_factors, examples, "map", batch_size)
    for group in one.groups:
        one.blocks[group.path].tensors["param.AutoDelta.weight"].data.normal_()
    shared = one.blocks[()].tensors["param.AutoDelta.shared"] * one.blocks[()].tensors["shared.shrink"]
    own = torch.cat([one.blocks[group.path].tensors["param.AutoDelta.weight"] for group in one.groups])
    values = {"shared": shared, "weight": shared + 0.7 * own}
    log_joint = poutine.trace(poutine.condition(with_factors, values)).get_trace(examples.batch()).log_prob_sum()
    log_jacobian = 6 * one.blocks[()].tensors["shared.shrink"].log() + 18 * torch.tensor(0.7).log()
    torch.testing.assert_close(epoch(one), log_joint + log_jacobian)


@pytest.mark.slow
@pytest.mark.parametrize("centred", [False, True])
@torch.no_grad()
def test_minibatch_elbos_average_to_pyros_full_elbo(centred):
    examples = toys.examples()
    one = elbo_of(toys.HBMR, examples, "local_reparam", batch_size=4, centred=centred, initial_scale=0.4, dense=0)
    for group in one.groups:
        for tensor in one.blocks[group.path].tensors.values():
            tensor += 0.3 * torch.randn_like(tensor)
    shared = one.blocks[()].tensors
    own = {
        name: torch.cat([torch.atleast_2d(one.blocks[group.path].tensors[name]) for group in one.groups])
        for name in one.blocks[0,].tensors
    }

    def moments(tensors, site, part="offset"):
        return tensors[f"{site}.{part}"], (tensors[f"{site}.log_variance"] / 2).exp()

    log_scale = own["log_scale"]

    def guide(batch):
        w0 = pyro.sample("shared", dist.Normal(*moments(shared, "shared")).to_event(2))
        with pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2):
            gamma = pyro.sample("gamma", dist.LogNormal(own["gamma.offset"] + log_scale, moments(own, "gamma")[1]))
            gamma = (gamma / log_scale.exp())[..., None, None]
            loc, scale = moments(own, "weight", "tied" if centred else "offset")
            base, spread = (shared["shared.offset"], log_scale.exp()[..., None, None]) if centred else (w0, gamma)
            pyro.sample("weight", dist.Normal(base + loc, spread * scale).to_event(2))

    theirs = torch.tensor([-pyro.infer.Trace_ELBO().loss(toys.HBMR, guide, examples.batch()) for _ in range(600)])
    assert standard_errors(torch.stack([epoch(one) for _ in range(250)]), theirs) < 4


def test_a_step_moves_no_other_subject():
    one = elbo_of(toys.HBMR, toys.examples(), "local_reparam")
    tensors = [list(one.blocks[group.path].tensors.values()) for group in one.groups]
    assert len({tensor.data_ptr() for own in tensors for tensor in own}) == 3 * 7
    log_likelihood, kl = replace(one, frozen=frozenset([()])).terms(1, one.groups[1].rows, 3)
    assert not (log_likelihood - kl).requires_grad
    for tensor in (tensor for own in tensors for tensor in own):
        tensor.requires_grad_()
    log_likelihood, kl = one.terms(1, one.groups[1].rows, 3)
    (log_likelihood - kl).backward()
    assert [all(tensor.grad is not None for tensor in own) for own in tensors] == [False, True, False]
