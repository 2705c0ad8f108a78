"""Invented movements of any number of channels, and ways of wearing the sensor."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from gesturezoo import Classifier
from gesturezoo.data.recordings import Recordings

IMU = ("ax", "ay", "az", "gx", "gy", "gz")
BAND = tuple(f"emg{number}" for number in range(1, 7))
POINTS = {"head": (0, 1.7, 0), "hip": (0, 1, 0), "left_shoulder": (-0.2, 1.5, 0), "right_shoulder": (0.2, 1.5, 0)}
POINTS |= {"left_hand": (-0.3, 1.1, 0.2), "right_hand": (0.3, 1.1, 0.2)}
BODY = tuple(f"{point}_{axis}" for point in POINTS for axis in "xyz")
CHANNELS = {"imu": IMU, "armband": BAND, "landmarks": BODY}


def movements(sensor, subjects="abc", each=4, seed=0):
    """Four classes of smooth curves. Of a body, only the right hand moves."""
    n, rng, rows = len(CHANNELS[sensor]), np.random.default_rng(seed), []
    shapes = np.random.default_rng(7).normal(size=(4, 4, n))
    for subject in subjects:
        for label in [*range(4)] * each:
            t = np.linspace(0, np.pi, rng.integers(20, 30))[:, None]
            x = np.cos(t * np.arange(4)) @ (shapes[label] + rng.normal(0, 0.15, (4, n))) + rng.normal(
                0, 0.05, (len(t), n)
            )
            if sensor == "landmarks":
                x = np.ravel([*POINTS.values()]) + 0.1 * x * np.r_[[0] * 15, [1] * 3] + rng.normal(0, 0.005, x.shape)
            x = np.exp(x / 2) if sensor == "armband" else x + 3 * (np.arange(n) == 2) * (sensor == "imu")
            rows.append((x, f"g{label}", subject))
    X, y, who = zip(*rows, strict=True)
    return Recordings(list(X), y, who, [""] * len(X), np.arange(len(X)), CHANNELS[sensor])


def turned(x, axes="z", degrees=90):
    return (x.reshape(len(x), -1, 3) @ Rotation.from_euler(axes, degrees, degrees=True).as_matrix().T).reshape(x.shape)


def left_handed(x):
    return (x.reshape(len(x), -1, 3)[:, [0, 1, 3, 2, 5, 4]] * [-1, 1, 1]).reshape(x.shape)


# Another placement of each kind, and what `placement` should say of it.
MOVED = {
    "imu": (lambda x: turned(x * [-1, 1, 1, 1, -1, -1], "x", 60), "mirrored, and turned by about 60° about x"),
    "armband": (lambda x: np.roll(x, 2, axis=1), "turned by 2 electrodes, or about 120°"),
    "landmarks": (lambda x: 1.3 * turned(left_handed(x), "y", 30) + 2, "mirrored"),
}


def tensors(arrays):
    return [torch.tensor(np.asarray(x, float)) for x in arrays]


def small(sensor, **settings):
    return Classifier(**{"sensor": sensor, "features": {"name": "resample", "size": 60}} | settings)
