import pytest
import torch

from gesturezoo.data.sensors import names
from gesturezoo.errors import UsageError
from tests import toys


def roles(sensor, channels, n=None, **settings):
    frames = [torch.randn(9, n or len(channels)).double() for _ in range(2)]
    return toys.part("sensor", sensor, **settings).fit(frames, channels, *[torch.arange(2).numpy()] * 2)


@pytest.mark.parametrize(
    "accelerometer, gyroscope",
    [
        ("a{}", "g{}"),
        ("acc_{}", "gyro_{}"),
        ("Accelerometer_{}", "Gyroscope_{}"),
        ("acc{!u}", "gyr{!u}"),
        ("Acceleration {} (m/s^2)", "Angular velocity {} (rad/s)"),
        ("acc_{}_g", "gyro_{}_dps"),
        ("total_acc_{}", "body_gyro_{}"),
        ("{}acc", "{}gyro"),
        ("a{}1", "g{}1"),
        ("hand_acc16_{}", "hand_gyro_{}"),
        ("{}_accel", "{}_gyro"),
        ("userAcceleration.{}", "rotationRate.{}"),
        ("left_wrist_a{}", "left_wrist_w{}"),
    ],
)
def test_an_imus_usual_names_are_one_device(accelerometer, gyroscope):
    channels = [
        form.replace("!u", "").format(x.upper() if "!u" in form else x)
        for form in (gyroscope, accelerometer)
        for x in "zyx"
    ]
    state = roles("imu", ["pressure", *channels])
    assert state["columns"].tolist() == [[6, 5, 4], [3, 2, 1]] and state["axial"].tolist() == [False, True]
    assert state["device"].tolist() == [0, 0] and names.likely_kind(channels) == "imu"


def test_devices_are_told_apart_and_an_axis_may_be_missing():
    channels = [
        "hand_acc_x",
        "hand_acc_y",
        "hand_acc_z",
        "hand_gyr_x",
        "hand_gyr_y",
        "arm_acc_x",
        "arm_acc_y",
        "arm_acc_z",
    ]
    state = roles("imu", channels)
    assert state["columns"].tolist() == [[0, 1, 2], [3, 4, -1], [5, 6, 7]] and state["device"].tolist() == [0, 0, 1]


def test_a_quaternion_is_no_gyroscope_and_is_pointed_out(caplog):
    assert len(roles("imu", ["ax", "ay", "az", *(f"rotation_{part}" for part in "xyzw")])["columns"]) == 1
    assert "does not turn rotation_x" in caplog.text


def test_settings_give_roles_by_name_or_position():
    state = roles("imu", [*"pqrstu"], devices=[{"gyroscope": [0, 1, 2], "accelerometer": ["U", "t", "s"]}])
    assert state["columns"].tolist() == [[5, 4, 3], [0, 1, 2]]
    assert roles("armband", None, 5, bands=[[4, 0, 2]])["columns"].tolist() == [4, 0, 2]


def test_electrodes_go_by_their_numbers():
    assert roles("armband", ["emg10", "acc_x", "emg2", "emg1"])["columns"].tolist() == [3, 2, 0]


@pytest.mark.parametrize(
    "sensor, channels, settings, message",
    [
        ("imu", [*"pqr"], {}, "name them in sensor.devices"),
        ("imu", [*"pqr"], {"devices": [{"accelerometer": [*"pqz"]}]}, "names z, but the channels are p, q, r"),
        ("imu", [*"pqr"], {"devices": [{"accelerometer": [*"pqq"]}]}, "twice"),
        ("armband", ["ax", "ay", "az"], {}, "sensor.bands"),
        ("landmarks", [*"pqr"], {}, "finds no x and y"),
        ("landmarks", [f"channel_{n}" for n in range(132)], {}, "may have a visibility"),
        ("landmarks", [f"channel_{n}" for n in range(10)], {"layout": "hand"}, "has 63 or"),
        ("landmarks", ["tip_x", "tip_y"], {"points": ["wrist"]}, "the points are tip"),
    ],
)
def test_what_cannot_be_given_a_role_names_the_setting(sensor, channels, settings, message):
    with pytest.raises(UsageError, match=message):
        roles(sensor, channels, **settings)


@pytest.mark.parametrize(
    "channels, kind",
    [
        (["x", "y"], None),
        (["body_0", "body_1"], None),
        (["emg1", "emg2", "emg3"], "armband"),
        (["x0", "y0", "x1", "y1", "x2", "y2"], "landmarks"),
    ],
)
def test_names_suggest_a_kind(channels, kind):
    assert names.likely_kind(channels) == kind
