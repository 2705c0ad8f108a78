"""Time each feature through each interface, beside its peer, in CPU seconds of one thread. Needs aeon.

    GESTUREZOO_DATA=FOLDER python benchmarks/speed.py [shapes] [features] [commands] [hbnn] [spotter] [growth]

FOLDER holds the sets that are named below. `growth` needs 4 GB of free memory.
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

os.environ["NUMBA_NUM_THREADS"] = "1"  # before any import, or aeon would raise the number of torch's threads too

import hbnn_speed
import numpy as np
import onnxruntime
import pandas as pd
import protocol
import streams
import torch
from peers import FineTunedMLP, RocketRidge, SmallRocket
from sliding_windows import SlidingWindows
from speed_growth import growth
from threadpoolctl import threadpool_limits
from timing import columns, heading, path_of, process, seconds, show, timed, written

from gesturezoo import Classifier, Spotter, load
from gesturezoo.data import store

SHAPES = ("shoulder", "natops6", "myodisco", "dsads_arms", "utd_inertial", "utd_skeleton", "airwriting")
STREAMS = ("machete_mouse", "actrectut", "uci_emg", "msrc12_streams")
BODY = "msrc12_streams, 132 channels"


def compare(task: str, peer: str, ours: float, theirs: float) -> None:
    show(task, written(ours), f"{written(theirs)}, {peer}", f"{ours / theirs:.2f}")


def splits(data: protocol.Data) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """About 100 rows of three people; those of all but every third subject; and 200 rows of those subjects."""
    names, classes, rng = list(dict.fromkeys(data.subjects)), np.unique(data.labels), np.random.default_rng(0)
    held_out = np.isin(data.subjects, names[::3])
    few = np.isin(data.subjects, [name for name in names if name not in names[::3]][:3])
    small = [rng.permutation(np.flatnonzero(few & (data.labels == c)))[: max(2, 100 // len(classes))] for c in classes]
    return np.sort(np.concatenate(small)), np.flatnonzero(~held_out), rng.permutation(np.flatnonzero(held_out))[:200]


def measure(make: Any, data: protocol.Data, train: np.ndarray, test: np.ndarray) -> list[float]:
    """The seconds of a fit, of a batch of predictions, and of one."""
    fit, model = timed(partial(make().fit, *columns(data, train)))
    twenty, _ = timed(lambda: [model.predict_proba([x], "new") for x in data.take(test[:20])])
    return [fit, timed(partial(model.predict_proba, data.take(test), "new"))[0], twenty / 20]


def shapes() -> None:
    """Beside the faster of two MiniRocket ridges, by the better of two turns."""
    heading("set", "classes", "trained on", "`fit`", "200 predictions", "one")
    ratios = []
    for name in SHAPES:
        *sizes, test = splits(data := protocol.read(path_of(name)))
        for train in sizes:
            makers = [Classifier, RocketRidge, *[SmallRocket] * (len(train) < 2000)]
            turns = [[measure(make, data, train, test) for make in makers] for _ in range(2 if ratios else 3)]
            ours, *peers = np.min(turns, axis=0)
            ratios.append(ours / np.min(peers, axis=0))
            cells = (f"{written(time)}, {ratio:.1f}" for time, ratio in zip(ours, ratios[-1], strict=True))
            show(name, len(set(data.labels)), f"{len(train):,}", *cells)
    show("overall", "", "", *(f"**{ratio:.2f}**" for ratio in np.exp(np.log(ratios).mean(0))))


def adapt(fitted: Any, X: list[np.ndarray], y: np.ndarray, pools: Iterator[list[np.ndarray]]) -> None:
    fitted.personalize(X, y, "new").suggest(next(pools), 1, "new")


def features() -> None:
    """Of a fitted default, in Python and as an exported file."""
    heading("task", "gesturezoo", "beside", "ratio")
    for name in ("shoulder", "msrc12"):
        data = protocol.read(path_of(name))
        train, rng = splits(data)[1], np.random.default_rng(0)
        rows = rng.permutation(np.flatnonzero(data.subjects == data.subjects[0]))
        (X, y, _), pool = columns(data, rows[:12]), data.take(rows[12:96])
        ours, mlp = Classifier().fit(*columns(data, train)), FineTunedMLP().fit(*columns(data, train[::10]))

        ours.suggest([*X, *pool], 1, "new")
        pools = {
            "12 labels from a pool, then `suggest` from its other 84": [pool],
            "12 new labels, then `suggest` from 84 new sequences": [data.take(rows[13:97]), pool],
        }
        for which, turns in pools.items():
            times = seconds(*(partial(adapt, model, X, y, cycle(turns)) for model in (ours, mlp)), rounds=15)
            compare(f"{name}: `personalize` on {which}", "fine-tuned MLP", *times)
        mine = ours.personalize(X, y, "new")
        jobs = {
            "`personalize` on 84 without labels": partial(ours.personalize, pool, None, "new"),
            "`familiarity` of those": partial(mine.familiarity, pool, "new"),
            "predicting them with no subject": partial(mine.predict_proba, pool),
        }
        usual, *others = seconds(partial(mine.predict_proba, pool, "new"), *jobs.values(), rounds=5)
        for task, time in zip(jobs, others, strict=True):
            compare(f"{name}: {task}", "predicting them", time, usual)
        with tempfile.TemporaryDirectory() as folder:
            files(name, mine, pool[0], Path(folder))


def files(name: str, mine: Classifier, x: np.ndarray, folder: Path) -> None:
    mine.save(folder / "model.h5")
    show(f"{name}: `load`", written(*seconds(partial(load, folder / "model.h5"), rounds=3)), "", "")
    show(f"{name}: `export`", written(*seconds(partial(mine.export, folder / "m.onnx", "new"), rounds=1)), "", "")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    exported = partial(onnxruntime.InferenceSession(folder / "m.onnx", options).run, None, {"frames": x})
    times = seconds(exported, partial(mine.predict_proba, [x], "new"), rounds=50)
    compare(f"{name}: one answer from the exported file", "the package", *times)


def commands() -> None:
    """Each in a new process."""
    heading("command", "gesturezoo", "beside", "ratio")
    data = store.shoulder()
    with tempfile.TemporaryDirectory() as name:
        Classifier().fit(data).save((folder := Path(name)) / "model.h5")
        pd.DataFrame(data.sequences[0], columns=data.channels).to_csv(folder / "one.csv", index=False)
        store.write(folder / "all.h5", data)

        def command(line: str) -> Any:
            return process([sys.executable, "-m", "gesturezoo", *line.split()], folder)

        predict = "task=predict checkpoint=model.h5 data=file data.path="
        importing = process([sys.executable, "-c", "import torch, pyro"], folder)
        least, one, many = seconds(importing, command(predict + "one.csv"), command(predict + "all.h5"), rounds=5)
        compare("`task=predict` on one recording", "importing torch and Pyro", one, least)
        compare(f"`task=predict` on {len(data):,}", "the same", many, least)
        fit = "task=fit data=synthetic data.sequences=60"
        times = seconds(command(f"-m {fit} seed=range(8)"), command(fit), rounds=1)
        compare("a sweep of eight small fits", "one of them", *times)


def spotter() -> None:
    heading("`Spotter.fit`", "gesturezoo", "beside", "ratio")
    RocketRidge().fit(*columns(data := protocol.read(path_of("shoulder")), splits(data)[0]))  # aeon compiles
    for name in (*STREAMS, BODY):
        found, rate = streams.read(path_of(f"streams/{name.partition(',')[0]}"))
        held_out = list(dict.fromkeys(stream.subject for stream in found))[::3][:10]
        train = [stream for stream in found if stream.subject not in held_out]
        X, events, subjects = ([getattr(one, part) for one in train] for part in ("frames", "events", "subject"))
        if name == BODY:  # 36 more points, between the 8 recorded ones
            between = np.kron(np.random.default_rng(0).dirichlet(np.full(8, 0.3), 36).T, np.eye(3)).astype("f4")
            X = [np.c_[x, x @ between] for x in X]
        both = (Spotter(settings={"progress": False}), SlidingWindows())
        times = seconds(*(partial(model.fit, X, events, subjects, rate=rate) for model in both), rounds=1)
        compare(name, "sliding MiniRocket ridge", *times)


PARTS = {part.__name__: part for part in (shapes, features, commands, hbnn_speed.hbnn, spotter, growth)}

if __name__ == "__main__":
    if "GESTUREZOO_DATA" not in os.environ or set(sys.argv[1:]) - PARTS.keys():
        sys.exit(__doc__)
    torch.set_num_threads(1)
    threadpool_limits(1)
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
