"""Files that releases wrote, beside what those releases answered. No fixture is ever regenerated."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from gesturezoo import Spotter, load
from gesturezoo.errors import DataError
from gesturezoo.modelfile import container, migrations
from gesturezoo.models import hgauss
from tests import toys

FIXTURES = Path(__file__).parents[2] / "fixtures"
RECORDED = json.loads((FIXTURES / "answers-2fa0634.json").read_text())
X, ANSWERS = RECORDED["x"], RECORDED["answers"]
NEW = toys.gestures(["new"], swapped=["new"], each=2)
ROUNDING = 2e-4
MONTE_CARLO = 0.03  # the mean error allowed of an answer that makes draws, whose stream may differ between versions


def assert_as_then(classifier, x, subject, then):
    now = classifier.predict_proba(x, subject or None)
    reseeded = classifier.set_params(seed=1).predict_proba(x, subject or None)
    classifier.set_params(seed=0)
    if np.array_equal(now, reseeded):
        np.testing.assert_allclose(now, then, atol=ROUNDING)
    else:
        assert np.abs(now - then).mean() < MONTE_CARLO


def test_every_fixture_has_recorded_answers():
    assert {path.stem for path in FIXTURES.glob("model-v[12]-*.h5")} == set(ANSWERS)


@pytest.mark.parametrize("name", ANSWERS)
@pytest.mark.slow
def test_a_released_model_predicts_as_it_did_and_can_be_saved_again(name, tmp_path):
    load(FIXTURES / f"{name}.h5").save(tmp_path / "again.h5")
    for classifier in (load(FIXTURES / f"{name}.h5"), load(tmp_path / "again.h5")):
        assert classifier.subjects_ == ANSWERS[name]["subjects"]
        for subject, probs in ANSWERS[name]["probs"].items():
            assert_as_then(classifier, X, subject, probs)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("model-v*.json")), ids=lambda path: path.stem)
@pytest.mark.slow
def test_a_model_predicts_as_when_it_was_written(path):
    then, classifier = json.loads(path.read_text()), load(path.with_suffix(".h5"))
    assert classifier.subjects_ == then["subjects"]
    for subject, probs in then["probs"].items():
        assert_as_then(classifier, then["x"], subject, probs)


@pytest.mark.parametrize("name", [name for name in ANSWERS if "familiarity" in ANSWERS[name]])
def test_a_released_default_model_gives_its_other_answers_as_it_did(name):
    then, classifier = ANSWERS[name], load(FIXTURES / f"{name}.h5")
    np.testing.assert_allclose(classifier.predict_proba(X, "a", "0"), then["in_session_0"], atol=ROUNDING)
    for subject, familiarity in then["familiarity"].items():
        np.testing.assert_allclose(classifier.familiarity(X, subject), familiarity, atol=ROUNDING)
    assert classifier.suggest(X, 3, "stranger").tolist() == then["suggested"]
    mine = classifier.personalize(X[:4], [classifier.classes_[0], None, None, None], "new")
    np.testing.assert_allclose(mine.predict_proba(X, "new"), then["personalized"], atol=ROUNDING)


def test_the_file_of_a_copy_of_the_default_opens_with_the_updated_copy(tmp_path):
    old = container.read(FIXTURES / "model-v2-hgauss.h5", container.MODEL, 2, "cpu")
    old.header["options"]["model"] |= {"name": "own", "own": "mine.hgauss"}
    container.write(tmp_path / "own.h5", container.MODEL, old)
    classifier = load(tmp_path / "own.h5", model=toys.edited(hgauss).func)
    assert_as_then(classifier, X, "new", ANSWERS["model-v2-hgauss"]["probs"]["new"])
    with pytest.raises(ValueError, match="'evenness' has changed"):
        load(tmp_path / "own.h5", model=toys.edited(hgauss, ("LogNormal(1.0, 1.5)", "LogNormal(0.0, 1.5)")).func)


@pytest.mark.parametrize("name", ["hbnn", "hbmr-centred"])
@pytest.mark.slow
def test_a_version_1_file_keeps_its_kl_weight_and_goes_on_learning(name):
    old = load(FIXTURES / f"model-v1-{name}.h5")
    assert old.inference["kl_weight"] == 0.01
    assert old.personalize(NEW, NEW.labels, "other").score(NEW, NEW.labels, "other") > old.score(NEW, NEW.labels, "a")


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("spotter-v*.json")), ids=lambda path: path.stem)
def test_a_released_spotter_spots_as_it_did(path):
    spotter, then = Spotter.load(path.with_suffix(".h5")), json.loads(path.read_text())
    assert spotter.operating_point_.minutes == then.get("minutes")
    assert ("is unknown" in str(spotter.operating_point_)) == ("minutes" not in then)
    for subject, events in then["events"].items():
        found = spotter.spot(np.array(then["frames"]), subject)
        assert [[*event[:3], event.decided] for event in found] == [[*event[:3], event[4]] for event in events] != []
        assert [event.probability for event in found] == pytest.approx([event[3] for event in events], abs=1e-3)


def test_a_pyro_guide_of_version_1_gets_a_seed_unless_it_is_a_flow():
    released = container.read(FIXTURES / "model-v2-hbmr-auto-normal.h5", container.MODEL, 2, torch.device("cpu"))
    seedless = {name: x for name, x in released.arrays.items() if not name.endswith("/seed")}
    assert len(seedless) < len(released.arrays)
    migrations._guide_seeds(released._replace(arrays=seedless))
    assert seedless.keys() == released.arrays.keys()
    with pytest.raises(DataError, match="fit it again"):
        migrations._guide_seeds(released._replace(arrays={"posterior/shared/param.AutoIAFNormal.weight": None}))
