"""Write invented takes of one hand as MediaPipe gives them: `signs/` of four people, and `new_signs/` of a fifth.

Each person sits elsewhere, the tracker loses the hand now and then, and the fifth person is left-handed.
"""

from pathlib import Path

import numpy as np

FINGER, JOINT = np.r_[0, np.arange(5).repeat(4)], np.r_[0, np.tile(np.arange(1, 5), 5)]
BENT = {"fist": [0, 1, 2, 3, 4], "point": [0, 2, 3, 4], "two": [0, 3, 4], "thumb": [1, 2, 3, 4]}  # fingers, by sign


def take(sign: str, rng: np.random.Generator) -> np.ndarray:
    """`[frames, 21, 3]`: an open hand that closes some fingers."""
    closing = np.linspace(0, 1, rng.integers(20, 35))[:, None] ** rng.uniform(0.6, 1.5)
    bend = closing * np.isin(FINGER, BENT[sign]) * rng.uniform(0.4, 0.7) * JOINT
    spread, reach = 0.3 * FINGER - 0.9, 0.04 * JOINT
    points = [reach * np.sin(spread) * np.cos(bend), -reach * np.cos(spread) * np.cos(bend), -reach * np.sin(bend)]
    return np.stack(points, 2) + rng.normal(0, 0.01, (*bend.shape, 3))


def write(folder: Path, rng: np.random.Generator, side: int = 1) -> None:
    size, place = rng.uniform(0.5, 1.5), np.r_[rng.uniform(0.3, 0.7, 2), 0]
    for sign in BENT:
        (folder / sign).mkdir(parents=True, exist_ok=True)
        for number in range(6):
            frames = take(sign, rng) * [side, 1, 1] * size + place
            frames[rng.random(len(frames)) < 0.1] = np.nan
            np.save(folder / sign / f"{number}.npy", frames)


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    for person in ("p1", "p2", "p3", "p4"):
        write(Path("signs", person), generator)
    write(Path("new_signs", "p5"), generator, side=-1)
