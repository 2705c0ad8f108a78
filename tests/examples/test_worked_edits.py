"""Each worked edit, used from outside the package through --config-dir."""

import importlib
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import kurtosis

from gesturezoo import load
from gesturezoo.data import store
from gesturezoo.inference.beam.form import CONCENTRATIONS
from gesturezoo.models.batch import Ragged
from tests import toys

EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL = [argument for argument in toys.QUICK_ARGUMENTS if argument != "model=hbnn"]
TRAIN, NEW = toys.gestures("abcd"), toys.gestures(["new"], swapped=["new"])


@pytest.fixture
def use(command, toy_file, tmp_path, monkeypatch):
    """Fit with an edit, personalize if asked, predict from the saved file, and return that file loaded."""
    monkeypatch.syspath_prepend(EXAMPLES)
    store.write(tmp_path / "new.h5", NEW)

    def run(choice, target, *settings, personalize=True):
        edit = [f"--config-dir={EXAMPLES / 'conf'}", choice]
        path = command("task=fit", *edit, *settings, *toy_file).folder / "model.h5"
        new = ["data=file", "data.path=new.h5"]
        assert "your own" in command("task=predict", f"checkpoint={path}", *new).message
        if personalize:
            path = command("task=personalize", f"checkpoint={path}", *edit, *new).folder / "model.h5"
        predictions = pd.read_csv(command("task=predict", f"checkpoint={path}", *edit, *new).folder / "predictions.csv")
        assert not personalize or np.mean(predictions["prediction"] == NEW.labels) > 0.7
        module, name = target.split(".")
        own = {"_target_": getattr(importlib.import_module(module), name), "_partial_": True}
        loaded = load(path, **{choice.split("=")[0]: own})
        np.testing.assert_allclose(loaded.predict_proba(NEW, "new"), predictions.filter(like="p_"), atol=1e-9)
        return loaded

    return run


@pytest.mark.slow
def test_a_student_t_prior_lets_a_few_weights_stray(use):
    def tails(df):
        fitted = use("model=student_t", "student_t.hbnn", *SMALL, f"model.df={df}")
        draws = fitted.personalize([], [], "idle").posterior(100)
        return (draws["weight_0"][0] - draws["shared_0"][0, :, None]) / draws["gamma"][0, :, :, None, None]

    heavy, light = tails(2.5), tails(1000)
    assert heavy[:, :4].std() > 1.05 * light[:, :4].std()  # the fitted subjects
    assert kurtosis(heavy[:, -1], axis=None) > 2 + kurtosis(light[:, -1], axis=None)


@pytest.mark.slow
def test_each_layer_gets_its_own_gamma(use):
    gammas = use("model=gamma_per_layer", "gamma_per_layer.hbnn", *SMALL).diagnostics()
    assert "subject/gamma" not in gammas
    assert np.abs(np.log(gammas["subject/gamma_0"] / gammas["subject/gamma_1"])).max() > 0.15
    assert gammas["subject/gamma_0"].argmax() == 4  # the newcomer, who swaps two classes


@pytest.mark.slow
def test_a_laplace_guide_gives_laplace_posteriors(use):
    draws = use("guide=laplace", "laplace_guide.laplace", *toys.QUICK_ARGUMENTS).posterior(200)["shared_0"][0]
    assert kurtosis(draws).mean() == pytest.approx(3, abs=0.8)  # a Gaussian's is 0


@pytest.mark.slow
def test_the_concentrations_follow_their_edited_prior(use):
    """γy and γe see at most a table a frame, 1368 in all, so their log likelihood falls by under γ log(1 + 1368 / γ)
    for each unit of log γ. At γ = 17 that is 75, and the prior still rises by log(40 / 17) / 0.1² = 86."""
    settings = ["inference.chains=1", "inference.warmup=10", "inference.samples=10", "model.median=40"]
    settings.append("model.max_states=10")  # this prior would fill any cap, and every state's rows pull α down
    recorded = use("model=concentration_prior", "concentration_prior.ihcrf", *settings, personalize=False).diagnostics()
    means = {name: values[:, -10:].mean() for name, values in recorded.items() if name.startswith("concentration/")}
    assert len(means) == 6 and min(means.values()) > 5  # as 0.05% of Gamma(2, 2) is
    assert min(means["concentration/gamma_y"], means["concentration/gamma_e"]) > 15


@pytest.mark.parametrize("median", [0.2, 40])
@pytest.mark.slow
def test_few_frames_leave_every_concentration_at_its_edited_prior(median, monkeypatch):
    """The log likelihood's slope in log c is the tables less their expectation, so under the number of customers.

    Twelve frames of ±1 make 24 customers at most. Under a prior of variance 0.1², the mean of log c therefore moves by
    under 0.24, to which the mean of 40 draws adds an error of 0.1 / √40.
    """
    monkeypatch.syspath_prepend(EXAMPLES)
    model = partial(importlib.import_module("concentration_prior").ihcrf, median=median, max_states=12)
    examples = replace(toys.examples((4,), classes=2), x=Ragged.of(torch.randn(4, 3, 1).sign().unbind()))
    beam = toys.part("inference", "beam", initial_states=3, chains=1, warmup=2, samples=40, progress=False)
    draws = beam.fit(model, None, examples).draws(40)
    shifts = torch.cat([(draws[name] / median).log() for name in CONCENTRATIONS])
    assert shifts.mean(1).abs().max() < 0.24 + 4 * 0.1 / 40**0.5
    assert shifts.std(1).mean() == pytest.approx(0.1, rel=0.2)


@pytest.mark.slow
def test_a_sticky_prior_makes_states_last(use):
    def staying(stickiness):
        settings = [f"model.stickiness={stickiness}", "inference.chains=1", "inference.warmup=4"]
        moves = use("model=sticky", "sticky.ihcrf", *settings, personalize=False).posterior(1)["pi_e"][0, 0]
        return np.mean([np.diagonal(rows, -1)[:2] for rows in moves])

    assert staying(0) < 0.8 < staying(2000)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_an_encoder_learns_from_frames(use):
    settings = ["inference.fewest_steps=160", "inference.draws=8", "inference.learning_rate=0.1", "model.width=16"]
    assert use("model=encoder", "encoder.encoder", *settings).score(TRAIN, TRAIN.labels) > 0.9


@pytest.mark.slow
def test_a_new_left_hander_needs_no_labels(command, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    store.write(tmp_path / "train.h5", toys.gestures("abcdef", swapped="ace"))
    store.write(tmp_path / "new.h5", NEW)
    people = "subject,hand\n" + "".join(f"{name},{'left' if name in 'ace' else 'right'}\n" for name in "abcdef")
    (tmp_path / "people.csv").write_text(people)
    edit = [f"--config-dir={EXAMPLES / 'conf'}", "model=covariates", "data=file"]
    small = [argument for argument in SMALL if not argument.startswith("model")]
    assert "of_hand" in command("task=check", *edit, *small, "data.path=train.h5").out
    path = command("task=fit", *edit, *small, "data.path=train.h5").folder / "model.h5"

    def accuracy(path, hand):
        (tmp_path / "people.csv").write_text(f"{people}new,{hand}\n")
        run = command("task=predict", f"checkpoint={path}", *edit, "data.path=new.h5")
        return np.mean(pd.read_csv(run.folder / "predictions.csv")["prediction"] == NEW.labels)

    assert "has no 'new'" in command("task=predict", f"checkpoint={path}", *edit, "data.path=new.h5").message
    assert accuracy(path, "right") < 0.5 < 0.8 < accuracy(path, "left")
    assert (
        accuracy(
            command("task=personalize", f"checkpoint={path}", *edit, "data.path=new.h5").folder / "model.h5", "left"
        )
        > 0.9
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::FutureWarning:arviz", "ignore::UserWarning:arviz")
@pytest.mark.exhaustive
def test_loo_prefers_the_hierarchy_where_people_differ(monkeypatch):
    pytest.importorskip("arviz")
    monkeypatch.syspath_prepend(EXAMPLES)
    differing = toys.gestures("abcd", each=8, swapped="ab")
    table = importlib.import_module("compare_by_loo").compare(
        differing, warmup=60, samples=40, max_depth=4, progress=False
    )
    assert list(table.index) == ["hierarchical", "pooled"]
    table = table.rename(columns={"p_loo": "p"})  # as ArviZ 1 calls it
    assert table["elpd_diff"].abs().max() > 2 * table["dse"].max() and (table["p"] > 0).all()


@pytest.mark.slow
def test_a_hidden_markov_model_for_each_class_predicts_by_bayes_rule(use):
    fitted, new = (
        use("model=hmm", "hmm.hmm", "inference.epochs=60", "inference.draws=32", personalize=False),
        toys.gestures(["other"], seed=1),
    )
    assert fitted.score(new, new.labels) > 0.8
    mine = (fitted.personalize(new, labels, "other") for labels in (new.labels, None))
    labelled, unlabelled = (one.posterior(50)["shift"][0, :, -1].mean(0) for one in mine)
    assert np.linalg.norm(unlabelled - labelled) < 0.4 * np.linalg.norm(labelled)
    noise = np.random.default_rng(0).normal(size=(10, 15, 2))
    assert np.median(fitted.familiarity(noise, "other")) < 0.1 < np.median(fitted.familiarity(new))
    np.testing.assert_allclose(fitted.predict_proba(new.take([0])), fitted.predict_proba(new)[:1], atol=1e-4)
