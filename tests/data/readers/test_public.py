import tarfile
from collections import Counter

import numpy as np
import pytest
from scipy.io import savemat

from gesturezoo.data.errors import DataError
from gesturezoo.data.readers import public


@pytest.fixture(scope="module")
def original(shared_data, tmp_path_factory):
    root = tmp_path_factory.mktemp("original")

    def original(name):
        if not (root / name).exists():
            with tarfile.open(shared_data / "original" / f"{name}.tar.xz") as archive:
                archive.extractall(root, filter="data")
        return root / name

    return original


def assert_same(ours, theirs, tolerance):
    assert (ours.channels, list(ours.labels)) == (theirs.channels, list(theirs.labels))
    assert list(ours.subjects) == list(theirs.subjects)
    assert [len(x) for x in ours.sequences] == [len(x) for x in theirs.sequences]
    assert np.abs(np.concatenate(ours.sequences) - np.concatenate(theirs.sequences)).max() <= tolerance


@pytest.mark.slow
def test_msrc12(read, original, shared_data):
    ours, theirs = read(original("msrc12"), "msrc12"), read(shared_data / "msrc12.h5")
    assert Counter(ours.subjects) == {"p06": 199, "p12": 225, "p19": 190}
    assert (ours.sessions[0], ours.labels[0]) == ("P1_1_10_p06", "change_weapon")
    expected = [[0.052819, 0.147372, 2.74397], [0.048775, 0.138534, 2.752695]]
    np.testing.assert_allclose(ours.sequences[0][[0, 45], :3], expected, atol=1e-6)
    assert_same(ours, theirs.take(np.isin(theirs.subjects, ours.subjects)), 0.002)


def test_natops(read, original, shared_data):
    ours = read(original("natops6"), "natops")
    assert (len(ours), len(ours.sequences[0]), len(ours.sequences[-1])) == (2280, 56, 55)
    np.testing.assert_allclose(ours.sequences[-1][-1, :3], [0.4, -0.09, -0.37], atol=1e-6)
    assert "dropped subject s02" in ours.summary()
    assert_same(ours, read(shared_data / "natops6.h5"), 1e-6)


@pytest.mark.slow
def test_chalearn2013(read, original, tmp_path):
    (tmp_path / "people.csv").write_text("Subject;Sample\n007;Sample00050\n7;279\n7;Sample00710_data.mat\n")
    ours = read(original("chalearn2013"), "chalearn2013", subjects=str(tmp_path / "people.csv"))
    assert (Counter(ours.subjects), len(set(ours.labels))) == ({"007": 20, "7": 39}, 20)
    firsts = [(ours.labels[row], len(ours.sequences[row])) for row in (0, 20, 39)]
    assert firsts == [("sonostufo", 27), ("daccordo", 59 - 3), ("freganiente", 54)]
    videos = [public._video(path)[0] for path in sorted(original("chalearn2013").iterdir())]
    assert [len(frames) for frames in videos] == [1608, 1146, 1835]
    np.testing.assert_allclose([frames[99, 2] for frames in videos], [1.703020, 1.595890, 2.873149], atol=1e-6)
    np.testing.assert_allclose(ours.sequences[0], videos[0][47:74], atol=1e-6)

    (tmp_path / "people.csv").write_text("sample,subject\n50,a\n")
    with pytest.raises(DataError, match="no subject for Sample00279"):
        read(original("chalearn2013"), "chalearn2013", subjects=str(tmp_path / "people.csv"))


@pytest.mark.parametrize(
    ("name", "test", "train", "shape", "firsts"),
    [
        ("uea_natops", 180, 180, (24, 6, 51, 51), [-0.597549, -0.372758]),
        ("japanese_vowels", 370, 270, (12, 9, 7, 29), [1.635533, 1.860936]),
    ],
)
def test_ts(read, original, name, test, train, shape, firsts):
    ours = read(original(name))
    lengths = [len(x) for x in ours.sequences]
    assert list(Counter(ours.sessions).values()) == [test, train]
    assert (len(ours.channels), len(set(ours.labels)), min(lengths), max(lengths)) == shape
    np.testing.assert_allclose([ours.sequences[row][0, 0] for row in (0, test)], firsts, atol=1e-6)


@pytest.mark.parametrize(("name", "counts"), [("pendigits", (10992, 44, 10)), ("arm_gesture", (724, 1, 6))])
def test_files_without_a_version(read, shared_data, name, counts):
    ours = read(shared_data / f"{name}.h5")
    assert tuple(len(set(each)) for each in (ours.ids(), ours.subjects, ours.labels)) == counts


def test_msrc12_clips_at_the_ends_and_drops_untracked_frames(read, tmp_path):
    rows = [" ".join([str(frame * 1000), *[f"{frame * (frame > 4)} 0 0 1"] * 20]) for frame in range(100)]
    (tmp_path / "P1_1_2_p03.csv").write_text("\n".join(rows))
    tags = "".join(f"{frame * 49875};G2  Duck\r\n" for frame in (2, 10, 90))
    (tmp_path / "p1_1_2_p03.tagstream").write_text("XQPCTick;Tag\r\n" + tags)
    ours = read(tmp_path, "msrc12")
    assert [x[:, 0].tolist() for x in ours.sequences] == [list(range(5, 56)), list(range(45, 100))]
    assert (set(ours.labels), set(ours.subjects)) == ({"duck"}, {"p03"})
    (tmp_path / "P1_1_2_p03.csv").write_text("\n".join(rows)[:-20])
    with pytest.raises(DataError, match=r"row 100: \d+ fields, but 81"):
        read(tmp_path, "msrc12")


@pytest.mark.parametrize(
    ("data", "name"), [("natops", "NATOPSDiscrete1.mat"), ("chalearn2013", "Sample00001_data.mat")]
)
@pytest.mark.parametrize("size", [0, 50, 150, None])
def test_other_or_truncated_matlab_files_are_refused(read, tmp_path, data, name, size):
    savemat(tmp_path / name, {"other": np.eye(9)})
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:size])
    with pytest.raises(DataError, match=f"{name} is damaged, or not a"):
        read(tmp_path, data)
