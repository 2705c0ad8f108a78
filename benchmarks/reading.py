"""Time and peak memory of converting a table to HDF5, at one size and at ten times that size.

    python benchmarks/reading.py [--rows 5000000]

Exits 1 unless the larger table takes under a minute and 3 GB, and at most 12 times what the smaller one does.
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
import yaml

from gesturezoo.data import store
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


def convert(path: Path, rows: int) -> tuple[float, float]:
    """CPU seconds and peak gigabytes of this process."""
    settings = yaml.safe_load((files("gesturezoo.conf") / "data" / "file.yaml").read_text())
    del settings["name"], settings["_target_"]
    began = time.process_time()
    recordings = file.read(**settings | {"path": path})
    store.write(path.with_suffix(".h5"), recordings)
    seconds = time.process_time() - began
    assert len(recordings) * FRAMES == rows
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return seconds, peak / 1e9


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=5_000_000, help="of the larger table; a multiple of 50000")
    largest = parser.parse_args().rows
    met = True
    print(f"{'form':10}{'rows':>10}{'MB':>7}{'seconds':>9}{'peak GB':>9}")
    for form in FORMS:
        results = []
        for rows in (largest // 10, largest):
            with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                path = Path(folder) / "table.csv"
                write_table(path, rows, form)
                seconds, peak = fresh.submit(convert, path, rows).result()
                print(f"{form:10}{rows:10}{path.stat().st_size / 1e6:7.0f}{seconds:9.1f}{peak:9.2f}", flush=True)
                results.append((seconds, peak))
        ratios = np.divide(results[1], results[0])
        print(f"{form:10}{'ratio':>10}{'':7}{ratios[0]:9.1f}{ratios[1]:9.1f}")
        met &= seconds < 60 and peak < 3 and ratios.max() <= 12
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
