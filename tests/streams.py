"""Invented continuous recordings, and a spotter that fits them in a second or two."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np

from gesturezoo import Classifier, Spotter
from gesturezoo.data.events import runs
from gesturezoo.data.recordings import Recordings
from gesturezoo.spotting.annotated import AnnotatedRecording
from gesturezoo.spotting.rule import match, scores

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "invented_streams.py"))
table, RATE, CHANNELS = EXAMPLE["recording"], EXAMPLE["RATE"], EXAMPLE["CHANNELS"]
SETTINGS = {"folds": 2, "steps": 160, "width": 32, "segments": 180, "learning_rate": 0.02}
CLASSIFIER = {"model": "hridge", "features": {"name": "rocket", "size": 168}}
ARGUMENTS = [
    *("model=hridge", "features=rocket", "features.size=168"),
    *(f"spotter.{key}={value}" for key, value in SETTINGS.items()),
]


def person(name, seconds=60, take=0):
    rows = table(name, seconds, take)
    [events] = runs(rows["label"].to_numpy(), np.array([0, len(rows)]))
    return AnnotatedRecording(rows[CHANNELS].to_numpy(), events, [], name)


def together(people):
    frames, subjects, blank = [one.frames for one in people], [one.subject for one in people], [""] * len(people)
    events = [one.events for one in people]
    return Recordings(frames, blank, subjects, blank, range(len(people)), CHANNELS, rate=RATE, events=events)


def quick(classifier=CLASSIFIER, **changes):
    return Spotter(Classifier(**classifier), settings=SETTINGS, **changes)


@cache
def fitted():
    return quick().fit(together([person(name) for name in ("bo", "cy", "di")]))


def scored(found, truth):
    return scores([match(found, truth, RATE)], RATE)
