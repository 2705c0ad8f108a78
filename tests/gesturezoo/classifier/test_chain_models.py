import logging
import random
from functools import partial

import numpy as np
import pytest
from joblib import Parallel, delayed
from sklearn.metrics import adjusted_rand_score
from tqdm import tqdm

import gesturezoo
from gesturezoo import Classifier
from gesturezoo.data import store
from gesturezoo.data.synthetic import MEANS, two_hmms
from tests.toys import further

SHORT = {"name": "beam", "initial_states": 10, "chains": 2, "warmup": 4, "samples": 3, "progress": False}
SCHEMES = {
    "beam": {"model": "ihcrf", "inference": SHORT},
    "lbfgs": {"model": {"name": "hcrf", "states": [2, 4], "scale": 1}, "inference": {"name": "lbfgs", "restarts": 1}},
    "svi": {"model": "hcrf", "inference": {"name": "svi", "draws": 8}},
    "nuts": {
        "model": {"name": "hcrf", "states": 3, "scale": 0.5},
        "inference": {"name": "nuts", "chains": 1, "warmup": 60, "samples": 10, "max_depth": 5},
    },
}
TRAIN, TEST = two_hmms(200, 30, 4, seed=1), two_hmms(400, 30, 1, seed=2)


@pytest.fixture(
    scope="module",
    params=["beam", "lbfgs", further("svi"), further("nuts")],
)
def fitted(request):
    return Classifier(**SCHEMES[request.param]).fit(TRAIN)


@pytest.mark.slow
def test_classes_that_differ_only_in_order_are_told_apart(fitted):
    assert fitted.score(TEST, TEST.labels) > 0.8


@pytest.mark.slow
def test_a_prediction_does_not_depend_on_its_batch(fitted):
    together = fitted.predict_proba([TEST.sequences[0], 9 + TEST.sequences[1][:7]])
    np.testing.assert_allclose(fitted.predict_proba(TEST.sequences[:1]), together[:1], atol=1e-5)


def test_a_model_file_gives_the_same_answers(fitted, tmp_path):
    fitted.save(tmp_path / "model.h5")
    loaded = gesturezoo.load(tmp_path / "model.h5")
    np.testing.assert_array_equal(loaded.predict_proba(TEST.sequences[:9]), fitted.predict_proba(TEST.sequences[:9]))
    np.testing.assert_equal(loaded.posterior(2), fitted.posterior(2))
    np.testing.assert_equal(loaded.diagnostics(), fitted.diagnostics())


@pytest.mark.parametrize(("start", "link"), [(1, "log"), (50, "log"), (10, "linear")])
@pytest.mark.slow
def test_the_true_states_are_found(start, link):
    inference = SHORT | {"initial_states": start, "chains": 1, "warmup": 20}
    clf = Classifier(model={"name": "ihcrf", "link": link}, inference=inference).fit(two_hmms(400, 30, 1, seed=1))
    assert clf.diagnostics()["states"][0, 19] in (4, 5)
    assert clf.score(TEST, TEST.labels) > 0.87
    nearest = (np.concatenate(TEST.sequences) @ MEANS.T).argmax(1)
    assert adjusted_rand_score(nearest, np.concatenate(clf.decode(TEST))) > 0.8


@pytest.mark.slow
def test_every_scheme_decodes_states_that_mean_the_same_in_every_call(fitted):
    paths = fitted.decode(TEST)
    nearest = (np.concatenate(TEST.sequences) @ MEANS.T).argmax(1)
    assert adjusted_rand_score(nearest, np.concatenate(paths)) > 0.3
    np.testing.assert_equal(fitted.decode(TEST.sequences[5:8]), paths[5:8])


@pytest.mark.slow
def test_strokes_are_read_anywhere_at_any_size_and_decoded_frame_by_input_frame():
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    angles = [(1 - 2 * label) * np.linspace(0, 6, rng.integers(80, 120)) + rng.uniform(0, 6) for label in y]
    X = [rng.uniform(1, 5) * np.c_[np.cos(a), np.sin(a)] + rng.normal(0, 20, 2) for a in angles]
    clf = Classifier(**SCHEMES["beam"]).fit(X[:40], y[:40], subjects="one")
    assert clf.score(X[40:], y[40:]) > 0.95
    assert [len(path) for path in clf.decode([X[0][:1], X[0][:7], np.tile(X[0][:80], (10, 1))])] == [1, 7, 800]


@pytest.mark.slow
def test_draws_and_traces_are_by_chain():
    clf = Classifier(**SCHEMES["beam"]).fit(TRAIN)
    traces, draws = clf.diagnostics(), clf.posterior(2)
    assert {traces[name].shape for name in ("states", "log_likelihood", "concentration/alpha_e")} == {(2, 7)}
    assert {value.shape[:2] for value in draws.values()} == {(2, 2)}
    np.testing.assert_array_equal(draws["states"][:, -1], traces["states"][:, -1])
    np.testing.assert_allclose(draws["pi_y"].sum(-1), 1, rtol=1e-5)
    assert not traces["cap_reached"]


@pytest.mark.slow
def test_the_log_likelihood_is_that_of_the_predictions():
    clf = Classifier(model="ihcrf", inference=SHORT | {"chains": 1, "samples": 1}).fit(TRAIN)
    own = clf.predict_proba(TRAIN, "a fresh subject")[TRAIN.labels[:, None] == clf.classes_]
    assert np.log(own).sum() == pytest.approx(clf.diagnostics()["log_likelihood"][0, -1], rel=1e-4)


@pytest.mark.slow
def test_reaching_the_cap_is_reported(caplog):
    with caplog.at_level(logging.WARNING):
        clf = Classifier(model={"name": "ihcrf", "max_states": 3}, inference=SHORT).fit(TRAIN)
    assert clf.diagnostics()["cap_reached"]
    assert clf.diagnostics()["states"].max() == 3
    assert "model.max_states" in caplog.text


@pytest.mark.slow
def test_progress_shows_the_states(capsys, monkeypatch):
    monkeypatch.setattr("gesturezoo.inference.driver.tqdm", partial(tqdm, mininterval=0, miniters=1))
    clf = Classifier(model="ihcrf", inference=SHORT | {"chains": 1, "progress": True}).fit(TRAIN)
    assert f"K={clf.diagnostics()['states'][0, -1]:.0f}" in capsys.readouterr().err


@pytest.mark.slow
def test_chains_have_their_own_streams_and_leave_the_global_ones_alone():
    before = np.random.get_state()[1:3], random.getstate()
    fits = [Classifier(**SCHEMES["beam"], seed=seed).fit(TRAIN) for seed in (0, 1)]
    assert len(np.unique([clf.diagnostics()["concentration/gamma_x"][:, 0] for clf in fits])) == 4
    np.testing.assert_equal((np.random.get_state()[1:3], random.getstate()), before)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_parallel_chains_inside_a_worker_equal_those_in_sequence():
    parallel = Classifier(model="ihcrf", inference=SHORT | {"jobs": 2})
    [parallel] = Parallel(2)([delayed(parallel.fit)(TRAIN)])
    np.testing.assert_equal(parallel.posterior(), Classifier(**SCHEMES["beam"]).fit(TRAIN).posterior())


def awkward(case):
    rng = np.random.default_rng(0)
    lengths, y = {
        "long, short and rare": ([10_000, 1, 8, 9, 20, 5, 6, 7], [0, 0, 0, 1, 1, 1, 2, 2]),
        "single frames": ([1] * 6, [0, 1] * 3),
        "one example a class": ([4, 9], [0, 1]),
        "constant": ([5] * 4, [0, 1] * 2),
    }[case]
    return [rng.normal(label, 1, (n, 2)) * (case != "constant") for n, label in zip(lengths, y, strict=True)], y


@pytest.mark.parametrize("case", ["long, short and rare", "single frames", "one example a class", "constant"])
@pytest.mark.parametrize("scheme", ["log", "linear", "lbfgs"])
@pytest.mark.slow
def test_awkward_data_gives_finite_results(scheme, case):
    X, y = awkward(case)
    clf = Classifier({"name": "ihcrf", "link": scheme}, inference=SHORT | {"chains": 1, "warmup": 2, "samples": 2})
    if scheme == "lbfgs":
        clf = Classifier(SCHEMES["lbfgs"]["model"], inference={"name": "lbfgs", "restarts": 1, "iterations": 5})
    np.testing.assert_allclose(clf.fit(X, y, subjects="one").predict_proba(X).sum(1), 1)
    assert all(np.isfinite(value).all() for value in (clf.posterior() | clf.diagnostics()).values())
    assert [len(path) for path in clf.decode(X)] == [len(x) for x in X]


@pytest.mark.parametrize(
    ("model", "inference", "setting"),
    [
        ({"name": "ihcrf", "link": "probit"}, None, "model.link"),
        ({"name": "ihcrf", "max_states": 0}, None, "model.max_states"),
        ("ihcrf", {"name": "beam", "initial_states": 0}, "inference.initial_states"),
        ("ihcrf", {"name": "beam", "warmup": -1}, "inference.warmup"),
        ({"name": "hcrf", "states": []}, None, "model.states"),
        ({"name": "hcrf", "states": [2, 3, 0]}, None, "model.states"),
        ({"name": "hcrf", "scale": -1}, None, "model.scale"),
        ("hcrf", {"name": "lbfgs", "restarts": 0}, "inference.restarts"),
    ],
)
def test_a_bad_setting_is_named(model, inference, setting):
    with pytest.raises(ValueError, match=setting):
        Classifier(model, inference=inference).fit(TRAIN)


@pytest.mark.slow
def test_arm_gestures_are_recognised(shared_data):
    recordings = store.read(shared_data / "arm_gesture.h5")
    train, test = recordings.take(range(0, 724, 2)), recordings.take(range(1, 724, 2))
    clf = Classifier(model="ihcrf", inference=SHORT | {"warmup": 8}).fit(train)
    assert clf.score(test, test.labels) > 0.95
