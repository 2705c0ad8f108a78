"""How the iHCRF adapts to new people, with defaults, on one thread.

    GESTUREZOO_DATA=... python benchmarks/chains_adapting.py [SET ...]

The splits and columns are those of `protocol.py`, with at most 800 training sequences. `--develop` leaves its test
subjects out altogether, and holds out others: choose settings there. The exit status is 1 if a target is missed.
"""

import argparse
import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import protocol

from gesturezoo import Classifier

POOLED = {"pendigits": 0.945, "natops6": 0.927, "shoulder": 0.878, "myodisco": 0.580}  # F1 before the subject plate
MOST_TRAINING, LABELS, REPEATS = 800, (0, 1, 3), 2
REMOVED, HARM, SHARE = 0.45, 0.01, 0.1  # of the errors, by three labels; of F1, by one; of a fit's time, by 30


def measure(data: protocol.Data, develop: bool, seed: int) -> dict[str, float]:
    everyone = list(dict.fromkeys(data.subjects))
    absent = held_out = everyone[::3][:10]
    if develop:
        held_out = [subject for subject in everyone if subject not in absent][1::3][:5]
    rows = np.flatnonzero(~np.isin(data.subjects, absent + held_out))
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:MOST_TRAINING])
    classifier, start = (
        Classifier("ihcrf", inference={"name": "beam", "progress": False}, seed=seed),
        time.process_time(),
    )
    fitted = classifier.fit(data.take(rows), data.labels[rows], subjects=data.subjects[rows])
    seconds, rng, scores = time.process_time() - start, np.random.default_rng(0), []
    for subject in held_out * (1 if develop else REPEATS):
        own = data.subjects == subject
        by_class = [rng.permutation(np.flatnonzero(own & (data.labels == c))) for c in np.unique(data.labels)]
        test = np.concatenate([each[protocol.POOL_PER_CLASS :] for each in by_class])
        pool = rng.permutation(np.concatenate([each[: protocol.POOL_PER_CLASS] for each in by_class]))
        test = test[:: -(-len(test) // 150)] if develop else test
        scores.append({})
        for k in LABELS if fitted.adapts_ else LABELS[:1]:
            given = np.concatenate([each[:k] for each in by_class])
            mine = fitted.personalize(data.take(given), data.labels[given], subject) if k else fitted
            probs = mine.predict_proba(data.take(test), subject)
            scores[-1][f"{k}/class"] = protocol.score(probs, fitted.classes_, data.labels[test])[0]
    start = time.process_time()
    if fitted.adapts_:
        fitted.personalize(data.take(pool[:30]), data.labels[pool[:30]], subject)
    return pd.DataFrame(scores).mean().to_dict() | {"fit, s": seconds, "share": (time.process_time() - start) / seconds}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=[*POOLED])
    parser.add_argument("--develop", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    arguments, rows = parser.parse_args(), {}
    for name in arguments.sets:
        data = protocol.read(Path(os.environ["GESTUREZOO_DATA"]) / f"{name}.h5")
        rows[name] = measure(data, arguments.develop, arguments.seed)
        print(name, {key: round(value, 3) for key, value in rows[name].items()}, file=sys.stderr, flush=True)
    table = pd.DataFrame(rows).T
    table["removed"] = 1 - (1 - table["3/class"]) / (1 - table["0/class"])
    print(table.round(3).to_string(), f"\nmean share of errors removed: {table['removed'].mean():.2f}")
    results = {
        f"three labels a class remove {REMOVED:.0%} of the errors": table["removed"].mean() >= REMOVED,
        f"one label a class costs at most {HARM}": (table["0/class"] - table["1/class"]).max() <= HARM,
        f"personalizing on 30 takes at most {SHARE:.0%} of a fit": table["share"].max() <= SHARE,
    }
    if not arguments.develop:
        results["no set falls below the pooled model"] = all(table["0/class"].round(3) >= table.index.map(POOLED))
    for target, met in results.items():
        print("met   " if met else "MISSED", target)
    return int(not all(results.values()))


if __name__ == "__main__":
    sys.exit(main())
