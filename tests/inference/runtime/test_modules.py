"""A torch module in a model is trained, belongs to one fit, and is left as the user made it."""

import copy

import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.nn import PyroModule, PyroParam
from torch import nn

from gesturezoo.inference.base import Who
from gesturezoo.inference.runtime.fingerprint import fingerprint, require_unchanged
from gesturezoo.models.batch import Examples
from gesturezoo.models.errors import ModelError
from gesturezoo.models.network import linear
from tests import toys
from tests.toys import support


def encoded(encode):
    def model(batch):
        shared = pyro.sample("shared", dist.Normal(0.0, 1.0).expand([2, 2]).to_event(2))
        with pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2):
            weight = pyro.sample("weight", dist.Normal(shared, 0.1).to_event(2))
            logits = linear("weight", encode(batch.x.flatten(0, 1)).unflatten(0, batch.mask.shape), weight)
            with pyro.plate("examples", batch.n_examples, dim=-1):
                pyro.sample("label", dist.Categorical(logits=logits), obs=batch.y)

    return model


def mlp(*middle):
    return nn.Sequential(nn.Linear(2, 16), *middle, nn.ReLU(), nn.Linear(16, 2))


class Scaled(PyroModule):
    def __init__(self):
        super().__init__()
        self.first, self.rest = PyroModule[nn.Linear](2, 2), mlp()
        self.gain = PyroParam(torch.ones(()), dist.constraints.positive)

    def forward(self, x):
        return self.gain * self.rest(self.first(x))


def xor(flip=False):
    x = torch.randn(120, 2)
    return Examples(x, ((x.prod(1) > 0) ^ flip).long(), torch.arange(120) % 2, 2, 2)


STYLES = {
    "pyro.module": (mlp, lambda net, x: pyro.module("net", net)(x)),
    "updating": (mlp, lambda net, x: pyro.module("net", net, update_module_params=True)(x)),
    "dropout": (lambda: mlp(nn.Dropout(0.1), nn.BatchNorm1d(16).eval()), lambda net, x: pyro.module("net", net)(x)),
    "inside": (mlp, lambda _, x: pyro.module("net", mlp())(x)),
    "PyroModule": (Scaled, lambda net, x: net(x)),
}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.slow
def test_an_encoder_is_trained_and_owned_by_its_fit(style, fit, probs):
    make, use = STYLES[style]
    net, other, data = make(), make(), xor()
    before, model = copy.deepcopy(net.state_dict()), encoded(lambda x: use(net, x))
    posterior, reloaded = fit(model, data, draws=4)
    posterior = posterior.personalize(support(data.x[:4], data.y[:4]), Who(2))
    answer = probs(posterior, data.x, Who(2))
    assert (answer.argmax(1) == data.y).float().mean() > 0.85  # no linear function of the inputs could

    fit(model, xor(flip=True), fewest_steps=10)
    assert torch.equal(probs(posterior, data.x, Who(2)), answer)
    torch.testing.assert_close(net.state_dict(), before, rtol=0, atol=0)
    assert all(weight.grad is None and weight.requires_grad for weight in net.parameters())
    torch.testing.assert_close(probs(posterior, data.x[-1:], Who(2)), answer[-1:])

    elsewhere = encoded(lambda x: use(other, x))  # as another process builds it, from other random weights
    require_unchanged(*(fingerprint(one, toys.shapes(2), None) for one in (model, elsewhere)))
    assert torch.equal(probs(reloaded(posterior, elsewhere), data.x, Who(2)), answer)


def test_a_recurrent_encoder_is_trained(fit):
    net = nn.GRU(1, 2, batch_first=True)
    posterior, _ = fit(encoded(lambda x: pyro.module("net", net)(x[..., None])[1][0]), xor(), fewest_steps=4)
    assert all((posterior.params[f"net$$${name}"] != weight).any() for name, weight in net.named_parameters())


@pytest.mark.parametrize(
    ("net", "use", "message"),
    [
        (mlp(nn.BatchNorm1d(16)), lambda net, x: pyro.module("net", net)(x), r"BatchNorm1d\..*eval"),
        (mlp(nn.BatchNorm1d(16, track_running_stats=False)), lambda net, x: pyro.module("net", net)(x), "'label'"),
        (mlp(), lambda net, x: net(x), r"'label'.*pyro\.module"),
        (mlp(), lambda net, x: pyro.module("net", net)(pyro.module("net", mlp())(x)), "its own name"),
    ],
)
def test_a_module_that_cannot_be_honoured_is_refused_and_unchanged(net, use, message, fit):
    before = copy.deepcopy(net.state_dict())
    with pytest.raises(ModelError, match=message):
        fit(encoded(lambda x: use(net, x)), xor())
    torch.testing.assert_close(net.state_dict(), before, rtol=0, atol=0)
