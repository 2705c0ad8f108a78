"""`export` holds a file to the model on invented sequences. Here it meets real ones, in a person's own placement."""

import numpy as np
import onnxruntime
import pytest

from tests import toys, worn
from tests.toys import further

pytestmark = pytest.mark.slow

PLAIN = {"calibration": {"name": "stacking", "templates": 0}}
BRIEF = toys.QUICK["inference"] | {"epochs": 3, "personalize_epochs": 1}


def probabilities(path, X):
    session = onnxruntime.InferenceSession(path)
    return np.array([session.run(None, {"frames": np.float32(x)})[0] for x in X])


@pytest.mark.parametrize(
    "sensor, settings",
    [
        ("imu", PLAIN),
        further("armband", {"model": "hbmr", "inference": BRIEF}),
        further("landmarks", {"model": "hridge", "class_rates": {"g0": 0.7}}),
    ],
)
def test_a_file_has_the_persons_placement(sensor, settings, tmp_path):
    new = worn.movements(sensor, "n", seed=1)
    X = [*map(worn.MOVED[sensor][0], new.sequences)]
    mine = worn.small(sensor, **settings).fit(worn.movements(sensor)).personalize(X[:4], new.labels[:4], "n", "day")
    mine.export(path := tmp_path / "model.onnx", "n", "day")
    if sensor == "landmarks":
        X[5][3:6, 15:] = X[6][:, 12:15] = np.nan
    np.testing.assert_allclose(probabilities(path, X), mine.predict_proba(X, "n", "day"), atol=0.003)


def test_a_channel_that_is_constant_or_nearly_so_is_no_obstacle(tmp_path):
    data, rng = toys.gestures(), np.random.default_rng(0)
    X = [
        np.c_[x, np.full(len(x), 9.81), 1 - 1e-15 * rng.random(len(x)), 1e-9 * rng.random(len(x))]
        for x in data.sequences
    ]
    fitted = worn.small("any", **PLAIN).fit(X, data.labels, data.subjects)
    fitted.export(path := tmp_path / "model.onnx")
    np.testing.assert_allclose(probabilities(path, X[:9]), fitted.predict_proba(X[:9], "new"), atol=0.01)
