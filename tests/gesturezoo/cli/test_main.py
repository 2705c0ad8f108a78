import errno
import os
import shutil
import subprocess
import sys

import h5py
import pytest

from gesturezoo.data import store
from tests import toys
from tests.toys import further


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("typo=1", "unknown key typo"),
        ("+typo=1", "unknown key typo"),
        ("model=hbnn +model.typo=1", "unknown key model.typo"),
        ("+protocol.typo=1", "unknown key protocol.typo"),
        ("data.path=mine.csv", "path belongs to data="),
        ("data=file data.path=toy.h5 data.ignore=[z]", "lack the channels z (data.ignore)"),
        ("model=hbnm", "hbnn"),
        ("model=hbnn model.hidden=64", "model.hidden must be a list"),
        ("model=hbnn inference.epochs=0", "inference.epochs must be greater than or equal to 1"),
        ("model=hbnn inference.kl_weight=low", "inference.kl_weight must be a valid number"),
        ("model=ihcrf inference=lbfgs data=file", "it accepts inference=beam"),
        ("model=hbnn inference=nuts guide=map data=file", "guide=map works with inference=svi"),
        ("model=ihcrf device=cuda", "needs device=cpu"),
        ("model=hbnn model._target_=absent.model", "PYTHONPATH"),
        ("protocol.fold=7", "from 0 to 3"),
        ("protocol.split=later", "'earlier', 'random' or 'session'"),
        ("task=fit protocol.split=random", "protocol.split has no effect on task=fit"),
        ("task=predict", "checkpoint is not set"),
        ("task=predict checkpoint=absent.h5", "no such file"),
        ("data=file data.path=a,b.csv", "quote"),
        ("data=file data.path=é.csv", "quote"),
        ("task=summarize runs=.", "holds no runs"),
    ],
)
@pytest.mark.slow
def test_a_mistake_gets_one_message(command, toy_file, arguments, message):
    run = command(*arguments.split())
    assert run.status == 1 and message in run.message
    assert not run.err and "Traceback" not in run.out and not (run.folder / "metrics.json").exists()


@pytest.mark.slow
def test_help_shows_the_groups_and_commands(command):
    run = command("--help")
    assert "guide: auto_normal, flow, local_reparam" in run.out and "gesturezoo task=fit" in run.out


def test_a_shadowed_config_is_reported(command, tmp_path):
    (tmp_path / "own" / "model").mkdir(parents=True)
    (tmp_path / "own" / "model" / "hbnn.yaml").write_text("hidden: [3]")
    assert "hidden by the packaged model=hbnn" in command("--config-dir=own", "model=hbnn").message


@pytest.fixture
def new_person(command, toy_file, tmp_path):
    command("task=fit", *toys.QUICK_ARGUMENTS, *toy_file, folder="fit")
    store.write(tmp_path / "new.h5", toys.gestures(["new"], seed=4))
    return ["checkpoint=fit/model.h5", "data=file", "data.path=new.h5"]


@pytest.mark.slow
def test_no_output_overwrites_an_input_or_a_sheet(command, new_person, tmp_path):
    shutil.copy(tmp_path / "new.h5", tmp_path / "fit" / "data.h5")
    (tmp_path / "fit" / "suggestions.csv").write_text("an afternoon's work")
    kept = {name: (tmp_path / "fit" / name).read_bytes() for name in ("model.h5", "data.h5", "suggestions.csv")}
    assert "input checkpoint" in command("task=personalize", *new_person, folder="fit").message
    assert "input data.path" in command("task=convert", "data=file", "data.path=fit/data.h5", folder="fit").message
    assert "may hold your labels" in command("task=suggest", *new_person, folder="fit").message
    assert kept == {name: (tmp_path / "fit" / name).read_bytes() for name in kept}


@pytest.mark.slow
def test_personal_labels_and_an_earlier_record_survive_a_slip(command, new_person, toy_file):
    mine = command("task=personalize", *new_person, folder="mine").folder
    kept = {name: (mine / name).read_bytes() for name in ("model.h5", "run.json")}
    assert "18 personal labels" in command("task=fit", *toy_file, folder="mine").message
    assert kept == {name: (mine / name).read_bytes() for name in kept}
    again = ["task=predict", "checkpoint=mine/model.h5", *new_person[1:]]
    assert "Personalized earlier: new" in command(*again).out
    assert "has the subject new, not NEW" in command(*again, "data.subject=NEW").message


@pytest.mark.slow
def test_a_model_of_windows_asks_for_windows(command, toy_file):
    command("task=fit", *toy_file, "data.window=6", folder="fit")
    assert "add data.window=6" in command("task=predict", "checkpoint=fit/model.h5", *toy_file).message


@pytest.mark.slow
def test_a_checkpoint_refuses_what_it_cannot_use(command, new_person, toy_file):
    assert "no effect" in command("task=predict", *new_person, "protocol.split=random").message
    assert "cannot be given another" in command("task=predict", *new_person, "model=hbmr").message
    assert "holds recordings" in command("task=predict", "checkpoint=new.h5", *toy_file).message
    assert "needs recordings" in command("task=predict", new_person[0]).message
    assert "nothing is left" in command("task=suggest", *new_person).message
    assert "nothing to add" in command("task=personalize", new_person[0], *toy_file).message


@pytest.mark.slow
def test_check_prints_sites_fast_paths_and_the_prior_predictive(command, toy_file):
    out = command("task=check", *toys.QUICK_ARGUMENTS, "model.gamma_scale=0.25", *toy_file).out
    [gamma] = [line for line in out.splitlines() if line.split()[:2] == ["gamma", "latent"]]
    assert "subjects" in gamma and "HalfNormal(scale=0.25)" in gamma
    assert "weight_0: Gaussian; analytic KL; local reparameterization" in out and "chance is 0.33" in out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "status", "written"),
    [
        ("--help", 141, None),
        ("task=convert hydra.run.dir=out", 0, "out/data.h5"),
        further("-m task=convert data=shoulder,synthetic hydra.sweep.dir=out", 0, "out/summary.csv"),
    ],
)
def test_a_closed_pipe_prints_no_traceback_and_loses_no_work(tmp_path, arguments, status, written):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "gesturezoo", *arguments.split()]
    run = subprocess.run(command, cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (run.returncode, run.stderr) == (status, b"") and (tmp_path / (written or "")).exists()


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOTSUP])
@pytest.mark.slow
def test_a_file_system_without_locks_works(command, toy_file, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    def open_file(path, mode, **settings):  # HDF5 calls flock itself
        return refuse() if mode == "r" and settings.get("locking") is not False else real(path, mode, **settings)

    real = h5py.File
    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    monkeypatch.setattr(h5py, "File", open_file)
    for _ in range(2):
        run = command("task=fit", "model=hridge", "features=resample", *toy_file, folder="fit")
        assert run.status == 0
    assert {path.name for path in run.folder.iterdir()} == {".hydra", "gesturezoo.log", "model.h5", "run.json"}
