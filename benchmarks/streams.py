"""Continuous recordings for the spotting yardstick, and how detections are matched to their events."""

from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

LATEST = 2.0  # seconds


@dataclass
class Stream:
    frames: np.ndarray
    events: list[tuple[int, int, str]]  # first frame, one past the last, label
    excused: list[tuple[int, int, str]]  # failed attempts, where that label is neither right nor false
    subject: str

    def between(self, first: int, last: int) -> "Stream":
        def moved(events):
            return [(a - first, b - first, label) for a, b, label in events if first <= (a + b) // 2 < last]

        return Stream(self.frames[first:last], moved(self.events), moved(self.excused), self.subject)

    def divided(self) -> tuple["Stream", "Stream"]:
        """Cut at the gap between events that is nearest to a third of the way."""
        gaps = [(one[1] + other[0]) // 2 for one, other in zip(self.events, self.events[1:]) if one[1] <= other[0]]
        cut = min(gaps or [0], key=lambda frame: abs(frame - len(self.frames) / 3))
        return self.between(0, cut), self.between(cut, len(self.frames))


def read(path: Path) -> tuple[list[Stream], float]:
    with h5py.File(path) as file:
        recordings = np.split(file["frames"][:].astype("f4"), np.cumsum(file["lengths"][:])[:-1])
        names, subjects = file["label_names"].asstr()[:], file["subject_names"].asstr()[:][file["subject"][:]]
        tables = [file[key][:].tolist() if key in file else [] for key in ("events", "ignore")]
        rate = float(file.attrs["rate"])
    return [
        Stream(frames, *(sorted((a, b, names[c]) for r, a, b, c in table if r == row) for table in tables), subject)
        for row, (frames, subject) in enumerate(zip(recordings, subjects))
    ], rate


def match(found: list, stream: Stream, rate: float) -> tuple[list[tuple[float, float]], int]:
    """Each hit's delay in seconds and its overlap over union, and the number of false detections."""
    waiting, hits, false = list(stream.events), [], 0
    for event in found:
        middle = (event.start + event.stop) / 2

        def around(events):
            return [(a, b, label) for a, b, label in events if label == event.label and a <= middle <= b]

        if true := [one for one in around(waiting) if event.decided <= one[1] + LATEST * rate]:
            waiting.remove(true[0])
            a, b, _ = true[0]
            overlap = (min(b, event.stop) - max(a, event.start)) / (max(b, event.stop) - min(a, event.start))
            hits.append(((event.decided - b) / rate, overlap))
        elif not around(stream.excused):
            false += 1
    return hits, false
