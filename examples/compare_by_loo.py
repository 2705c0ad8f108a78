"""Do people need weights of their own? Compare two models by leave-one-out cross-validation, from one fit of each.

python examples/compare_by_loo.py
"""

from typing import Any

import arviz

import gesturezoo
from gesturezoo.data.recordings import Recordings
from gesturezoo.data.store import shoulder

MODELS = {"pooled": {"name": "bnn", "hidden": []}, "hierarchical": {"name": "hbmr"}}


def compare(recordings: Recordings, **nuts: Any) -> Any:
    """LOO reweights draws of the posterior proper, so this samples it; `svi` tempers it unless `kl_weight` is 1."""
    fits = {}
    for name, model in MODELS.items():
        features = {"name": "resample", "size": 12}
        clf = gesturezoo.Classifier(model=model, features=features, inference={"name": "nuts", **nuts}).fit(recordings)
        fits[name] = clf.to_arviz(recordings)
    return arviz.compare(fits)


if __name__ == "__main__":
    data = shoulder()
    print(compare(data.take(range(0, len(data), 5)), warmup=100, samples=100, max_depth=5))
