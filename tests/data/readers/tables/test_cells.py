import io
import re
import unicodedata

import numpy as np
import pandas as pd
import pytest

from gesturezoo.data import errors
from gesturezoo.data.errors import DataError

CLEAN = """subject,sequence,label,time,x,y
007,1,très,0.5,1.5,1200.25
007,1,très,1.5,-2.5,3
7,1,NA,0.5,0.125,4
7,1,NA,1.5,2,-1
7,2,None,0.5,8,0.5
7,2,None,1.5,1,7
"""
HEADER, *ROWS = CLEAN.splitlines()
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def lines(*parts):
    return "\n".join(parts) + "\n"


def timed(first, second):
    """The clean table with other times, and the rows of each sequence reversed."""
    rows = [ROWS[place ^ 1].split(",") for place in range(6)]
    return lines(HEADER, *(",".join([*row[:3], f'"{first if row[3] == "0.5" else second}"', *row[4:]]) for row in rows))


def pandas(**settings):
    return pd.read_csv(io.StringIO(CLEAN), dtype=str, keep_default_na=False).to_csv(**settings)


def test_the_clean_table(table):
    recordings = table(CLEAN)
    assert list(zip(recordings.subjects, recordings.names, recordings.labels, strict=True)) == [
        ("007", "1", "très"),
        ("7", "1", "NA"),
        ("7", "2", "None"),
    ]
    assert recordings.sequences[0].tolist() == [[1.5, 1200.25], [-2.5, 3]]
    assert (recordings.channels, recordings.notes) == (("x", "y"), ())


SAME = {
    "european": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "spaces": "# " + CLEAN.replace(",", "  "),
    "padding": CLEAN.replace(",", " , "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Study 3, pilot; second take\n\nSubject:,ann\nRate,50,,,,\n" + CLEAN,
    "title in words": "Label and time for each subject\n" + CLEAN,
    "excel's separator line": "sep=;\n" + EUROPEAN,
    "units": lines(HEADER, ",,,s,m/s2,1/s", *ROWS),
    "blank rows": lines("", HEADER, "", *ROWS[:3], "  ", ",,,,,", *ROWS[3:], ""),
    "joined files": lines(HEADER, *ROWS[:2], HEADER, *ROWS[2:], "# end"),
    "header case": lines(" Subject,SEQUENCE ,Label,Time ,x,y", *ROWS),
    "synonyms": lines("ParticipantID,trial_no,gesture,Timestamp (ms),x,y", *ROWS),
    "index": pandas(),
    "index saved twice": "Unnamed: 0" + pandas(),
    "index by name": "index" + pandas(),
    "quotes": pandas(index=False, quoting=1),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": lines(HEADER, *(row + "," for row in ROWS)),
    "remarks": lines(HEADER + ",device,notes", *(row + ",watch 2," for row in ROWS)),
    "code for the label": lines(HEADER + ",class_id", *(f"{row},{place // 2}" for place, row in enumerate(ROWS))),
    "interleaved": lines(HEADER, *ROWS[1::2], *ROWS[::2]),
    "repeated row": lines(HEADER, *ROWS, ROWS[0]),
    "decomposed accent": CLEAN.replace("très", unicodedata.normalize("NFD", "très"), 1),
    "label on one row": CLEAN.replace("très", "", 1),
    "integers as floats": re.sub(r"7,(\d),", r"7,\1.0,", CLEAN),
    "thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "european thousands": EUROPEAN.replace("1200,25", "1.200,25"),
    "spaced thousands": EUROPEAN.replace("1200,25", "1\xa0200,25"),
    "minus sign": CLEAN.replace("-", "−"),
    "epoch": timed(1700000000001, 1700000000002),
    "iso": timed("2024-03-01T10:00:00", "2024-03-01 10:00:00.020"),
    "zones": timed("2024-10-27T02:59:59+02:00", "2024-10-27T02:00:00+01:00"),
    "named zone": timed("2024-03-01 10:00:00 UTC", "2024-03-01 10:00:01 UTC"),
    "comma fraction": timed("2024-03-01 10:00:00", "2024-03-01 10:00:00,02"),
    "day first": timed("31.01.2024 23:59:59,9", "01.02.2024 00:00:00"),
    "month first": timed("1/2/2024 9:59:59 AM", "1/2/2024 1:00:00 PM"),
    "short year": timed("3/14/24 9:59:59", "3/14/24 10:00:00"),
    "month name": timed("31-Jan-2024 10:00:00", "01-Feb-2024 09:00:00"),
    "clock": timed("9:59:59.5", "10:00:00"),
    "duration": timed("0 days 00:00:00", "0 days 00:00:00.020000"),
    "midnight": timed("23:59:59.5", "00:00:00.1"),
    "minutes": timed("59:59.9", "00:00.1"),
}


@pytest.mark.parametrize("form", SAME)
def test_ordinary_forms_give_the_clean_result(table, form):
    assert table(SAME[form]).digest() == table(CLEAN).digest()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_usual_encodings_need_no_setting(table, encoding):
    assert table(EUROPEAN, saved_as=encoding).digest() == table(CLEAN).digest()


@pytest.mark.parametrize(
    ("encoding", "label"),
    [("cp1251", "мах"), ("shift_jis", "手"), ("latin-1", "é"), ("utf-16-le", "é"), ("utf-8-sig", "é"), ("utf8", "é")],
)
def test_other_encodings_are_named(table, encoding, label):
    assert table(CLEAN.replace("très", label), saved_as=encoding, encoding=encoding).labels[0] == label
    assert table(CLEAN.replace("très", label), encoding=encoding).labels[0] == label


REFUSED = [
    (CLEAN.replace("-2.5", "oops"), "t.csv, row 3, column x: 'oops' is not a number"),
    ("Title\n\n" + CLEAN.replace("-2.5", "inf"), "row 5, column x: 'inf'"),
    (CLEAN.replace("-2.5", "2_5"), "row 3, column x: '2_5'"),
    (CLEAN.replace("1.5,1200.25", "ERR,ERR"), "row 2, column x: 'ERR'"),
    ("x,y\n1,2.5 g\n3,1.5 g\n", "row 2, column y: '2.5 g'"),
    (CLEAN.replace("0.125", "").replace("1.5,2,", "1.5,NaN,"), "row 4, column x: the channel has no values"),
    (CLEAN.replace("NA", "wave", 1), "row 5, column label: 'NA' is a second label.*data.window"),
    (CLEAN.replace("None", "Très"), "row 6, column label: 'Très' is spelled 'très' in row 2"),
    (CLEAN.replace("\n7,2", "\n,2", 1), "row 6, column subject: the subject is missing"),
    (CLEAN + "Total,,,,10,1213\n", "row 8 holds totals"),
    ("#DIV/0!,2\n1,3\n4,5\n", "row 1, column channel_0"),
    (CLEAN[:-3], "row 7: 5 fields, but 6 columns"),
    (CLEAN.replace("-2.5", "-2,5"), "row 3: 7 fields, but 6 columns"),
    ("x,y\n1,5,2,5\n3,5,1,5\n", "row 2: 4 fields, but 2 columns"),
    (CLEAN.replace("NA", '"NA', 1), "row 4: a quote"),
    (CLEAN.replace(",y", ",X"), "columns 5 and 6 are both named X"),
    (CLEAN.replace("NA,0.5", "NA,"), "row 4, column time: the time is missing"),
    (timed("2024-03-01 10:00", "soon after"), "column time: 'soon after'"),
    (timed("01/02/2024", "02/01/2024").replace("01/02", "03/01", 1), "whether the day or the month comes first"),
    (CLEAN + "007,1,très,0.5,9,9\n", "row 8, column time: row 2 has the same time"),
    ('x,y\n"1,200",3\n950,4\n', "row 2, column x: '1,200' has a comma, which may separate thousands"),
    ("x;y\n1.200;3,5\n950;4\n", "'3,5' has a comma, but row 2 has '1.200'"),
    (HEADER, "no rows of data"),
    ("subject,label\nann,wave\n", "no column of numbers"),
    ("", "is empty"),
    (" \n\n", "is empty"),
]


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_faults_are_refused_by_place(table, text, message):
    with pytest.raises(DataError, match=message):
        table(text)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"window": 0}, "data.window must"),
        ({"window": 3}, "longest recording, of 2 frames"),
        ({"stride": 2}, "needs data.window"),
        ({"columns": {"lable": "x"}}, "data.columns maps"),
        ({"columns": {"label": "kind"}}, "no column 'kind', which data.columns.label names"),
        ({"channels": ["z"]}, "no column 'z', which data.channels names"),
        ({"decimal": "dot"}, "data.decimal must"),
        ({"encoding": "klingon"}, "not a known encoding"),
        ({"encoding": "ascii", "saved_as": "cp1252"}, "is not text in.*data.encoding"),
        ({"subject": "bob"}, "not among the subjects.*007, 7"),
        ({"name": "t.mat"}, "export this one as CSV"),
    ],
)
def test_wrong_settings_are_named(table, settings, message):
    with pytest.raises(ValueError, match=message):
        table(CLEAN, **settings)


@pytest.mark.parametrize("data", ["file", "msrc12", "chalearn2013", "natops"])
def test_a_path_is_needed(read, data, tmp_path):
    with pytest.raises(DataError, match=r"data\.path is not set"):
        read(data=data)
    with pytest.raises(DataError, match="no such file"):
        read(tmp_path / "absent", data=data)
    with pytest.raises(DataError, match=r"holds no|has no"):
        read(tmp_path, data=data)


def test_the_size_limit_covers_text_and_windows(table, monkeypatch):
    monkeypatch.setattr(errors, "MAX_BYTES", 1000)
    with pytest.raises(DataError, match="the limit is"):
        table("x\n" + "1\n" * 600)
    with pytest.raises(DataError, match=r"data\.stride=1 makes.*the limit is"):
        table("x\n" + "1\n" * 60, window=30, stride=1)


def test_settings_override_what_is_found(table):
    renamed = lines("who,n,kind,clock,x,y", *ROWS)
    columns = {"subject": "WHO", "sequence": "n", "label": "kind", "time": "clock"}
    assert table(renamed, columns=columns).digest() == table(CLEAN).digest()
    assert table(CLEAN, ignore=["Y"]).channels == table(CLEAN, channels=["x"]).channels == ("x",)
    assert table("activity,x\n1,2\n3,1\n", channels=["activity", "x"]).sequences[0].tolist() == [[1, 2], [3, 1]]
    assert table("x;y\n1.200;3,5\n950;4\n", decimal="comma").sequences[0].tolist() == [[1200, 3.5], [950, 4]]
    assert table('x,y\n"1,200",3\n950,4\n', decimal="point").sequences[0].tolist() == [[1200, 3], [950, 4]]
    assert list(table(CLEAN, subject=7).labels) == ["NA", "None"]


@pytest.mark.parametrize("text", ["sequence,x\n1,5\n2,6\n", "subject,label,sequence,x\n,,1,5\n,,2,6\n"])
def test_a_new_participant_needs_no_labels_or_subject(table, text):
    recordings = table(text, subject="eve")
    assert (list(recordings.labels), list(recordings.subjects)) == (["", ""], ["eve", "eve"])


@pytest.mark.parametrize(
    ("text", "channels", "frames"),
    [
        ("1,2\n4,3\n", ("channel_0", "channel_1"), [[1, 2], [4, 3]]),
        ("1,5;2\n4;3,5\n", ("channel_0", "channel_1"), [[1.5, 2], [4, 3.5]]),
        ("a,b,1.5\na,c,2\n", ("channel_2",), [[1.5], [2]]),
        ("1.5\n-2\n", ("channel_0",), [[1.5], [-2]]),
        (",0,1\n0,7,2\n1,4,3\n", ("0", "1"), [[7, 2], [4, 3]]),
        ("label,0,1\na,7,2\na,4,3\n", ("0", "1"), [[7, 2], [4, 3]]),
        ("Rate,50\nacc x,acc y,acc z\n1,2,3\n", ("acc x", "acc y", "acc z"), [[1, 2, 3]]),
        ("force (N)\n1\n2\n", ("force (N)",), [[1], [2]]),
        ("thumb,index\n1,5\n2,3\n3,4\n", ("thumb", "index"), [[1, 5], [2, 3], [3, 4]]),
        ("x,y\n,\n1,\n2,3\n", ("x", "y"), [[1, 3], [2, 3]]),
        ("time,x\n0,5\n0,3\n1,3\n1,4\n", ("x",), [[5], [3], [3], [4]]),
    ],
)
def test_bare_tables(table, text, channels, frames):
    recordings = table(text)
    assert (recordings.channels, recordings.sequences[0].tolist()) == (channels, frames)


def test_gaps_are_interpolated_in_time_within_each_sequence_and_counted(table):
    recordings = table("sequence,time,x,y\n1,0,0,n/a\n1,1,,5\n1,4,8,6\n1,5,NaN,7\n2,0,100,0\n")
    assert recordings.sequences[0].tolist() == [[0, 5], [2, 5], [8, 6], [8, 7]]
    assert re.match(
        r"filled 3 missing values .*: x \(2\), y \(1\); the first is in .*row 2, column y", recordings.notes[0]
    )


def test_a_long_table_is_read_exactly_and_a_late_fault_is_placed(table):
    values = np.random.default_rng(0).integers(-999, 999, (1500, 2))
    text = pd.DataFrame({"sequence": np.arange(1500) // 7, "x": values[:, 0], "y": values[:, 1]}).to_csv(index=False)
    np.testing.assert_array_equal(np.concatenate(table(text).sequences), values)
    with pytest.raises(DataError, match="row 1502, column y"):
        table(text + "214,1,bad\n")


@pytest.mark.slow
def test_mangled_tables_are_read_or_refused_but_never_crash(table):
    rng, outcomes = np.random.default_rng(0), set()
    pieces = [*',;\t"\n\0 .-:#', "nan", "1e999", "é", "time", "2024-01-01", "10:00"]
    for _ in range(150):
        text = list(SAME[rng.choice(list(SAME))])
        for place in rng.integers(len(text), size=rng.integers(1, 4)):
            text[place] = pieces[rng.integers(len(pieces))]
        try:
            outcomes.add(all(np.isfinite(x).all() for x in table("".join(text)).sequences))
        except DataError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


@pytest.mark.parametrize(
    "rows",
    [
        {"x": [0, *[101_325, 101_327] * 10]},  # a sensor that warms up
        {"x": 1e4 * 0.5 ** np.arange(21)},  # an impact that dies away
        {"x": [7, *[0] * 20]},  # a tap
        {"gesture": "a", "gesture_id": 3, "x": np.arange(21) % 4},
        {"label": "a", "category": [*"ab" * 10, "a"], "x": np.arange(21) % 4},
        {"time": np.arange(21) / 4, "epoch": 1.9e9 + np.arange(21) // 4, "x": np.arange(21) % 4},
    ],
)
def test_ordinary_tables_have_one_reading(table, rows):
    assert table(pd.DataFrame(rows).to_csv(index=False)).sequences[0].ravel().tolist() == pytest.approx(rows["x"])
