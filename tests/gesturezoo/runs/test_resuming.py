"""A fit that is killed goes on from its folder, and ends as one that was left alone."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from gesturezoo import load
from gesturezoo.runs import resuming
from tests import toys

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")

LONG = [*toys.QUICK_ARGUMENTS, "inference.epochs=60", "task=fit"]
DATA = toys.gestures()


def start(folder, *arguments):
    command = [sys.executable, "-m", "gesturezoo", *arguments, "save_every=0.05"]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)


def await_progress(process, folder):
    while not any(folder.glob(".progress/[!.]*.h5")):
        assert process.poll() is None
        time.sleep(0.005)


def same_answers(*folders):
    return np.array_equal(*(load(folder / "model.h5").predict_proba(DATA) for folder in folders))


@pytest.mark.slow
def test_a_killed_run_goes_on(command, toy_file, tmp_path):
    process = start(tmp_path, *LONG, *toy_file, "hydra.run.dir=out")
    await_progress(process, tmp_path / "out")
    process.kill()
    assert process.wait() == -signal.SIGKILL and not (tmp_path / "out" / "model.h5").exists()
    again = command(*LONG, *toy_file, folder="out")
    assert "Resuming" in again.out and not (again.folder / ".progress").exists()
    assert same_answers(again.folder, command(*LONG, *toy_file).folder)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_submitit_job_that_times_out_is_requeued_and_goes_on(command, toy_file, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    launcher = ["hydra/launcher=submitit_local", "hydra.launcher.timeout_min=5", "hydra.sweep.dir=sweep"]
    process = start(tmp_path, "-m", *LONG, *toy_file, *launcher)
    await_progress(process, tmp_path / "sweep" / "0")
    [job] = [path for path in (tmp_path / "sweep" / ".submitit").iterdir() if path.name.isdigit()]
    task = subprocess.check_output(["pgrep", "-P", job.name])
    sent = 0
    while process.poll() is None:
        errors = "".join(path.read_text() for path in job.glob("*_log.err"))
        if errors.count("Exception ignored") == sent:  # Python drops the exit if the signal meets a finalizer
            os.kill(int(task), signal.SIGUSR2)  # what the launcher sends when the time is nearly up
            sent += 1
        time.sleep(0.01)
    assert process.returncode == 0 and "timed-out" in errors
    assert "Resuming" in (tmp_path / "sweep" / "0" / "gesturezoo.log").read_text()
    assert same_answers(tmp_path / "sweep" / "0", command(*LONG, *toy_file).folder)


@pytest.mark.slow
def test_other_settings_or_data_are_never_resumed(tmp_path, monkeypatch):
    found, last = [], resuming.FolderCheckpointer.last
    monkeypatch.setattr(resuming.FolderCheckpointer, "last", lambda *given: found.append(last(*given)) or found[-1])

    def resumed(data=DATA, y=None, **settings):
        found.clear()
        toys.quick(inference=toys.QUICK["inference"] | {"epochs": 1}).set_params(**settings).fit(
            data, y, resume=tmp_path
        )
        return any(found)

    assert [resumed(), resumed()] == [False, True]
    assert not any(resumed(**change) for change in ({"seed": 1}, {"model__gamma_scale": 0.3}, {"guide": "mean_field"}))
    assert not resumed(toys.gestures(seed=1)) and not resumed(y=DATA.labels[::-1])


@pytest.mark.slow
def test_a_function_with_another_closure_is_fitted_afresh(tmp_path):
    def fitted(scale, resume):
        def model(batch):
            toys.HBMR(batch, weight_scale=scale)

        classifier = toys.quick(model=model, inference=toys.QUICK["inference"] | {"epochs": 2})
        return classifier.fit(DATA, resume=resume).predict_proba(DATA)

    first, second, again = (fitted(scale, tmp_path) for scale in (1.0, 0.01, 1.0))
    assert np.array_equal(second, fitted(0.01, None)) and not np.allclose(first, second)
    assert np.array_equal(first, again) and len(list(tmp_path.iterdir())) == 2
