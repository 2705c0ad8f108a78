"""Time the default model beside the peers, in CPU seconds of one thread. Needs aeon.

    GESTUREZOO_DATA=FOLDER python benchmarks/speed.py

FOLDER holds msrc12.h5, natops6.h5, pendigits.h5 and shoulder.h5. The last line needs 6 GB of free memory.
"""

import multiprocessing
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import protocol
import torch
from peers import FineTunedMLP, RocketRidge
from threadpoolctl import threadpool_limits

from gesturezoo import Classifier
from gesturezoo.runs import options

SETS = ("msrc12", "natops6", "pendigits", "shoulder")
EACH = 100  # sequences of a made-up subject


def seconds(*jobs: Callable[[], Any], rounds: int) -> list[float]:
    """Each job's median time. They take turns, so that all meet the same load."""

    def once(job: Callable[[], Any]) -> float:
        start = time.process_time()
        job()
        return time.process_time() - start

    return [
        statistics.median(times) for times in zip(*([once(job) for job in jobs] for _ in range(rounds)), strict=True)
    ]


def show(*row: str) -> None:
    print("|", " | ".join(row), "|", flush=True)


def compare(task: str, peer: str, times: list[float]) -> None:
    ours, theirs = (f"{time:.1f} s" if time >= 1 else f"{1000 * time:.0f} ms" for time in times)
    show(task, ours, f"{theirs}, {peer}", f"{times[0] / times[1]:.2f}")


def training(data: protocol.Data) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """What the accuracy protocol trains on."""
    rows = np.flatnonzero(~np.isin(data.subjects, list(dict.fromkeys(data.subjects))[::3][:10]))
    return data.take(rows), data.labels[rows], data.subjects[rows]


def fitting(name: str, data: protocol.Data) -> None:
    train, peer = training(data), RocketRidge()
    compare(
        f"`fit`, {name}",
        "MiniRocket ridge",
        seconds(partial(Classifier().fit, *train), partial(peer.fit, *train), rounds=1),
    )
    rocket, few = options.packaged("features", "rocket").build(), train[0][:1000]
    state = rocket.fit([torch.from_numpy(x).double() for x in few])

    def ours() -> None:
        rocket.transform(state, [torch.from_numpy(x).double() for x in few])

    compare(f"`rocket` of {len(few):,} sequences, {name}", "aeon", seconds(ours, partial(peer.encode, few), rounds=3))


def using(data: protocol.Data) -> None:
    train, rows = (
        training(data),
        np.random.default_rng(0).permutation(np.flatnonzero(data.subjects == data.subjects[0])),
    )
    ours = Classifier().fit(*train)
    mlp = FineTunedMLP().fit(*(part[::10] for part in train))  # its time to adapt does not depend on its training set

    def adapt(fitted: Any) -> Any:
        adapted = fitted.personalize(data.take(rows[:12]), data.labels[rows[:12]], "new")
        adapted.suggest(data.take(rows[12:96]), 1, "new")
        return adapted

    task = "`personalize` on 12 labels, then `suggest` from 84, msrc12"
    compare(task, "fine-tuned MLP", seconds(partial(adapt, ours), partial(adapt, mlp), rounds=15))
    adapted = adapt(ours)
    for who, fitted, subject in (("a personalized subject", adapted, "new"), ("an unknown subject", ours, None)):
        times = seconds(*(partial(fitted.predict_proba, [x], subject) for x in data.take(rows[96:136])), rounds=3)
        show(f"`predict_proba` of one sequence, {who}, msrc12", f"{1000 * statistics.median(times):.1f} ms", "", "")


def crowd(data: protocol.Data, subjects: int) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Made-up subjects: each is some of a real one's sequences, with channel gains and noise of their own."""
    rng, names = np.random.default_rng(0), np.unique(data.subjects)
    sequences, labels = [], []
    for subject in range(subjects):
        rows = rng.choice(np.flatnonzero(data.subjects == names[subject % len(names)]), EACH)
        gain = rng.normal(1, 0.1, data.sequences[0].shape[1]).astype(np.float32)
        sequences += [gain * x + 0.01 * rng.standard_normal(x.shape, np.float32) for x in data.take(rows)]
        labels.append(data.labels[rows])
    return sequences, np.concatenate(labels), np.arange(subjects).repeat(EACH)


def fit_crowd(path: Path, subjects: int) -> tuple[float, float]:
    """The time and, in a process of its own, the peak memory in GB, the recordings included."""
    torch.set_num_threads(1)
    data = protocol.read(path)
    Classifier().fit(*crowd(data, 1))  # pays for the imports
    [taken] = seconds(partial(Classifier().fit, *crowd(data, subjects)), rounds=1)
    return taken, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def scaling(path: Path) -> None:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        (few, _), (many, memory) = (pool.apply(fit_crowd, (path, subjects)) for subjects in (30, 1000))
    compare(f"`fit`, 1,000 subjects × {EACH} made from msrc12", "ours for 30", [many, few])
    show("its peak memory, with the recordings", f"{memory:.1f} GB", "", "")


def main() -> None:
    if "GESTUREZOO_DATA" not in os.environ:
        sys.exit("set GESTUREZOO_DATA to the folder of data sets")
    paths = {name: Path(os.environ["GESTUREZOO_DATA"]) / f"{name}.h5" for name in SETS}
    torch.set_num_threads(1)
    threadpool_limits(1)
    few = [part[::5] for part in training(protocol.read(paths["shoulder"]))]
    for classifier in (RocketRidge(), Classifier()):  # aeon compiles and torch imports on first use
        classifier.fit(*few)
    show("task", "gesturezoo", "beside", "ratio")
    show(*["---"] * 4)
    for name, path in paths.items():
        fitting(name, protocol.read(path))
    using(protocol.read(paths["msrc12"]))
    scaling(paths["msrc12"])


if __name__ == "__main__":
    main()
