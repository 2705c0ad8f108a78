from functools import partial

import numpy as np
import pytest

from gesturezoo.data.sensors.points import point_names
from gesturezoo.validation import inputs
from tests import toys, worn

DATA = worn.movements("landmarks")
Y, WHO = (np.unique(x, return_inverse=True)[1] for x in (DATA.labels, DATA.subjects))


def fit(X=DATA.sequences, channels=worn.BODY, y=Y, **settings):
    sensor = toys.part("sensor", "landmarks", **settings)
    state = sensor.fit(worn.tensors(X), channels, y[: len(X)], WHO[: len(X)])
    return sensor, state, lambda x: sensor.normalise(state, *worn.tensors([x])).numpy()


@pytest.mark.parametrize("channels", [worn.BODY, None])
def test_position_size_and_viewpoint_do_not_matter(channels):
    *_, normalise = fit(channels=channels)
    x = DATA.sequences[0]
    np.testing.assert_allclose(
        normalise(0.6 * worn.turned(x, "y", 70) + np.tile([3, -1, 2], 6)), normalise(x), atol=2e-3
    )


def test_a_left_hander_is_normalised_to_the_mirror_image_even_if_training_was_seen_from_the_side():
    sensor, state, normalise = fit([worn.turned(x, "y", 40) for x in DATA.sequences])
    [symmetry], x = sensor.symmetries(state), DATA.sequences[0]
    np.testing.assert_allclose(
        normalise(worn.left_handed(x)) @ symmetry.candidates[1].numpy().T, normalise(x), atol=1e-6
    )


@pytest.mark.parametrize(
    "quantity, change",
    [
        (0, lambda x: x + np.tile([0.5, 0, 0], 6)),
        (1, lambda x: 1.4 * x),
        (2, partial(worn.turned, axes="y", degrees=50)),
    ],
)
def test_what_alone_tells_two_classes_apart_is_kept(quantity, change):
    same = [x - x.reshape(-1, 3).mean(0)[np.arange(18) % 3] for x in DATA.take(DATA.labels == "g0").sequences]
    y, sensor = np.arange(len(same)) % 2, toys.part("sensor", "landmarks")
    X = [change(x) if label else x for x, label in zip(same, y, strict=True)]
    removed = sensor.fit(worn.tensors(X), worn.BODY, y, np.arange(len(y)) // 4)["removed"]
    assert removed.tolist() == [index != quantity for index in range(3)]


def test_one_hands_mirror_image_is_undone_exactly():
    X = (
        np.random.default_rng(0).normal(size=(21, 3))
        + np.random.default_rng(1).normal(size=(8, 5, 21, 1)) * np.linspace(0, 1, 21)[:, None]
    )
    sensor, state, normalise = fit(X.reshape(8, 5, 63), None, layout="hand")
    image = normalise((X[0] * [-1, 1, 1]).reshape(5, 63)) @ sensor.symmetries(state)[0].candidates[1].numpy().T
    np.testing.assert_allclose(image, normalise(X[0].reshape(5, 63)), atol=1e-9)


def test_a_hand_with_a_fourth_value_is_one_hand_and_a_visibility_of_zero_is_none():
    X = np.random.default_rng(0).normal(size=(4, 5, 21, 4)) * [1, 1, 1, 0]
    _, state, normalise = fit(X.reshape(4, 5, 84), point_names(21, 4), layout="hand")
    assert state["columns"].shape == (21, 3) and normalise(X[0].reshape(5, 84)).all()


def test_gaps_are_interpolated_and_the_ends_held():
    *_, normalise = fit()
    x, time = DATA.sequences[0], np.arange(len(DATA.sequences[0]))
    lost, filled, gaps = x.copy(), x.copy(), [0, 1, 5, 6, 7, 12, len(x) - 1]
    lost[gaps, 15:] = 0
    seen = np.setdiff1d(time, gaps)
    filled[:, 15:] = np.transpose([np.interp(time, seen, column[seen]) for column in x[:, 15:].T])
    np.testing.assert_allclose(normalise(lost), normalise(filled), atol=1e-9)


def test_a_point_that_is_absent_throughout_hardly_moves_the_others():
    *_, normalise = fit()
    x = DATA.sequences[0]
    whole, without = normalise(x), normalise(x * np.repeat([1, 1, 1, 1, 0, 1], 3))
    assert not without[:, 12:15].any() and np.abs(np.delete(whole - without, [12, 13, 14], 1)).max() < 0.1


def test_a_point_that_is_seen_in_one_stray_frame_is_absent():
    *_, normalise = fit()
    absent = DATA.sequences[0] * np.repeat([1, 1, 1, 1, 0, 1], 3)
    stray = np.r_[absent[:4], DATA.sequences[0][4:5], absent[5:]]
    np.testing.assert_allclose(normalise(stray), normalise(absent), atol=1e-9)


@pytest.mark.parametrize("rate", [20, 45])
def test_it_stays_absent_at_another_rate(rate):
    stray = DATA.sequences[0].copy()
    stray[np.arange(len(stray)) % 12 != 4, 12:15] = 0
    [x] = inputs.sequences([stray], rate=30, has_points=True).at_rate(rate).arrays
    assert not x[:, 12:15].any() and x[:, 15:].all()


def test_a_visibility_marks_gaps_and_is_no_channel_and_other_channels_stay():
    X = [np.c_[x, np.ones(len(x)), np.arange(len(x))] for x in DATA.sequences]
    *_, normalise = fit(X, (*worn.BODY, "right_hand_visibility", "grip"))
    hidden, zeros = X[0].copy(), X[0].copy()
    hidden[3, 15:19], zeros[3, 15:18] = [9, 9, 9, 0.01], 0
    np.testing.assert_array_equal(normalise(hidden), normalise(zeros))
    assert normalise(hidden).shape[1] == 18 + 3 + 1 and normalise(hidden)[:, -1].tolist() == X[0][:, -1].tolist()


@pytest.mark.parametrize(
    "n, layout, points, mirrors",
    [
        (1662, None, 49, True),
        (258, "holistic", 49, True),
        (132, "pose", 23, True),
        (63, "hand", 21, True),
        (63, None, 21, False),
    ],
)
def test_mediapipes_layouts_lose_the_face(n, layout, points, mirrors):
    _, state, _ = fit(np.random.default_rng(0).uniform(0.2, 1, (4, 3, n)), None, layout=layout)
    assert len(state["columns"]) == points and state["mirrors"] == mirrors
    if n == 1662:  # the nose, the shoulders and, last, the right hand's last point
        assert state["columns"][[0, 1, 2, -1], 0].tolist() == [0, 44, 48, 1659] and state["partner"][
            [1, 7]
        ].tolist() == [2, 28]
