import numpy as np
import pandas as pd
import pytest

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.file import Needs

STEPS = np.arange(120)
JITTER = np.random.default_rng(0).uniform(0, 5, 120)


def with_column(name, values):
    return pd.DataFrame({"sequence": STEPS // 20, name: values, "x": np.random.default_rng(1).normal(size=120)})


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("foo", STEPS),
        ("foo", STEPS % 20),
        ("device_time", 1.7e12 + 20 * STEPS + JITTER),
        ("device_time", np.cumsum(JITTER**3)),
        ("device_time", STEPS // 8),
        ("zeit", 1.7e9 + 0.02 * STEPS),
        ("charge", 100 - STEPS / 70),
        ("Battery (V)", 4.1 - JITTER / 100),
        ("Sample Index", STEPS // 2 % 50),
        ("t", STEPS % 20 * 0.02),
        ("PacketCounter", STEPS % 64),
        ("start_time", STEPS // 20 * 1000),
    ],
)
def test_clocks_and_counters_do_not_become_channels(table, name, values):
    text = with_column(name, values).to_csv(index=False)
    assert table(text).channels == ("x",)
    assert name in table(text).summary()
    assert table(text, channels=[name, "x"]).channels == (name, "x")
    assert table(text, needs=Needs(["x", name])).channels == ("x", name)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("t", JITTER),
        ("k", STEPS * 0),
        ("hand_x", STEPS),
        ("reach", STEPS % 20 + JITTER / 9),
        ("big", 1.7e9 + JITTER),
        ("batter_wrist_x", JITTER),
        ("batter_grip", JITTER),
        ("overtime", np.cumsum(JITTER) / 9),
        ("time_of_flight", JITTER),
        ("flex_index", np.cumsum(JITTER) / 9),
        ("index", STEPS // 20 % 2),
        ("EMG left", 90 - STEPS + JITTER / 3),
        ("temperature", 30 + STEPS // 17 / 16),
        ("button", (STEPS % 20 > 9) * (STEPS // 20 % 2)),
        ("age", 20 + STEPS // 40),
        ("grip", 9 - STEPS % 20 / 9 - JITTER**2),
    ],
)
def test_real_channels_are_kept_to_their_last_useful_digit(table, name, values):
    recordings = table(with_column(name, values).to_csv(index=False))
    np.testing.assert_allclose(np.concatenate(recordings.sequences)[:, 0], values, rtol=0, atol=1e-5)


def test_shuffled_rows_follow_a_clock_of_another_name(table):
    rows = with_column("t", STEPS * 0.02)
    assert sorted(table(rows.sample(frac=1, random_state=0).to_csv()).ids()) == sorted(table(rows.to_csv()).ids())


def test_openbcis_electrodes_all_stay_however_they_drift(table):
    rng, rows = np.random.default_rng(0), np.arange(2000)
    milliseconds = 1_900_000_000_000 + rows // 2 * 8 + rng.integers(2, size=1000).repeat(2)
    electrodes = {f"EXG Channel {at}": 6e4 + (at - 3.5) * rows + rng.normal(0, 30, 2000) for at in range(8)}
    columns = {"Sample Index": rows % 256, **electrodes, "Timestamp": milliseconds}
    columns["Timestamp (Formatted)"] = pd.to_datetime(milliseconds, unit="ms").strftime("%H:%M:%S.%f")
    notes = "%OpenBCI Raw EXG Data\n%Sample Rate = 250 Hz\n"
    for header in (True, False):
        found = table(notes + pd.DataFrame(columns).to_csv(index=False, header=header).replace(",", ", "))
        assert found.rate == pytest.approx(250, rel=0.01)
        np.testing.assert_allclose(found.sequences[0].T, [*electrodes.values()], rtol=1e-6)


def test_the_stamps_of_arduinos_serial_monitor_cost_no_channel(table):
    text = "12:01:00.010 -> 0.5,3,2\n12:01:00.010 -> 0.25,1,4\n"
    assert table(text).sequences[0].tolist() == [[0.5, 3, 2], [0.25, 1, 4]]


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


def test_channels_and_ignore_take_wildcards(table):
    text = "subject,time,acc_stamp,Acc X [g],Acc Y [g],gyro_x\nann,0,7,1,2,3\nann,1,9,0,5,1\n"
    assert table(text, channels=["gyro*", "acc*"]).channels == ("gyro_x", "Acc X [g]", "Acc Y [g]")
    assert table(text, channels=["*"], ignore=["acc ? [g]"]).channels == ("gyro_x",)
    assert table(text, channels=["acc y [g]"]).channels == ("Acc Y [g]",)
    assert list(table(text, channels=["*"]).subjects) == ["ann"]
    with pytest.raises(DataError, match=r"no column 'mag\*', which data.ignore names"):
        table(text, ignore=["mag*"])
