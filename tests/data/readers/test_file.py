"""Files in the forms that real devices and apps save. All values are invented."""

import re
from pathlib import Path

import numpy as np
import pytest

from gesturezoo.data import store
from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.file import Needs

INPUTS = Path(__file__).with_name("inputs")
BY_SENSOR = "{subject}/{label}/{sensor}.csv"
DATED, METAWEAR = "{subject}/{label}-*-*-*-*-*/{sensor}.csv", "{sequence}_{sensor}_*_*.csv"
WISDM = {"columns": {"subject": 0, "label": "channel_1", "time": 2}, "window": 4}

RIGHT = [  # input, settings, labels, shape, rate, and the start of one frame
    ("sensor_per_file", {"pattern": BY_SENSOR}, ["wave"], (5, 6), 100, (0, 0, [3.65, -6.16, 1.92, -0.24])),
    (
        "two_rates",
        {"pattern": "{subject}/{label}/*_{sensor}.csv"},
        ["lift"],
        (7, 6),
        25,
        (0, 1, [0.025, -0.38, -0.41, -1.23]),
    ),
    (
        "blank_line_gestures",
        {"pattern": "{label}.csv"},
        ["circle"] * 3 + ["shake"] * 3,
        (5, 6),
        None,
        (1, 0, [-1.53, -0.48]),
    ),
    ("blank_line_gestures", {}, ["", ""], (15, 6), None, (0, 5, [-1.53, -0.48])),
    ("trailing_semicolon.txt", WISDM, ["Hopping", "Rowing"] * 2, (4, 3), None, (0, 0, [-1.76, -2.03, 2.52])),
    (
        "gesture_per_row.csv",
        {"row_frames": 4, "columns": {"label": 0}},
        list("001122"),
        (4, 2),
        None,
        (0, 1, [-0.05, -0.044]),
    ),
    ("comments_no_header.txt", {}, [""], (12, 3), 200, (0, 0, [-298.08, 138.28, 604.65])),
    ("empty_columns.txt", {}, [""], (6, 3), None, (0, 0, [-1.26, -1.02, 0.27])),
    ("arrow.csv", {}, ["swipe→"], (4, 1), None, (0, 0, [0.5])),
    ("unlabelled.ts", {}, ["", ""], (3, 2), None, (1, 0, [0.4, 1.1])),
    ("day_folders", {"window": 2}, ["rest", "fist"] * 2, (2, 2), None, (3, 0, [31, -50])),
    ("drifting_electrodes.csv", {}, [""], (1250, 3), 250, (0, 0, [4096.4, -862.8, 256.8])),
    ("start_and_rate_rows.csv", {"skip_rows": 2, "rate": 32}, [""], (40, 3), 32, (0, 0, [-19, 14, 51])),
    ("dated_folders", {"pattern": DATED}, ["sit_down", "walk", "walk"], (5, 6), 100, (0, 0, [1.52, -1, -0.35])),
    ("rate_in_names", {"pattern": METAWEAR}, ["", ""], (21, 4), 25, (0, 0, [2.38, -0.78, 0.17, 0.91])),
    ("json_per_sample", {}, ["jab", "loop", "loop"], (6, 3), 50, (1, 0, [-4.81, -2.95, -3.43])),
    ("json_per_sample", {"pattern": "*/{label}.s*.json"}, ["jab", "loop", "loop"], (6, 3), 50, (1, 0, [-4.81])),
    ("json_actions.json", {}, ["loop", "loop", "jab", "jab"], (5, 3), None, (0, 0, [0.06, -1.46, -1.23])),
    ("three_row_header.csv", {}, [""], (6, 6), None, (0, 0, [209.11, 104.17, 0.835, 202.97, 88.54, 0.868])),
    ("markers.trc", {}, [""], (6, 6), 50, (0, 0, [425.75, 359.26, 320.94, 380.17, 435.56, 325.19])),
    ("one_gap.csv", {}, ["a", "b"], (3, 2), None, (0, 1, [2, 3])),
]


@pytest.mark.parametrize(("name", "settings", "labels", "shape", "rate", "spot"), RIGHT, ids=[row[0] for row in RIGHT])
def test_each_input_gives_its_right_result(read, name, settings, labels, shape, rate, spot):
    found, (sequence, frame, values) = read(INPUTS / name, **settings), spot
    assert (list(found.labels), found.sequences[0].shape, found.rate) == (labels, shape, rate)
    np.testing.assert_allclose(found.sequences[sequence][frame, : len(values)], values, rtol=1e-5)


def test_what_was_done_is_said(read):
    assert "one_gap.csv, row 3, column ax" in read(INPUTS / "one_gap.csv").summary()
    assert "ended a sequence at each empty line" in read(INPUTS / "blank_line_gestures/circle.csv").summary()
    days = read(INPUTS / "day_folders", window=2)
    assert (days.sessions[-1], Path(days.files[-1]).as_posix()) == ("tuesday", "p1/tuesday/run.csv")


@pytest.mark.parametrize("name", ["sensor_per_file", "two_rates"])
def test_files_recorded_at_one_time_are_refused_with_a_pattern_that_works(read, name):
    with pytest.raises(DataError, match="at the same time") as refusal:
        read(INPUTS / name)
    joining, apart = re.findall(r'"(.*?)"', str(refusal.value))
    assert len(read(INPUTS / name, pattern=joining).channels) == 6
    assert apart == "{subject}/{label}/*.csv"


def test_a_model_reads_a_channel_named_like_a_role_and_leaves_ids_alone(table):
    text = "activity,x,y\n1,2,5\n3,1,4\n"
    assert table(text, needs=Needs(["x", "activity"])).sequences[0].tolist() == [[2, 1], [1, 3]]
    assert list(table("x,y\n2,5\n1,4\n", needs=Needs(["x"])).ids()) == list(table("x,y\n2,5\n1,4\n").ids())
    with pytest.raises(DataError, match="lack the channels z"):
        table(text, needs=Needs(["x", "z"]), window=1)


def test_a_start_time_above_the_frames_is_refused_by_row(read):
    with pytest.raises(DataError, match=r"row 1 lies far outside.*data\.skip_rows=2"):
        read(INPUTS / "start_and_rate_rows.csv")


def test_wildcards_choose_among_stored_channels(read, tmp_path):
    store.write(tmp_path / "d.h5", read(INPUTS / "three_row_header.csv"))
    assert read(tmp_path / "d.h5", channels=["thumb*"], ignore=["*likelihood"]).channels == ("thumb_x", "thumb_y")
