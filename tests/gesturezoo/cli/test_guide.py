"""The commands of docs/guide.md, as written, on invented folders in the form that Sensor Logger saves."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gesturezoo import load

pytestmark = pytest.mark.slow

HERTZ = {"walk": 1.0, "wave": 2.5, "shake": 6.0}


def record(folder, label, rate, rng):
    folder.mkdir(parents=True)
    for sensor, delay in (("Accelerometer", 0.0), ("Gyroscope", 0.004)):
        t = delay + np.arange(int(12.5 * rate)) / rate
        values = np.sin(2 * np.pi * HERTZ[label] * t[:, None] + rng.uniform(0, 6, 3)) + rng.normal(0, 0.1, (len(t), 3))
        start = 1_930_000_000 * 10**9 + len(list(folder.parents[2].rglob("Metadata.csv"))) * 10**11
        times = {"time": start + (t * 1e9).astype(np.int64), "seconds_elapsed": t}
        pd.DataFrame(times | dict(zip("zyx", values.T, strict=True))).to_csv(folder / f"{sensor}.csv", index=False)
    (folder / "Metadata.csv").write_text("version,device name,sampleRateMs\n3,Phone,20\n")
    (folder / "Annotation.csv").write_text("")


def test_the_guide_takes_a_phones_folders_to_a_personalized_model(command, tmp_path):
    rng, truth = np.random.default_rng(0), dict(zip("123", HERTZ, strict=True))
    for number, label in truth.items():
        for person in ("ann", "bob", "cy"):
            record(tmp_path / "study" / person / f"{label}-2031-02-0{number}_16-10-00", label, 50, rng)
        record(tmp_path / "new" / "eve" / f"unlabelled-2031-03-0{number}_09-00-12", label, 104, rng)

    def labels(sheet):
        return [truth[re.search(r"unlabelled-2031-03-0(\d)", name)[1]] for name in sheet["sequence"]]

    guide = (Path(__file__).parents[3] / "docs" / "guide.md").read_text(encoding="utf-8")
    phone, *steps = (block.replace("\\\n", "") for block in re.findall(r"```sh\n(.*?)```", guide, re.DOTALL))
    for step in steps:
        _, *arguments, where = shlex.split(step.replace('"${phone[@]}"', re.search(r"\((.*)\)", phone)[1]))
        run = command(*arguments, folder=where.removeprefix("hydra.run.dir="))
        assert run.status == 0, run.message
        if (path := run.folder / "suggestions.csv").exists():
            pd.read_csv(path).assign(label=labels).to_csv(path, index=False)
    predictions = pd.read_csv(run.folder / "predictions.csv")
    assert len(predictions) == 18 and predictions["prediction"].tolist() == labels(predictions)
    assert predictions["familiarity"].between(0, 1).all()
    assert len(load(tmp_path / "mine" / "model.h5").labelled_["eve"]) == 10
