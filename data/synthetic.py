"""Sequences from two hidden Markov models that share four states, and differ only in the order they visit them."""

import numpy as np

from gesturezoo.data.recordings import Recordings
from gesturezoo.data.settings import Count, Several, Whole, require

MEANS = 2.5 * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])  # around a circle
NOISE = 0.7
STEPS = np.array([0.4, 0.35, 0.0, 0.15]) + 0.1 / 4  # stay, go forward, cross, go back; or jump to any state


def two_hmms(sequences: int, frames: int, subjects: int, seed: int) -> Recordings:
    """The second class swaps forward and back. Subjects do not differ."""
    require("data.sequences", sequences, Several)
    require("data.frames", frames, Count)
    require("data.subjects", subjects, Count)
    require("data.seed", seed, Whole)
    rng = np.random.default_rng(seed)
    rows = np.arange(sequences)
    backward = rows % 2 == 1
    steps = rng.choice(4, (sequences, frames), p=STEPS) * np.where(backward, -1, 1)[:, None]
    states = (rng.integers(4, size=(sequences, 1)) + steps.cumsum(1)) % 4
    return Recordings(
        sequences=list(rng.normal(MEANS[states], NOISE)),
        labels=np.where(backward, "backward", "forward"),
        subjects=np.array([f"s{row // 2 % subjects + 1}" for row in rows]),
        sessions=np.full(sequences, ""),
        names=rows,
        channels=("x", "y"),
    )
