"""task=diagnose, on guides whose faults are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import stats

from gesturezoo import Classifier, diagnose
from gesturezoo.diagnosis import advice, simulation
from gesturezoo.diagnosis.candidates import candidates
from gesturezoo.diagnosis.fit import pareto_k
from gesturezoo.errors import UsageError
from gesturezoo.inference.runtime.program import Program
from tests import toys, worn

pytest.importorskip("arviz")
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:arviz")
SMALL = ["task=diagnose", "model=hbmr", "features=resample", "features.size=2"]
NARROW = """
import pyro
import pyro.distributions as dist
from torch.distributions import biject_to


def narrow(model):
    sites = dict(pyro.poutine.trace(model).get_trace().iter_stochastic_nodes())

    def guide():
        for name, site in sites.items():
            transform = biject_to(site["fn"].support)
            loc = pyro.param(name + ".loc", 0 * site["value"])
            pyro.sample(name, dist.TransformedDistribution(dist.Normal(loc, 0.1).to_event(loc.dim()), transform))

    return guide
"""


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_page_catches_a_guide_that_is_too_narrow(command, toy_file, tmp_path, monkeypatch):
    (tmp_path / "guide").mkdir()
    (tmp_path / "narrow_guide.py").write_text(NARROW)
    (tmp_path / "guide/narrow.yaml").write_text("name: narrow\n_target_: narrow_guide.narrow\n_partial_: true\n")
    monkeypatch.syspath_prepend(tmp_path)
    others = ["task.guides=[local_reparam]", "task.schemes=[exact]", "task.simulations=1", "task.draws=100"]
    quick = ["inference.fewest_steps=200", "task.nuts.warmup=60", "task.nuts.samples=100", "task.nuts.max_depth=4"]
    run = command(f"--config-dir={tmp_path}", *SMALL, "guide=narrow", *others, *quick, *toy_file)
    page, table = (run.folder / "diagnosis.html").read_text(), pd.read_csv(run.folder / "diagnosis.csv")
    assert list(table["inference"]) == ["guide=local_reparam", "inference=nuts", "guide=narrow"]
    assert page.index("Use guide=local_reparam") < page.index("guide=narrow is too narrow in") < page.index("<table")
    assert "inference=exact was skipped" in page and page.count("<img") == 4
    assert table["elbo"][0] > table["elbo"][2] and table["pareto_k"][0] < table["pareto_k"][2]
    sites = pd.read_csv(run.folder / "sites.csv").set_index(["inference", "quantity"])
    assert sites.loc[("guide=narrow", "weight"), ["sd_ratio", "coverage"]].max() < 0.5
    assert sites.loc[("guide=local_reparam", "weight"), ["sd_ratio", "coverage"]].min() > 0.7


@pytest.mark.slow
def test_a_model_too_large_for_nuts_is_offered_in_a_size_that_it_takes(command, toy_file):
    quick = ["task=diagnose", "model=hbnn", "inference.epochs=2", "task.guides=[]", "task.schemes=[]", *toy_file]
    run = command(*quick, "task.simulations=0", "task.draws=40")
    offer = run.out.partition("too large for NUTS")[2].partition("add ")[2].splitlines()[0]
    assert "guide=local_reparam has not converged" in run.out and "model.hidden=[8]" in offer
    smaller = offer.replace("'", "").split()
    assert (
        command("task=check", "model=hbnn", "inference=nuts", "inference.max_values=3000", *smaller, *toy_file).status
        == 0
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "model, inference",
    [
        ("hgauss", "effects"),
        ("hridge", "exact"),
        ({"name": "hcrf", "states": 4, "scale": 1.0}, {"name": "lbfgs", "restarts": 1, "iterations": 30}),
        ({"name": "ihcrf", "max_states": 5}, {"name": "beam", "chains": 2, "warmup": 2, "initial_states": 3}),
    ],
    ids=["hgauss", "hridge", "hcrf", "ihcrf"],
)
def test_every_kind_of_model_can_be_diagnosed_and_read_by_arviz(model, inference):
    features = {"name": "resample", "size": 16} if isinstance(model, str) else None
    data, classifier = toys.gestures(), Classifier(model, inference=inference, features=features)
    found = diagnose(classifier, data, guides=[], schemes=[], nuts=None, simulations=1, draws=40, progress=False)
    [fit] = found.fits.values()
    assert len(found.posterior_check) == 3 and np.isfinite(fit.ranks[simulation.PREDICTIONS]).all()
    assert found.table["f1"][0] > 0.6 and fit.fitted.to_arviz(data, draws=3)["log_likelihood"]["label"].mean() > -1


@pytest.mark.slow
@pytest.mark.parametrize("sensor", ["armband", "landmarks"])
def test_a_sensors_stage_comes_before_the_comparison(sensor):
    found = diagnose(
        worn.small(sensor), worn.movements(sensor), guides=[], schemes=[], nuts=None, simulations=0, draws=40
    )
    assert found.table["f1"][0] > 0.9 and all(fit.fitted.sensor == "any" for fit in found.fits.values())


def test_entries_that_differ_in_their_settings_are_all_compared_and_named_by_them():
    guides, schemes = ["local_reparam", "low_rank", {"name": "low_rank", "rank": 2}], [{"name": "svi", "chains": 3}]
    assert list(candidates(Classifier("hbmr"), guides, schemes, 40)[0]) == [
        "guide=local_reparam",
        "guide=low_rank",
        "guide=low_rank guide.rank=2",
        "guide=local_reparam inference.chains=3",
    ]


def test_an_unknown_setting_is_refused():
    with pytest.raises(UsageError, match="not guide"):
        diagnose(Classifier("hbmr"), toys.gestures(), guide=["map"])


def test_pareto_k_is_the_shape_of_the_weights_tail():
    for shape in (0.2, 0.9):
        weights = stats.genpareto(shape).ppf((np.arange(4000) + 0.5) / 4000)
        assert pareto_k(np.log(weights)) == pytest.approx(shape, abs=0.1)


@pytest.mark.slow
def test_without_data_the_prior_ranks_the_truth_uniformly():
    """Ranks of a posterior that has learned nothing test the simulation: each subject is drawn around one W0."""

    def deaf(batch):
        shared = pyro.sample("shared", dist.Normal(0.0, 1.0).expand([40]).to_event(1))
        with pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2):
            pyro.sample("own", dist.Normal(shared, 0.1).to_event(1))
            with pyro.plate("examples", batch.n_examples, dim=-1):
                pyro.sample("label", dist.Categorical(logits=0 * batch.x), obs=batch.y)

    examples = toys.examples(features=3)
    program = Program.of(deaf, examples)
    prior = replace(toys.part("inference", "svi", draws=39).start(program, toys.part("guide", "map")), trained={})
    prior.shared.sample = lambda site, distribution: distribution.sample()
    sets = [simulation.simulate(program, examples) for _ in range(5)]
    assert all((each.values[0]["own"] - each.values[2]["own"]).std() < 0.2 for each in sets)
    found = [simulation.ranks(program, each, prior) for each in sets]
    for name in ("shared", simulation.PREDICTIONS):
        assert stats.kstest(torch.cat([ranks[name] for ranks in found]), "uniform").pvalue > 0.01


def test_nuts_is_advised_where_every_approximation_has_a_fault():
    table = pd.DataFrame({"inference": ["guide=a", "guide=b", advice.REFERENCE], "total_variation": [0.2, 0.1, 0.0]})
    table = table.assign(converged=True, nll=1.0, seconds=1.0, kl_weight=1.0)
    sites = pd.DataFrame({"inference": table["inference"], "quantity": simulation.PREDICTIONS, "r_hat": 1.0})
    sites = sites.assign(sd_ratio=1.0, mean_error=0.0, coverage=0.9)
    first = next(advice.sentences(advice.ranked(table, sites), sites))
    assert first.startswith("Use inference=nuts") and first.endswith("nearest approximation is guide=b.")
    unmixed = sites.assign(r_hat=2.0)
    assert not next(advice.sentences(advice.ranked(table, unmixed), unmixed)).startswith("Use inference=nuts")
