import csv

import pandas as pd
import pytest

from gesturezoo.data.errors import DataError
from gesturezoo.data.sheets import apply_labels, write_sheet

AWKWARD = ["=1+1", "'=1+1", "@x", "-up", "-1", "<b>", "NA", "None", "007", "7", "1.0", "très", "a,b;c", '"q"', "'tis"]


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    write_sheet(tmp_path / "s.csv", pd.DataFrame({"=p": [-0.5, 2.0], "label": ["=1+1", "é"], "mixed": [-3, " +A1"]}))
    assert (tmp_path / "s.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with (tmp_path / "s.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [["'=p", "label", "mixed"], ["-0.5", "'=1+1", "-3"], ["2.0", "é", "' +A1"]]


def test_awkward_labels_survive_being_written(made, tmp_path):
    recordings = made([""] * len(AWKWARD))
    write_sheet(tmp_path / "s.csv", pd.DataFrame({"id": recordings.ids(), "label": AWKWARD}))
    assert list(apply_labels(recordings, tmp_path / "s.csv", AWKWARD).labels) == AWKWARD


@pytest.mark.parametrize(("sep", "encoding"), [(",", "utf-8"), (";", "cp1252"), ("\t", "utf-16")])
@pytest.mark.parametrize("classes", [AWKWARD, ()])
def test_typed_labels_join_on_the_id_in_any_locale(made, tmp_path, sep, encoding, classes):
    labels = [label for label in AWKWARD if label != "'=1+1"] + [""]
    recordings = made([""] * len(labels) + ["kept"])
    sheet = pd.DataFrame({"score": 0.25, "ID ": recordings.ids()[:-1], "Label": labels}).sample(frac=1, random_state=0)
    sheet.to_csv(tmp_path / "s.csv", sep=sep, encoding=encoding, decimal="." if sep == "," else ",")
    assert list(apply_labels(recordings, tmp_path / "s.csv", classes).labels) == [*labels, "kept"]


@pytest.fixture
def fill(made, tmp_path):
    def fill(rows, classes):
        recordings = made(["", "", "wave"])
        (tmp_path / "s.csv").write_text("id;label\n" + rows.format(*recordings.ids()), encoding="utf-8")
        return list(apply_labels(recordings, tmp_path / "s.csv", classes).labels)

    return fill


@pytest.mark.parametrize(
    ("typed", "meant"), [("7", "007"), ("1", "1.0"), ("0,5", "0.5"), ("TRUE", "true"), ("'007", "007")]
)
def test_what_a_spreadsheet_made_of_a_label_is_undone(fill, typed, meant):
    assert fill(f"{{0}};{typed}\n{{1}}\n{{2}};Wave\n", ["007", "1.0", "0.5", "true", "wave"]) == [meant, "", "wave"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("{0};wave\nzzz;wave\n", r"s\.csv, row 3, column id: no sequence has the id 'zzz'"),
        ("{0};wave\n{0};clap\n", "row 3, column label: 'clap' conflicts with 'wave', from row 2"),
        ("{2};wave\n{2};clap\n", "row 3, column label: 'clap' conflicts with 'wave', from row 2"),
        ("{0};7\n", "row 2, column label: '7' could be any of 007, 07"),
        ("{0};wvae\n", "row 2, column label: 'wvae' is not one of the model's labels"),
        ("{0};\n", "has no labels"),
    ],
)
def test_faults_are_refused_by_row(fill, rows, message):
    with pytest.raises(DataError, match=message):
        fill(rows, ["wave", "clap", "007", "07"])


def test_a_sheet_replaces_a_recordings_own_label_and_says_so(made, tmp_path):
    recordings = made(["wave", "clap"])
    write_sheet(tmp_path / "s.csv", pd.DataFrame({"id": recordings.ids(), "label": "clap"}))
    mended = apply_labels(recordings, tmp_path / "s.csv")
    assert list(mended.labels) == ["clap", "clap"]
    assert mended.notes[1:] == (f"relabelled 0 ({recordings.ids()[0]}) from wave to clap",)


@pytest.mark.parametrize("name", ["s.csv", "s.xlsx"])
def test_a_sheet_may_be_a_workbook_and_have_remarks_without_a_title(made, tmp_path, name):
    recordings = made(["", ""])
    sheet = pd.DataFrame({"id": recordings.ids(), "label": ["wave", "nod"], "": ["sure", "not sure"]})
    (sheet.to_csv if name == "s.csv" else sheet.to_excel)(tmp_path / name, index=False)
    assert list(apply_labels(recordings, tmp_path / name).labels) == ["wave", "nod"]
