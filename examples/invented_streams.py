"""Write invented recordings of a wrist's accelerometer, to try spotting on: python examples/invented_streams.py

people.csv has four people, with each gesture marked in a label column. ann-marked.csv and ann.csv are of a fifth.
"""

import numpy as np
import pandas as pd

RATE = 25
CHANNELS = ["ax", "ay", "az"]
GESTURES = {"circle": (1.4, [1, 1, 0]), "shake": (1.0, [4, 0, 0]), "tap": (0.7, [0, 0, 2])}  # seconds, and cycles


def recording(name: str, seconds: int, take: int = 0) -> pd.DataFrame:
    """Aimless movement, with a gesture every few seconds in this person's own size and pace."""
    rng = np.random.default_rng([*name.encode(), take])
    size, pace = np.random.default_rng(list(name.encode())).uniform(0.8, 1.25, 2)
    noise = rng.normal(size=(seconds * RATE, 3))
    frames = 0.05 * noise + [0, 0, 1] + 0.08 * np.apply_along_axis(np.convolve, 0, noise, np.hanning(RATE), "same")
    labels, start = np.full(len(frames), "", dtype=object), 2 * RATE
    for label in np.concatenate([rng.permutation(list(GESTURES)) for _ in range(seconds)]):
        duration, cycles = GESTURES[label]
        t = np.linspace(0, 1, round(duration * pace * rng.uniform(0.9, 1.1) * RATE))[:, None]
        if start + len(t) + 2 * RATE > len(frames):
            break
        wave = np.sin(2 * np.pi * t * cycles + [0, np.pi / 2, 0]) * np.sign(cycles)
        frames[start : start + len(t)] += size * wave * np.sin(np.pi * t).clip(0) ** 0.5
        labels[start : start + len(t)] = label
        start += len(t) + rng.integers(2 * RATE, 6 * RATE)
    table = pd.DataFrame(frames.round(3), columns=CHANNELS)
    return table.assign(time=np.arange(len(frames)) / RATE, subject=name, label=labels)


if __name__ == "__main__":
    pd.concat(recording(name, 120) for name in ("bo", "cy", "di", "ed")).to_csv("people.csv", index=False)
    recording("ann", 40).to_csv("ann-marked.csv", index=False)
    recording("ann", 30, take=1)[["time", *CHANNELS]].to_csv("ann.csv", index=False)
