import numpy as np
import pandas as pd
import pytest

from gesturezoo.data import store
from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.file import Needs

STEPS = np.arange(400)
RNG = np.random.default_rng(0)
DATES = pd.Timestamp("2031-03-04 23:59:58") + pd.to_timedelta(STEPS * 20, "ms")


def csv(time, name="time", **columns):
    return pd.DataFrame({name: time, "x": np.sin(np.arange(len(time)) / 7), **columns}).to_csv(index=False)


def tone(rate, seconds=8, **columns):
    time = np.arange(seconds * rate) / rate
    return pd.DataFrame({"time": time, "x": np.sin(2 * np.pi * time * 0.7), **columns})


@pytest.mark.parametrize(
    ("name", "time", "rate"),
    [
        ("time", STEPS / 50, 50),
        ("Time (ms)", STEPS * 20, 50),
        ("t_us", STEPS * 20_000, 50),
        ("millis", STEPS * 20 + 5123, 50),
        ("timestamp", 1.9e9 + STEPS / 50, 50),
        ("timestamp", 1_900_000_000_000 + STEPS * 20, 50),
        ("time", 19 * 10**17 + STEPS * 20_000_000, 50),
        ("datetime", DATES, 50),
        ("time", DATES.strftime("%H:%M:%S.%f"), 50),
        ("timestamp", 46_000.5 + STEPS / 50 / 86_400, 50),  # a spreadsheet's days
        ("timestamp", 46_000.5 + STEPS / 1.1 / 86_400, 1.1),
        ("time", 46_000.5 + STEPS / 50, 50),  # seconds since midnight
        ("time", np.round(STEPS / 60, 3), 60),
        ("time", np.round(STEPS / 128, 2), 128),
        ("time", np.delete(STEPS, STEPS[5::25]) / 50, 50),
        ("time", (STEPS + RNG.uniform(-0.4, 0.4, 400)) / 50, 50),
        ("time", 1.9e9 + (STEPS + 17) // 50, 50),
        ("time", STEPS // 4 * 0.08 + STEPS % 4 * 1e-4, 50),
        ("time", STEPS / 50 + 100 * (STEPS > 200), 50),
        ("time", STEPS, None),
        ("time", STEPS * 20, None),
        ("frame", STEPS / 50, None),
        ("time", STEPS * 1e-9, None),
    ],
)
def test_the_rate_comes_from_the_times(table, name, time, rate):
    found = table(csv(time, name), window=100)
    assert found.rate == (rate and pytest.approx(rate, rel=0.01))
    assert len(found) >= 3
    assert ("took the rate" in found.summary()) == bool(rate)


def test_a_given_rate_overrides_the_times(table):
    assert table(csv(STEPS / 50), rate=30).rate == 30
    with pytest.raises(ValueError, match=r"data\.rate must be greater than 0"):
        table(csv(STEPS), rate=0)


@pytest.mark.parametrize("rate", [25, 104, 400])
def test_windows_count_the_models_frames(table, read, tmp_path, rate):
    rows = tone(rate).assign(label=lambda rows: np.where(rows.time < 4, "a", "b"))
    found, wanted = table(rows.to_csv(), window=100, needs=Needs(["x"], 50)), table(tone(50).to_csv(), window=100)
    assert (found.rate, list(found.labels)) == (50, list("aabb"))
    np.testing.assert_allclose(np.concatenate(found.sequences)[5:-5], np.concatenate(wanted.sequences)[5:-5], atol=0.01)
    store.write(tmp_path / "d.h5", table(rows.to_csv()))
    converted = read(tmp_path / "d.h5", window=100, needs=Needs(["x"], 50))
    assert (list(converted.labels), list(converted.ids())) == (list(found.labels), list(found.ids()))


@pytest.mark.parametrize("window", [None, 100])
def test_ids_of_resampled_input_outlast_labels_and_further_recordings(table, window):
    def ids(*parts):
        return list(table(pd.concat(parts).to_csv(), window=window, needs=Needs(["x"], 50)).ids())

    first = ids(tone(100, sequence=1))
    assert ids(tone(100, sequence=1, label="a"), tone(104, sequence=2), tone(104, sequence=3))[: len(first)] == first


def test_recordings_of_several_rates_are_brought_to_the_usual_one(table):
    found = table(pd.concat([tone(rate, sequence=row) for row, rate in enumerate([50, 50, 52, 100])]).to_csv())
    assert (found.rate, [len(x) for x in found.sequences]) == (50, [400, 400, 416, 400])
    with pytest.raises(DataError, match="over 20 times apart"):
        table(tone(2).to_csv(), needs=Needs(None, 50))


@pytest.mark.parametrize(("needs", "window"), [(None, 10), (Needs(None, 25), 5)])
def test_a_pause_ends_a_window(table, needs, window):
    text = pd.DataFrame({"time": STEPS[:50] / 50 + 0.11 * (STEPS[:50] >= 26), "x": STEPS[:50] >= 26}).astype(float)
    found = table(text.to_csv(), window=window, needs=needs)
    assert [set(x.ravel()) for x in found.sequences] == [{0}, {0}, {1}, {1}]


def test_half_a_second_of_frames_that_arrive_at_once_is_no_pause(table):
    rows = np.arange(3000)
    windows = table(csv(1.7e9 + rows // 120 * 0.48 + rows % 120 * 2e-5), window=250)
    assert len(windows) == 12 and windows.rate == pytest.approx(250, rel=0.05)


@pytest.mark.parametrize(("step", "frames"), [(20, 200), (20_000, 200), (40, 400), (1, 400)])
def test_whole_steps_are_in_the_unit_that_is_near_a_models_rate(table, step, frames):
    assert len(table(csv(STEPS * step), needs=Needs(["x"], 25)).sequences[0]) == frames
