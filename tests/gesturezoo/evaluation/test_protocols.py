import json
import math
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gesturezoo import Classifier
from gesturezoo.data import store
from gesturezoo.evaluation.scores import Predictions
from tests import toys


def test_scores_match_a_hand_worked_case():
    truth, predicted = np.array(list("aabb")), np.array(list("abbc"))
    scores = Predictions(truth, predicted, np.array([0.95, 0.95, 0.65, 0.65]), np.array([0.95, 0.05, 0.65, 0])).scores()
    nll = -math.log(0.95 * 0.05 * 0.65 * 1e-6) / 4
    assert scores == pytest.approx({"f1": (2 / 3 + 1 / 2) / 2, "accuracy": 0.5, "nll": nll, "ece": (0.45 + 0.15) / 2})


@pytest.mark.parametrize("split", ["earlier", "random", "session"])
@pytest.mark.parametrize("protocol", ["new_subjects", "known_subjects"])
@pytest.mark.slow
def test_no_test_sequence_reaches_training_or_labelling(protocol, split, monkeypatch):
    seen = {name: set() for name in ("fit", "personalize", "suggest", "predict_proba")}

    def spy(name, method):
        def call(self, X, *args):
            seen[name] |= {x.tobytes() for x in getattr(X, "sequences", X)}
            return method(self, X, *args)

        return call

    for name in seen:
        monkeypatch.setattr(Classifier, name, spy(name, getattr(Classifier, name)))
    settings = {"labels_per_class": 1} if protocol == "new_subjects" else {"unknown": True}
    evaluation = toys.part("protocol", protocol, split=split, **settings).run(toys.quick(), toys.gestures("abcd"), 0)
    tested = seen.pop("predict_proba")
    assert tested and not any(tested & others for others in seen.values())
    assert evaluation.metrics["f1"] > 0.8 and set(evaluation.summary["split"]) == {split}


def test_one_seeds_folds_hold_out_everyone_once():
    recordings = toys.gestures("abcdefg", each=1)
    for folds in (3, "all"):
        protocol = toys.part("protocol", "new_subjects", folds=folds, fold="all")
        assert sorted(s for group in protocol.held_out(recordings, 0).values() for s in group) == list("abcdefg")
        assert protocol.held_out(recordings, 0) != protocol.held_out(recordings, 1)


@pytest.mark.slow
def test_a_class_that_training_lacks_counts_as_an_error():
    recordings, protocol = toys.gestures("abcd"), toys.part("protocol", "new_subjects", labels_per_class=1)
    only = np.isin(recordings.subjects, protocol.held_out(recordings, 0)[0]) & (recordings.labels == "wave")
    recordings = replace(recordings, labels=np.where(only, "clap", recordings.labels))
    assert protocol.run(toys.quick(), recordings, 0).metrics["accuracy"] == pytest.approx(2 / 3, abs=0.12)


@pytest.mark.slow
def test_evaluate_writes_scores_a_record_and_a_safe_self_contained_report(command, tmp_path):
    recordings = toys.gestures(["<i>a", "=b", "c", "d"])
    names = {"circle": "<b>", "swipe": "$\\frac$", "wave": "=1+1"}
    store.write(tmp_path / "odd.h5", replace(recordings, labels=[names[label] for label in recordings.labels]))
    run = command(*toys.QUICK_ARGUMENTS, "data=file", "data.path=odd.h5", "protocol.folds=2", "protocol.fold=all")
    assert run.status == 0 and run.out.startswith("Read 72 sequences")
    metrics, record = (json.loads((run.folder / name).read_text()) for name in ("metrics.json", "run.json"))
    scores = pd.read_csv(run.folder / "scores.csv")
    headline = scores.query("setting == 'active' and per_class == 3")
    assert set(headline["subject"]) == {"<i>a", "'=b", "c", "d"} and set(headline["labels"]) == {9}
    for name in ("f1", "accuracy", "nll", "ece"):
        assert metrics[name] == pytest.approx(headline[name].mean())
    assert record["data_sha256"] == store.read(tmp_path / "odd.h5").digest() and "torch" in record["versions"]
    page = (run.folder / "report.html").read_text()
    assert "&lt;b&gt;" in page and "<b>" not in page and "<i>" not in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"} and page.count("<img") == 5


@pytest.mark.slow
def test_a_chain_models_report_shows_its_states(command, toy_file):
    settings = ["inference.chains=2", "inference.warmup=3", "inference.samples=2", "label_folds=0"]
    run = command("model=ihcrf", *settings, *toy_file)
    assert json.loads((run.folder / "metrics.json").read_text())["states"] >= 1
    assert set(pd.read_csv(run.folder / "scores.csv")["per_class"]) == {0, 1, 2, 3}
    assert {"Inference", "Concentrations", "Hidden states"} <= set(
        re.findall("<h2>(.*)</h2>", (run.folder / "report.html").read_text())
    )


@pytest.mark.slow
def test_one_person_is_tested_on_their_later_takes_and_told_what_to_record(command, tmp_path):
    def run(takes, *settings):
        store.write(tmp_path / "me.h5", toys.gestures(["me"], each=takes))
        return command("data=file", "data.path=me.h5", "features=resample", "features.size=16", *settings)

    done = run(4)
    assert done.status == 0 and "Record next: more takes of circle, swipe, wave" in done.out
    page = (done.folder / "report.html").read_text()
    assert "known_subjects" in page and "a second person" in page
    assert "needs two subjects" in run(4, "protocol=new_subjects").message
    (tmp_path / "mine.yaml").write_text("defaults: [config, _self_]\nprotocol: {folds: 2}\n")
    assert "needs two subjects" in run(4, f"--config-dir={tmp_path}", "--config-name=mine").message
    assert "record each gesture a few times" in run(1).message
