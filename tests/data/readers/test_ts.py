import pytest

from gesturezoo.data.errors import DataError

TS = "# a comment\n@problemName T\n@dimensions 2\n@classLabel true 1.0 Up\n@data\n1,?,3:4,5,6:1.0\n\n1,2,NaN:3,4,?:up\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_gaps_are_filled_and_padding_dropped(table, encoding):
    recordings = table(TS.replace("\n", "\r\n"), "t.ts", encoding)
    assert [x.tolist() for x in recordings.sequences] == [[[1, 4], [2, 5], [3, 6]], [[1, 3], [2, 4]]]
    assert (list(recordings.labels), recordings.channels) == (["1.0", "Up"], ("channel_0", "channel_1"))
    assert "filled 1 missing" in recordings.summary()


def test_time_stamps_and_no_labels(table):
    text = "@timeStamps true\n@classLabel false\n@data\n(2007-01-01 00:00:00,2),(2007-01-01 00:01:00,3):(0,4),(1,5)\n"
    recordings = table(text, "t.ts", subject="eve")
    assert (recordings.sequences[0].tolist(), recordings.labels[0]) == ([[2, 4], [3, 5]], "")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("4,5,6", "4,x,6", "row 6, column channel_1: 'x' is not a number"),
        ("4,5,6", "4,5", "row 6, column channel_1: 2 values"),
        ("4,5,6", "?,?,?", "row 6, column channel_1: the channel has no values"),
        (":4,5,6", "", "row 6: 1 channels"),
        (":up", "", "row 8: it ends in '3,4,?"),
        ("@classLabel", "@targetLabel", "regression"),
        ("@data", "", "no sequences after a line @data"),
    ],
)
def test_faults_are_refused_by_place(table, old, new, message):
    with pytest.raises(DataError, match=message):
        table(TS.replace(old, new), "t.ts")
