import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests import toys

SMALL = [*toys.QUICK_ARGUMENTS, "protocol.labels_per_class=1"]


def metrics(folder):
    return {
        name: value for name, value in json.loads((folder / "metrics.json").read_text()).items() if name != "seconds"
    }


def test_failed_jobs_are_listed_and_the_rest_summarized(command, toy_file):
    run = command("-m", *SMALL, *toy_file, "guide=none,map", "seed=0,1")
    assert run.status == 1 and "2 of 4 jobs did not finish" in run.err and run.err.count("guide=none seed") == 2
    assert sorted(path.parent.name for path in run.folder.rglob("metrics.json")) == ["2", "3"]
    assert "Traceback" in (run.folder / "0" / "gesturezoo.log").read_text()
    summary = pd.read_csv(run.folder / "summary.csv").set_index("guide")
    nll = [metrics(run.folder / job)["nll"] for job in "23"]
    assert summary.loc["map", ["jobs", "nll_mean", "nll_std"]].tolist() == pytest.approx(
        [2, np.mean(nll), np.std(nll, ddof=1)]
    )
    assert summary.loc["none", "failed"] == 2 and "<img" in (run.folder / "summary.html").read_text()

    (run.folder / "3" / "metrics.json").unlink()
    record = run.folder / "3" / "run.json"
    record.write_text(record.read_text().replace('"finished"', '"unfinished"'))
    assert command("task=summarize", f"runs={run.folder}").status == 0
    assert pd.read_csv(run.folder / "summary.csv")["nll_mean"][1] == pytest.approx(nll[0])


def test_a_sweep_over_models_takes_their_settings_and_leaves_out_earlier_jobs(command, toy_file):
    settings = [*toy_file, "features=resample", "inference.epochs=1", "task=fit"]
    assert command("-m", "model=hbnn,hbmr,bnn", *settings, folder="sweep").status == 0
    again = command("-m", "model=hbmr,bnn", *settings, folder="sweep")
    assert pd.read_csv(again.folder / "summary.csv")["jobs"].tolist() == [1, 1]
    command("task=summarize", "runs=sweep")
    assert pd.read_csv(again.folder / "summary.csv")["jobs"].tolist() == [1, 1]


@pytest.mark.parametrize("launcher", ["basic", "joblib", "submitit_local"])
def test_a_job_gives_the_same_numbers_under_any_launcher(command, toy_file, tmp_path, launcher):
    if launcher != "basic":
        pytest.importorskip(f"hydra_plugins.hydra_{launcher.split('_')[0]}_launcher")
    options = [f"hydra/launcher={launcher}", *["hydra.launcher.n_jobs=2"] * (launcher == "joblib")]
    sweep = ["-m", *SMALL, *toy_file, "protocol.fold=0,1", "hydra.sweep.dir=sweep", *options]
    subprocess.run([sys.executable, "-m", "gesturezoo", *sweep], cwd=tmp_path, check=True)
    alone = command(*SMALL, *toy_file, "protocol.fold=1")
    assert metrics(tmp_path / "sweep" / "1") == metrics(alone.folder) != metrics(tmp_path / "sweep" / "0")
    assert pd.read_csv(tmp_path / "sweep" / "summary.csv")["jobs"].tolist() == [2]
