from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gesturezoo.data import events, store
from gesturezoo.data.errors import DataError
from gesturezoo.data.readers.file import Needs

INPUTS = Path(__file__).with_name("inputs")
RIGHT = [(15, 25, "wave"), (40, 52, "turn left")]
STREAM = pd.DataFrame({"time": np.arange(100) / 10, "x": np.random.default_rng(0).normal(size=100)})


@pytest.fixture
def marked(table, tmp_path):
    def marked(text, stream=STREAM, **settings):
        (tmp_path / "e.txt").write_text(text, encoding="utf-8")
        return table(stream.to_csv(), events=str(tmp_path / "e.txt"), **settings)

    return marked


FORMS = {
    "plain": "start,end,label\n4,5.2,turn left\n1.5,2.5,wave\n",
    "european": "Label;Start (s);Stop (s)\nwave;1,5;2,5\nturn left;4;5,2\nidle;6;7\n",
    "frames": "start_frame,end_frame,gesture\n15,25,wave\n40,52,turn left\n",
    "durations": "onset_ms,duration_ms,label\n1500,1000,wave\n4000,1200,turn left\n",
    "audacity": "1.500000\t2.500000\twave\n\\\t100.0\t900.0\n4.000000\t5.200000\tturn left\n",
    "elan": "g\t\t00:00:01.500\t1.5\t00:00:02.500\t2.5\t00:00:01.000\t1.0\twave\n"
    "g\t\t00:00:04.000\t4.0\t00:00:05.200\t5.2\t00:00:01.200\t1.2\tturn left\n",
    "elan in milliseconds": '"#file:///a.mp4"\n\ng\tann\t1500\t2500\twave\ng\tann\t4000\t5200\tturn left\n',
    "elan without participants": "g\t1500\t2500\t1000\twave\ng\t4000\t5200\t1200\tturn left\n",
    "elan with a numbered participant": "g\t7\t1500\t2500\twave\ng\t7\t4000\t5200\tturn left\n",
    "elan with paths": "g\t\t1.5\t2.5\twave\tt.eaf\t/a/t.eaf\ng\t\t4.0\t5.2\tturn left\tt.eaf\t/a/t.eaf\n",
    "a class and its number": "start,end,gesture,gesture_id\n1.5,2.5,wave,0\n4,5.2,turn left,1\n",
    "elan in capitals": "BEGIN TIME - MSEC,END TIME - MSEC,GESTURE,LEFT\n1500,2500,wave,\n4000,5200,,turn left\n",
    "elan by tier": "Begin Time - ss.msec\tEnd Time - ss.msec\tDuration - ss.msec\tleft\tright\n"
    "1.5\t2.5\t1.0\twave\t\n4.0\t5.2\t1.2\t\tturn left\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_tables_of_events_are_read_as_tools_export_them(marked, form):
    assert marked(FORMS[form]).events == [RIGHT]


@pytest.mark.parametrize(("start", "shift"), [(1.9e9, 0), (1.9e9, 1.9e9), (500, 0), (500, 500)])
def test_seconds_are_on_the_recordings_clock_or_count_from_its_start(marked, start, shift):
    text = f"start,end,label\n{shift + 1.5},{shift + 2.5},wave\n{shift + 4},{shift + 5.2},turn left\n"
    assert marked(text, STREAM.assign(time=STREAM.time + start)).events == [RIGHT]


def test_seconds_follow_the_times_across_a_pause_or_else_the_rate(marked):
    paused = STREAM.assign(time=STREAM.time + 20 * (STREAM.time > 3))
    for settings in ({}, {"rate": 10}):
        assert marked("start,end,label\n24,25.2,a\n", paused, **settings).events == [[(40, 52, "a")]]
    assert marked(FORMS["plain"], STREAM[["x"]], rate=10).events == [RIGHT]
    with pytest.raises(DataError, match=r"set data\.rate"):
        marked(FORMS["plain"], STREAM[["x"]])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1.5,2,a\n9,10.5,a\n", "row 3: the event from 9 to 10.5 s lies outside"),
        ("1.5,3,a\n2,2.2,a\n2.5,4,b\n", r"row 4: 'b' overlaps 'a' \(.*row 2\)"),
        ("2.5,2,a\n", "row 2: .* ends before it starts"),
        ("2.5,2.5,a\n", "row 2: the event is a point"),
        ("1.5,soon,a\n", "row 2, column end: 'soon' is not a time"),
        ("1.5,2,wave\n3,4,Wave\n", "row 3: 'Wave' is spelled 'wave' in .*row 2"),
        ("1,2,a\n", "set data.events_unit"),
        ("", "holds no events"),
    ],
)
def test_faults_are_refused_by_row(marked, rows, message):
    with pytest.raises(DataError, match=message):
        marked("start,end,label\n" + rows)


def test_a_row_says_which_recording_it_belongs_to(read, tmp_path):
    for name in ("ann/mon", "ann/tue", "bob/mon"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        STREAM.to_csv(tmp_path / f"{name}.csv")

    def found(text):
        (tmp_path / "marks.csv").write_text(text)
        return read(tmp_path, events=str(tmp_path / "marks.csv"), events_unit="frames").events

    wanted = [[], [(1, 5, "a"), (3, 9, "a")], [(2, 4, "b")]]
    assert found("file,start,end,label\ntue.csv,1,5,a\nann/tue,3,9,a\nbob/mon.csv,2,4,b\n") == wanted
    assert found("subject,recording,start,end,label\nann,tue,1,5,a\nann,tue,3,9,a\nbob,mon,2,4,b\n") == wanted
    (tmp_path / "marks.csv").unlink()
    (tmp_path / "ann/tue.txt").write_text(FORMS["audacity"])
    (tmp_path / "bob/mon.txt").write_text("")
    assert read(tmp_path, events=str(tmp_path)).events == [[], RIGHT, []]
    with pytest.raises(DataError, match="row 3: no recording has sequence tue"):
        (tmp_path / "two.csv").write_text("file,start,end,label\nmon,1.5,2,a\ntue,3,4,a\n")
        read(tmp_path / "ann/mon.csv", events=str(tmp_path / "two.csv"))
    (tmp_path / "two.csv").unlink()
    for name, message in (("mon", "row 2: the event could belong to any of 2"), ("wed", "row 2: no recording has")):
        with pytest.raises(DataError, match=message):
            found(f"file,start,end,label\n{name},1,5,a\n")


@pytest.mark.parametrize("rest", ["", "idle", "NULL"])
def test_a_label_column_gives_events_that_outlast_converting_and_resampling(table, read, tmp_path, rest):
    labels = events.per_frame(RIGHT, 100)
    found = table(STREAM.assign(label=np.where(labels == "", rest, labels)).to_csv())
    assert (found.events, list(found.labels)) == ([RIGHT], [""])
    store.write(tmp_path / "d.h5", found)
    assert read(tmp_path / "d.h5", needs=Needs(None, 20)).events == [[(30, 50, "wave"), (80, 104, "turn left")]]


def test_events_label_windows(marked):
    found = marked(FORMS["plain"], window=10, stride=5)
    assert ({name: label for name, label in zip(found.names, found.labels, strict=True) if label}, found.events) == (
        {"t@15": "wave", "t@40": "turn left"},
        None,
    )


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([(0, 5, "a")], "event 0: an event is"),
        ([[], []], "1 recordings but 2 lists"),
        ([[(0.5, 5, "a")]], "whole numbers"),
        ([[(0, 5, None)]], "needs a string or an integer"),
        ([[(0, 5, "a"), (8, 11, "a")]], "recording 0, event 1: frames 8 to 11 lie outside"),
        ([[(4, 6, "b"), (0, 9, "a"), (1, 2, "a")]], "event 0: 'b' overlaps 'a'"),
    ],
)
def test_events_from_python_follow_the_same_rules(given, message):
    with pytest.raises(DataError, match=message):
        events.checked(given, [10])


@pytest.mark.parametrize(
    ("name", "rate", "count", "ignored"), [("machete_mouse", 60, 300, 78), ("uci_emg", 25, 640, 0)]
)
def test_published_streams(read, shared_data, tmp_path, name, rate, count, ignored):
    found = read(shared_data / "streams" / f"{name}.h5")
    assert (found.rate, sum(map(len, found.events)), sum(map(len, found.ignore or []))) == (rate, count, ignored)
    store.write(tmp_path / "d.h5", found)
    assert store.read(tmp_path / "d.h5").digest() == found.digest()


def test_a_slip_among_cut_gestures_does_not_make_them_a_stream(table):
    rows = STREAM.assign(sequence=np.arange(100) // 10, label="wave")
    rows.loc[15, "label"] = "idle"
    with pytest.raises(DataError, match="row 17, column label: 'idle' is a second label"):
        table(rows.to_csv())
    streams = pd.concat([STREAM.assign(recording=name, label=events.per_frame(RIGHT, 100)) for name in "ab"])
    assert table(streams.to_csv()).events == [RIGHT] * 2


@pytest.mark.parametrize(
    ("name", "recording", "wanted"),
    [
        *(
            (f"elan_{form}.txt", "take1.csv", RIGHT)
            for form in ("descriptions", "file_name", "no_tier", "tier_columns")
        ),
        ("audacity_start.txt", "take1.csv", [(15, 25, "start"), (40, 52, "stop")]),
        ("../behaviours/events.tsv", "../behaviours/take.csv", [(12, 25, "wave"), (40, 51, "nod"), (70, 84, "wave")]),
    ],
)
def test_each_export_gives_its_right_events(read, name, recording, wanted):
    assert read(INPUTS / "annotations" / recording, events=str(INPUTS / "annotations" / name)).events == [wanted]


def test_elans_labels_may_be_numbers(marked):
    assert marked("g\t\t1500\t2500\t1000\t3\ng\t\t4000\t5200\t1200\t7\n").events == [[(15, 25, "3"), (40, 52, "7")]]


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("start,end,hand,kind\n1.5,2.5,left,wave\n4,5.2,right,turn left\n", "kind"),
        ("start,end,activity,gesture\n1.5,2.5,sit,wave\n4,5.2,sit,turn left\n", "gesture"),
        ("1.5\t2.5\t0.9\twave\n4\t5.2\t0.7\tturn left\n", 3),
    ],
)
def test_a_setting_chooses_among_columns_that_could_be_the_label(marked, text, column):
    with pytest.raises(DataError, match=r"choose with data\.events_label"):
        marked(text)
    assert marked(text, events_label=column).events == [RIGHT]


def test_boris_rows_that_start_or_stop_an_event_are_refused(marked):
    with pytest.raises(DataError, match="BORIS's aggregated events"):
        marked("Time\tSubject\tBehavior\tStatus\n1.5\t\twave\tSTART\n2.5\t\twave\tSTOP\n")
