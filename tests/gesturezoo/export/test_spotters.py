import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from tests import streams

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[3] / "examples" / "follow_stream.py"
follow = runpy.run_path(str(EXAMPLE))["follow"]


def assert_same(theirs, ours):
    assert len(ours) >= 3
    assert [(x["start"], x["stop"], x["label"]) for x in theirs] == [event[:3] for event in ours]
    np.testing.assert_allclose([x["probability"] for x in theirs], [event.probability for event in ours], atol=0.03)


def test_the_example_gives_the_spotters_events_without_gesturezoo(command, tmp_path):
    streams.fitted().save(tmp_path / "model.h5")
    model = command("task=export", "checkpoint=model.h5").folder / "model.onnx"
    table = streams.table("ann", 60, 1)
    script = (
        "import runpy, sys; sys.modules.update(gesturezoo=None, torch=None);"
        "runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, EXAMPLE, model], input=table.to_csv(), text=True)
    assert_same([*map(json.loads, printed.splitlines())], streams.fitted().spot(table[streams.CHANNELS].to_numpy()))


def test_a_personal_spotter_exports_under_the_default_model(tmp_path):
    people = streams.together([streams.person(name) for name in ("bo", "cy", "di")])
    marked, later = streams.person("annabel", 40), streams.person("annabel", 60, take=1)
    spotter = streams.quick({"features": {"name": "resample", "size": 48}}).fit(people)
    mine = spotter.personalize([marked.frames], [marked.events], "annabel")
    mine.export(path := tmp_path / "model.onnx", "annabel")
    assert not any(text in path.read_bytes() for text in (b"annabel", b"torch", str(EXAMPLE.parents[1]).encode()))
    model = onnxruntime.InferenceSession(path)
    frames = later.frames[later.events[0][0] : later.events[-1][1]].copy()  # a gesture at each very end
    assert_same([*follow(model, frames.tolist())], mine.spot(frames, "annabel"))
    frames[100, 0] = np.nan
    with pytest.raises(ValueError, match="not a finite number"):
        list(follow(model, frames.tolist()))


@pytest.mark.parametrize("setting", ["seed=1", "class_rates=equal", "+class_rates.up=0.9"])
def test_a_setting_that_a_fitted_spotter_would_ignore_is_refused(command, tmp_path, setting):
    streams.fitted().save(tmp_path / "model.h5")
    assert "no effect on a fitted spotter" in command("task=export", "checkpoint=model.h5", setting).message
