"""A made-up input that a model file keeps with its answer, so that code which has since changed cannot misread it."""

import numpy as np
import torch
from torch import Tensor

from gesturezoo.classifier import decision
from gesturezoo.classifier.encoding import Encoded, encode
from gesturezoo.classifier.fitted import Fitted
from gesturezoo.errors import DataError
from gesturezoo.inference.base import State
from gesturezoo.models.batch import Ragged
from gesturezoo.validation.inputs import Sequences

FRAMES = 64  # at most
FEATURES_MOVE = 0.02  # as a share of their length; another machine's rounding moves a few across a threshold
PROBS_MOVE = 0.005  # beyond Monte Carlo error, which is allowed for because random streams differ between versions


def made(fitted: Fitted) -> State:
    """A random walk of the training set's usual level and size, which is nobody's recording, and its answer."""
    expected, rng = fitted.expected, np.random.default_rng(0)
    steps = rng.normal(size=(min(expected.longest or FRAMES, FRAMES), expected.n_channels))
    walk = steps.cumsum(0) / len(steps) ** 0.5
    level, movement = (expected.units.level, expected.units.movement) if expected.units else (0.0, 1.0)
    frames = torch.from_numpy(level + movement * (walk - walk.mean(0) + 0.1 * steps))
    return {"frames": frames} | _answer(fitted, frames, seed=0)


def verify(path: str, fitted: Fitted, saved: State) -> None:
    now, advice = _answer(fitted, saved["frames"], seed=0), "undo the edit, or fit the model again"
    then = saved["features"]
    if now["features"].shape != then.shape or not (now["features"] - then).norm() <= FEATURES_MOVE * then.norm():
        raise DataError(f"features={fitted.options['features'].name} has changed since {path} was saved; {advice}")
    if (gap := (now["probs"] - saved["probs"]).abs()).max() <= PROBS_MOVE:
        return
    random = not torch.equal(now["probs"], _answer(fitted, saved["frames"], seed=1)["probs"])
    if not random or not (gap <= PROBS_MOVE + 5 * torch.hypot(now["error"], saved["error"])).all():
        raise DataError(f"{path} no longer predicts as it did when saved, so the model's code has changed; {advice}")


def _answer(fitted: Fitted, frames: Tensor, seed: int) -> State:
    """The features, the first subject's class probabilities, and their standard errors."""
    with fitted.running(seed, "predict"), torch.no_grad():
        frames = fitted.sensing.sensor.normalise(fitted.sensing.state, frames.to(fitted.device))
        x = encode(fitted.features, fitted.feature_state, Sequences([frames.cpu().numpy()], None, None), fitted.device)
        encoded = Encoded(fitted.project(x), fitted.measure([frames]))
        probs = decision.probabilities(fitted, encoded, fitted.who(fitted.people[0].name))[:, 0]
    error, mean = torch.std_mean(probs, 0, correction=0)
    error = error / len(probs) ** 0.5 + 0.5 / len(probs)  # the second term is for a rare draw that these lack
    return {"features": x.packed() if isinstance(x, Ragged) else x, "probs": mean, "error": error}
