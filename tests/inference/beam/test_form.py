"""An edit to the model takes effect or is refused by site name. Each test edits a copy of its source, as users do."""

import inspect
from dataclasses import replace
from functools import partial

import numpy as np
import pyro
import pytest
import torch
from pyro.infer import MCMC

from gesturezoo.data.synthetic import two_hmms
from gesturezoo.inference.beam.kernel import BeamKernel
from gesturezoo.models import ihcrf, links
from gesturezoo.models.batch import Examples, Ragged
from gesturezoo.models.errors import ModelError
from tests.toys import part

BEAM = part("inference", "beam", initial_states=4, chains=1, warmup=2, samples=8, progress=False)
PRIOR, ALPHA, LINK = "dist.Gamma(2.0, 2.0)", 'f"alpha_{name}", concentration', "LINKS[link](pi_x, pi_y, pi_e, means)"
LAST = "obs=batch.y)"


def edited(old="", new=""):
    source, namespace = inspect.getsource(ihcrf), {}
    assert old in source
    exec(source.replace(old, new), namespace)
    return partial(namespace["ihcrf"], link="log", max_states=20)


@pytest.fixture(scope="module")
def examples():
    x = Ragged.of([torch.tensor(frames).float() for frames in two_hmms(60, 30, 1, seed=0).sequences])
    return Examples(x, torch.arange(60) % 2, torch.zeros(60, dtype=torch.long), 1, 2)


@pytest.fixture(autouse=True)
def own_parameters():
    with pyro.get_param_store().scope():
        yield


@pytest.mark.parametrize(
    ("prior", "low", "high"),
    [
        (PRIOR, 0.01, 8),
        ("dist.Gamma(4000.0, 200.0)", 17, 23),
        ("dist.LogNormal(3.0, 0.02)", 17, 23),
        ("dist.Uniform(0.01, 0.02)", 0.0099, 0.0201),
        ("dist.Gamma(0.001, 0.001)", 0, np.inf),
    ],
)
@pytest.mark.slow
def test_a_concentration_prior_takes_effect(examples, prior, low, high):
    draws = BEAM.fit(edited(PRIOR, prior), None, examples).draws(8)
    for name in ("gamma_x", "gamma_y", "gamma_e", "alpha_x", "alpha_y", "alpha_e"):
        assert low < draws[name].median() < high


@pytest.mark.slow
def test_a_prior_that_favours_more_states_gives_more(examples):
    def states(median):
        model = edited('f"gamma_{name}", concentration', f'f"gamma_{{name}}", dist.LogNormal(math.log({median}), 0.1)')
        return replace(BEAM, warmup=6, samples=1, initial_states=8).fit(model, None, examples).metrics()["states"]

    assert states(0.05) + 1 < states(1.5) + 1 < states(30)


@pytest.mark.slow
def test_the_priors_of_kappa_and_the_temperature_take_effect(examples):
    draws = BEAM.fit(edited("math.log(300), 1.0", "math.log(7), 0.01"), None, examples).draws(8)
    assert 6.5 < draws["kappa_x"].median() < 7.5
    draws = BEAM.fit(edited("LogNormal(-3.0, 2.0)", "LogNormal(-4.0, 0.01)"), None, examples).draws(8)
    assert draws["temperature"].log().median() == pytest.approx(-4, abs=0.05)


def test_an_observed_concentration_stays_fixed(examples):
    model = edited(ALPHA, ALPHA + ", obs=torch.tensor(7.0)")
    assert BEAM.fit(model, None, examples).draws(8)["alpha_e"].unique().tolist() == [7.0]
    assert "alpha_e: fixed" in BEAM.check(model, None, examples)


@pytest.mark.slow
def test_a_link_steers_the_paths_whether_edited_in_place_or_in_a_copy(examples, monkeypatch):
    """With the first state favoured overwhelmingly, a sweep leaves no other. Predictions alone would not show that."""

    def favouring_the_first(*args):
        weights = links.log_link(*args)
        return weights._replace(y=weights.y + 1000 * (torch.arange(weights.y.shape[-1]) == 0))

    def first_share(model):
        posterior = replace(BEAM, warmup=0, samples=10).fit(model, None, examples)
        return posterior.draws(1)["pi_y"][0, 0].mean(0).max()

    copied = edited("LINKS[link]", "mine")
    copied.func.__globals__["mine"] = favouring_the_first
    assert first_share(copied) > 0.9
    assert first_share(edited()) < 0.6
    monkeypatch.setitem(links.LINKS, "log", favouring_the_first)
    assert first_share(partial(ihcrf.ihcrf, link="log", max_states=20)) > 0.9


def test_edited_features_take_effect(examples):
    model = edited("[x.frames, -x.frames,", "[x.frames, -x.frames, x.frames**2,")
    assert BEAM.fit(model, None, examples).draws(1)["pi_x"].shape[2] == 7


@pytest.mark.parametrize(
    ("site", "old", "new"),
    [
        ("extra", LAST, LAST + '\n        pyro.sample("extra", concentration)'),
        ("penalty", LAST, LAST + '\n        pyro.factor("penalty", -pi_y.sum())'),
        ("gain", LINK, LINK.replace("means", 'means * pyro.param("gain", torch.ones(()))')),
        ("sticks_x", 'f"beta_{name}"', 'f"sticks_{name}"'),
        ("gamma_x", PRIOR, "dist.Normal(0.0, 1.0)"),
        ("gamma_x", PRIOR, "dist.Poisson(3.0)"),
        ("gamma_x", PRIOR, PRIOR + ".expand([2]).to_event()"),
        ("alpha_x", ALPHA, 'f"alpha_{name}", dist.Gamma(2.0, gamma)'),
        ("alpha_x", ALPHA, ALPHA + ", obs=gamma"),
        ("alpha_x", f"    alpha = pyro.sample({ALPHA})", "    alpha = 2.0"),
        ("alpha_x", "alpha = pyro", "with poutine.scale(scale=2.0): alpha = pyro"),
        ("beta_x", "GEM(gamma, max_states)", "GEM(2 * gamma, max_states)"),
        ("beta_x", "GEM(gamma, max_states)", "dist.Dirichlet(gamma * torch.ones(max_states + 1).double())"),
        ("pi_x", "Dirichlet(alpha * beta)", "Dirichlet(alpha * beta + 0.001)"),
        ("pi_e", "rows=[batch.n_classes, 1 +", "rows=[1, 1 +"),
        ("pi_x", "Dirichlet(alpha * beta)", "Dirichlet(alpha * beta + torch.eye(max_states + 1)[0])"),
        ("own_y", '"own_y", kappa_y', '"own_y", 2 * kappa_y'),
        ("own_x", "counts[:, None], pi_x", "kappa_x, pi_x"),
        ("own_means", "Gamma(counts[:-1], kappa_x)", "Gamma(2 * counts[:-1], 2 * kappa_x)"),
        ("kappa_e", '"kappa_e", dist.LogNormal(math.log(20)', '"kappa_e", dist.LogNormal(kappa_y.log()'),
        ("own_e", 'dp("own_e", kappa_e, pi_e)', "pi_e"),
        ("pi_x", "f.clamp_(min=0)", "f"),
        ("own_means", 'statistic("feature_means", lambda: f.packed().mean(0))', "f.packed().mean(0)"),
        ("pi_y", LINK, LINK + "._replace(y=torch.zeros(2, max_states).double())"),
        ("pi_y", LINK, LINK + "._replace(y=(pi_y - 2).log())"),
        ("label", "[x.frames, -x.frames,", "[x.frames + x.packed().std(), -x.frames,"),
        ("label", "temperature * log_z", "2 * temperature * log_z"),
        ("label", "temperature * log_z", "log_z"),
        ("label", "temperature * log_z", "temperature * log_z + torch.tensor([0.0, 0.1])"),
        ("label", "temperature * log_z", "temperature * log_z / batch.x.lengths[..., None]"),
        ("label", "poutine.mask(mask=batch.mask)", "poutine.scale(scale=0.5)"),
        ("label", LAST, "obs=1 - batch.y)"),
    ],
)
def test_an_edit_that_cannot_be_honoured_is_refused_by_site(examples, site, old, new):
    for method in (BEAM.check, BEAM.fit):
        with pytest.raises(ModelError, match=f"site '{site}'"):
            method(edited(old, new), None, examples)


@pytest.mark.slow
def test_pyro_runs_the_kernel_and_setup_forgets_the_last_run(examples):
    kernel = BeamKernel(edited(), initial_states=4)

    def run():
        torch.manual_seed(1)
        mcmc = MCMC(kernel, num_samples=3, warmup_steps=2, disable_progbar=True)
        mcmc.run(examples.batch())
        return mcmc.get_samples()

    first = run()
    torch.testing.assert_close(run(), first, atol=0, rtol=0)
    assert len(kernel.traces()["states"]) == 5
    assert kernel.logging()["K"] == str(int(first["states"][-1]))
    assert first["pi_e"].shape == (3, 2, 21, 21)
    assert torch.equal((first["beta_e"][:, :-1] > 1e-200).sum(1), first["states"].long())
    torch.testing.assert_close(first["pi_x"].sum(-1), torch.ones(3, 5).double())
