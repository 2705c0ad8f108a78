"""What is remembered, deferred or taken in blocks to save time must change no answer, and leave nothing behind."""

import copy
import gc
import pickle
import subprocess
import sys
import weakref
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from gesturezoo import Classifier
from gesturezoo.classifier import label_noise
from gesturezoo.classifier.cache import EncodingCache
from gesturezoo.classifier.deferred import Deferred
from gesturezoo.classifier.fitted import Fitted
from gesturezoo.data import store
from gesturezoo.data.features.derived import once_for
from gesturezoo.data.features.projection import RidgePCA
from gesturezoo.data.folds import Groups
from gesturezoo.inference.effects import algebra
from gesturezoo.validation import inputs
from tests import toys, worn

DATA, NEW = worn.movements("imu"), worn.movements("imu", "n", seed=1)


@pytest.fixture(scope="module")
def fitted():
    return worn.small("any").fit(DATA)


def test_a_pool_is_encoded_again_only_if_it_has_a_sequence_that_the_latest_lacked(fitted):
    recent, sizes, X = EncodingCache(), [], [x.copy() for x in NEW.sequences]

    def encode(pool):
        sizes.append(len(pool))
        return fitted.fitted_.encode(pool)

    whole = recent.pool(inputs.sequences(X), encode)
    assert recent.pool(inputs.sequences(X[::-3]), encode).x.equal(whole.x.flip(0)[::3])
    X[0] += 1
    assert not recent.pool(inputs.sequences(X[:2]), encode).x.equal(whole.x[:2]) and sizes == [16, 2]


def test_suggestions_are_those_of_a_classifier_that_has_seen_no_pool(fitted):
    X = NEW.sequences
    for step in (
        lambda model: model.personalize(X[:2], NEW.labels[:2], "n"),
        lambda model: model.add_class([X[3][::-1]], "back", "n"),
        lambda model: model.forget("a"),
    ):
        fitted.suggest(X, 1, "n")
        fitted = step(fitted)
        anew = pickle.loads(pickle.dumps(fitted))
        assert fitted.suggest(X[2:], 6, "n").tolist() == anew.suggest(X[2:], 6, "n").tolist()
        pool, state = inputs.sequences(X[2:]), fitted.fitted_
        torch.testing.assert_close(state.cache.pool(pool, state.encode).measures, state.encode(pool).measures)


def test_sequences_that_are_picked_from_the_pool_are_not_encoded_again(fitted, monkeypatch):
    X, y = NEW.sequences, NEW.labels
    expected = pickle.loads(pickle.dumps(fitted)).personalize(X[2:8], y[2:8], "n").predict_proba(X, "n")
    fitted.suggest(X, 1, "n")
    with monkeypatch.context() as patch:
        patch.delattr(Fitted, "encode")
        patch.delattr(Fitted, "distances")
        mine = fitted.personalize(X[2:8], y[2:8], "n")
    np.testing.assert_allclose(mine.predict_proba(X, "n"), expected, atol=1e-5)


def test_a_persons_sessions_share_their_class_means_and_answer_as_each_does_alone(fitted, monkeypatch):
    X, sessions = NEW.sequences, np.arange(len(NEW)) // 4
    mine = fitted.personalize(X, NEW.labels, "n", sessions)
    alone = [copy.deepcopy(mine).predict_proba([X[row]], "n", sessions[row])[0] for row in (0, len(X) - 1)]
    mine.predict_proba(X[:1], "a")
    monkeypatch.setattr(algebra, "subject_means", solve := Mock(wraps=algebra.subject_means))
    np.testing.assert_allclose(mine.predict_proba(X, "n", sessions)[[0, -1]], alone, atol=1e-5)
    assert solve.call_count == 1 < len(set(sessions))


def test_many_wrong_labels_are_set_aside_in_few_rounds(monkeypatch):
    fitted, new = Classifier().fit(toys.gestures("abc")), toys.gestures(["new"], each=300, seed=1)
    wrong, classes = np.random.default_rng(0).random(len(new)) < 0.1, np.unique(new.labels)
    y = np.where(wrong, np.roll(classes, 1)[classes.searchsorted(new.labels)], new.labels)
    monkeypatch.setattr(label_noise, "_slips", rounds := Mock(wraps=label_noise._slips))
    assert fitted.personalize(new.sequences, y, "new").doubted(new.sequences).tolist() == wrong.tolist()
    assert rounds.call_count < 10 < wrong.sum() / len(classes)


def test_the_subject_network_is_the_same_whenever_it_is_first_needed(fitted):
    later = worn.small("any").fit(DATA).personalize(NEW, NEW.labels, "n").forget("n")
    with torch.inference_mode():
        np.testing.assert_array_equal(later.predict_proba(NEW.sequences), fitted.predict_proba(NEW.sequences))


def test_a_pickle_of_something_deferred_has_its_value_and_not_its_ingredients():
    secret = "a recording"
    pickled = pickle.dumps(Deferred(lambda: len(secret)))
    assert pickle.loads(pickled)() == 11 and secret.encode() not in pickled


def test_what_is_derived_from_a_tensor_goes_with_it():
    doubled, x = once_for(lambda x: x)(lambda x, times: x * times), torch.ones(2)
    result = weakref.ref(doubled(x, 2))
    assert doubled(x, 2) is result() and doubled(x, 3).tolist() == [3, 3] and doubled(x + 1, 2).tolist() == [4, 4]
    del x
    gc.collect()
    assert result() is None


@pytest.mark.slow
def test_a_dropped_classifier_frees_its_state():
    model = Classifier().fit(DATA).personalize(NEW, NEW.labels, "n")
    model.predict(NEW.sequences[:1], "n")
    held = [weakref.ref(x) for x in (model.fitted_.feature_state["peaks"], *model.fitted_.templates)]
    del model
    gc.collect()
    assert [x() for x in held] == [None] * 4


def test_a_projection_of_a_sample_never_asks_for_all_the_features_at_once():
    x, y, asked = torch.randn(300, 20), torch.arange(300) % 3, []
    groups = Groups(np.arange(300) % 5, np.zeros(300, int), np.arange(300))

    def features_of(rows):
        asked.append(len(rows))
        return x[rows]

    projection = toys.part("projection", "ridge_pca", examples=100)
    fit = projection.fit_lazily(features_of, y, 3, groups)
    others = np.setdiff1d(np.arange(300), fit.rows)
    torch.testing.assert_close(fit.x[others], projection.transform(fit.state, x[others]))
    assert asked == [100, 200]


def imported_by(command, folder):
    line = [sys.executable, "-X", "importtime", "-m", "gesturezoo", *command.split()]
    run = subprocess.run(line, cwd=folder, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}


@pytest.mark.slow
def test_a_fit_from_the_command_line_does_not_import_torchs_compiler(tmp_path):
    imported = imported_by("task=fit data=synthetic data.sequences=60", tmp_path)
    assert "gesturezoo.inference.adam" in imported and not imported & {"numba", "matplotlib", "torch._dynamo"}


@pytest.mark.slow
def test_a_network_needs_no_numba_and_a_chain_no_sympy():
    code = """
import sys, torch
import gesturezoo.inference.svi.scheme, gesturezoo.inference.nuts.scheme
from gesturezoo.models.chain import Weights
assert Weights(torch.ones(4, 1, 3, 2), torch.ones(5, 2), torch.ones(6, 5, 3, 2)).plates == (4, 6)
print(*sys.modules.keys() & {"numba", "sympy"})
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


@pytest.mark.slow
def test_a_prediction_from_the_command_line_imports_nothing_that_only_a_fit_needs(fitted, tmp_path):
    fitted.save(tmp_path / "model.h5")
    store.write(tmp_path / "new.h5", NEW)
    imported = imported_by("task=predict checkpoint=model.h5 data=file data.path=new.h5", tmp_path)
    assert "torch" in imported and not imported & {"sklearn", "numba", "scipy.optimize", "matplotlib", "torch._dynamo"}


def test_a_subclass_of_the_projection_keeps_its_own_fit():
    class Doubled(RidgePCA):
        def fit(self, x, *others):
            sizes.append(len(x))
            return super().fit(2 * x, *others)

    sizes = []
    worn.small("any", projection=Doubled(**vars(toys.part("projection", "ridge_pca")))).fit(DATA)
    assert sizes == [len(DATA)]
