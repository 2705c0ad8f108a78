"""A model file is replaced only when nothing is lost by it."""

import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import h5py
import pytest

from gesturezoo import Classifier, load
from gesturezoo.cli import outputs
from gesturezoo.data import files, store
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_run_decides_when_it_writes_and_not_when_it_starts(command, base, path, tmp_path, monkeypatch):
    def rival(*_):
        base.personalize(BOB, BOB.labels, "bob").save(tmp_path / "mine" / "model.h5")

    store.write(tmp_path / "ann.h5", ANN)
    publish = outputs.Outputs.publish
    monkeypatch.setattr(outputs.Outputs, "publish", lambda self: (rival(), publish(self)))
    run = command("task=personalize", f"checkpoint={path}", "data=file", "data.path=ann.h5", folder="mine")
    assert "3 personal labels" in run.message and load(run.folder / "model.h5").subjects_[-1] == "bob"


def test_more_labels_a_correction_or_forgetting_may_replace_a_file(base, path):
    mine = base.personalize(ANN.take([0, 1]), ANN.labels[:2], "ann")
    for later in (mine, mine.personalize(ANN, ANN.labels[::-1], "ann")):
        later.save(path)
    with pytest.raises(UsageError, match="2 personal labels"):
        mine.save(path)
    load(path).forget("ann").save(path)
    assert load(path).subjects_ == ["a", "b", "c"]


def assert_refused(model, path, why):
    before = path.read_bytes()
    with pytest.raises(UsageError, match=why):
        model.save(path)
    assert path.read_bytes() == before


def test_an_older_model_does_not_undo_a_correction(base, path):
    first = base.personalize(ANN, ANN.labels, "ann")
    corrected = first.personalize(ANN.take([0]), ["wave"], "ann")
    corrected.save(path)
    for older in (first, first.personalize(BOB, BOB.labels, "bob")):
        assert_refused(older, path, "1 personal labels")
    load(path).personalize(ANN.take([0]), ANN.labels[:1], "ann").save(path)
    assert_refused(corrected, path, "1 personal labels")


@pytest.mark.parametrize("subject", ["ann", "a"])
def test_an_older_model_does_not_bring_back_a_forgotten_person(base, path, subject):
    older = base.personalize(ANN, ANN.labels, "ann")
    older.forget(subject).save(path)
    for stale in (older, older.personalize(BOB, BOB.labels, "bob")):
        assert_refused(stale, path, "has forgotten someone")
    older.forget(subject).save(path)
    load(path).personalize(BOB, BOB.labels, "bob").save(path)
    assert subject not in load(path).subjects_ and f'"{subject}"'.encode() not in path.read_bytes()


def test_forgetting_in_an_older_model_does_not_erase_another_writers_labels(base, path):
    older = base.personalize(ANN.take([0]), ANN.labels[:1], "ann")
    older.personalize(ANN, ANN.labels, "ann").save(path)
    assert_refused(older.forget("ann"), path, "3 personal labels")


def test_the_same_changes_by_another_route_may_replace_a_file(base, path):
    base.personalize(ANN, ANN.labels, "ann").save(path)
    base.personalize(BOB, BOB.labels, "bob").personalize(ANN, ANN.labels, "ann").save(path)
    assert load(path).subjects_[3:] == ["bob", "ann"]


@pytest.mark.slow
def test_a_new_fit_may_replace_a_file_whose_labels_it_has_and_no_other(base, path):
    everyone = toys.gestures(["a", "b", "ann"])
    ann = everyone.take(everyone.subjects == "ann")
    base.personalize(ann, ann.labels, "ann").save(path)
    again = Classifier(**base.get_params())
    assert_refused(again.fit(everyone, everyone.labels[::-1]), path, "12 personal labels")
    again.fit(everyone).save(path)
    assert load(path).trained_subjects_ == ["a", "ann", "b"]


def test_a_released_file_is_replaced_by_its_descendant_only(tmp_path):
    path = Path(shutil.copy(Path(__file__).parents[2] / "fixtures" / "model-v2-hridge.h5", tmp_path))
    older = load(path)
    subject = older.subjects_[-1]
    assert older.labelled_[subject]
    load(path).forget(subject).save(path)
    assert_refused(older, path, "has forgotten someone")


@pytest.mark.slow
def test_the_command_line_does_not_revert_a_correction(command, base, path, tmp_path):
    def personalize(checkpoint, recordings, folder):
        store.write(tmp_path / "new.h5", recordings)
        return command("task=personalize", f"checkpoint={checkpoint}", "data=file", "data.path=new.h5", folder=folder)

    assert personalize(path, ANN, "first").status == 0
    assert personalize("first/model.h5", replace(ANN, labels=ANN.labels[::-1]), "latest").status == 0
    assert "2 personal labels" in personalize("first/model.h5", BOB, "latest").message
    assert load(tmp_path / "latest" / "model.h5").labelled_["ann"] == [*ANN.labels[::-1]]


KILLED = """
import os, sys
from pathlib import Path
from gesturezoo.cli.outputs import publishing
from gesturezoo.data.files import replacing

path = Path(sys.argv[1])
with replacing(path) as file, publishing(path.parent, {}) as outputs:
    file.write_text("ann")
    with replacing(outputs.path(path.name)) as other:
        other.write_text("ann")
        os._exit(9)
"""


@pytest.mark.slow
def test_a_save_removes_what_killed_writers_left_and_nothing_of_a_live_one(base, path):
    assert subprocess.run([sys.executable, "-c", KILLED, path]).returncode == 9
    assert sum(left.is_file() and left.read_bytes() == b"ann" for left in path.parent.rglob("*")) == 2
    with outputs.publishing(path.parent, {}) as live, files.replacing(path) as slower:
        live.path("notes.txt").write_text("mine")
        shutil.copy(path, slower)
        base.save(path)
    assert sorted(left.name for left in path.parent.iterdir()) == ["model.h5", "notes.txt"]


@pytest.mark.parametrize("fault", ["damaged", "newer", "foreign", "read-only", "locked"])
@pytest.mark.slow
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


@pytest.mark.slow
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
