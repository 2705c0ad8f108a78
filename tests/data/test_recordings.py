import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gesturezoo.data import store
from gesturezoo.data.errors import DataError


def frame(seed, sequences=12, frames=40):
    rng, rows = np.random.default_rng(seed), np.arange(sequences * frames)
    columns = {"subject": "ann", "sequence": rows // frames, "label": "", "time": rows % frames}
    return pd.DataFrame(columns | {"x": rng.normal(size=len(rows)), "y": rng.normal(size=len(rows))})


def ids(recordings):
    return dict(zip(recordings.names, recordings.ids(), strict=True))


def test_channels_are_matched_by_name(made):
    recordings = made(["a", "b"])
    picked = recordings.with_channels([" Y"])
    np.testing.assert_array_equal(picked.sequences[1], recordings.sequences[1][:, [1]])
    assert picked.notes[-1].endswith(": x")
    assert list(picked.ids()) == list(recordings.ids())
    with pytest.raises(DataError, match="lack the channels z;"):
        recordings.with_channels(["x", "z"])


def test_take_accepts_positions_a_mask_or_nothing(made):
    recordings = made(["a", "b", "c"])
    assert list(recordings.take([2, 0]).labels) == ["c", "a"]
    assert list(recordings.take(recordings.labels == "b").ids()) == [recordings.ids()[1]]
    assert len(recordings.take([])) == 0


def test_summary_and_digest_follow_the_content(made):
    recordings = replace(made(["a", "", "a"]), notes=("filled 2",))
    for part in [
        "3 sequences, 1 of them unlabelled",
        "1 subject: ann",
        "1 class: a (2)",
        "x, y",
        "10 frames",
        "filled 2",
    ]:
        assert part in recordings.summary()
    assert recordings.digest() == made(["a", "", "a"]).digest()
    assert recordings.digest() != made(["a", "b", "a"]).digest()
    assert recordings.digest() != replace(recordings, sequences=[x + 1e-9 for x in recordings.sequences]).digest()


def test_ids_outlast_what_happens_between_rounds(table, tmp_path):
    rows = frame(0)
    first = table(rows.to_csv(index=False))
    store.write(tmp_path / "d.h5", first)
    later = [
        store.read(tmp_path / "d.h5"),
        table(rows.sample(frac=1, random_state=0).to_csv()),
        table(rows.assign(label="wave", subject="Ann B.").to_csv()),
        table(rows.iloc[:, ::-1].to_csv(float_format="%.9f")),
        table(pd.concat([frame(1).assign(sequence=rows.sequence + 100), rows]).to_csv()),
    ]
    for recordings in later:
        assert ids(first).items() <= ids(recordings).items()
    assert all(key.isalpha() for key in first.ids())


@pytest.mark.parametrize("frames", [1, 40])
@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_other_recordings_with_the_same_names_have_other_ids(table, frames, offset):
    both = [frame(seed, frames=frames).eval(f"x = x + {offset}\ny = y + {offset}") for seed in (0, 1)]
    assert len({key for rows in both for key in table(rows.to_csv()).ids()}) == 24


def test_copies_have_their_own_ids_in_any_order(table):
    forward, backward = table("sequence,x\na,1\nb,1\n"), table("sequence,x\nb,1\na,1\n")
    assert ids(forward) == ids(backward)
    assert len(set(forward.ids())) == 2


@pytest.mark.slow
def test_reading_does_not_import_torch():
    modules = ["readers.file", "readers.public", "sheets", "splits"]
    code = "".join(f"import gesturezoo.data.{name}\n" for name in modules) + "import sys; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
