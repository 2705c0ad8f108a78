"""No fast path takes a prior for its family when its density was edited."""

import pyro
import pyro.distributions as dist
import pytest
import torch

from gesturezoo.guides.families import location_scale
from gesturezoo.inference.nuts.target import Target
from gesturezoo.inference.runtime.program import Program
from gesturezoo.models.network import linear
from tests import toys

EXTRA = 1000.0  # taken off the log density of each of a site's six values, far above any sampling noise


class Lowered(dist.Normal):
    def log_prob(self, value):
        return super().log_prob(value) - EXTRA


class LoweredEvent(dist.Independent):
    def log_prob(self, value):
        return super().log_prob(value) - 6 * EXTRA


def stock():
    return dist.Normal(torch.zeros(2, 3), 1.0).to_event(2)


def patched():
    prior = stock()
    prior.base_dist.log_prob = Lowered(torch.zeros(2, 3), 1.0).log_prob
    return prior


EDITS = {
    "subclass": lambda: Lowered(torch.zeros(2, 3), 1.0).to_event(2),
    "wrapper": lambda: LoweredEvent(stock().base_dist, 2),
    "instance": patched,
}


def program(prior, examples):
    def model(batch):
        logits = linear("weight", batch.x, pyro.sample("weight", prior()))
        with pyro.plate("examples", batch.n_examples, dim=-1):
            pyro.sample("label", dist.Categorical(logits=logits), obs=batch.y)

    return Program.of(model, examples)


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize(
    ("guide", "settings"),
    [("local_reparam", {}), ("local_reparam", {"dense": 0}), ("mean_field", {"centred": True})]
    + [(name, {}) for name in ("sampled_joint", "auto_normal", "map")],
)
def test_every_guides_kl_has_the_edited_density(edit, guide, settings):
    examples = toys.examples()
    _, elbo = toys.part("inference", "svi").elbo(
        program(EDITS[edit], examples), toys.part("guide", guide, **settings), examples
    )
    _, kl = elbo.terms(*elbo.minibatches()[0], n_batches=1)
    assert kl.item() == pytest.approx(6 * EXTRA, abs=100)


@pytest.mark.parametrize("edit", EDITS)
def test_nuts_samples_the_edited_density(edit):
    examples, free = toys.examples(), {"weight": torch.randn(2, 3)}
    batch = examples.pooled().batch()
    plain, edited = (Target(program(prior, examples), batch, {}).at(free)[0] for prior in (stock, EDITS[edit]))
    assert (plain - edited).item() == pytest.approx(6 * EXTRA, abs=0.01)
    assert location_scale(stock()) is not None
