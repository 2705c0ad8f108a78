import gzip
import os
import re
import sys

import numpy as np
import pandas as pd
import pytest

from gesturezoo.data import errors
from gesturezoo.data.errors import DataError

X = np.random.default_rng(0).integers(-99, 99, (3, 12, 6)) / 4
ROWS = pd.DataFrame(X.reshape(-1, 6), columns=[*"abcdef"]).assign(
    subject="007", sequence=np.arange(36) // 12, label=np.repeat(["NA", "7", ""], 12), time=np.arange(36) / 50
)
WRITERS = {
    "t.csv.gz": lambda path: ROWS.to_csv(path),
    "t.TSV.GZ": lambda path: ROWS.to_csv(path, sep="\t", decimal=",", encoding="utf-16", compression="gzip"),
    "t.parquet": lambda path: ROWS.to_parquet(path),
    "indexed.parquet": lambda path: ROWS.astype({"label": "category"}).set_index(["subject", "time"]).to_parquet(path),
    "t.xlsx": lambda path: ROWS.to_excel(path, startrow=2, startcol=1),
    "columns.npz": lambda path: np.savez(path, **{name: np.array(ROWS[name].tolist()) for name in ROWS}),
    "records.npy": lambda path: np.save(path, ROWS.to_records(False, {"subject": "U3", "label": "S2"})),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_what_the_same_table_gives_as_csv(read, table, tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert read(tmp_path / name).digest() == table(ROWS.to_csv()).digest()


@pytest.mark.parametrize("name", [*WRITERS, "t.json"])
def test_a_damaged_file_is_refused_by_name(read, tmp_path, name):
    WRITERS.get(name, ROWS.to_json)(tmp_path / name)
    os.truncate(tmp_path / name, 200)
    with pytest.raises(DataError, match=f"cannot read .*{name}"):
        read(tmp_path / name)


def test_arrays_beside_the_frames_give_labels_and_subjects(read, tmp_path):
    padded = X.copy()
    padded[1, 9:] = np.nan
    np.savez(tmp_path / "d.npz", X=padded, y=[2, 0, 2], subjects=[*"aab"], session="mon", age=[30, 30, 41])
    found = read(tmp_path / "d.npz")
    assert (list(found.labels), list(found.subjects), set(found.sessions)) == ([*"202"], [*"aab"], {"mon"})
    assert [x.tolist() for x in found.sequences] == [X[0].tolist(), X[1, :9].tolist(), X[2].tolist()]
    assert "skipped the arrays age" in found.summary()


@pytest.mark.parametrize(
    ("arrays", "skipped"),
    [
        ({"y": [[1], [0], [1]]}, None),
        ({"y": [1, 0, 1], "class_names": ["rest", "wave"]}, "class_names"),
        ({"label_names": [*"101"]}, None),
        ({"labels": [1, 0, 1], "y": [5, 5, 7]}, "y"),
    ],
)
def test_labels_are_found_as_users_save_them(read, tmp_path, arrays, skipped):
    np.savez(tmp_path / "d.npz", X=X, **arrays)
    found = read(tmp_path / "d.npz")
    assert list(found.labels) == [*"101"]
    assert re.findall(r"skipped the arrays (\w+)", found.summary()) == ([skipped] if skipped else [])


def test_the_attributes_of_a_parquet_file_change_no_label(read, table, tmp_path):
    rows = ROWS.copy()
    rows.attrs = {"label": "pilot study", "notes": "second day"}
    rows.to_parquet(tmp_path / "t.parquet")
    found, wanted = read(tmp_path / "t.parquet"), table(ROWS.to_csv(index=False))
    assert (list(found.labels), found.notes) == (["NA", "7", ""], wanted.notes)


def test_a_folder_of_arrays_is_laid_out_like_one_of_tables(read, tmp_path):
    for label, x in zip("abc", X, strict=True):
        (tmp_path / "ann" / label).mkdir(parents=True)
        np.save(tmp_path / "ann" / label / "1.npy", x)
    found = read(tmp_path)
    assert (list(found.names), np.array(found.sequences).tolist()) == (["ann/a/1", "ann/b/1", "ann/c/1"], X.tolist())


@pytest.mark.parametrize(
    ("array", "axes", "wanted"),
    [
        (X[0].reshape(12, 2, 3), ["frame", "channel", "channel"], X[:1]),
        (X[:, :, :3], ["sequence", "frame", "channel"], X[:, :, :3]),
        (X.transpose(0, 2, 1), ["sequence", "channel", "frame"], X),
        (X[0].T, ["channel", "frame"], X[:1]),
        (X[0, :, 0], ["frame"], X[:1, :, :1]),
    ],
)
def test_a_shape_with_two_meanings_needs_its_axes(read, tmp_path, array, axes, wanted):
    np.save(tmp_path / "d.npy", array)
    with pytest.raises(DataError, match=r"data\.axes="):
        read(tmp_path / "d.npy")
    np.testing.assert_array_equal(read(tmp_path / "d.npy", axes=axes).sequences, wanted)


def test_a_key_chooses_among_sheets_and_arrays(read, tmp_path):
    np.savez(tmp_path / "d.npz", train=X[0], test=X[1])
    with pd.ExcelWriter(tmp_path / "d.xlsx") as book:
        for name, x in (("train", X[0]), ("test", X[1])):
            pd.DataFrame(x, columns=[*"abcdef"]).to_excel(book, sheet_name=name)
    for name in ("d.npz", "d.xlsx"):
        with pytest.raises(DataError, match=r"holds train, test: .*data\.key"):
            read(tmp_path / name)
        assert read(tmp_path / name, key="test").sequences[0].tolist() == X[1].tolist()


@pytest.mark.parametrize(("save", "name"), [(np.save, "d.npy"), (np.savez, "d.npz")])
def test_nothing_is_unpickled(read, tmp_path, save, name):
    class Marks:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    save(tmp_path / name, np.array([[Marks()]]))
    with pytest.raises(DataError, match="pickled objects are never loaded"):
        read(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_the_size_limit_is_on_what_is_unpacked(read, tmp_path, monkeypatch):
    monkeypatch.setattr(errors, "MAX_BYTES", 5000)
    (tmp_path / "d.csv.gz").write_bytes(gzip.compress(b"1\n" * 5000))
    np.savez_compressed(tmp_path / "d.npz", np.zeros((5000, 2)))
    for name in ("d.csv.gz", "d.npz"):
        with pytest.raises(DataError, match="the limit is"):
            read(tmp_path / name)


def test_a_missing_extra_is_named(read, tmp_path, monkeypatch):
    ROWS.to_excel(tmp_path / "t.xlsx")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(DataError, match=r"install gesturezoo\[excel\]"):
        read(tmp_path / "t.xlsx")
