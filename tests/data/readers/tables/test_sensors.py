import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.file import Needs

INPUTS = Path(__file__).parents[1] / "inputs"
BY_SENSOR = "{subject}/{label}/{sensor}.csv"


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


def test_wildcards_choose_sensors_and_their_channels(read, phone):
    pattern = "{subject}/{label}-*-*-*-*-*/{sensor}.csv"
    assert read(phone, pattern=pattern, channels=["Gyro*"]).channels == ("Gyroscope_x",)
    assert read(phone, pattern=pattern, ignore=["Gyro*"]).channels == ("Accelerometer_x",)
    assert read(phone, pattern=pattern, channels=["*_x"]).channels == ("Accelerometer_x", "Gyroscope_x")


def test_clocks_that_would_align_two_sensors_differently_are_refused(read):
    settings = {"path": INPUTS / "two_clocks", "pattern": "{subject}/{label}/Band_{sensor}.txt"}
    with pytest.raises(DataError, match=r"'Phone timestamp' and 'sensor timestamp \[ns\]' disagree.*data.columns.time"):
        read(**settings)
    found = read(**settings, columns={"time": 1})
    assert (found.sequences[0].shape, found.rate, found.sequences[0][50, [0, 3]].tolist()) == ((100, 6), 50, [900, 900])


def test_a_clock_that_starts_with_each_file_is_no_rival(read, tmp_path):
    for name, start in (("a", 0), ("b", 400)):
        steps = 20 * np.arange(100)
        rows = {"epoch (ms)": 1_900_000_000_000 + start + steps, "elapsed (s)": steps / 1000, "x": start + steps}
        pd.DataFrame(rows).to_csv(tmp_path / f"{name}.csv", index=False)
    assert read(tmp_path, pattern="{sensor}.csv").sequences[0][0].tolist() == [400, 400]


def test_a_sensor_saved_twice_is_read_once_and_refused_if_the_files_differ(read, tmp_path):
    folder, pattern = shutil.copytree(INPUTS / "rate_in_names", tmp_path / "sets"), "{sequence}_{sensor}_*_*.csv"
    assert re.search("skipped exact copies .*Accelerometer_12.500Hz_2.01.csv", read(folder, pattern=pattern).summary())
    shutil.copy(next(folder.glob("*pull*Gyro*")), next(folder.glob("*Gyro*2.01.csv")))
    with pytest.raises(DataError, match=r"2\.0\.csv and .*2\.01\.csv differ, but both are the sensor Gyroscope"):
        read(folder, pattern=pattern)
