"""Tiny data and settings that several test files share."""

import inspect
from functools import partial

import numpy as np
import pytest
import torch

from gesturezoo import Classifier
from gesturezoo.data.recordings import Recordings
from gesturezoo.inference.base import Support
from gesturezoo.models.batch import Examples
from gesturezoo.models.hbmr import hbmr
from gesturezoo.models.hbnn import hbnn
from gesturezoo.runs import options

CLASSES = ["circle", "swipe", "wave"]
HBMR = partial(hbmr, weight_scale=1.0, gamma_scale=1.0, fan_in=False)
HBNN = partial(hbnn, hidden=[3], weight_scale=1.0, gamma_scale=0.5, fan_in=True)
QUICK = {
    "model": {"name": "hbnn", "hidden": [32]},
    "features": {"name": "resample", "size": 16},
    "projection": {"name": "none"},
    "inference": {
        "name": "svi",
        "epochs": 15,
        "learning_rate": 0.05,
        "personalize_epochs": 50,
        "draws": 16,
        "progress": False,
    },
}
QUICK_ARGUMENTS = [
    argument
    for group, settings in QUICK.items()
    for argument in (
        f"{group}={value}" if key == "name" else f"{group}.{key}={value}" for key, value in settings.items()
    )
]


def further(*values):
    """A further case of a slow test, which runs only under `pytest -m exhaustive`."""
    return pytest.param(*values, marks=[pytest.mark.slow, pytest.mark.exhaustive])


def gestures(subjects=("a", "b", "c"), each=6, seed=0, swapped=(), noise=0.3):
    """Sines whose frequency is the class, on an offset that is the subject. `swapped` subjects mix up two classes."""
    rng = np.random.default_rng(seed)
    sequences, labels, owners, sessions = [], [], [], []
    for subject in subjects:
        offset = np.random.default_rng(list(subject.encode())).normal(0, 0.7, 2)
        for take in range(each):
            for index, label in enumerate(CLASSES):
                frequency = [1, 0, 2][index] if subject in swapped else index
                t = np.linspace(0, np.pi, rng.integers(12, 20))[:, None] * (1 + frequency)
                sequences.append(np.c_[np.sin(t), np.cos(t)] + offset + rng.normal(0, noise, (len(t), 2)))
                labels.append(label)
                owners.append(subject)
                sessions.append(take % 2)
    return Recordings(sequences, labels, owners, sessions, np.arange(len(labels)), ("x", "y"))


class Given:
    """Features that are the sequence's first frame, so that a test can state them."""

    def fit(self, sequences):
        return {}

    def transform(self, state, sequences):
        return torch.stack([frames[0] for frames in sequences]).float()


def vector_classifier(**settings):
    """One that takes `x[:, None]` for features `x`."""
    return Classifier(features=Given(), layout="channels_last", **settings)


def edited(module, *changes):
    """The model function of this module with each (old, new) replaced in its source, and with its settings applied."""
    source, names, name = inspect.getsource(module), {"torch": torch}, module.__name__.rpartition(".")[2]
    for old, new in changes:
        assert source.count(old) == 1 or not old, old
        source = source.replace(old, new)
    exec(source, names)
    return partial(names[name], **part("model", name).keywords)


def quick(**changes):
    return Classifier(**(QUICK | changes))


def part(group, name, **settings):
    """A packaged option's object."""
    return options.from_mapping(group, {"name": name, **settings}).build()


def examples(sizes=(7, 3, 5), features=2, classes=3):
    subject = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    return Examples(
        torch.randn(len(subject), features), torch.randint(classes, subject.shape), subject, len(sizes), classes
    )


def support(x, y):
    return Support(x, y, torch.zeros_like(y))


def shapes(features):
    return {"n_features": features, "n_classes": 2, "ragged": False, "class_names": ["a", "b"], "n_scores": 0}


def simulated(gammas, each, features=2, classes=2):
    """Data from `HBMR` with each subject's γ given. Their offsets have exactly that root mean square."""
    shared = torch.randn(features + 1, classes)
    offsets = torch.randn(len(gammas), features + 1, classes)
    offsets -= offsets.mean(-1, keepdim=True)
    weights = shared + offsets * (torch.tensor(gammas) / offsets.square().mean((1, 2)).sqrt())[:, None, None]
    x = torch.randn(len(gammas), each, features)
    y = torch.distributions.Categorical(logits=x @ weights[:, :-1] + weights[:, -1:]).sample()
    return Examples(
        x.flatten(0, 1), y.flatten(), torch.arange(len(gammas)).repeat_interleave(each), len(gammas), classes
    )
