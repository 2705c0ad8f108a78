"""Files in the forms that real devices and apps save. All values are invented."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.file import Needs
from gesturezoo.data.readers.tables import frames

INPUTS = Path(__file__).with_name("inputs")
BY_SENSOR = "{subject}/{label}/{sensor}.csv"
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


def sensor(path, seconds, **channels):
    """A file of Sensor Logger's, in which x is a known function of time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    time = 1_900_000_000 * 10**9 + np.round(seconds * 1e9).astype(np.int64)
    pd.DataFrame({"time": time, "seconds_elapsed": seconds, **(channels or {"x": np.sin(3 * seconds)})}).to_csv(
        path, index=False
    )


@pytest.fixture
def phone(tmp_path):
    for take, start in (("wave-2031-03-04_10-00-00", 0), ("turn_left-2031-03-04_10-01-00", 60)):
        folder = tmp_path / "ann" / take
        sensor(folder / "Accelerometer.csv", start + np.arange(200) / 100)
        sensor(folder / "Gyroscope.csv", start + 0.104 + np.arange(95) / 50)
        sensor(folder / "Battery.csv", start + np.arange(2.0), batteryLevel=[0.8, 0.8])
        (folder / "Metadata.csv").write_text("version,device name,recording epoch time\n3,phone,1900000000000\n")
        (folder / "Annotation.csv").write_text("")
        (folder / "Pedometer.csv").write_text("")
    return tmp_path


def test_sensors_that_start_apart_are_joined_on_the_time_that_they_share(read, phone):
    pattern = "{subject}/{label}-*-*-*-*-*/{sensor}.csv"
    found = read(phone, pattern=pattern)
    assert (list(found.labels), found.channels, found.rate) == (
        ["turn_left", "wave"],
        ("Accelerometer_x", "Gyroscope_x"),
        100,
    )
    np.testing.assert_allclose(found.sequences[1][2:-1].T, [np.sin(3 * np.arange(11, 199) / 100)] * 2, atol=1e-3)
    assert read(phone, pattern=pattern, ignore=["gyroscope"]).channels == ("Accelerometer_x",)
    assert read(phone, pattern=pattern, channels=["Gyroscope_x"]).rate == 50
    with pytest.raises(DataError, match="names gyro, but the files have"):
        read(phone, pattern=pattern, ignore=["gyro"])
    next(phone.glob("ann/wave*/Gyroscope.csv")).unlink()
    with pytest.raises(DataError, match=r"wave.*no frames of the sensor Gyroscope.*data.ignore=\[Gyroscope\]"):
        read(phone, pattern=pattern)
    assert len(read(phone, pattern=pattern, needs=Needs(["Accelerometer_x"]))) == 2


def test_sensors_that_share_no_times_are_refused(read, tmp_path):
    sensor(tmp_path / "a.csv", np.arange(50) / 50)
    sensor(tmp_path / "b.csv", 9 + np.arange(50) / 50)
    assert len(read(tmp_path)) == 2
    with pytest.raises(DataError, match="shares under half of the times"):
        read(tmp_path, pattern="{sensor}.csv")


def test_names_that_differ_in_more_than_the_sensor(read, tmp_path):
    for take in (1, 2):
        for kind, rate in (("Accelerometer", "12.500"), ("Gyroscope", "25.000")):
            target = tmp_path / f"A-bench_MetaWear_T16.1{take}_C427_{kind}_{rate}Hz_1.4.4.csv"
            shutil.copy(INPUTS / f"two_rates/p1/lift/set1_{kind}.csv", target)
    found = read(tmp_path, pattern="{subject}-{label}_MetaWear_{sequence}_*_{sensor}_*Hz_*.csv")
    assert (list(found.names), list(found.labels), found.sequences[1].shape) == (
        ["T16.11", "T16.12"],
        ["bench"] * 2,
        (7, 6),
    )


@pytest.mark.parametrize(
    ("pattern", "name", "expected"),
    [
        ("{label}_*.csv", "swipe_left_01.csv", ("unnamed", "", "swipe_left")),
        ("{subject}_{label}.csv", "p1_swipe_left.CSV", ("p1", "", "swipe_left")),
        ("**/{session}/{subject}/{subject}_*.log", "a/b/mon/p_1/p_1_x.log", ("p_1", "mon", "")),
    ],
)
def test_a_pattern_says_what_a_path_means(read, tmp_path, pattern, name, expected):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("x\n1\n")
    found = read(tmp_path, pattern=pattern)
    assert (found.subjects[0], found.sessions[0], found.labels[0]) == expected
    for wrong, message in (
        ("{lable}" + pattern, "but not {lable}"),
        ("x/{label}.csv", "fits no file|holds no recordings"),
    ):
        with pytest.raises(DataError, match=message):
            read(tmp_path, pattern=wrong)


@pytest.mark.parametrize(
    ("text", "settings", "lengths"),
    [
        ("x,y\n1,2\n3,1\n\n1,4\n0,2\n5,5\n\n", {}, [5]),
        ("x,y\n1,2\n3,1\n\n1,4\n0,2\n5,5\n", {"blank_lines": "split"}, [2, 3]),
        ("x,y\n1,2\n3,1\n\n1,4\n0,2\n\n", {}, [2, 2]),
        ("x,y\n1,2\n3,1\n\n1,4\n0,2\n\n", {"blank_lines": "skip"}, [4]),
        ("x,y\r\r\n1,2\r\r\n3,1\r\r\n1,4\r\r\n0,2\r\r\n", {}, [4]),
        ("time,y\n1,2\n2,1\n\n3,4\n4,2\n\n5,1\n6,0\n", {}, [6]),
        ("x0,x1,y0,y1\n1,2,3,4\n5,,7,\n", {"row_frames": 2}, [2, 1]),
    ],
)
def test_what_ends_a_sequence(table, text, settings, lengths):
    assert [len(x) for x in table(text, **settings).sequences] == lengths


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ('# a "note, on x\nx,y\n1,2\n% rest, then go\n// again\n4,3\n', {}),
        ("% x y\n1 2\n4 3\n", {}),
        ("x,y\n1,2;\n4,3,;\n", {}),
        ("x,Other,y,Other,unused\n1,0,2,7,\n4,0,3,7,\n", {}),
        ("x,y,a,a,b\n1,2,1,2,oops\n4,3,2,1,5\n", {"channels": ["x", "y"]}),
        ("x,y,firmware,packet\n1,2,1.4.4,ERR\n4,3,1.4.4,ERR\n", {}),
        ("x,y,z\n1,2,oops\n4,3,5\n", {"needs": Needs(["x", "y"])}),
        ("x0,x1,y0,y1\n1,4,2,3\n", {"row_frames": 2}),
        ("x0,y0,x1,y1\n1,2,4,3\n", {"row_frames": 2}),
        ("A report\n\n1,2,a\n4,3,b\n", {}),
    ],
)
def test_what_is_not_used_is_no_obstacle(table, text, settings):
    assert table(text, **settings).sequences[0].tolist() == [[1, 2], [4, 3]]


STEPS = np.arange(600)
NOISE = np.random.default_rng(0).normal(size=(2, 600))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("battery", 100 - STEPS // 70),
        ("Battery (V)", 4.1 - STEPS / 9000 + NOISE[1] / 100),
        ("charge", 100 - STEPS // 70),
        ("charge", 100 - STEPS / 70),
        ("charge", 100 - STEPS // 60),
        ("charge", 100 - STEPS % 300 // 25),
    ],
)
def test_a_falling_battery_is_a_clock_unless_a_model_names_it(table, name, values):
    rows = pd.DataFrame({"subject": STEPS // 300, "sequence": STEPS // 20, name: values, "x": NOISE[0]})
    assert table(rows.to_csv()).channels == ("x",)
    assert table(rows.drop(columns="sequence").to_csv(), window=20).channels == ("x",)
    assert table(rows.to_csv(), needs=Needs(["x", name])).channels == ("x", name)


@pytest.mark.parametrize(
    "values", [1 - (STEPS % 20 > 9) * (STEPS // 20 % 2), 20 + STEPS // 100, 9 - STEPS % 20 / 9 - NOISE[1] ** 2]
)
def test_buttons_ages_and_falling_channels_stay(table, values):
    rows = pd.DataFrame({"subject": STEPS // 100, "sequence": STEPS // 20, "grip": values, "x": NOISE[0]})
    assert table(rows.to_csv()).channels == ("grip", "x")


def test_a_model_reads_a_channel_named_like_a_role_and_leaves_ids_alone(table):
    text = "activity,x,y\n1,2,5\n3,1,4\n"
    assert table(text, needs=Needs(["x", "activity"])).sequences[0].tolist() == [[2, 1], [1, 3]]
    assert list(table("x,y\n2,5\n1,4\n", needs=Needs(["x"])).ids()) == list(table("x,y\n2,5\n1,4\n").ids())
    with pytest.raises(DataError, match="lack the channels z"):
        table(text, needs=Needs(["x", "z"]), window=1)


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


def test_phyphox_saves_times_from_zero_and_a_folder_of_notes(read, tmp_path):
    (tmp_path / "ann/wave/meta").mkdir(parents=True)
    (tmp_path / "ann/wave/meta/device.csv").write_text('"property";"value"\n"version";"1.1"\n')
    for name, unit in (("Accelerometer", "m/s^2"), ("Gyroscope", "rad/s")):
        rows = "".join(f"{step * 2},0E-2;{step % 3},5E-1\n" for step in range(20))
        (tmp_path / f"ann/wave/{name}.csv").write_text(f'"Time (s)";"X ({unit})"\n{rows}')
    found = read(tmp_path, pattern=BY_SENSOR)
    assert (found.rate, found.sequences[0].shape, found.sequences[0][1, 1]) == (50, (20, 2), pytest.approx(0.15))
    with pytest.raises(DataError, match=r"data\.pattern joins"):
        read(tmp_path)
