"""Compare exported files with the package: their answers, and a new process's cost up to its first. Needs Linux.

    GESTUREZOO_DATA=FOLDER python benchmarks/exporting.py [MODEL [SET ...]]

A model is fitted without the set's first subject, and exported after one label of theirs for each class. It is asked
about their sequences as recorded, cut to 1 to 12 frames, and joined five at a time. Times are CPU seconds.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import protocol
import torch

from gesturezoo import Classifier

SETS = ("shoulder", "msrc12", "natops6", "pendigits", "myodisco", "ciil_shift", "arm_gesture")
TRAINED_ON, ASKED = 1000, 150  # sequences, at most
FIRST_ANSWER = {
    "model.h5": "import gesturezoo; gesturezoo.load('model.h5').predict_proba([x], 'new')",
    "model.onnx": "import onnxruntime; onnxruntime.InferenceSession('model.onnx').run(None, {'frames': x})",
}
AROUND = """import time, numpy; x = numpy.load('x.npy')
{}
print([time.process_time(), int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) / 1000])"""


def cost(name: str, folder: Path) -> list[float]:
    """Seconds and the peak of resident megabytes."""
    script = AROUND.format(FIRST_ANSWER[name])
    return json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=folder))


def personal(model: str | None, data: protocol.Data) -> tuple[Classifier, list[np.ndarray]]:
    """And the sequences to ask it about. Where a set has one subject, every third sequence is held out."""
    rng, new = np.random.default_rng(0), data.subjects == data.subjects[0]
    new = np.arange(len(new)) % 3 == 0 if new.all() else new
    train, own = rng.permutation(np.flatnonzero(~new))[:TRAINED_ON], rng.permutation(np.flatnonzero(new))
    fitted = Classifier(model).fit(data.take(train), data.labels[train], data.subjects[train])
    if fitted.adapts_:
        given = own[np.unique(data.labels[own], return_index=True)[1]]
        fitted = fitted.personalize(data.take(given), data.labels[given], "new")
    return fitted, data.take(own[:ASKED])


def gaps(classifier: Classifier, session: onnxruntime.InferenceSession, sequences: list[np.ndarray]) -> list[float]:
    """The largest difference in each output."""
    asks = [classifier.predict_proba, classifier.familiarity]
    theirs = zip(*(session.run(None, {"frames": x}) for x in sequences), strict=True)
    return [np.abs(ask(sequences, "new") - np.array(answers)).max() for ask, answers in zip(asks, theirs, strict=False)]


def row(model: str | None, name: str, folder: Path) -> list[str]:
    classifier, recorded = personal(model, protocol.read(Path(os.environ["GESTUREZOO_DATA"], f"{name}.h5")))
    classifier.save(folder / "model.h5")
    np.save(folder / "x.npy", recorded[0])
    start = time.process_time()
    classifier.export(path := folder / "model.onnx", "new")
    exporting, options = time.process_time() - start, onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    short = [x[: 1 + index % 12] for index, x in enumerate(recorded)]
    long = [np.concatenate(recorded[index : index + 5]) for index in range(0, len(recorded), 5)]
    found = np.array(
        [gaps(classifier.without_input_checks(), session, sequences) for sequences in (recorded, short, long)]
    )
    start = time.process_time()
    each = len([session.run(None, {"frames": x}) for x in recorded]) ** -1 * (time.process_time() - start)
    ours, theirs = cost("model.h5", folder), cost("model.onnx", folder)
    return [
        name,
        *(f"{gap:.4f}" for gap in found[:, 0]),
        f"{found[:, 1].max():.4f}" if classifier.generative_ else "none",
        f"{theirs[0]:.2f} of {ours[0]:.2f} s, {theirs[0] / ours[0]:.2f}",
        f"{theirs[1]:.0f} of {ours[1]:.0f} MB, {theirs[1] / ours[1]:.2f}",
        f"{1000 * each:.1f} ms",
        f"{path.stat().st_size / 1e6:.1f} MB",
        f"{exporting:.0f} s",
    ]


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("| set | recorded | short | long | familiarity | first answer | memory | each answer | file | export |")
    for name in sys.argv[2:] or SETS:
        with tempfile.TemporaryDirectory() as folder:
            print("|", " | ".join(row(sys.argv[1] if sys.argv[1:] else None, name, Path(folder))), "|", flush=True)
