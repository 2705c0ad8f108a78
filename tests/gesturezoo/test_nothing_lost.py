"""A model file is replaced only when nothing is lost by it, and a folder never mixes two runs' outputs."""

import threading
from concurrent.futures import ThreadPoolExecutor

import h5py
import pytest

from gesturezoo import Classifier, load
from gesturezoo.cli import outputs
from gesturezoo.cli.tasks import evaluate
from gesturezoo.data import store
from gesturezoo.data.features import rocket
from gesturezoo.errors import DataError, UsageError
from gesturezoo.inference.exact.gaussian_posterior import GaussianPosterior
from tests import toys

ANN, BOB = (toys.gestures([name], each=1, seed=seed) for seed, name in enumerate(["ann", "bob"], 5))
SMALL = ["model=hridge", "features=rocket", "features.size=84"]


@pytest.fixture(scope="module")
def base():
    return Classifier(model="hridge", features={"name": "rocket", "size": 84}).fit(toys.gestures())


@pytest.fixture
def path(base, tmp_path):
    base.save(tmp_path / "model.h5")
    return tmp_path / "model.h5"


def test_of_two_writers_at_once_one_is_refused(base, path):
    both, mine = threading.Barrier(2), [base.personalize(x.sequences, x.labels, x.subjects[0]) for x in (ANN, BOB)]

    def saved(classifier):
        both.wait()
        try:
            classifier.save(path)
        except UsageError:
            return None
        return classifier.subjects_

    for _ in range(5):
        path.unlink()
        with ThreadPoolExecutor(2) as pool:
            assert [one for one in pool.map(saved, mine) if one] == [load(path).subjects_]


def test_a_run_decides_when_it_writes_and_not_when_it_starts(command, base, path, tmp_path, monkeypatch):
    def rival(*_):
        base.personalize(BOB, BOB.labels, "bob").save(tmp_path / "mine" / "model.h5")

    store.write(tmp_path / "ann.h5", ANN)
    publish = outputs.Outputs._publish
    monkeypatch.setattr(outputs.Outputs, "_publish", lambda self: (rival(), publish(self)))
    run = command("task=personalize", f"checkpoint={path}", "data=file", "data.path=ann.h5", folder="mine")
    assert "3 personal labels" in run.message and load(run.folder / "model.h5").subjects_[-1] == "bob"


def test_more_labels_a_correction_or_forgetting_may_replace_a_file(base, path):
    mine = base.personalize(ANN.take([0, 1]), ANN.labels[:2], "ann")
    for later in (mine, mine.personalize(ANN, ANN.labels[::-1], "ann")):
        later.save(path)
    with pytest.raises(UsageError, match="1 personal labels"):
        mine.save(path)
    load(path).forget("ann").save(path)
    assert load(path).subjects_ == ["a", "b", "c"]


@pytest.mark.parametrize("fault", ["damaged", "newer", "foreign", "read-only", "locked"])
def test_a_file_that_cannot_be_read_is_never_replaced(command, toy_file, base, path, fault):
    whole = path.read_bytes()
    if fault == "newer":
        with h5py.File(path, "r+") as file:
            file.attrs["version"] = 99
    path.write_bytes({"damaged": whole[:-99], "foreign": b"notes"}.get(fault) or path.read_bytes())
    path.chmod(0o444 if fault == "read-only" else 0o644)
    before = path.read_bytes()
    with path.open("rb") as held:
        if fault == "locked":  # as HDF5 locks a file that another program is writing
            fcntl = pytest.importorskip("fcntl")
            fcntl.flock(held, fcntl.LOCK_EX)
        with pytest.raises(DataError, match=r"not replaced|read-only"):
            base.save(path)
        assert command("task=fit", *SMALL, *toy_file, folder=".").status == 1
    assert path.read_bytes() == before


def test_damage_to_any_array_is_noticed(path):
    whole = path.read_bytes()
    with h5py.File(path) as file:
        places = [item.id.get_offset() for item in (file["header"], *file["arrays"].values()) if item.size]
        assert any(item.shape == () for item in file["arrays"].values())
    for place in places:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        with pytest.raises(DataError, match="damaged"):
            load(path)


def test_a_change_to_the_features_or_the_inference_is_noticed_on_loading(path, monkeypatch):
    predict = GaussianPosterior.predict
    with monkeypatch.context() as patch:
        patch.setattr(rocket, "STEPS", rocket.STEPS // 2)
        with pytest.raises(DataError, match="features=rocket has changed"):
            load(path)
    monkeypatch.setattr(GaussianPosterior, "predict", lambda *given: predict(*given).roll(1, -1))
    with pytest.raises(DataError, match="no longer predicts"):
        load(path)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".log")
    return {path: path.read_bytes() for path in files if path.name not in (".attempt.json", "multirun.yaml")}


@pytest.mark.parametrize("stop", [RuntimeError, KeyboardInterrupt])
@pytest.mark.parametrize("sweep", [[], ["-m"]])
def test_a_run_that_stops_leaves_the_earlier_outputs_as_they_were(command, toy_file, monkeypatch, stop, sweep):
    def fail(*_):
        raise stop

    folder = command(*sweep, *SMALL, *toy_file, folder="out").folder / ("0" if sweep else "")
    before = contents(folder)
    assert {"scores.csv", "report.html", "metrics.json", "run.json", "config.yaml"} <= {path.name for path in before}
    monkeypatch.setattr(evaluate, "write_report", fail)
    try:
        assert command(*sweep, *SMALL, *toy_file, "seed=1", folder="out").status
    except RuntimeError:
        assert not sweep
    assert contents(folder) == before


def test_a_kill_while_publishing_leaves_no_mix(tmp_path, monkeypatch):
    def write(text):
        with outputs.Outputs(tmp_path, {}) as aside:
            for name in "abc":
                outputs.write_json(aside.path(name), {"run": text})

    put = outputs.put_in_place
    for fatal in "abc":
        monkeypatch.setattr(outputs, "put_in_place", put)
        write("old")
        monkeypatch.setattr(outputs, "put_in_place", lambda a, b, fatal=fatal: 1 / (b.name != fatal) and put(a, b))
        with pytest.raises(ZeroDivisionError):
            write("new")
        assert len({path.read_text() for path in tmp_path.iterdir()}) == 1
