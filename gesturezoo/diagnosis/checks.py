"""Predictive checks by subject, and how much subjects differ from each other."""

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import pdist, squareform

from gesturezoo.classifier.estimator import Classifier
from gesturezoo.data.recordings import Recordings
from gesturezoo.diagnosis.fit import NOMINAL
from gesturezoo.models.batch import Examples

MOST_COMPARED = 60  # subjects in the picture of their differences
PROBES = 200  # sequences on which they are compared


def _interval(subject: str, observed: float, replicated: np.ndarray) -> dict[str, object]:
    low, median, high = np.quantile(replicated, [(1 - NOMINAL) / 2, 0.5, (1 + NOMINAL) / 2])
    return {"subject": subject, "observed": observed, "low": low, "median": median, "high": high}


def prior_check(examples: Examples, simulated: list[Examples]) -> pd.DataFrame:
    """The share of each subject's commonest label, beside that in labels from the prior."""
    rows = []
    for name, own in zip(examples.names, examples.rows_by_subject(), strict=True):
        observed, *replicated = (float(each.y[own].bincount().max() / len(own)) for each in (examples, *simulated))
        rows.append(_interval(name, observed, np.array(replicated)))
    return pd.DataFrame(rows)


def posterior_check(fitted: Classifier, test: Recordings, draws: int) -> pd.DataFrame:
    """Each subject's held-out accuracy, beside that on labels from the posterior predictive."""
    rng, rows = np.random.default_rng(fitted.setting("seed")), []
    predicted = fitted.predict(test)
    for subject in sorted(set(test.subjects)):
        own = test.subjects == subject
        chances = np.exp(fitted.log_likelihood(test.take(own), predicted[own])).reshape(-1, own.sum())
        chances = chances[rng.integers(len(chances), size=draws)]
        replicated = (rng.random(chances.shape) < chances).mean(1)
        rows.append(_interval(subject, float(np.mean(predicted[own] == test.labels[own])), replicated))
    return pd.DataFrame(rows)


def differences(fitted: Classifier, test: Recordings) -> pd.DataFrame:
    """The total variation between two subjects' predictions of the same sequences, with similar subjects together."""
    subjects = fitted.subjects_[:MOST_COMPARED]
    if not fitted.adapts_ or len(subjects) < 2:
        return pd.DataFrame()
    probes = test.take(np.arange(0, len(test), -(-len(test) // PROBES)))
    probs = np.stack([fitted.predict_proba(probes, subject, None).ravel() for subject in subjects])
    distances = pdist(probs, "cityblock") / (2 * len(probes))
    order = leaves_list(linkage(distances, "average", optimal_ordering=True))
    return pd.DataFrame(squareform(distances), subjects, subjects).iloc[order, order]
