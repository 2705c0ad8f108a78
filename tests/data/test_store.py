import os
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from gesturezoo.data import hdf5, store
from gesturezoo.data.errors import DataError
from gesturezoo.data.files import replacing


@pytest.fixture
def saved(tmp_path, made):
    store.write(tmp_path / "d.h5", made(["a", "b"]))
    return tmp_path / "d.h5"


def test_version_1_stays_readable():
    recordings = store.read(Path(__file__).parent / "fixtures" / "version1.h5")
    assert [x.tolist() for x in recordings.sequences] == [[[1, 5], [3, 4]], [[3, 4], [2, 8]], [[2, 8], [0.5, 6]]]
    assert list(recordings.labels) == ["très", "", "=1+1"]
    assert (set(recordings.subjects), set(recordings.sessions)) == ({"007"}, {"mon"})
    assert list(recordings.names) == ["a@0", "a@1", "a@2"]
    assert recordings.windows.tolist() == [[0, 0], [0, 1], [0, 2]]


def test_ids_are_computed_as_they_were_in_version_1(table):
    """Model files remember ids, so the hash cannot change."""
    assert list(table("x\n1\n4\n2\n").ids()) == ["rctfndrgsfvhjkpr"]
    assert list(store.shoulder().ids()[:1]) == ["gbpmqchthpqjmbkq"]


def test_round_trip_loses_nothing(table, tmp_path):
    rows = "".join(f"007,é,{'' if t > 4 else 'NA'},{t},{47.1234567 + t % 3 * 1e-7:.7f},{t % 2}\n" for t in range(9))
    before = table("subject,session,label,time,lat,y\n" + rows, window=3, stride=2)
    store.write(tmp_path / "d.h5", before)
    after = store.read(tmp_path / "d.h5")
    assert after.digest() == before.digest()
    assert (list(after.ids()), after.notes) == (list(before.ids()), before.notes)
    assert after.sequences[0][:, 0].tolist() == [47.1234567, 47.1234568, 47.1234569]


def test_ordinary_values_are_stored_as_float32(table, tmp_path):
    store.write(tmp_path / "d.h5", table("x,y,g\n0.1,2e6,9.81\n0.3,-1e6,9.81\n"))
    with h5py.File(tmp_path / "d.h5") as file:
        assert (file["frames"].dtype, file["lengths"].dtype) == (np.float32, np.int32)
        assert dict(file.attrs) == {"format": "gesturezoo data", "version": 1}


def test_the_bundled_set(read):
    shoulder = read(data="shoulder")
    assert [len(set(each)) for each in (shoulder.ids(), shoulder.subjects, shoulder.labels)] == [1149, 10, 7]
    np.testing.assert_allclose(shoulder.sequences[0][0, :3], [-1.083608, -0.018609, -0.02726], atol=1e-6)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("version", 2, "newer"),
        ("format", "gesturezoo model", "is a model file"),
        ("format", "other", "not a gesturezoo data file"),
        ("frames", None, "has no 'frames'"),
        ("frames", np.zeros((20, 3)), r"shape \[any, 2\]"),
        ("frames", np.pad([[0, np.nan]], [(12, 7), (0, 0)]), "sequence 1 has nan in channel y"),
        ("lengths", [10, 11], "add up"),
        ("label", [0, 2], "sequence 1 has label 2"),
        ("subject", [0, -1], "sequence 1 has subject -1"),
        ("label_names", [1, 2], "must be text"),
    ],
)
def test_wrong_content_is_named(saved, key, value, message):
    with h5py.File(saved, "r+") as file:
        holder = file.attrs if key in file.attrs else file
        del holder[key]
        if value is not None:
            holder[key] = value
    with pytest.raises(DataError, match=message):
        store.read(saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: b"", "is empty"),
        (lambda content: content[:-100], "truncated"),
        (lambda content: b"x,y\n1,2\n", "not an HDF5 file"),
        (lambda content: content.replace(np.random.default_rng(0).normal(size=1).tobytes(), bytes(8)), "damaged"),
    ],
)
def test_damage_is_named(saved, change, message):
    saved.write_bytes(change(saved.read_bytes()))
    with pytest.raises(DataError, match=message):
        store.read(saved)


def lengths_of(path):
    layout = h5py.VirtualLayout((1,), "i4")
    layout[:] = h5py.VirtualSource(path, "lengths", shape=(1,))
    return layout


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda group, other: group.__setitem__("a", h5py.ExternalLink(other, "frames")), "is a link"),
        (lambda group, other: group.create_dataset("a", (4,), "u1", external=[(other, 0, 4)]), "other files"),
        (lambda group, other: group.create_virtual_dataset("a", lengths_of(other)), "other files"),
        (lambda group, other: group.create_dataset("a", (10**11, 60), "f4", chunks=(9, 9)), "the limit is 4 GiB"),
    ],
)
def test_files_that_reach_out_or_declare_too_much_are_refused(saved, add, message):
    with h5py.File(saved.with_name("e.h5"), "w") as file:
        add(file.create_group("deep"), str(saved))
    with pytest.raises(DataError, match=message), hdf5.opened(saved.with_name("e.h5")):
        pass


def test_a_new_file_has_ordinary_permissions(saved):
    saved.with_name("plain").touch()
    assert saved.stat().st_mode == saved.with_name("plain").stat().st_mode


def test_an_error_while_writing_leaves_the_earlier_file(saved):
    before = saved.read_bytes()
    with pytest.raises(ZeroDivisionError), replacing(saved) as temporary:
        temporary.write_text("half")
        temporary.write_text(str(1 / 0))
    assert (saved.read_bytes(), os.listdir(saved.parent)) == (before, ["d.h5"])


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and signals")
@pytest.mark.parametrize("fault", ["full", "kill"])
@pytest.mark.slow
def test_a_full_disk_or_a_kill_leaves_the_earlier_file(saved, fault):
    faults = {
        "full": "resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5))",
        "kill": "os.fsync = lambda descriptor: os.kill(os.getpid(), 9)",
    }
    code = "import os, resource, sys; from gesturezoo.data import store; {}; store.write(sys.argv[1], store.shoulder())"
    before = saved.read_bytes()
    ended = subprocess.run([sys.executable, "-c", code.format(faults[fault]), saved], capture_output=True, text=True)
    assert "DataError: cannot write" in ended.stderr if fault == "full" else ended.returncode == -signal.SIGKILL
    assert saved.read_bytes() == before
