"""What every kind of sensor must do, and the physics of an IMU's mirror image."""

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from tests import toys, worn


def fitted(name, columns=slice(None), **settings):
    data, sensor = worn.movements(name), toys.part("sensor", name, **settings)
    frames = [x[:, columns] for x in worn.tensors(data.sequences)]
    state = sensor.fit(
        frames, data.channels[columns], *(np.unique(x, return_inverse=True)[1] for x in (data.labels, data.subjects))
    )
    return sensor, state, sensor.normalise(state, frames[0])


@pytest.mark.parametrize(
    "name, columns, size",
    [
        ("imu", slice(6), 48),
        ("imu", slice(5), 16),
        ("imu", slice(2), 8),
        ("imu", slice(3, 6), 24),
        ("armband", slice(6), 12),
        ("landmarks", slice(18), 2),
    ],
)
def test_the_candidates_are_a_group_that_changes_no_invariant(name, columns, size):
    sensor, state, x = fitted(name, columns)
    [symmetry] = sensor.symmetries(state)
    group = symmetry.candidates
    assert len(group.unique(dim=0)) == size and symmetry.describe(group[0]) == "as usual"
    assert torch.cdist((group[:, None] @ group.mT).flatten(0, 1).flatten(1), group.flatten(1)).amin(1).max() < 1e-6
    rotations = group[[index for index, matrix in enumerate(group) if name != "imu" or matrix[:3, :3].det() > 0]]
    for matrix in [*rotations, *(move for moves in symmetry.refinements for move in moves)]:
        torch.testing.assert_close(
            sensor.invariants(state, x @ matrix.T), sensor.invariants(state, x), atol=1e-3, rtol=0
        )


def test_a_mirror_image_is_what_an_imu_would_measure_of_the_mirrored_movement():
    """The readings are worked out from a course of attitudes, and again from its mirror image."""
    attitude = Rotation.from_rotvec(np.sin(np.linspace(0, 1, 30)[:, None] * [2, 3, 1])).as_matrix()

    def readings(attitude):
        turning = Rotation.from_matrix(attitude[:-1].transpose(0, 2, 1) @ attitude[1:]).as_rotvec()
        return torch.tensor(np.c_[attitude[:-1, 2], turning])

    flip, (sensor, state, _) = np.diag([-1.0, 1, 1]), fitted("imu")
    [symmetry] = sensor.symmetries(state)
    errors = (readings(flip @ attitude @ flip) @ symmetry.candidates.mT - readings(attitude)).abs().amax((1, 2))
    assert errors.min() < 1e-9 and symmetry.describe(symmetry.candidates[errors.argmin()]) == "mirrored"


@pytest.mark.parametrize("name, size", [("imu", [24]), ("armband", [6]), ("landmarks", [])])
def test_mirror_images_can_be_ruled_out(name, size):
    sensor, state, _ = fitted(name, mirror=False)
    assert [len(symmetry.candidates) for symmetry in sensor.symmetries(state)] == size


@pytest.mark.parametrize("name", worn.CHANNELS)
@pytest.mark.parametrize("value", [0.0, 1.0])
def test_one_frame_or_none_that_moves_has_finite_invariants(name, value):
    sensor, state, _ = fitted(name)
    for length in (1, 5):
        x = torch.full((length, len(worn.CHANNELS[name])), value).double()
        assert sensor.invariants(state, sensor.normalise(state, x)).isfinite().all()
