import pytest

from gesturezoo.data.errors import DataError


@pytest.fixture
def folder(tmp_path, read):
    def folder(files, **settings):
        for number, (name, text) in enumerate(files.items()):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text or f"time,x,y\n0,{number},2\n1,9,1\n", encoding="utf-8")
        return read(tmp_path, **settings)

    return folder


def described(recordings):
    return list(zip(recordings.subjects, recordings.sessions, recordings.labels, strict=True))


def test_subjects_and_labels_come_from_the_folders(folder):
    files = dict.fromkeys(["007/NA/take10.csv", "007/NA/take2.CSV", "7/unlabelled/a.csv", "7/b.csv"])
    files |= {"7/wave/take2.tsv": "Y\t X \n1,5\t2\n"}
    junk = [".DS_Store", "7/wave/._a.csv", "__MACOSX/7/wave/a.csv", "7/notes.txt", "people.csv", "7/suggestions.csv"]
    recordings = folder(files | dict.fromkeys(junk, "junk"))
    assert list(recordings.names) == ["007/NA/take2", "007/NA/take10", "7/b", "7/unlabelled/a", "7/wave/take2"]
    assert list(recordings.subjects) == ["007", "007", "7", "7", "7"]
    assert list(recordings.labels) == ["NA", "NA", "", "", "wave"]
    assert recordings.sequences[-1].tolist() == [[2, 1.5]]
    assert "skipped other files: 7/notes.txt, 7/suggestions.csv, people.csv" in recordings.summary()


@pytest.mark.parametrize(
    ("name", "subject", "expected"),
    [
        ("a.csv", None, ("unnamed", "", "")),
        ("a.txt", "eve", ("eve", "", "")),
        ("eve/a.csv", None, ("eve", "", "")),
        ("eve/a.csv", "eve", ("eve", "", "")),
        ("wave/a.csv", "eve", ("eve", "", "wave")),
        ("eve/mon/wave/a.csv", None, ("eve", "mon", "wave")),
    ],
)
def test_layouts(folder, name, subject, expected):
    assert described(folder({name: None}, subject=subject)) == [expected]


def test_labelling_by_moving_a_file_keeps_its_id(folder, tmp_path):
    before = folder({"eve/1.csv": None, "eve/2.csv": None})
    (tmp_path / "eve/wave").mkdir()
    (tmp_path / "eve/2.csv").rename(tmp_path / "eve/wave/1.csv")
    after = folder({})
    assert (list(after.ids()), list(after.labels)) == (list(before.ids()), ["", "wave"])


def test_continuous_recordings_carry_their_own_labels(folder):
    text = "label,x\na,1\na,3\nb,2\nb,0\n"
    recordings = folder({"eve/mon.csv": text, "eve/tue.csv": text}, window=2)
    assert list(recordings.labels) == list("abab")
    assert recordings.windows.tolist() == [[0, 0], [0, 2], [1, 0], [1, 2]]


def test_a_column_of_remarks_may_be_empty_in_some_files(folder):
    assert folder({"a.csv": "x,marker\n1,\n", "b.csv": "x,marker\n1,start\n"}).channels == ("x",)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": None, "b.csv": "time,x\n0,1\n"}, r"b\.csv has no numbers for the channel y"),
        ({"s/wave/a.csv": "label,x\nclap,1\n"}, "row 2, column label: the label is 'clap', but the folder says 'wave'"),
        ({"a/b/c/d/e.csv": None}, "too deep"),
        ({"a.csv": None, "b.csv": "time,x,y\n0,1,2\n1,oops,2\n"}, r"b\.csv, row 3, column x"),
    ],
)
def test_faults_name_the_file(folder, files, message):
    with pytest.raises(DataError, match=message):
        folder(files)


@pytest.mark.parametrize(
    ("pattern", "name", "expected"),
    [
        ("{label}_*.csv", "swipe_left_01.csv", ("unnamed", "", "swipe_left")),
        ("{subject}_{label}.csv", "p1_swipe_left.CSV", ("p1", "", "swipe_left")),
        ("**/{session}/{subject}/{subject}_*.log", "a/b/mon/p_1/p_1_x.log", ("p_1", "mon", "")),
    ],
)
def test_a_pattern_says_what_a_path_means(read, tmp_path, pattern, name, expected):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("x\n1\n")
    found = read(tmp_path, pattern=pattern)
    assert (found.subjects[0], found.sessions[0], found.labels[0]) == expected
    for wrong, message in (
        ("{lable}" + pattern, "but not {lable}"),
        ("x/{label}.csv", "fits no file|holds no recordings"),
    ):
        with pytest.raises(DataError, match=message):
            read(tmp_path, pattern=wrong)


@pytest.mark.parametrize("ending", ["mat", "emg", "h5"])
def test_a_pattern_sends_only_tables_to_the_table_reader(folder, ending):
    with pytest.raises(DataError, match=r"data\.as_text=true"):
        folder({f"wave.{ending}": None}, pattern="{label}." + ending)
    assert described(folder({}, pattern="{label}." + ending, as_text=True)) == [("unnamed", "", "wave")]


@pytest.mark.parametrize("pattern", [None, "{subject}/{label}/*"])
def test_files_of_other_kinds_beside_tables_are_skipped(folder, pattern):
    others = dict.fromkeys(["a/b/1.json", "a/b/1.npy", "a/b/1.csv.gz", "a/b/run.log", "a/b/1.mp4"], "junk")
    assert list(folder({"a/b/1.csv": None} | others, pattern=pattern).names) == ["a/b/1"]
