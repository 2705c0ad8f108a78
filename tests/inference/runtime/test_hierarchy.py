"""Sessions, covariates, clusters and factors, through fitting, personalizing, restoring and forgetting."""

from dataclasses import replace

import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer.autoguide import AutoIAFNormal

from gesturezoo.inference.base import Support, Who
from gesturezoo.inference.runtime.fingerprint import fingerprint
from gesturezoo.models.batch import Examples
from gesturezoo.models.errors import ModelError
from tests import toys
from tests.toys import further, support

ONE = torch.ones(1, 1)


def subjects(batch):
    return pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2)


def observe(batch, score):
    with pyro.plate("examples", batch.n_examples, dim=-1):
        pyro.sample("label", dist.Categorical(logits=torch.stack([0 * score, score], -1)), obs=batch.y)


def signed(signs, each=20, **more):
    """The label is whether x has the sign of its group, and there is a group for each sign."""
    x, group = torch.randn(len(signs) * each, 1), torch.arange(len(signs)).repeat_interleave(each)
    return Examples(x, (x[:, 0] * torch.tensor(signs)[group] > 0).long(), group, len(signs), 2, **more)


def with_sessions(batch):
    shared = pyro.sample("shared", dist.Normal(0.0, 0.1))
    with subjects(batch):
        own = pyro.sample("own", dist.Normal(shared, 0.1))
        with pyro.plate("sessions", batch.n_sessions, dim=-1):
            slope = pyro.sample("slope", dist.Normal(own, 3.0))
        observe(batch, batch.by_session(slope) * batch.x[..., 0])


@pytest.mark.parametrize("how", ["local_reparam", further("auto_normal"), "nuts"])
@pytest.mark.slow
def test_each_session_has_its_own_posterior_and_a_fresh_one_the_prior(how, fit, probs):
    data = signed([1, -1, -1])
    data = replace(data, subject=data.subject // 2, n_subjects=2, session=data.subject % 2)
    posterior, reloaded = fit(with_sessions, data, how)
    new = signed([-1, 1])
    adapted = posterior.personalize(Support(new.x, new.y, new.subject), Who(2))
    expected = {(0, 0): 1, (0, 1): 0, (1, 0): 0, (2, 0): 0, (2, 1): 1, (0, None): 0.5, (1, 1): 0.5, (None, 0): 0.5}
    if how == "local_reparam":  # a training subject brings a new session
        adapted = adapted.personalize(Support(new.x[20:], new.y[20:], new.subject[20:]), Who(1))
        expected[1, 1] = 1
    again, less = reloaded(adapted), reloaded(adapted.forget(0))
    for (subject, session), value in expected.items():
        found = probs(adapted, ONE, Who(subject, session))
        assert found[0, 1] == pytest.approx(value, abs=0.15)
        assert torch.equal(probs(again, ONE, Who(subject, session)), found)
        assert subject == 0 or torch.equal(probs(less, ONE, Who(subject and subject - 1, session)), found)
    slope = adapted.draws(20)["slope"]
    assert slope.shape == (1, 20, 3, 2) and slope[0].mean(0)[[0, 2]].sign().tolist() == [[1, -1], [-1, 1]]


@pytest.mark.parametrize("how", ["local_reparam", "nuts"])
@pytest.mark.slow
def test_covariates_are_looked_up_by_name_and_a_forgotten_name_is_gone(how, fit, probs):
    hand = {"ann": 1.0, "bob": -1.0, "cy": -1.0, "di": 1.0}

    def model(batch):
        shared = pyro.sample("shared", dist.Normal(0.0, 3.0))
        with subjects(batch):
            side = torch.tensor([[hand[name]] for name in batch.names])
            observe(batch, pyro.sample("own", dist.Normal(side * shared, 0.3)) * batch.x[..., 0])

    data = signed([1, -1], names=("ann", "bob"))
    posterior, reloaded = fit(model, data, how)
    assert probs(posterior, ONE, Who(name="cy"))[0, 1] < 0.15 < 0.85 < probs(posterior, ONE, Who(name="di"))[0, 1]
    for name, message in (("eve", "no 'eve'"), (None, "subject's name")):
        with pytest.raises(ModelError, match=message):
            posterior.predict(ONE, Who(name=name))
    adapted = posterior.personalize(support(data.x[-3:], data.y[-3:]), Who(2, name="cy"))
    expected, less = probs(adapted, ONE, Who(2)), adapted.forget(0)
    del hand["ann"]
    assert torch.equal(probs(reloaded(less), ONE, Who(1)), expected) and expected[0, 1] < 0.15
    assert b"ann" not in bytes(less.state()["names"].tolist()) and fingerprint(model, toys.shapes(1), "bob")
    assert (less.draws(10)["own"] < 0).all()


@pytest.mark.parametrize(
    ("how", "flat"),
    [
        ("local_reparam", dist.ImproperUniform(dist.constraints.real, (), ())),
        further("mean_field", dist.Normal(0.0, 10.0)),
        ("nuts", dist.Normal(0.0, 1.0).mask(False)),
    ],
)
@pytest.mark.slow
def test_a_factor_is_weighted_as_a_prior_and_binds_a_fresh_subject(how, flat, fit):
    def model(batch):
        shared = pyro.sample("shared", flat)
        pyro.factor("on_shared", dist.Normal(2.0, 1.0).log_prob(shared))
        with subjects(batch):
            own = pyro.sample("own", flat)
            pyro.factor("on_own", dist.Normal(-2.0, 1.0).log_prob(own))
            observe(batch, 0 * own + 0 * batch.x[..., 0])

    settings = {"samples": 150} if how == "nuts" else {"kl_weight": 0.01, "fewest_steps": 400, "learning_rate": 0.03}
    posterior, reloaded = fit(model, signed([1], 2), how, **settings)
    nothing = support(ONE[:0], torch.zeros(0))
    draws = reloaded(posterior.personalize(nothing, Who(1))).draws(300)
    for values, mean in ((draws["shared"], 2), (draws["own"][..., 0], -2), (draws["own"][..., 1], -2)):
        assert (values.mean().item(), values.std().item()) == pytest.approx((mean, 1), abs=0.3)


@pytest.mark.slow
def test_more_labels_of_a_training_subject_do_not_count_a_factor_again(fit):
    def model(batch):
        with subjects(batch):
            own = pyro.sample("own", dist.Normal(0.0, 3.0))
            pyro.factor("on_own", dist.Normal(0.0, 0.5).log_prob(own))
            observe(batch, 0 * own + 0 * batch.x[..., 0])

    posterior, _ = fit(model, signed([1], 2))
    adapted = posterior.personalize(support(ONE, torch.zeros(1, dtype=torch.long)), Who(0))
    assert adapted.draws(400)["own"].std() == pytest.approx(posterior.draws(400)["own"].std().item(), rel=0.15)


@pytest.mark.parametrize("how", ["local_reparam", further("map"), "nuts"])
@pytest.mark.slow
def test_a_mixture_prior_finds_clusters_of_people(how, fit, probs):
    def model(batch):
        centres = pyro.sample("centres", dist.Normal(torch.tensor([[-0.5], [0.5]]), 3.0).to_event(2))
        shares = dist.Categorical(pyro.sample("shares", dist.Dirichlet(torch.full((2,), 5.0))))
        with subjects(batch):
            own = pyro.sample("own", dist.MixtureSameFamily(shares, dist.Normal(centres, 1.0).to_event(1)))
            observe(batch, (own * batch.x).sum(-1))

    posterior, reloaded = fit(model, signed([1, -1, 1, -1]), how, **{} if how == "nuts" else {"fewest_steps": 300})
    low, high = posterior.draws(30)["centres"][0].mean(0).flatten().sort().values
    assert low < -2 and high > 2
    adapted = posterior.personalize(support(ONE.expand(3, 1), torch.ones(3, dtype=torch.long)), Who(4))
    assert probs(reloaded(adapted), -2 * ONE, Who(4))[0, 0] > 0.85


def test_a_flow_keeps_its_order_of_inputs(fit, probs):
    data = toys.examples()
    posterior, reloaded = fit(toys.HBMR, data, AutoIAFNormal, fewest_steps=6, learning_rate=0.001, draws=4)
    assert torch.equal(probs(reloaded(posterior), data.x, Who(1)), probs(posterior, data.x, Who(1)))


@pytest.mark.slow
def test_map_fits_every_positive_site_but_gamma(fit):
    def model(batch, hyperprior=False):
        gain = pyro.sample("gain", dist.LogNormal(0.0, 2.0))
        size = pyro.sample("size", dist.HalfNormal(1.0)) if hyperprior else 1.0
        with subjects(batch):
            own = pyro.sample("own", dist.Normal(1.0, pyro.sample("gamma", dist.HalfNormal(0.01 * size))))
            observe(batch, gain * own * batch.x[..., 0])

    draws = fit(model, signed([1, 1]), "map")[0].draws(1)
    assert draws["gain"] > 3 and draws["gamma"].flatten().tolist() == pytest.approx([0.00674] * 2, rel=1e-2)
    with pytest.raises(ModelError, match="'gamma', which should follow 'size'"):
        fit(lambda batch: model(batch, hyperprior=True), signed([1, 1]), "map")
