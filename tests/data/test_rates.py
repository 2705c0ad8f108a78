from dataclasses import replace

import numpy as np
import pytest

from gesturezoo.data import store
from gesturezoo.data.errors import DataError
from gesturezoo.data.identity import copies
from gesturezoo.data.rates import resample


def tone(hertz, rate, seconds=4):
    return np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)[:, None]


@pytest.mark.parametrize("source", [12.5, 25, 48, 104, 1000])
def test_a_slow_tone_is_the_same_tone_at_the_new_rate(source):
    np.testing.assert_allclose(resample(tone(2, source), source, 50)[20:-20], tone(2, 50)[20:-20], atol=0.01)


def test_what_the_new_rate_cannot_hold_is_removed_and_not_folded_back():
    assert np.abs(resample(tone(48, 200), 200, 50)[10:-10]).max() < 0.01


@pytest.mark.parametrize(("source", "target"), [(None, 50), (50, None), (51, 50), (49, 50)])
def test_an_unknown_or_close_rate_changes_nothing(source, target):
    frames = tone(2, 50)
    assert resample(frames, source, target) is frames


def test_rates_far_apart_are_refused():
    with pytest.raises(DataError, match="1001 frames a second and the model 50"):
        resample(tone(2, 50), 1001, 50)


def test_the_rate_and_the_events_outlast_resampling_and_a_file(made, tmp_path):
    marked = replace(made(["", ""], frames=40), rate=100, events=[[(4, 12, "a"), (12, 13, "b")], []])
    slower = marked.at_rate(50)
    assert (slower.events, list(slower.ids())) == ([[(2, 6, "a"), (6, 7, "b")], []], list(marked.ids()))
    store.write(tmp_path / "d.h5", slower)
    assert store.read(tmp_path / "d.h5").digest() == slower.digest() != replace(slower, rate=25).digest()
    assert (slower.take([1]).rate, slower.take([1]).events, store.shoulder().rate) == (50, [[]], 50)


def test_only_exact_copies_are_copies():
    x = np.array([[0.0, 1], [2, 3]])
    assert copies([x, x + 1e-12, x.astype(np.float32), x.reshape(4, 1), x * [[-1, 1], [1, 1]]]).tolist() == [
        0,
        1,
        0,
        3,
        0,
    ]
