"""What the speed benchmarks share: clocks, the public sets, and rows of a Markdown table."""

import os
import resource
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import protocol

Job = Callable[[], Any]
Columns = tuple[list[np.ndarray], np.ndarray, np.ndarray]  # the arguments of `fit`


def path_of(name: str) -> Path:
    return Path(os.environ["GESTUREZOO_DATA"], f"{name}.h5")


def columns(data: protocol.Data, rows: np.ndarray) -> Columns:
    return data.take(rows), data.labels[rows], data.subjects[rows]


def timed(job: Job) -> tuple[float, Any]:
    """The CPU seconds, those of any child process included, and the result."""

    def now() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start, result = now(), job()
    return now() - start, result


def seconds(*jobs: Job, rounds: int) -> list[float]:
    """Each job's median time. They take turns, so that all meet the same load."""
    turns = [[timed(job)[0] for job in jobs] for _ in range(rounds)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def process(arguments: Sequence[str], folder: Path) -> Job:
    return lambda: subprocess.run(arguments, cwd=folder, check=True, capture_output=True)


def written(time: float) -> str:
    return f"{time:.1f} s" if time >= 1 else f"{1000 * time:.0f} ms" if time >= 0.01 else f"{1000 * time:.1f} ms"


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*titles: str) -> None:
    print()
    show(*titles)
    print("|---" * len(titles) + "|")
