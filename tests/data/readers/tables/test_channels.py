import numpy as np
import pandas as pd
import pytest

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
