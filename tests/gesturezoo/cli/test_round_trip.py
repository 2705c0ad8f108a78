"""From a CSV to a personalized model, with the predictions in a process of their own."""

import subprocess
import sys

import pandas as pd
import pytest

from tests import toys

pytestmark = pytest.mark.slow

NAMES = {"circle": "=1+1", "swipe": "<b>", "wave": "007"}


def write_table(path, recordings, labelled):
    frames = [
        pd.DataFrame(x, columns=["x", "y"]).assign(
            subject=subject, sequence=name, label=NAMES[label] if labelled else ""
        )
        for x, subject, name, label in zip(
            recordings.sequences, recordings.subjects, recordings.names, recordings.labels, strict=True
        )
    ]
    table = pd.concat(frames)
    (table if labelled else table[table.columns[::-1]]).to_csv(path, index=False)


@pytest.fixture
def run(tmp_path, command):
    def call(folder, *arguments):
        if "task=predict" not in arguments:
            done = command("data=file", *arguments, folder=folder)
            assert done.status == 0 and done.out.startswith("Read "), done.message
            return done.folder
        line = [sys.executable, "-m", "gesturezoo", "data=file", f"hydra.run.dir={folder}", *arguments]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0 and done.stdout.startswith("Read "), done.stderr
        return tmp_path / folder

    write_table(tmp_path / "train.csv", toys.gestures(), labelled=True)
    return call


def sheet(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def accuracy(folder, recordings):
    predictions = sheet(folder / "predictions.csv")
    assert list(predictions["sequence"]) == list(recordings.names)
    return (predictions["prediction"].str.removeprefix("'") == [NAMES[label] for label in recordings.labels]).mean()


def test_an_hbnn_learns_a_new_person_over_two_rounds(run, tmp_path):
    new = toys.gestures(["new"], swapped=["new"], each=10)
    write_table(tmp_path / "new.csv", new, labelled=False)
    run("converted", "task=convert", "data.path=train.csv")
    run("0", "task=fit", "data.path=converted/data.h5", *toys.QUICK_ARGUMENTS)
    asked = []
    for turn in (0, 1):
        given = [f"checkpoint={turn}/model.h5", "data.path=new.csv"]
        path = run(f"ask{turn}", "task=suggest", "n=6", *given) / "suggestions.csv"
        rows = sheet(path)
        assert set(rows["label"]) == {""}
        asked += list(rows["id"])
        # As a German spreadsheet saves it, sorted anew and with 007 taken for a number.
        rows["label"] = [NAMES[new.labels[int(name)]].lstrip("0") for name in rows["sequence"]]
        rows[::-1].to_csv(path, sep=";", index=False, encoding="utf-8-sig")
        run(f"{turn + 1}", "task=personalize", f"labels={path}", *given)
    assert len(set(asked)) == 12
    assert accuracy(run("after", "task=predict", "checkpoint=2/model.h5", "data.path=new.csv"), new) > 0.75


@pytest.mark.exhaustive
def test_an_ihcrf_fits_and_predicts(run):
    run("fit", "task=fit", "model=ihcrf", "inference.chains=1", "inference.warmup=10", "data.path=train.csv")
    assert accuracy(run("out", "task=predict", "checkpoint=fit/model.h5", "data.path=train.csv"), toys.gestures()) > 0.7
