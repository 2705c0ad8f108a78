import numpy as np
import pandas as pd
import pytest

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.tables import frames

STEPS = np.arange(600)
NOISE = np.random.default_rng(0).normal(size=(2, 600))


def test_data_frames_follow_a_files_rules(table):
    rows = pd.DataFrame({"trial": STEPS // 20, "Gesture": "a", "Timestamp (ms)": 20 * STEPS, "packet": STEPS})
    rows = rows.assign(battery=99 - STEPS // 70, spare=np.nan, device="watch", x=NOISE[0], y=NOISE[1])
    rows.loc[7, "x"] = np.nan
    parts, saved = [part[::-1] for _, part in rows.groupby("trial")], table(rows.to_csv())
    for given in (
        parts,
        [
            x.set_index(pd.to_datetime(x.pop("Timestamp (ms)"), unit="ms").rename(None))
            for x in map(pd.DataFrame.copy, parts)
        ],
    ):
        found = frames.read(given)
        assert (found.channels, found.rate, list(found.ids())) == (("x", "y"), 50, list(saved.ids()))
    assert frames.read(parts, ["Y", "battery"]).sequences[0][0].tolist() == [NOISE[1, 0], 99]
    with pytest.raises(DataError, match="sequence 1 lacks the channels y"):
        frames.read([parts[0], parts[1].drop(columns="y")], ["x", "y"])
    with pytest.raises(DataError, match="sequence 1, row 3, column x: 'inf' is not a number"):
        frames.read([parts[0], parts[1].assign(x=np.where(STEPS[:20] == 3, np.inf, 1))])


def test_columns_of_a_data_frame_may_differ_in_case_alone():
    frame = pd.DataFrame({"x": [1, 3], "X": [2, 0]})
    assert frames.read([frame]).channels == ("x", "X")
    assert frames.read([frame], ["X", "x"]).sequences[0].tolist() == [[2, 1], [0, 3]]
