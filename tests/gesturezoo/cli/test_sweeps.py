import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from omegaconf import OmegaConf

from gesturezoo import Classifier
from gesturezoo.data import store
from gesturezoo.runs import options
from gesturezoo.runs.provenance import code_digest
from tests import toys
from tests.toys import further

SMALL = [*toys.QUICK_ARGUMENTS, "protocol.labels_per_class=1", "inference.epochs=3", "inference.personalize_epochs=3"]


def metrics(folder):
    return {
        name: value for name, value in json.loads((folder / "metrics.json").read_text()).items() if name != "seconds"
    }


@pytest.mark.slow
def test_failed_jobs_are_listed_and_the_rest_summarized(command, toy_file):
    run = command("-m", *SMALL, *toy_file, "inference.batch_size=0,64", "seed=0,1")
    assert run.status == 1 and "2 of 4 jobs did not finish" in run.err and run.err.count("batch_size=0 seed") == 2
    assert sorted(path.parent.name for path in run.folder.rglob("metrics.json")) == ["2", "3"]
    assert "Traceback" in (run.folder / "0" / "gesturezoo.log").read_text()
    summary = pd.read_csv(run.folder / "summary.csv").set_index("inference.batch_size")
    nll = [metrics(run.folder / job)["nll"] for job in "23"]
    assert summary.loc[64, ["jobs", "nll_mean", "nll_std"]].tolist() == pytest.approx(
        [2, np.mean(nll), np.std(nll, ddof=1)]
    )
    assert summary.loc[0, "failed"] == 2 and "<img" in (run.folder / "summary.html").read_text()

    (run.folder / "3" / "metrics.json").unlink()
    record = run.folder / "3" / "run.json"
    record.write_text(record.read_text().replace('"finished"', '"unfinished"'))
    assert command("task=summarize", f"runs={run.folder}").status == 0
    assert pd.read_csv(run.folder / "summary.csv")["nll_mean"][1] == pytest.approx(nll[0])


@pytest.mark.slow
def test_a_sweep_skips_what_cannot_work_and_ranks_the_rest(command, toy_file):
    settings = [*toy_file, "model=hbmr", "features=resample", "features.size=4", "protocol=known_subjects"]
    settings += ["inference.epochs=2", "inference.progress=false"]
    run = command("-m", *settings, "guide=none,map,mean_field", "inference.kl_weight=1,0.5")
    assert run.status == 0 and "Skipped 2 jobs" in run.out and "does not work with guide=none" in run.out
    assert pd.read_csv(run.folder / "summary.csv")["guide"].tolist() == ["map", "map", "mean_field", "mean_field"]
    page = (run.folder / "summary.html").read_text()
    for text in ("4 jobs have not converged", "differ in kl_weight", "By NLL, guide=", "By F1, guide="):
        assert text in run.out and text in page
    assert sum(line.startswith("not converged") for line in run.out.splitlines()) == 4
    assert "expect" not in (run.folder / "2" / "report.html").read_text().partition("Scores")[0]
    assert command("-m", *settings, "guide=none", "seed=0,1").status == 1


@pytest.mark.slow
def test_a_sweep_over_models_takes_their_settings_and_leaves_out_earlier_jobs(command, toy_file):
    settings = [*toy_file, "features=resample", "inference.epochs=1", "task=fit"]
    assert command("-m", "model=hbnn,hbmr,bnn", *settings, folder="sweep").status == 0
    again = command("-m", "model=hbmr,bnn", *settings, folder="sweep")
    assert pd.read_csv(again.folder / "summary.csv")["jobs"].tolist() == [1, 1]
    command("task=summarize", "runs=sweep")
    assert pd.read_csv(again.folder / "summary.csv")["jobs"].tolist() == [1, 1]


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["joblib", further("submitit_local")])
def test_a_job_gives_the_same_numbers_under_any_launcher(command, toy_file, tmp_path, launcher):
    pytest.importorskip(f"hydra_plugins.hydra_{launcher.split('_')[0]}_launcher")
    options = [f"hydra/launcher={launcher}", *["hydra.launcher.n_jobs=2"] * (launcher == "joblib")]
    sweep = ["-m", *SMALL, *toy_file, "protocol.fold=0,1", "hydra.sweep.dir=sweep", *options]
    subprocess.run([sys.executable, "-m", "gesturezoo", *sweep], cwd=tmp_path, check=True)
    alone = command(*SMALL, *toy_file, "protocol.fold=1")
    assert metrics(tmp_path / "sweep" / "1") == metrics(alone.folder) != metrics(tmp_path / "sweep" / "0")
    assert pd.read_csv(tmp_path / "sweep" / "summary.csv")["jobs"].tolist() == [2]


RIDGE = ["model=hridge", "features=rocket", "features.size=84", "protocol.labels_per_class=1"]


@pytest.mark.slow
def test_a_sweep_run_again_skips_what_finished_and_nothing_that_changed(command, toy_file, tmp_path):
    def ran(*seeds):
        run = command("-m", *RIDGE[:3], *toy_file, "task=fit", f"seed={','.join(seeds)}", folder="sweep")
        assert pd.read_csv(run.folder / "summary.csv")["jobs"].tolist() == [len(seeds)]
        return run.out.count("model.h5")

    assert [ran("0", "1"), ran("0", "1"), ran("0", "2", "3")] == [2, 0, 2]
    (tmp_path / "sweep" / "0" / "model.h5").unlink()
    assert ran("0", "2") == 1
    store.write(tmp_path / "toy.h5", toys.gestures("abcd", seed=1))
    assert ran("0", "2") == 2


def test_an_edit_to_an_own_model_makes_it_other_work(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    digests = set()
    for scale in ("1", "1", "2.0"):
        (tmp_path / "edited.py").write_text(f"SCALE = {scale}\n\ndef model(batch): pass\n")
        digests.add(code_digest([options.from_mapping("model", {"_target_": "edited.model"})]))
    assert len(digests) == 2


@pytest.mark.parametrize("protocol", ["new_subjects", "known_subjects"])
@pytest.mark.slow
def test_validation_does_not_depend_on_the_test(protocol):
    data, made = toys.gestures("abcde", each=8, noise=1.5), toys.part("protocol", protocol)
    if protocol == "new_subjects":
        tested = np.isin(data.subjects, made.held_out(data, 0)[0])
    else:
        tested = np.isin(data.ids(), made.divide(data, 0, 0)[1].ids())
    spoiled = replace(data, sequences=[x[::-1] if test else x for x, test in zip(data.sequences, tested, strict=True)])
    classifier = Classifier(model="hridge", features={"name": "rocket", "size": 84})
    assert made.validate(classifier, data, 0) == made.validate(classifier, spoiled, 0)
    assert made.run(classifier, data, 0).metrics != made.run(classifier, spoiled, 0).metrics


@pytest.mark.slow
def test_optuna_minimizes_the_validation_nll(command, toy_file):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    search = ["-m", "hydra/sweeper=optuna", *RIDGE, *toy_file, "model.gamma_scale=interval(0.01,1)"]
    search += ["hydra.sweeper.n_jobs=1", "hydra.sweeper.sampler.seed=0"]
    run = command(*search, "objective=nll", "hydra.sweeper.n_trials=3")
    best = OmegaConf.load(run.folder / "optimization_results.yaml").best_value
    jobs = [metrics(run.folder / job) for job in "012"]
    assert best == min(job["validation_nll"] for job in jobs) and best not in [job["nll"] for job in jobs]
    assert "hydra.sweeper.direction=maximize" in command(*search, "hydra.sweeper.n_trials=1").message


@pytest.mark.slow
@pytest.mark.parametrize(("objective", "direction", "best"), [("f1", "maximize", max), further("nll", "minimize", min)])
@pytest.mark.exhaustive
def test_a_failed_job_does_not_end_a_search(command, toy_file, objective, direction, best):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    search = ["-m", "hydra/sweeper=optuna", *RIDGE[:2], RIDGE[3], *toy_file, "features.size=choice(1,84)"]
    settings = {"n_jobs": 1, "sampler.seed": 1, "n_trials": 5, "direction": direction}
    run = command(*search, f"objective={objective}", *(f"hydra.sweeper.{key}={x}" for key, x in settings.items()))
    scores = [metrics(path.parent)[f"validation_{objective}"] for path in run.folder.rglob("metrics.json")]
    assert run.status == 1 and "did not finish" in run.err and (run.folder / "4" / "run.json").exists()
    assert OmegaConf.load(run.folder / "optimization_results.yaml").best_value == best(scores) and len(scores) < 5
