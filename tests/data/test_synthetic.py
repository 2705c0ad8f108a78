import numpy as np
import pytest

from gesturezoo.data.settings import UsageError
from gesturezoo.data.synthetic import two_hmms


@pytest.mark.parametrize(
    ("label", "expected"), [("forward", [0.425, 0.375, 0.025, 0.175]), ("backward", [0.425, 0.175, 0.025, 0.375])]
)
def test_classes_share_their_states_and_differ_in_their_steps(label, expected):
    recordings = two_hmms(800, 30, 4, seed=0)
    x = np.array(recordings.sequences)[recordings.labels == label]
    states = np.round(np.arctan2(x[..., 1], x[..., 0]) / (np.pi / 2)).astype(int) % 4
    np.testing.assert_allclose(np.bincount(states.ravel()) / states.size, 0.25, atol=0.02)
    np.testing.assert_allclose(np.bincount(np.diff(states).ravel() % 4) / (400 * 29), expected, atol=0.02)


def test_a_bad_setting_is_named():
    with pytest.raises(UsageError, match=r"data\.frames"):
        two_hmms(10, 0, 1, seed=0)
