"""How time and memory grow when one axis of a made-up job is ten times as long. `speed.py growth` runs it."""

import multiprocessing
import resource
import sys
import tempfile
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import protocol
import torch
from timing import Columns, heading, path_of, show, timed, written

from gesturezoo import Classifier, load

Step = Callable[[Classifier, list[np.ndarray], int], Classifier]


def invented(classes: int = 10, channels: int = 6, length: int = 60, people: int = 6, each: int = 2) -> Columns:
    """Smooth curves, with a style for each person and class."""
    rng, waves = np.random.default_rng(0), np.cos(np.linspace(0, np.pi, length)[:, None] * np.arange(6))
    shapes = rng.normal(size=(classes, 6, channels))
    styles = shapes + rng.normal(0, 0.5, (people, *shapes.shape))
    subjects, y, _ = np.indices((people, classes, each)).reshape(3, -1)
    takes = styles[subjects, y] + rng.normal(0, 0.4, (len(y), 6, channels))
    return [(waves @ take + rng.normal(0, 0.1, (length, channels))).astype("f4") for take in takes], y, subjects


def crowd(subjects: int, each: int = 100) -> Columns:
    """Made-up subjects: each is some of a real one's sequences of msrc12, with channel gains and noise of their own."""
    data, rng = protocol.read(path_of("msrc12")), np.random.default_rng(0)
    names, sequences, labels = np.unique(data.subjects), [], []
    for subject in range(subjects):
        rows = rng.choice(np.flatnonzero(data.subjects == names[subject % len(names)]), each)
        gain = rng.normal(1, 0.1, data.sequences[0].shape[1]).astype("f4")
        sequences += [gain * x + 0.01 * rng.standard_normal(x.shape, "f4") for x in data.take(rows)]
        labels.append(data.labels[rows])
    return sequences, np.concatenate(labels), np.arange(subjects).repeat(each)


def use(X: list[np.ndarray], y: np.ndarray, subjects: np.ndarray, sessions: Any = None, sensor: str = "any") -> float:
    """A fit, one person's labels, and some answers."""

    def job() -> None:
        own = np.flatnonzero(subjects == 0)[:100]
        theirs = [1.01 * X[row] for row in own]
        fitted = Classifier(sensor=sensor).fit(X, y, subjects, sessions)
        fitted.personalize(theirs, y[own], "new").predict_proba(theirs, "new")

    return timed(job)[0]


def shaped(axis: str, size: int) -> float:
    return use(*invented(**{axis: size}))


def of_electrodes(size: int) -> float:
    return use(*invented(channels=size), sensor="armband")


def in_sessions(size: int) -> float:
    X, y, subjects = invented(each=size)
    return use(X, y, subjects, np.arange(len(y)) % size)


def of_crowd(size: int) -> float:
    return use(*crowd(size))


def steps(step: Step, size: int, sensor: str = "any") -> tuple[float, Classifier]:
    """The time of so many steps, each of which is given a new take of each of the ten classes."""
    fitted, (X, *_) = Classifier(sensor=sensor).fit(*invented()), invented(people=6 + size, each=1)
    return timed(lambda: reduce(lambda model, i: step(model, X[60 + 10 * i : 70 + 10 * i], i), range(size), fitted))


def newcomers(size: int) -> tuple[float, Classifier]:
    return steps(lambda model, X, i: model.personalize(X, range(10), f"new {i}"), size)


def of_people(size: int) -> float:
    return newcomers(size)[0]


def of_nobody(size: int) -> float:
    return timed(partial(newcomers(size)[1].predict_proba, invented()[0][:1]))[0]


def of_loading(size: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        newcomers(size)[1].save(path := Path(folder) / "model.h5")
        return timed(partial(load, path))[0]


def of_calls(size: int, sensor: str = "any") -> float:
    return steps(lambda model, X, i: model.personalize([X[i % 10]], [i % 10], "new"), size, sensor)[0]


def of_labels(size: int) -> float:
    fitted, (X, y, _) = Classifier().fit(*invented()), invented(people=6 + size // 10, each=1)
    y = (y + (np.random.default_rng(0).random(len(y)) < 0.1)) % 10
    return timed(partial(fitted.personalize, X[60:], y[60:], "new"))[0]


def of_sessions(size: int) -> float:
    fitted, (X, y, sessions) = Classifier().fit(*invented()), invented(people=6 + size, each=1)
    mine = fitted.personalize(X[60:], y[60:], "new", sessions[60:])
    return timed(partial(mine.predict_proba, X[60:], "new", sessions[60:]))[0]


def of_classes(size: int) -> float:
    return steps(lambda model, X, i: model.add_class([x[::-1] for x in X[:3]], 10 + i, "new"), size)[0]


def after_sessions(size: int) -> float:
    fitted, (X, y, _) = Classifier().fit(*invented()), invented(people=7 + size, each=1)
    mine = fitted.personalize(X[70:], None, "new", np.arange(10 * size) // 10)
    return timed(partial(mine.personalize, X[60:61], y[60:61], "new", 0))[0]


AXES: dict[str, tuple[Callable[[int], float], int]] = {
    "classes": (partial(shaped, "classes"), 25),
    "channels": (partial(shaped, "channels"), 60),
    "electrodes, under `sensor=armband`": (of_electrodes, 8),
    "frames a sequence": (partial(shaped, "length"), 300),
    "sessions a training subject": (in_sessions, 5),
    "training subjects, of 100 sequences each": (of_crowd, 100),
    "people who personalize": (of_people, 100),
    "those, at the first answer with no subject": (of_nobody, 100),
    "those, in a file that is loaded": (of_loading, 100),
    "calls of `personalize`, with one label each": (of_calls, 20),
    "those, under `sensor=imu`": (partial(of_calls, sensor="imu"), 20),
    "labels in one call, a tenth of them wrong": (of_labels, 500),
    "a person's sessions, with ten answers in each": (of_sessions, 50),
    "unlabelled sessions before one more label": (after_sessions, 20),
    "added classes": (of_classes, 5),
}


def alone(axis: str, size: int) -> tuple[float, float]:
    """The time, and the peak memory in GB of a process that does nothing else, its recordings included."""
    torch.set_num_threads(1)
    Classifier().fit(*invented(people=2)).predict_proba(invented()[0][:1])  # pays for the imports
    taken = AXES[axis][0](size)
    return taken, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def growth() -> None:
    heading("axis", "sizes", "times", "ratio", "peak memory, GB")
    # A spawned process would inherit this one's peak memory.
    with multiprocessing.get_context("forkserver").Pool(1, maxtasksperchild=1) as pool:
        for axis, (_, size) in AXES.items():
            (few, least), (many, most) = (pool.apply(alone, (axis, n)) for n in (size, 10 * size))
            times = f"{written(few)}, {written(many)}"
            show(axis, f"{size}, {10 * size:,}", times, f"{many / few:.1f}", f"{least:.1f}, {most:.1f}")
