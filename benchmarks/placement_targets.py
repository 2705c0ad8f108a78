"""What `placement.py` leaves out: left-handed people, lost landmarks, a turned spotter, and the time that sensors take.

GESTUREZOO_DATA=FOLDER python benchmarks/placement_targets.py [landmarks] [spotter] [speed]
"""

import os
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import protocol
import sensors
import torch

from gesturezoo import Classifier, Spotter
from gesturezoo.data import store
from gesturezoo.data.recordings import Recordings
from gesturezoo.spotting.annotated import AnnotatedRecording
from gesturezoo.spotting.rule import match, scores

DATA = Path(os.environ["GESTUREZOO_DATA"])


def split(name: str) -> tuple[Recordings, list[Recordings]]:
    """The training set, and each person whom `placement.py` holds out."""
    data = store.read(DATA / f"{name}.h5")
    held_out = list(dict.fromkeys(data.subjects))[::3][:6]
    return data.take(~np.isin(data.subjects, held_out)), [data.take(data.subjects == one) for one in held_out]


def landmarks() -> None:
    (train, people), rng = split("utd_skeleton"), np.random.default_rng(0)
    fitted, names = Classifier(sensor="landmarks").fit(train), list(train.channels)
    swap = {"left": "right", "right": "left"}
    other = [names.index("_".join(swap.get(word, word) for word in name.split("_"))) for name in names]
    sign = np.where([name.endswith("_x") for name in names], -1, 1)
    hand = [names.index(f"right_hand_{axis}") for axis in "xyz"]

    def lost(x: np.ndarray) -> np.ndarray:
        x = x.copy()
        x[np.ix_(rng.random(len(x)) < 0.15, hand)] = 0
        return x

    changes = {"as recorded": lambda x: x, "mirrored": lambda x: x[:, other] * sign, "15% of a hand lost": lost}
    found: dict[str, list] = {name: [] for name in changes}
    for own in people * 3:
        labels = rng.choice(fitted.classes_, 5, replace=False)
        rows = [rng.choice(np.flatnonzero(own.labels == label)) for label in labels]
        test = own.take(np.setdiff1d(np.arange(len(own)), rows))
        for name, change in changes.items():
            mine = fitted.personalize([change(own.sequences[row]) for row in rows], labels, "new")
            both = (model.predict_proba([*map(change, test.sequences)], "new") for model in (fitted, mine))
            found[name].append([protocol.score(probs, fitted.classes_, test.labels)[0] for probs in both])
    for name, each in found.items():
        print(f"utd_skeleton, {name}: F1 {np.mean(each, 0)[0]:.3f} with no labels, {np.mean(each, 0)[1]:.3f} with five")


def spotter() -> None:
    train, [new] = split("streams/actrectut")
    fitted = Spotter(Classifier(sensor="imu")).fit(train)
    turn = np.eye(5)
    turn[:2, :2] = turn[3:, 3:] = [[0, -1], [1, 0]]
    for name, matrix in {"as recorded": np.eye(15), "turned": np.kron(np.eye(3), turn)}.items():
        pairs = zip(new.sequences, new.events or (), strict=True)
        whole = [AnnotatedRecording(x.astype(float) @ matrix.T, events, [], "new") for x, events in pairs]
        first = [one.between(0, len(one.frames) // 3) for one in whole]
        rest = [one.between(len(one.frames) // 3, len(one.frames)) for one in whole]
        mine = fitted.personalize([one.frames for one in first], [one.events for one in first], "new")
        f1 = scores([match(mine.spot(one.frames, "new"), one, new.rate) for one in rest], new.rate)["f1"]
        print(f"actrectut, {name}: event F1 {f1:.3f}; {mine.classifier_.placement('new')}")


def seconds(work: Callable[[], object], times: int = 1) -> float:
    start = time.process_time()
    for _ in range(times):
        work()
    return (time.process_time() - start) / times


def speed(sensor: str, name: str) -> None:
    (train, [own, *_]), rng = split(name), np.random.default_rng(0)
    train = train.take(np.resize(rng.permutation(len(train)), 1000) if len(train) >= 1000 else np.arange(len(train)))
    train, move = replace(train, sessions=[""] * len(train)), sensors.moved(sensor, rng, train.sequences[::20])
    pool = [move(x) for x in own.take(rng.permutation(len(own))[:30]).sequences]
    plain, told = Classifier().fit(train.take(np.arange(100))), Classifier(sensor=sensor)
    fits = [seconds(lambda model=model: model.fit(train)) for model in (plain, told)]
    one = [seconds(lambda model=model: model.predict_proba(own.sequences[:1], "new"), 50) for model in (plain, told)]
    finding = seconds(lambda: told.personalize(pool, None, "new"), 3)
    print(
        f"{name}, {len(train)} sequences: fit {fits[1]:.1f} s, {fits[1] / fits[0]:.2f} times sensor=any's; an answer "
        f"{1000 * one[1]:.0f} ms, {one[1] / one[0]:.2f} times; personalizing on 30, {finding / fits[0]:.2f} of its fit"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    wanted = sys.argv[1:] or ["landmarks", "spotter", "speed"]
    if "landmarks" in wanted:
        landmarks()
    if "spotter" in wanted:
        spotter()
    if "speed" in wanted:
        for kind, data_set in {"imu": "dsads_arms", "armband": "myodisco", "landmarks": "msrc12"}.items():
            speed(kind, data_set)
