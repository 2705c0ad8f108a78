"""Time and peak memory of reading a large table, beside the time that pandas.read_csv takes to parse it.

    python benchmarks/reading.py [--rows 5000000]

Exits 1 unless the plain table takes at most 3 times as long as pandas, and each takes under a minute and 3 GB.
"""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.resources import files
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from gesturezoo.data.readers import file

FRAMES = 100
FORMS = ("plain", "european")  # the latter has semicolons, decimal commas, gaps, timestamps and interleaved rows


def write_table(path: Path, rows: int, form: str) -> None:
    """Six channels, in sequences of 100 frames by 20 subjects."""
    rng = np.random.default_rng(0)
    block = 50 * FRAMES
    values = [",".join(f"{value:.6f}" for value in frame) for frame in rng.normal(size=(20 * block, 6))]
    if form == "european":
        values[::50] = [frame.rpartition(",")[0] + "," for frame in values[::50]]
    with path.open("w", encoding="utf-8") as out:
        for start in range(0, rows, block):
            index = np.arange(start, start + block)
            if form == "european":
                index = index.reshape(-1, FRAMES).T.ravel()
            times = index * 0.02 if form == "plain" else np.datetime64("2024-03-01T09:00:00.000") + index * 20
            stamps = [f"{t:.2f}" for t in times] if form == "plain" else np.datetime_as_string(times)
            cells = zip(index // FRAMES, stamps, rng.integers(len(values), size=block), strict=True)
            text = "".join(f"s{n % 20},{n // 20},g{n % 7},{stamp},{values[pick]}\n" for n, stamp, pick in cells)
            text = "subject,sequence,label,time,ax,ay,az,wx,wy,wz\n" * (start == 0) + text
            out.write(text if form == "plain" else text.replace(",", ";").replace(".", ","))


def measure(path: Path, rows: int, form: str) -> tuple[float, float, float]:
    """CPU seconds of pandas and of the reader, each the best of two turns, and this process's peak gigabytes."""
    settings = yaml.safe_load((files("gesturezoo.conf") / "data" / "file.yaml").read_text())
    del settings["name"], settings["_target_"]
    marks = {} if form == "plain" else {"sep": ";", "decimal": ","}
    turns = []
    for _ in range(2):
        began = time.process_time()
        assert len(pd.read_csv(path, **marks)) == rows
        between = time.process_time()
        assert len(file.read(**settings | {"path": path})) * FRAMES == rows
        turns.append((between - began, time.process_time() - between))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return *np.min(turns, axis=0), peak / 1e9


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=5_000_000, help="a multiple of 5000")
    rows = parser.parse_args().rows
    met = True
    print(f"{'form':10}{'MB':>7}{'pandas s':>10}{'ours s':>9}{'ratio':>7}{'peak GB':>9}")
    for form in FORMS:
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            path = Path(folder) / "table.csv"
            write_table(path, rows, form)
            theirs, ours, peak = fresh.submit(measure, path, rows, form).result()
            print(f"{form:10}{path.stat().st_size / 1e6:7.0f}{theirs:10.1f}{ours:9.1f}{ours / theirs:7.2f}{peak:9.2f}")
        met &= ours < 60 and peak < 3 and (form != "plain" or ours <= 3 * theirs)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
