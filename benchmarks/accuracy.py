"""Score the default model on people left out of training, beside two peers. protocol.py defines the columns.

    GESTUREZOO_DATA=FOLDER python benchmarks/accuracy.py [--seed N] [--measure-peers]

FOLDER holds NAME.h5 for the four SETS and those that `familiarity` lists, and the UEA sets' archives under original/.
The peers' scores come from peers.json; --measure-peers runs them instead, which needs aeon.
"""

import argparse
import json
import os
import tarfile
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import protocol
import torch
from peers import FineTunedMLP, RocketRidge

from gesturezoo import Classifier
from gesturezoo.data import splits, store
from gesturezoo.data.readers import ts
from gesturezoo.evaluation.scores import Predictions

SETS = ("msrc12", "natops6", "pendigits", "shoulder")
PEERS = {"fine-tuned MLP": FineTunedMLP, "MiniRocket ridge": RocketRidge}
UEA = ("uea_natops", "japanese_vowels")
Result = dict[str, Any]


def predictions(probs: np.ndarray, classes: np.ndarray, truth: np.ndarray) -> Predictions:
    return Predictions(truth, classes[probs.argmax(1)], probs.max(1), probs[truth[:, None] == classes])


def new_subjects(classifier: Any, path: Path) -> Result:
    """The protocol's scores, and the calibration error of each column's predictions, pooled over the subjects."""
    with patch.object(protocol, "score", wraps=protocol.score) as score:
        f1, nll = np.array(list(protocol.run(classifier, protocol.read(path)).values())).T
    seen, step = [predictions(*call.args) for call in score.call_args_list], len(protocol.COLUMNS)
    return {"f1": f1, "nll": nll, "ece": [Predictions.joined(seen[i::step]).scores()["ece"] for i in range(step)]}


def losses(result: Result) -> np.ndarray:
    return np.array([1 - np.mean(result["f1"]), np.mean(result["nll"])])


def cells(result: Result) -> list[str]:
    return [f"{f1:.3f} / {nll:.2f}" for f1, nll in zip(result["f1"], result["nll"], strict=True)]


def show(*row: str) -> None:
    print("|", " | ".join([*row, *[""] * (11 - len(row))]), "|", flush=True)


def beside_peers(folder: Path, seed: int, measure_peers: bool) -> None:
    known = json.loads(Path(__file__).with_name("peers.json").read_text())
    ratios, errors = [], []
    for name in SETS:
        path = folder / f"{name}.h5"
        peers = {key: new_subjects(peer(), path) for key, peer in PEERS.items()} if measure_peers else known[name]
        for method, result in peers.items():
            show(name, method, *cells(result))
        ours = new_subjects(Classifier(seed=seed), path)
        ratios.append(losses(ours) / np.min([losses(peer) for peer in peers.values()], axis=0))
        errors.append(np.mean(ours["ece"]))
        figures = [f"{ratios[-1][0]:.2f}", f"{ratios[-1][1]:.2f}", f"{ours['f1'][4] - ours['f1'][3]:+.3f}"]
        show(name, "**gesturezoo**", *cells(ours), *figures, f"{errors[-1]:.3f}")
    overall = [f"**{ratio:.2f}**" for ratio in np.exp(np.log(ratios).mean(0))]
    show("overall", "**gesturezoo**", *[""] * len(protocol.COLUMNS), *overall, "", f"**{np.mean(errors):.3f}**")


def uea(folder: Path, methods: dict[str, Any]) -> None:
    """Accuracy and NLL on the archive's own split. It names no subjects; the ridge peer's folds are dealt in turn."""
    for name in UEA:
        with tempfile.TemporaryDirectory() as scratch, tarfile.open(folder / "original" / f"{name}.tar.xz") as archive:
            archive.extractall(scratch, filter="data")
            train, test = (ts.read([*Path(scratch).rglob(f"*_{part}.ts")], None) for part in ("TRAIN", "TEST"))
        for method, classifier in methods.items():
            groups = None if isinstance(classifier, Classifier) else np.arange(len(train)) % 3
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                fitted = classifier.fit(train.sequences, train.labels, groups)
            found = predictions(fitted.predict_proba(test.sequences), fitted.classes_, test.labels).scores()
            show(f"{name}, accuracy", method, f"{found['accuracy']:.3f} / {found['nll']:.2f}")


def familiarity(folder: Path, seed: int) -> None:
    """The shares of held-out people's gestures, of noise and of stillness whose familiarity is below 0.05."""
    for name in (*SETS, "myodisco", "ciil_shift", "utd_inertial", "utd_skeleton", "dsads_arms", "tug_phone"):
        data, rng = protocol.read(folder / f"{name}.h5"), np.random.default_rng(0)
        new = np.isin(data.subjects, list(dict.fromkeys(data.subjects))[::3][:10])
        train, real = np.flatnonzero(~new), data.take(np.flatnonzero(new))
        fitted = Classifier(seed=seed).fit(data.take(train), data.labels[train], data.subjects[train])
        frames, some = np.concatenate(real), real[:: len(real) // 50]
        noise = [rng.normal(frames.mean(0), frames.std(0), x.shape) for x in some]
        still = [x[:1].repeat(len(x), 0) for x in some]
        shares = (np.mean(fitted.familiarity(X, subjects="new") < 0.05) for X in (real, noise, still))
        show(f"{name}, unfamiliar", "**gesturezoo**", *(f"{share:.1%}" for share in shares))


def shoulder_trials(classifier: Any) -> Iterator[tuple[str, int, float, float]]:
    """Each split's scores with 0, 1 and 3 labels a class, for every subject when held out in one of three folds.

    Ours is told each sequence's recording as its session. The peers have no use for that.
    """

    def told(name: str, sessions: Any) -> dict[str, Any]:
        return {name: sessions} if isinstance(classifier, Classifier) else {}

    data, rng = store.shoulder(), np.random.default_rng(0)
    people = list(dict.fromkeys(data.subjects))
    for fold in range(3):
        train = data.take(~np.isin(data.subjects, people[fold::3]))
        fitted = classifier.fit(train.sequences, train.labels, train.subjects, **told("sessions", train.sessions))
        for subject in people[fold::3]:
            for split in splits.SPLITS:
                rows = np.flatnonzero(data.subjects == subject)
                pool, test = map(data.take, splits.divide(data, rows, split, rng, 0.5, protocol.POOL_PER_CLASS))
                by_class = [rng.permutation(np.flatnonzero(pool.labels == label)) for label in fitted.classes_]
                for k in (0, 1, 3):
                    few = pool.take(np.concatenate([own[:k] for own in by_class]))
                    adapted = fitted.personalize(few.sequences, few.labels, subject, **told("session", few.sessions))
                    probs = adapted.predict_proba(
                        test.sequences, [subject] * len(test), **told("sessions", test.sessions)
                    )
                    yield split, k, *protocol.score(probs, fitted.classes_, test.labels)


def shoulder_splits(methods: dict[str, Any]) -> None:
    trials = {method: list(shoulder_trials(classifier)) for method, classifier in methods.items()}
    for split in splits.SPLITS:
        for method, own in trials.items():
            f1, nll = np.array([np.mean([row[2:] for row in own if row[:2] == (split, k)], 0) for k in (0, 1, 3)]).T
            show(f"shoulder, `{split}`", method, *cells({"f1": f1, "nll": nll}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--measure-peers", action="store_true")
    args = parser.parse_args()
    if "GESTUREZOO_DATA" not in os.environ:
        parser.error("set GESTUREZOO_DATA to the folder of data sets")
    folder = Path(os.environ["GESTUREZOO_DATA"])
    torch.set_num_threads(1)
    show("data", "method", *protocol.COLUMNS, "error ratio", "NLL ratio", "active − random", "ECE")
    show(*["---"] * 11)
    beside_peers(folder, args.seed, args.measure_peers)
    methods = {name: peer() for name, peer in PEERS.items() if args.measure_peers}
    methods["**gesturezoo**"] = Classifier(seed=args.seed)
    uea(folder, methods)
    shoulder_splits(methods)
    familiarity(folder, args.seed)


if __name__ == "__main__":
    main()
