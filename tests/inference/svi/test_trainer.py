"""A fit that is stopped and goes on from its checkpointer, and the weight that it gives the KL."""

from functools import partial

import pyro
import pyro.distributions as dist
import pytest
import torch

from gesturezoo.inference.base import Checkpointer
from gesturezoo.inference.runtime.program import Program
from gesturezoo.models.hbmr import hbmr
from tests import toys


class Stopped(Exception):
    pass


class Memory(Checkpointer):
    """Keeps every state, and stops the fit after `steps` of them."""

    def __init__(self, steps):
        self.steps, self.states, self.offers = steps, {}, 0

    def last(self, name):
        return self.states.get(name)

    def offer(self, name, state, final=False):
        self.states[name], self.offers = state(), self.offers + 1
        if self.offers == self.steps:
            raise Stopped


def sharpened(batch):
    """With a parameter, and a site that a trial fit chooses."""
    shared = pyro.sample("shared", dist.Normal(0.0, 1.0).expand([2, 3]).to_event(2))
    bias = pyro.param("bias", torch.zeros(3))
    sharpness = pyro.sample("sharpness", dist.LogNormal(0.0, 1.0), infer={"held_out": True})
    with pyro.plate("examples", batch.n_examples, dim=-1), pyro.poutine.mask(mask=batch.mask):
        pyro.sample("label", dist.Categorical(logits=sharpness * (batch.x @ shared + bias)), obs=batch.y)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model, guide, optimizer",
    [
        (toys.HBNN, {"name": "local_reparam"}, "adam"),
        (toys.HBNN, {"name": "sampled_joint", "centred": True}, "rmsprop"),
        (toys.HBMR, {"name": "auto_normal"}, "adam"),
        (sharpened, {"name": "mean_field", "dense": 0}, "adam"),
    ],
)
def test_a_fit_that_goes_on_ends_as_one_left_alone(model, guide, optimizer):
    examples = toys.examples()
    svi = toys.part("inference", "svi", epochs=3, batch_size=4, optimizer=optimizer, draws=2, progress=False)

    def fit(checkpointer):
        torch.manual_seed(1)
        return svi.fit(model, toys.part("guide", **guide), examples, checkpointer).state()

    alone = Memory(None)
    expected = fit(alone)
    for steps in (1, 5, 12, alone.offers):  # before every subject's first step, at an epoch's end, within one, the last
        checkpointer = Memory(steps)
        with pytest.raises(Stopped):
            fit(checkpointer)
        torch.testing.assert_close(fit(checkpointer), expected, rtol=0, atol=0)
        assert checkpointer.offers == alone.offers  # no step was taken twice


@pytest.mark.parametrize("features, weight", [(2, 1), (126, 1), (255, 1 / 16), (6000, 0.01)])
def test_the_default_kl_weight_falls_with_the_models_size(features, weight):
    model = partial(hbmr, weight_scale=1.0, gamma_scale=0.5, fan_in=True)
    program = Program.of(model, toys.examples(features=features, classes=2))
    assert toys.part("inference", "svi").weight(program) == pytest.approx(weight, rel=0.02)
    assert toys.part("inference", "svi", kl_weight=0.3).weight(program) == 0.3
