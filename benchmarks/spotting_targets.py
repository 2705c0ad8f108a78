"""The Spotter beside a sliding MiniRocket ridge: the scores of spotting.py, the expected false alarms, and speed.

    python benchmarks/spotting_targets.py streams/*.h5    # needs aeon

Times are CPU time on one thread, over the first recordings of the held-out subjects. `spot` is the best of three turns,
taken in turn with the peer. Live is one frame a push. Exits 1 unless every target is met.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numba
import numpy as np
import sliding_windows
import spotting
from scipy.stats import chi2
from streams import Stream, read
from threadpoolctl import threadpool_limits

import gesturezoo

TIMED_MINUTES, LIVE_MINUTES = 10, 3


def seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def first(streams: list[Stream], frames: float) -> list[np.ndarray]:
    starts = np.cumsum([0, *(len(stream.frames) for stream in streams)])
    return [s.frames[: int(frames - start)] for s, start in zip(streams, starts, strict=False) if start + 1 < frames]


def speed(spotter: gesturezoo.Spotter, train: list, tests: list, rate: float) -> tuple[float, float]:
    """The time of `spot` over the peer's, and the share of a core that a live stream takes."""
    sliding_windows.MOST_WINDOWS = 600  # which makes its fit shorter, and its prediction no different in cost
    columns = ([getattr(stream, name) for stream in train] for name in ("frames", "events", "subject"))
    peer, timed = sliding_windows.SlidingWindows().fit(*columns, rate), first(tests, TIMED_MINUTES * 60 * rate)
    turns = [[seconds(lambda m=m: [m.spot(x, "new") for x in timed]) for m in (spotter, peer)] for _ in range(3)]
    ours, theirs = np.min(turns, axis=0)
    live, frames = spotter.stream(), np.concatenate(first(tests, LIVE_MINUTES * 60 * rate))
    return ours / theirs, seconds(lambda: [live.push(frame) for frame in frames[:, None]]) / (len(frames) / rate)


def measure(path: Path, peer: dict, seed: int) -> dict[str, float]:
    ours = spotting.run(spotter := gesturezoo.Spotter(seed=seed), path)
    spotting.show(path, "sliding MiniRocket ridge", peer)
    spotting.show(path, "gesturezoo", ours)
    streams, rate = read(path)
    held_out = list(dict.fromkeys(stream.subject for stream in streams))[::3][:10]
    tests = [stream.divided()[1] for stream in streams if stream.subject in held_out]
    minutes, alarms = sum(len(stream.frames) for stream in tests) / rate / 60, ours["new person"]["false a minute"]
    count = round(alarms * minutes)
    low, high = np.nan_to_num(chi2.ppf([0.025, 0.975], [2 * count, 2 * count + 2])) / 2 / minutes  # Poisson, 95%
    ratio, core = speed(spotter, [stream for stream in streams if stream.subject not in held_out], tests, rate)
    row = {
        "error ratio": max(1 - spotting.mean(ours, "f1"), 0.005) / max(1 - spotting.mean(peer, "f1"), 0.005),
        "extra delay": spotting.mean(ours, "delay") - spotting.mean(peer, "delay"),
        "extra overlap": spotting.mean(ours, "overlap") - spotting.mean(peer, "overlap"),
        "personal gain": ours["personalized"]["f1"] - ours["new person"]["f1"],
        "expected": spotter.expected_false_alarms_,
        "measured": alarms,
        "from": low,
        "to": high,
        "spot over peer": ratio,
        "live core": core,
    }
    print(path.stem, {key: round(float(value), 3) for key, value in row.items()}, file=sys.stderr)
    return row


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args, known = parser.parse_args(), json.loads(Path(__file__).with_name("spotting.json").read_text())
    print("| data | method | setting | F1 | found | false a minute | delay, s | overlap |")
    numba.set_num_threads(1)  # or the peer would raise the number of torch's threads too
    with threadpool_limits(1):
        rows = {path.stem: measure(path, known[path.stem], args.seed) for path in args.files}
    got = {key: np.array([row[key] for row in rows.values()]) for key in next(iter(rows.values()))}
    print("\n| data |", " | ".join(got), "|")
    for name, row in rows.items():
        print(f"| {name} |", " | ".join(f"{value:.3f}" for value in row.values()), "|")
    overall, delay, overlap = np.exp(np.log(got["error ratio"]).mean()), got["extra delay"], got["extra overlap"]
    targets = {
        f"overall error ratio {overall:.3f}, at most 0.30": overall <= 0.3,
        "no set's error ratio above 0.75": got["error ratio"].max() <= 0.75,
        f"mean extra delay {delay.mean():+.3f} s, at most 0": delay.mean() <= 0,
        f"mean extra overlap {overlap.mean():+.3f}, at least -0.05": overlap.mean() >= -0.05,
        "personalizing lowers no F1": got["personal gain"].min() >= 0,
        "false alarms within twice the expected": (got["from"] / 2 <= got["expected"]).all()
        and (got["expected"] <= 2 * got["to"]).all(),
        "spot as fast as the peer": got["spot over peer"].max() <= 1,
        "live within 5% of a core": got["live core"].max() <= 0.05,
    }
    print("", *(f"{'met' if met else 'MISSED'}: {target}" for target, met in targets.items()), sep="\n")
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
