"""Follow a stream with an exported Spotter, without gesturezoo: python follow_stream.py model.onnx < ann.csv

The table has a column for each channel, at the model's rate and in its units. Each event is printed once it is decided.
"""

import csv
import json
import math
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from types import SimpleNamespace

import numpy as np
import onnxruntime


def metadata(model: onnxruntime.InferenceSession) -> SimpleNamespace:
    return SimpleNamespace(**{key: json.loads(text) for key, text in model.get_modelmeta().custom_metadata_map.items()})


def follow(model: onnxruntime.InferenceSession, frames: Iterable[list[float]]) -> Iterator[dict]:
    """The best candidate is reported once `wait` more frames have brought no better one."""
    meta = metadata(model)
    recent: deque = deque(maxlen=meta.history)
    best, top, due, free = None, -math.inf, 0, 0
    for seen, frame in enumerate(held_at_the_end(frames, meta.after), 1):
        recent.extend([frame] * (1 if recent else meta.history))
        if seen % meta.step == 0 and seen > meta.after:
            length, label, score = (x.item() for x in model.run(None, {"frames": np.array(recent, np.float32)}))
            if math.isnan(score):
                raise ValueError(f"a value up to frame {seen} is not a finite number")
            stop = seen - meta.after
            start = max(stop - length, 0)
            if score >= meta.threshold and score > top and start + meta.overlap * (stop - start) >= free:
                probability = 1 / (1 + math.exp(-(meta.slope * score + meta.shift)))
                best = {"start": start, "stop": stop, "label": meta.classes[label], "probability": probability}
                top, due = score, seen + meta.wait
        if best and seen >= due:
            yield best
            best, top, free = None, -math.inf, best["stop"]
    if best:
        yield best


def held_at_the_end(frames: Iterable[list[float]], times: int) -> Iterator[list[float]]:
    """So that a gesture at the very end of a stream is found too."""
    frame = None
    for frame in frames:
        yield frame
    yield from [] if frame is None else [frame] * times


if __name__ == "__main__":
    model = onnxruntime.InferenceSession(sys.argv[1])
    if not (channels := metadata(model).channels):
        sys.exit("this spotter was fitted on channels without names, so give follow() its frames yourself")
    rows = csv.DictReader(open(sys.stdin.fileno(), encoding="utf-8-sig"))  # noqa: SIM115
    for event in follow(model, ([float(row[name]) for name in channels] for row in rows)):
        print(json.dumps(event), flush=True)
