"""Live streams, as arrays and as lines of text."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gesturezoo import Classifier
from gesturezoo.data import rates
from gesturezoo.errors import DataError, UsageError
from gesturezoo.spotting import scorer
from gesturezoo.spotting.lines import Reader, follow
from tests.streams import CHANNELS, RATE, fitted, person, table

FRAMES = person("ann", 30, take=1).frames


def pushed(frames, cuts, rate=None):
    live, events = fitted().stream(rate=rate), []
    for chunk in np.split(frames, cuts):
        before, new = live.seen, live.push(chunk)
        assert all(before < event.decided <= live.seen for event in new)
        events += new
    return events + live.close()


@pytest.mark.slow
@pytest.mark.parametrize("rate", [RATE, 11, 60])
def test_any_chunks_give_exactly_spots_events(rate):
    frames, rng = rates.resample(FRAMES, RATE, rate), np.random.default_rng(0)
    found = fitted().spot(frames, rate=rate)
    assert len(found) >= 4
    for cuts in (np.arange(1, len(frames)), np.sort(rng.integers(len(frames), size=40)), []):
        assert pushed(frames, cuts, rate) == found


def test_a_classifier_whose_digits_depend_on_its_batch_changes_nothing(monkeypatch):
    predict = Classifier.predict_proba

    def noisy(self, X, *whose):
        probs = predict(self, X, *whose)
        return probs * np.exp(np.random.default_rng(len(X)).uniform(-0.02, 0.02, probs.shape))

    monkeypatch.setattr(Classifier, "predict_proba", noisy)
    monkeypatch.setattr(scorer, "TIE_MARGIN", 0.04)
    monkeypatch.setattr(scorer, "GRAIN", 0.2)
    assert pushed(FRAMES, np.arange(1, len(FRAMES))) == fitted().spot(FRAMES)


def test_the_end_of_a_recording_settles_its_last_gesture():
    first = fitted().spot(FRAMES)[0]
    [event] = found = fitted().spot(FRAMES[: first.stop + 5])
    assert (event.label, event.decided) == (first.label, first.stop + 5)
    assert pushed(FRAMES[: first.stop + 5], [20]) == found


def test_memory_and_answers_stay_the_same_as_a_stream_goes_on():
    live, sizes, rounds = fitted().stream(), [], []
    for turn in range(12):
        rounds.append([(event.start - turn * len(FRAMES), *event[2:4]) for event in live.push(FRAMES)])
        state = live._stretch.scorer.recent, live._stretch.resampler, live._stretch.suppression, live._unchecked
        sizes.append(len(pickle.dumps(state)))
    assert rounds[1] == rounds[-1] != [] and max(sizes) < sizes[0] + 200


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([[0, 0, 1], [0, np.nan, 1]], "frame 301 has NaN in channel ay"),
        (np.zeros((4, 2)), r"shape \[4, 2\], but the spotter was fitted on 3 channels"),
        ([[0, 0, 1], [0, 1]], "not an array of numbers"),
        (table("ann", 5)[["ax", "az"]], "lacks the channels ay"),
    ],
)
def test_a_bad_push_is_refused_and_loses_nothing(bad, message):
    live = fitted().stream()
    events = live.push(FRAMES[:300])
    with pytest.raises(DataError, match=message):
        live.push(bad)
    events += live.push(FRAMES[300]) + live.push(table("ann", 30, take=1).iloc[301:, ::-1]) + live.close()
    assert events == fitted().spot(FRAMES)
    with pytest.raises(UsageError, match="closed"):
        live.push(FRAMES)


def test_other_units_are_refused_at_first_and_warned_of_later(caplog):
    with pytest.raises(DataError, match="other units"):
        pushed(1000 * FRAMES, np.arange(5, 200, 5))
    pushed(np.concatenate([FRAMES, 1000 * FRAMES]), [len(FRAMES)])
    assert "other units" in caplog.text


def test_a_glitch_or_a_channel_at_rest_does_not_end_a_stream():
    frames, found = FRAMES.copy(), fitted().spot(FRAMES)
    frames[:150, 2] *= 0.01
    frames[found[2].start + 3, 0] = 1e300
    assert pushed(frames, np.arange(5, len(frames), 5))[-2:] == found[-2:]


def test_a_brief_gap_is_bridged_and_a_long_one_begins_anew():
    found = fitted().spot(FRAMES)
    at, live, held = found[1].start + 5, fitted().stream(), FRAMES.copy()
    held[at : at + 3] = held[at - 1]
    assert live.push(FRAMES[:at]) + live.skip(3) + live.push(FRAMES[at + 3 :]) + live.close() == fitted().spot(held)
    live, at = fitted().stream(), found[1].decided - 1
    before = live.push(FRAMES[:at]) + live.skip(1000)
    assert [event[:3] for event in before] == [event[:3] for event in found[:2]]
    assert [event.start - at - 1000 for event in live.push(FRAMES) + live.close()] == [event.start for event in found]


def followed(lines, rate=None):
    return [event for event, _ in follow(lines, fitted(), None, rate)]


@pytest.mark.parametrize("form", [{}, {"sep": ";", "decimal": ","}, {"sep": " ", "header": False, "columns": CHANNELS}])
def test_lines_give_the_events_of_their_frames(form):
    text = table("ann", 12).iloc[:, ::-1].to_csv(index=False, **form)
    assert followed(["booting...", *text.splitlines(), ""]) == fitted().spot(person("ann", 12).frames) != []


@pytest.mark.slow
def test_bad_lines_and_dropped_stretches_are_named_and_passed_over(caplog):
    lines, found = table("ann", 30, take=1).to_csv(index=False).splitlines(), fitted().spot(FRAMES)
    lines[10], lines[20], lines[21], lines[30] = "0.1,nan,1,0.36,ann,", "1,2", "\0\ufffd", "0,x,1,1.16,ann,"
    gap = found[1].decided + 2
    del lines[gap : gap + 4 * 3]
    assert [event[:3] for event in followed(lines)[:2]] == [event[:3] for event in found[:2]]
    assert abs(followed(lines)[-1].stop - found[-1].stop) <= 6
    for words in (
        "Line 11 has 'nan'",
        "Line 21 has 2 values, not 6",
        "Line 31 has 'x'",
        "About 12 frames were dropped",
    ):
        assert words in caplog.text
    with pytest.raises(DataError, match="no frame could be read: line 1 has 2 values, not 3"):
        followed(iter(lambda: "1,2", None))


def test_a_line_may_have_an_absent_landmark():
    reader = Reader(replace(fitted().classifier_.expects_, has_points=True))
    assert [row.frame for row in reader.rows(["1,nan,2", "3,,4"])] == [[1, 0, 2], [3, 0, 4]]


def test_the_times_of_lines_give_their_rate():
    rows = table("ann", 12).assign(time=lambda rows: rows["time"] / 2)
    assert followed(rows.to_csv(index=False).splitlines()) == fitted().spot(rows[CHANNELS], rate=2 * RATE)


@pytest.mark.parametrize("line", [0, 1, 9, 100, 299])
@pytest.mark.parametrize("error", [9000, 0.22, -0.3, -500])
@pytest.mark.slow
def test_a_glitched_time_moves_no_event(line, error):
    rows = table("ann", 12).assign(time=lambda rows: rows["time"] + 500)
    rows.loc[line, "time"] += error
    assert followed(rows.to_csv(index=False).splitlines()) == fitted().spot(rows[CHANNELS]) != []


@pytest.mark.parametrize(("step", "rate"), [(500 // RATE, 2 * RATE), (1000 // RATE, RATE), (1, RATE)])
def test_whole_times_are_milliseconds_unless_they_count_frames(step, rate):
    rows = table("ann", 12).assign(time=lambda rows: step * np.arange(len(rows)))
    assert followed(rows.to_csv(index=False).splitlines()) == fitted().spot(rows[CHANNELS], rate=rate) != []


@pytest.mark.parametrize("end", [",", ", ", ";"])
@pytest.mark.parametrize("header", [[], [",".join(CHANNELS)], [",".join(CHANNELS) + ","]])
def test_a_line_may_end_in_a_separator(header, end):
    frames = person("ann", 12).frames
    assert followed([*header, *(",".join(map(str, x.tolist())) + end for x in frames)]) == fitted().spot(frames) != []


def test_a_time_column_does_not_stand_in_for_a_missing_channel():
    with pytest.raises(DataError, match=f"the header lacks the channels {CHANNELS[-1]}"):
        followed(table("ann", 12)[["time", *CHANNELS[:-1]]].to_csv(index=False).splitlines())


def test_data_frames_whose_times_show_another_rate_are_refused():
    rows = pd.DataFrame(FRAMES[:90], columns=CHANNELS)
    live = fitted().stream()
    live.push(rows.assign(time=np.arange(len(rows)) / RATE))
    assert live.seen == len(rows)
    with pytest.raises(DataError, match=rf"stream\(rate={4 * RATE:g}\)"):
        fitted().stream().push(rows.assign(time=np.arange(len(rows)) / 4 / RATE))


@pytest.mark.parametrize("source", [10.0, 25.2, 60.0, 333.0])
def test_resampling_as_frames_arrive_equals_resampling_them_all(source):
    rng, resampler, parts = np.random.default_rng(0), rates.Resampler(source, 25.0), []
    frames = rng.normal(size=(400, 2))
    for chunk in np.split(frames, np.sort(rng.integers(400, size=150))):
        parts.append(resampler.push(chunk))
        made = sum(map(len, parts))
        assert resampler.needed(made + 1) > resampler.seen and (not made or resampler.needed(made) <= resampler.seen)
    whole = np.concatenate([*parts, resampler.push(frames[:0], last=True)])
    np.testing.assert_allclose(whole, rates.resample(frames, source, 25.0), atol=1e-12)
