"""Where a table's sequences and windows begin and end."""

import pytest

from gesturezoo.data.errors import DataError


def test_sequence_numbers_that_restart(table):
    assert len(table("session,sequence,x\n1,1,5\n2,1,6\n")) == 2
    assert list(table("trial,rep,x\n1,1,5\n1,2,6\n2,1,3\n").names) == ["1/1", "1/2", "2/1"]
    assert list(table("label,sequence,x\na,1,5\nb,1,6\n", columns={"session": "label"}).labels) == ["a", "b"]


def test_windows_of_a_recording_labelled_frame_by_frame(table):
    def recording(labels):
        return "label,x\n" + "".join(f"{label.strip()},{place * place % 11}\n" for place, label in enumerate(labels))

    windows = table(recording("aaaaabbbb    "), window=3, stride=2)
    assert list(windows.labels) == ["a", "a", "", "b", "", ""]
    assert list(windows.names) == [f"t@{start}" for start in range(0, 11, 2)]
    assert windows.sequences[1].ravel().tolist() == [4, 9, 5]
    assert "left 2 windows unlabelled" in windows.summary()
    assert list(windows.ids()) == list(table(recording(" " * 13), window=3, stride=2).ids())


def test_windows_never_span_two_recordings(table):
    windows = table("subject,x\n" + "a,1\n" * 5 + "b,2\n" * 4 + "c,3\n", window=2)
    assert [x.ravel().tolist() for x in windows.sequences] == [[1, 1], [1, 1], [2, 2], [2, 2]]
    assert "dropped 1 frames" in windows.summary()
    assert "dropped 1 recordings" in windows.summary()


@pytest.mark.parametrize(
    ("text", "settings", "lengths"),
    [
        ("x,y\n1,2\n3,1\n\n1,4\n0,2\n5,5\n\n", {}, [5]),
        ("x,y\n1,2\n3,1\n\n1,4\n0,2\n5,5\n", {"blank_lines": "split"}, [2, 3]),
        ("x,y\n1,2\n3,1\n\n1,4\n0,2\n\n", {}, [2, 2]),
        ("x,y\n1,2\n3,1\n\n1,4\n0,2\n\n", {"blank_lines": "skip"}, [4]),
        ("x,y\r\r\n1,2\r\r\n3,1\r\r\n1,4\r\r\n0,2\r\r\n", {}, [4]),
        ("time,y\n1,2\n2,1\n\n3,4\n4,2\n\n5,1\n6,0\n", {"blank_lines": "skip"}, [6]),
        ("time,y\n1,2\n2,1\n\n1,4\n2,2\n\n1,1\n2,0\n", {}, [2, 2, 2]),
        ("x,y\n1,2\n3,1\n,\n1,4\n0,2\n,\n5,1\n6,0\n", {}, [2, 2, 2]),
        ("x\n" + "\n".join("1\n4\n2\n" * size for size in (9, 3, 14, 6, 9)), {}, [27, 9, 42, 18, 27]),
        ("x0,x1,y0,y1\n1,2,3,4\n5,,7,\n", {"row_frames": 2}, [2, 1]),
    ],
)
def test_what_ends_a_sequence(table, text, settings, lengths):
    assert [len(x) for x in table(text, **settings).sequences] == lengths


@pytest.mark.parametrize(
    ("text", "message", "settings", "lengths"),
    [
        ("time,y\n1,2\n2,1\n\n3,4\n4,2\n\n5,1\n6,0\n", "row 5: .* time runs on", {"blank_lines": "split"}, [2, 2, 2]),
        ("\n".join("1\n4\n" * size for size in (9, 7, 1, 12)), "row 35: only 2 frames", {"blank_lines": "skip"}, [58]),
        ("\n".join("1\n4\n" * size for size in (9, 5, 4, 9, 9)), "row 20: only 10 fr", {"blank_lines": "skip"}, [72]),
        ("x,y\n900,2500\n" + "1,4\n2,-3\n" * 3, "row 2 lies far outside", {"skip_rows": 1}, [6]),
        ("x,y\n900,2500\n" + "1,4\n2,-3\n" * 3, "row 2 lies far outside", {"skip_rows": 0}, [7]),
        ("2031-02-20 17:55:19\n4.0\n" + "0.5\n0.25\n" * 3, "row 1, column channel_0", {"skip_rows": 2}, [6]),
        ("trial,activity,gesture,x\n1,sit,a,1\n2,sit,b,3\n", "activity, gesture", {"columns": {"label": 2}}, [1, 1]),
        (
            "time,uptime_ms,x\n" + "".join(f"{step / 50},{step * 10},{step % 3}\n" for step in range(50)),
            "'time' and 'uptime_ms' disagree",
            {"columns": {"time": "uptime_ms"}},
            [50],
        ),
    ],
)
def test_where_two_readings_are_possible_the_refusal_names_a_setting_that_works(
    table, text, message, settings, lengths
):
    with pytest.raises(DataError, match=rf"{message}.*data\.{next(iter(settings))}"):
        table(text)
    assert [len(x) for x in table(text, **settings).sequences] == lengths
