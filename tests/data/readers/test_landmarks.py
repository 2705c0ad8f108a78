"""Files of landmarks, in which a point may be absent."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gesturezoo.data import store
from gesturezoo.data.readers.file import Needs
from tests import worn

INPUTS, POINTS = Path(__file__).parent / "inputs", Needs(has_points=True)


def test_a_hand_may_be_absent_throughout_a_sequence(read):
    found = read(INPUTS / "absent_hand.csv", needs=POINTS)
    assert [x.shape for x in found.sequences] == [(5, 4)] * 4 and "absent throughout 2 sequences" in found.summary()
    assert [bool(x[:, 2:].any()) for x in found.sequences] == [True, False, True, False]


def test_a_hand_that_is_absent_throughout_a_file_keeps_its_channels(table):
    assert table("right_x,right_y,left_x,left_y\n1,2,,\n3,5,,\n", needs=POINTS).sequences[0].tolist() == [
        [1, 2, 0, 0],
        [3, 5, 0, 0],
    ]


def test_a_stray_point_is_absent_and_a_seldom_logged_channel_is_not(table):
    rows = "".join(f"{t % 3 + 1},2,{'4,5,7' if t == 6 else ',,'}\n" for t in range(12))
    [x] = table("right_x,right_y,left_x,left_y,grip\n" + rows, needs=POINTS).sequences
    assert not x[:, 2:4].any() and (x[:, 4] == 7).all()


def test_a_lost_hands_zeros_are_gaps(command):
    run = command("task=convert", "sensor=landmarks", "data=file", f"data.path={INPUTS / 'lost_hand_zeros.csv'}")
    np.testing.assert_allclose(store.read(run.folder / "data.h5").sequences[0][3], [0.43, 0.57, 0.51, 0.44], atol=1e-6)
    assert "filled 8 missing values" in run.out


@pytest.mark.parametrize("header", ["tip_x,tip_y\n", ""])
def test_one_coordinate_of_zero_is_no_gap(table, header):
    assert table(header + "1,2\n0,7\n3,5\n", needs=POINTS).sequences[0][1].tolist() == [0, 7]


@pytest.mark.slow
@pytest.mark.parametrize("values", [3, 4])
def test_a_folder_of_arrays_of_points_makes_a_model(command, tmp_path, values):
    for folder, data in (("signs", worn.movements("landmarks")), ("new", worn.movements("landmarks", "n", seed=1))):
        for row, (x, label, who) in enumerate(zip(data.sequences, data.labels, data.subjects, strict=True)):
            x = np.dstack([x.reshape(-1, 6, 3) * (2 if who == "n" else 1), np.ones((len(x), 6))])[..., :values]
            x[3:5, 5], x[:, 4] = np.nan, np.nan if row % 3 == 0 else x[:, 4]
            (path := tmp_path / folder / who / label).mkdir(parents=True, exist_ok=True)
            np.save(path / f"{row}.npy", x)
    run = command("task=fit", "sensor=landmarks", "features=resample", "data=file", "data.path=signs", folder="fit")
    assert run.status == 0, run.message
    sheet = pd.read_csv(
        command("task=predict", "checkpoint=fit/model.h5", "data=file", "data.path=new").folder / "predictions.csv"
    )
    assert np.mean([label in name for label, name in zip(sheet["prediction"], sheet["sequence"], strict=True)]) > 0.9
