"""How near each guide, and `laplace`, comes to the posterior of a small `hbmr`, under the defaults.

    python benchmarks/guides.py [GUIDE ...]    # needs pendigits.h5 in $GESTUREZOO_DATA

Coverage is the share of true values within 90% intervals, on data sets drawn from the model's prior. The other columns
are of eight pendigits writers, beside NUTS. Times are CPU seconds.
"""

import argparse
import os
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from gesturezoo import Classifier
from gesturezoo.data import store
from gesturezoo.data.recordings import Recordings
from gesturezoo.diagnosis.fit import total_variation
from gesturezoo.runs import options

SUBJECTS, CLASSES, EACH, FEATURES = 8, 3, 27, 8
SPREAD = 1.5  # of a simulated feature
DRAWS = 400


class Given:
    """Features that are a sequence's one frame."""

    def fit(self, sequences: Sequence[Tensor]) -> dict[str, Tensor]:
        return {}

    def transform(self, state: dict[str, Tensor], sequences: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(sequences)).float()


def chosen(name: str, **settings: object) -> dict[str, object]:
    """The arguments that choose a guide or a scheme."""
    is_guide = name in options.names("guide")
    inference = {"name": "svi" if is_guide else name, "progress": False} | settings
    return {"guide": name if is_guide else "none", "inference": inference}


def coverage(guide: str, seed: int) -> dict[str, float]:
    rng, unit = np.random.default_rng(seed), (FEATURES + 1) ** -0.5
    prior = options.packaged("model", "hbmr").settings
    shared = rng.normal(0, prior["weight_scale"] * unit, (FEATURES + 1, CLASSES))
    gamma = np.abs(rng.normal(0, prior["gamma_scale"], SUBJECTS))
    weight = rng.normal(shared, gamma[:, None, None] * unit)
    x = rng.normal(0, SPREAD, (SUBJECTS, EACH, FEATURES))
    y = (x @ weight[:, :-1] + weight[:, -1:] + rng.gumbel(size=(SUBJECTS, EACH, CLASSES))).argmax(-1)
    classifier = Classifier("hbmr", features=Given(), layout="channels_last", **chosen(guide))
    draws = classifier.fit(x.reshape(-1, 1, FEATURES), y.ravel(), np.arange(SUBJECTS).repeat(EACH)).posterior(DRAWS)
    found = {}
    for name, truth in {"gamma": gamma, "shared": shared, "weight": weight}.items():
        low, high = np.quantile(draws[name][0], [0.05, 0.95], axis=0)
        found[f"covers {name}"] = np.mean((low <= truth) & (truth <= high))
    return found


def writers() -> Recordings:
    everyone = store.read(Path(os.environ["GESTUREZOO_DATA"]) / "pendigits.h5")
    table = pd.DataFrame({"subject": everyone.subjects, "label": everyone.labels})
    table = table[table["subject"].isin(sorted(set(everyone.subjects))[:SUBJECTS]) & table["label"].isin([*"127"])]
    return everyone.take(table.groupby(["subject", "label"]).head(EACH // CLASSES).index)


def fitted(data: Recordings, name: str, **settings: object) -> tuple[Classifier, float]:
    start = time.process_time()
    classifier = Classifier("hbmr", features={"name": "resample", "size": FEATURES}, **chosen(name, **settings))
    return classifier.fit(data), time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("guides", nargs="*", default=["local_reparam", "low_rank", "flow", "laplace"])
    parser.add_argument("--sets", type=int, default=10)
    arguments, data = parser.parse_args(), writers()
    nuts, seconds = fitted(data, "nuts", warmup=100, max_depth=5)
    exact = nuts.predict_proba(data)
    print(f"NUTS: R-hat {nuts.metrics_['r_hat']:.2f}, {seconds:.0f} s")
    for guide in arguments.guides:
        classifier, seconds = fitted(data, guide, draws=DRAWS)
        row = pd.DataFrame(coverage(guide, seed) for seed in range(arguments.sets)).mean().to_dict()
        row["total variation"] = total_variation(classifier.predict_proba(data), exact)
        row["converged"] = classifier.converged_
        print(
            guide, ", ".join(f"{name} {value:.3g}" for name, value in (row | {"seconds": seconds}).items()), flush=True
        )


if __name__ == "__main__":
    main()
