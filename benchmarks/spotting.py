#!/usr/bin/env python3
"""Score gesturezoo's Spotter on the continuous recordings of people left out of training, beside a peer.

    python benchmarks/spotting.py streams/*.h5
    python benchmarks/spotting.py --measure-peer streams/uci_emg.h5    # needs aeon; rewrites --peer

Every third subject (ten at most) is held out. The first third of each of their recordings may be
used to personalize, and the rest is the test. A detection is a hit if it has the right label, its
middle lies in a true event that no other detection has hit, and it is decided within two seconds
of that event's end. Every other detection is false. Delay runs from the event's end to the decision.
The error ratio is our 1 - F1, averaged over both settings, divided by the peer's.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from streams import LATEST, Stream, match, read

SETTINGS = ("new person", "personalized")


def check_live(spotter, stream: Stream, found: list) -> None:
    """Frames pushed a few at a time must give the same events, each by the frame at which it says it was decided."""
    live, seen, upto = spotter.stream(subject=stream.subject), [], min(len(stream.frames) - 1, 3000) // 5 * 5
    for first in range(0, upto, 5):
        for event in live.push(stream.frames[first : first + 5]):
            assert first < event.decided <= first + 5, f"{event} came with frames {first} to {first + 5}"
            seen.append((event.start, event.stop, event.label))
    assert seen == [(e.start, e.stop, e.label) for e in found if e.decided <= upto], "stream() and spot() disagree"


def run(spotter, path: Path) -> dict[str, dict[str, float]]:
    streams, rate = read(path)
    held_out = list(dict.fromkeys(stream.subject for stream in streams))[::3][:10]
    train = [stream for stream in streams if stream.subject not in held_out]
    fitted = spotter.fit(
        [s.frames for s in train], [s.events for s in train], subjects=[s.subject for s in train], rate=rate
    )
    tests: dict[str, list] = {setting: [] for setting in SETTINGS}
    for subject in held_out:
        early, late = zip(*(stream.divided() for stream in streams if stream.subject == subject))
        early = [s for s in early if len(s.frames)]
        adapted = fitted.personalize([s.frames for s in early], [s.events for s in early], subject=subject)
        for setting, model in zip(SETTINGS, (fitted, adapted)):
            found = [model.spot(s.frames, subject=subject) for s in late]
            tests[setting] += [(s, *match(events, s, rate)) for s, events in zip(late, found)]
            if subject == held_out[0] and hasattr(model, "stream"):
                check_live(model, late[0], found[0])
    scores = {}
    for setting, rows in tests.items():
        hits = np.array([hit for _, hits, _ in rows for hit in hits]).reshape(-1, 2)
        false, true = sum(false for *_, false in rows), sum(len(s.events) for s, *_ in rows)
        scores[setting] = {
            "f1": 2 * len(hits) / (len(hits) + false + true),
            "found": len(hits) / true,
            "false a minute": false / (sum(len(s.frames) for s, *_ in rows) / rate / 60),
            "delay": float(np.median(hits[:, 0])) if len(hits) else LATEST,
            "overlap": float(hits[:, 1].mean()) if len(hits) else 0.0,
        }
    return scores


def show(path: Path, method: str, scores: dict) -> None:
    for setting, row in scores.items():
        print(f"| {path.stem} | {method} | {setting} |", " | ".join(f"{v:.3f}" for v in row.values()), "|", flush=True)


def mean(scores: dict, key: str) -> float:
    return float(np.mean([row[key] for row in scores.values()]))


def measure_peer(files: list[Path], table: Path) -> None:
    from sliding_windows import SlidingWindows  # which needs aeon

    known = json.loads(table.read_text()) if table.exists() else {}
    for path in files:
        known[path.stem] = run(SlidingWindows(), path)
        show(path, "sliding MiniRocket ridge", known[path.stem])
        table.write_text(json.dumps(known) + "\n")


def compare(files: list[Path], table: Path) -> None:
    import gesturezoo

    known, ratios, later = json.loads(table.read_text()), {}, {}
    for path in files:
        peer, ours = known[path.stem], run(gesturezoo.Spotter(seed=0), path)
        show(path, "sliding MiniRocket ridge", peer)
        show(path, "gesturezoo", ours)
        ratios[path.stem] = max(1 - mean(ours, "f1"), 0.005) / max(1 - mean(peer, "f1"), 0.005)
        later[path.stem] = mean(ours, "delay") - mean(peer, "delay")
    ratios["overall"], later["overall"] = np.exp(np.mean(np.log([*ratios.values()]))), np.mean([*later.values()])
    for name, ratio in ratios.items():
        print(f"{name}: error ratio {ratio:.2f} extra delay {later[name]:+.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--peer", type=Path, default=Path(__file__).with_name("spotting.json"))
    parser.add_argument("--measure-peer", action="store_true")
    args = parser.parse_args()
    print("| data | method | setting | F1 | found | false a minute | delay, s | overlap |")
    (measure_peer if args.measure_peer else compare)(args.files, args.peer)
