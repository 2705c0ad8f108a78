import json
import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
import pytest
from sklearn.base import clone

from gesturezoo import Classifier, load
from gesturezoo.data import store
from gesturezoo.data.errors import DataError
from gesturezoo.errors import UsageError
from gesturezoo.modelfile import container
from gesturezoo.modelfile.migrations import VERSION
from tests import toys

TRAIN, NEW = toys.gestures(), toys.gestures(["new"], swapped=["new"], each=2)
KINDS = {guide: toys.quick(guide=guide) for guide in ("local_reparam", "auto_normal", "map")} | {
    "hridge": Classifier(model="hridge"),
    "nuts": toys.quick(model="hbmr", inference={"name": "nuts", "warmup": 3, "samples": 4, "max_depth": 2}),
}


@pytest.fixture(scope="module")
def fitted():
    return toys.quick().fit(TRAIN)


@pytest.fixture
def saved(fitted, tmp_path):
    fitted.save(tmp_path / "model.h5")
    return tmp_path / "model.h5"


def answers(classifier):
    return np.stack([classifier.predict_proba(NEW, subject) for subject in ("a", "new", "idle", "stranger", None)])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_a_loaded_model_predicts_and_goes_on_learning_as_the_saved_one_does(kind, tmp_path):
    first, rest = NEW.take([0, 1]), NEW.take([2, 3])
    mine = clone(KINDS[kind]).fit(TRAIN).personalize(first, first.labels, "new").personalize([], [], "idle")
    mine.save(tmp_path / "model.h5")
    loaded = load(tmp_path / "model.h5")
    np.testing.assert_allclose(answers(loaded), answers(mine), atol=1e-6)
    np.testing.assert_allclose(
        *(answers(one.personalize(rest, rest.labels, "new")) for one in (mine, loaded)), atol=1e-6
    )


@pytest.mark.slow
def test_a_new_process_gives_the_same_probabilities(fitted, saved):
    np.save(saved.with_name("x.npy"), NEW.sequences[0])
    script = (
        "import sys, numpy, gesturezoo;"
        "print(gesturezoo.load(sys.argv[1]).predict_proba([numpy.load(sys.argv[2])], 'a').tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, saved, saved.with_name("x.npy")])
    np.testing.assert_allclose(json.loads(printed), fitted.predict_proba(NEW.sequences[:1], "a"), atol=1e-6)


def edit_header(path, change):
    contents = container.read(path, container.MODEL, VERSION, "cpu")
    change(contents.header)
    container.write(path, container.MODEL, contents)


@pytest.mark.parametrize(
    "change",
    [
        {"name": "planted.model"},
        {"own": "planted.model"},
        {"name": "planted", "settings": {"_target_": "planted.model"}},
        {"settings": {"hidden": {"_target_": "planted.model"}}},
    ],
)
def test_loading_imports_nothing_that_the_file_names(saved, change, monkeypatch):
    saved.with_name("planted.py").write_text("model = None")
    monkeypatch.syspath_prepend(saved.parent)
    edit_header(saved, lambda header: header["options"]["model"].update(change))
    with pytest.raises(ValueError, match="planted"):
        load(saved)
    assert "planted" not in sys.modules


@pytest.mark.slow
def test_an_own_model_is_passed_in_again(tmp_path):
    mine = toys.quick(model=toys.HBNN).fit(TRAIN)
    mine.save(tmp_path / "model.h5")
    with pytest.raises(UsageError, match=r"load\(path, model="):
        load(tmp_path / "model.h5")
    with pytest.raises(ValueError, match="has changed"):
        load(tmp_path / "model.h5", model=toys.HBMR)
    assert np.array_equal(answers(load(tmp_path / "model.h5", model=toys.HBNN)), answers(mine))


@pytest.mark.parametrize("name", ["hbnn", "hridge"])
@pytest.mark.slow
def test_a_model_edited_after_fitting_is_refused(name, tmp_path):
    def edited(inputs=lambda x: x, **settings):
        return lambda batch: toys.part("model", name, **settings)(replace(batch, x=inputs(batch.x)))

    toys.quick(model=edited(), inference="exact" if name == "hridge" else toys.QUICK["inference"]).fit(TRAIN).save(
        tmp_path / "m.h5"
    )
    assert load(tmp_path / "m.h5", model=edited()).subjects_ == ["a", "b", "c"]
    for site, model in [
        ("gamma", edited(gamma_scale=0.6)),
        ("label", edited(abs)),
        ("label", edited(lambda x: 1.2 * x)),
    ]:
        with pytest.raises(ValueError, match=f"site '{site}' has changed"):
            load(tmp_path / "m.h5", model=model)


def test_files_that_are_not_whole_models_are_named_as_such(saved):
    whole = saved.read_bytes()
    with h5py.File(saved, "r+") as file:
        offset = file["arrays/1"].id.get_offset()
        file.attrs["version"] = 99
    store.write(saved.with_name("data.h5"), NEW)
    cases = {
        "version 99": saved.read_bytes(),
        "holds recordings": saved.with_name("data.h5").read_bytes(),
        "is empty": b"",
        "truncated": whole[: len(whole) // 2],
        "damaged": whole[:offset] + bytes([whole[offset] ^ 1]) + whole[offset + 1 :],
    }
    for message, content in cases.items():
        saved.write_bytes(content)
        with pytest.raises(DataError, match=message):
            load(saved)


def test_a_full_disk_leaves_the_earlier_file_whole(fitted, saved):
    resource = pytest.importorskip("resource")
    before, limits = saved.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(DataError, match="cannot write"):
            fitted.save(saved)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]
