"""The infinite HCRF from several initial states beside the cross-validated finite HCRF, with defaults, on one thread.

    GESTUREZOO_DATA=... python benchmarks/chains.py [--splits N]

A split halves natops6 by subject, and the other sets of TARGETS by class. The sets of NEW_PEOPLE hold out every third
subject (ten at most), train on at most 800 sequences of the rest, and run from the default start alone. The exit status
is 1 if a target is missed.
"""

import argparse
import os
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupShuffleSplit, StratifiedShuffleSplit
from threadpoolctl import threadpool_limits

from gesturezoo import Classifier
from gesturezoo.data import store
from gesturezoo.data.readers import ts
from gesturezoo.data.recordings import Recordings
from gesturezoo.data.synthetic import two_hmms

STARTS = (1, 10, 50, 100)
TARGETS = {"synthetic": 0.90, "JapaneseVowels": 0.94, "arm_gesture": 0.96, "natops6": 0.90}
NEW_PEOPLE = {"pendigits": 0.92, "shoulder": 0.86}
SHARE = 0.15  # of the finite search's time, that one chain may take
GROWTH = 4  # of the number of frames; a time linear in them grows by that at most, give or take a quarter for noise


def data_sets(folder: Path) -> dict[str, Recordings]:
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(folder / "original/japanese_vowels.tar.xz") as archive:
        archive.extractall(scratch, filter="data")
        vowels = ts.read(sorted(Path(scratch).rglob("*.ts")), None)
    stored = {name: store.read(folder / f"{name}.h5") for name in ("arm_gesture", "natops6", *NEW_PEOPLE)}
    return {"synthetic": two_hmms(800, 30, 1, seed=0), "JapaneseVowels": vowels} | stored


def halves(recordings: Recordings, seed: int) -> tuple[Recordings, Recordings]:
    rows, by_subject = np.arange(len(recordings)), len(set(recordings.subjects)) > 2
    splitter = (GroupShuffleSplit if by_subject else StratifiedShuffleSplit)(1, train_size=0.5, random_state=seed)
    train, test = next(splitter.split(rows, recordings.labels, recordings.subjects if by_subject else None))
    return recordings.take(train), recordings.take(test)


def new_people(recordings: Recordings, seed: int) -> tuple[Recordings, Recordings]:
    held = np.isin(recordings.subjects, list(dict.fromkeys(recordings.subjects))[::3][:10])
    train = np.sort(np.random.default_rng(seed).permutation(np.flatnonzero(~held))[:800])
    return recordings.take(train), recordings.take(np.flatnonzero(held))


def infinite(seed: int, **settings: int) -> Classifier:
    return Classifier("ihcrf", inference={"name": "beam", "progress": False, **settings}, seed=seed)


def finite(seed: int, **settings: int) -> Classifier:
    return Classifier("hcrf", inference={"name": "lbfgs", "progress": False, **settings}, seed=seed)


def seconds_to_fit(classifier: Classifier, train: Recordings) -> float:
    start = time.process_time()
    classifier.fit(train)
    return time.process_time() - start


def measure(classifier: Classifier, train: Recordings, test: Recordings) -> dict[str, Any]:
    """For the infinite model, K is at sweep 20 and the seconds are those of one chain."""
    seconds = seconds_to_fit(classifier, train)
    probs, states = classifier.predict_proba(test), classifier.diagnostics()["states"]
    states = states[:, 19] if states.ndim else states[None]
    return {
        "accuracy": np.mean(classifier.classes_[probs.argmax(1)] == test.labels),
        "nll": log_loss(test.labels, probs, labels=classifier.classes_),
        "least K": int(states.min()),
        "most K": int(states.max()),
        "seconds": seconds / len(states),
    }


def compare(sets: dict[str, Recordings], splits: int) -> pd.DataFrame:
    rows = []
    for seed in range(splits):
        for name, recordings in sets.items():
            models = {f"from {start}": infinite(seed, initial_states=start) for start in STARTS}
            split = halves
            if name in NEW_PEOPLE:
                models, split = {"default": infinite(seed)}, new_people
            for model, classifier in (models | {"finite": finite(seed)}).items():
                rows.append({"data": name, "model": model} | measure(classifier, *split(recordings, seed)))
                print(seed, *rows[-1].values(), file=sys.stderr)
    return (
        pd.DataFrame(rows)
        .assign(worst=lambda table: table["accuracy"])
        .groupby(["data", "model"], sort=False)
        .agg({"accuracy": "mean", "worst": "min", "nll": "mean", "least K": "min", "most K": "max", "seconds": "mean"})
    )


def scaling() -> pd.DataFrame:
    """One chain's seconds on the synthetic set, made larger by more sequences and by longer ones."""
    factors = [1, GROWTH, GROWTH**2]
    shapes = {"more sequences": [(400 * n, 30) for n in factors], "longer sequences": [(400, 30 * n) for n in factors]}
    seconds = {
        way: [seconds_to_fit(infinite(0, chains=1), two_hmms(*shape, 1, seed=0)) for shape in sizes]
        for way, sizes in shapes.items()
    }
    return pd.DataFrame(seconds, index=pd.Index([12_000 * n for n in factors], name="frames"))


def means(table: pd.DataFrame) -> pd.Series:
    return table.loc[list(TARGETS), "accuracy"].groupby("model", sort=False).mean()


def shares(table: pd.DataFrame) -> pd.Series:
    """For each set, the slowest start's seconds for one chain over those of the finite search."""
    seconds = table["seconds"].unstack()
    return seconds.drop(columns="finite").max(axis=1) / seconds["finite"]


def verdicts(table: pd.DataFrame, times: pd.DataFrame) -> dict[str, bool]:
    accuracy = table["accuracy"].unstack()
    ours, found = accuracy.drop(columns="finite"), table.loc["synthetic"].drop("finite")
    return {
        **{
            f"{name} reaches {least:.2f}": ours.loc[name].min() >= least
            for name, least in (TARGETS | NEW_PEOPLE).items()
        },
        "synthetic has 4 or 5 states at sweep 20": found["least K"].min() >= 4 and found["most K"].max() <= 5,
        "mean accuracy is at least the finite HCRF's": means(table).drop("finite").min() >= means(table)["finite"],
        f"one chain takes at most {SHARE:.0%} of the finite search": shares(table).max() <= SHARE,
        "time is linear in the frames": (times / times.shift()).max().max() <= 1.25 * GROWTH,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=1)
    splits = parser.parse_args().splits
    torch.set_num_threads(1)
    threadpool_limits(1)
    for classifier in (infinite(0, chains=1), finite(0, restarts=1, iterations=1)):  # compile before timing
        classifier.fit(two_hmms(12, 5, 1, seed=0))

    table, times = compare(data_sets(Path(os.environ["GESTUREZOO_DATA"])), splits), scaling()
    for figures in (table, means(table), shares(table), times):
        print(figures.round(3).to_string(), end="\n\n")
    results = verdicts(table, times)
    for target, met in results.items():
        print("met   " if met else "MISSED", target)
    return int(not all(results.values()))


if __name__ == "__main__":
    sys.exit(main())
