"""Spotting from the command line."""

import io
import json
import sys
from dataclasses import replace

import pandas as pd
import pytest

from gesturezoo import Spotter
from gesturezoo.spotting.protocol import Spotting
from tests.streams import ARGUMENTS, CHANNELS, fitted, person, quick, table, together


@pytest.fixture
def people(tmp_path):
    pd.concat(table(name, 50) for name in ("bo", "cy", "<di>")).to_csv(tmp_path / "people.csv", index=False)
    return ["data=file", "data.path=people.csv"]


@pytest.mark.slow
def test_from_a_label_column_to_live_events(command, people, monkeypatch):
    table("ann", 30).to_csv("marked.csv", index=False)
    (later := table("ann", 20, take=1)[["time", *CHANNELS]]).to_csv("ann.csv", index=False)
    assert "false alarms a minute" in command("task=fit", *people, *ARGUMENTS, folder="all").out
    run = command("task=personalize", "checkpoint=all/model.h5", "data=file", "data.path=marked.csv", folder="ann")
    found = Spotter.load(run.folder / "model.h5").spot(later, "ann")
    assert len(found) > 2 and found != Spotter.load("all/model.h5").spot(later, "ann")

    run = command("task=spot", "checkpoint=ann/model.h5", "data=file", "data.path=ann.csv", "data.subject=ann")
    sheet = pd.read_csv(run.folder / "events.csv")
    assert [*sheet[["start", "stop", "label"]].itertuples(index=False)] == [event[:3] for event in found]

    monkeypatch.setattr(sys, "stdin", io.StringIO(later.to_csv(index=False) + "cut off"))
    run = command("task=spot", "checkpoint=ann/model.h5", "subject=ann")
    assert [*map(json.loads, run.out.splitlines())] == sheet.iloc[:, 3:].to_dict("records")
    assert run.status == 0 and "Line 502 has 2 values" in run.err

    assert "personal labels" in command("task=fit", *people, *ARGUMENTS, folder="ann").message
    run = command("task=forget", "checkpoint=ann/model.h5", "subject=ann")
    assert not Spotter.load(run.folder / "model.h5").classifier_.knows("ann")


@pytest.mark.slow
def test_the_protocol_scores_new_people(command, people):
    run = command("protocol=spotting", *people, *ARGUMENTS)
    metrics, scores = json.loads((run.folder / "metrics.json").read_text()), pd.read_csv(run.folder / "scores.csv")
    assert scores["setting"].tolist() == ["new person", "personalized"]
    assert [metrics["f1_no_labels"], metrics["f1"]] == pytest.approx(scores["f1"].tolist()) and metrics["f1"] > 0.7
    page = (run.folder / "report.html").read_text()
    assert page.count("<img") == 2 and "<di>" not in page and page.count("95% intervals") == 3


@pytest.mark.parametrize("subjects", [("bo",), ("bo", "cy", "di")])
def test_neither_run_nor_validate_trains_on_the_test(subjects, monkeypatch):
    seen, spotter, protocol = [], fitted(), Spotting(folds=3, fold=0, share=0.33)
    monkeypatch.setattr(Spotter, "fit", lambda _, recordings: seen.append(recordings) or spotter)
    monkeypatch.setattr(Spotter, "personalize", lambda self, recordings, *_: seen.append(recordings) or self)
    recordings = together([person(name, 40) for name in subjects])
    tests = [one for trial in protocol.run(quick(), recordings, 0).trials for one in trial.scored]
    assert "f1" in protocol.validate(quick(), recordings, 0)
    tested = {tuple(frame) for one in tests for frame in one.recording.frames}
    assert tested and not tested & {tuple(frame) for given in seen for x in given.sequences for frame in x}


def test_a_person_made_only_of_copies_is_not_tested(monkeypatch):
    spotter, protocol = fitted(), Spotting(folds="all", fold="all", share=0.33)
    monkeypatch.setattr(Spotter, "fit", lambda *_: spotter)
    monkeypatch.setattr(Spotter, "personalize", lambda self, *_: self)
    honest = together([person(name, 20) for name in ("bo", "cy")])
    padded = replace(honest.take([0, 1, 0]), subjects=["bo", "cy", "di"], keys=[])
    wanted, found = protocol.run(quick(), honest, 0), protocol.run(quick(), padded, 0)
    assert {trial.subject for trial in found.trials} == {"bo", "cy"}
    assert found.metrics == wanted.metrics


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["spotter.false_alarms=1"], "no effect without protocol=spotting"),
        (["task=fit", "protocol=spotting", "data=synthetic"], "needs the frames a second"),
        (["task=spot", "checkpoint=model.h5", "data.window=9"], "no effect on standard input"),
    ],
)
@pytest.mark.slow
def test_mistakes_are_named(command, arguments, message):
    assert message in command(*arguments).message
