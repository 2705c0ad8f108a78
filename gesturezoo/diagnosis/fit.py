"""What one fit shows: its convergence, its bound, its held-out predictions, and its distance from the reference."""

import time
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gesturezoo.classifier.estimator import Classifier
from gesturezoo.classifier.inference_data import arviz, from_groups
from gesturezoo.data.recordings import Recordings
from gesturezoo.diagnosis.simulation import PREDICTIONS
from gesturezoo.evaluation.scores import Predictions
from gesturezoo.models.batch import Examples

MOST_VALUES = 500  # of one site, evenly spaced, whose moments and R-hat are computed
NOMINAL = 0.9  # the coverage of the intervals that are checked


@dataclass
class CandidateFit:
    """One guide or scheme, fitted to the training set."""

    fitted: Classifier
    seconds: float
    probs: np.ndarray  # [held-out sequences, classes]
    draws: dict[str, np.ndarray]  # [chain, draw, values], of each site and of the held-out labels' probabilities
    log_weights: np.ndarray | None
    ranks: dict[str, np.ndarray] = field(default_factory=dict)  # of simulation-based calibration

    @classmethod
    def of(
        cls, classifier: Classifier, train: Recordings, test: Recordings, examples: Examples, n: int
    ) -> "CandidateFit":
        start = time.process_time()
        fitted = classifier.fit(train).without_input_checks()
        seconds, posterior = time.process_time() - start, fitted.fitted_.posterior
        draws = fitted.posterior(n) | {PREDICTIONS: np.exp(fitted.log_likelihood(test))}
        flat = {name: values.reshape(*values.shape[:2], -1) for name, values in draws.items()}
        flat = {name: values[..., :: -(-values.shape[-1] // MOST_VALUES)].copy() for name, values in flat.items()}
        with fitted.fitted_.running(fitted.setting("seed"), "diagnose"):
            log_weights = posterior.log_weights(examples, n)
        weights = None if log_weights is None else log_weights.numpy()
        return cls(fitted, seconds, fitted.predict_proba(test), flat, weights)

    def figures(self, test: Recordings, reference: "CandidateFit | None") -> dict[str, Any]:
        metrics = self.fitted.metrics_
        row = {"converged": self.fitted.converged_, "kl_weight": metrics.get("kl_weight", np.nan)}
        if self.log_weights is not None:
            error = self.log_weights.std(ddof=1) / len(self.log_weights) ** 0.5
            row |= {"elbo": self.log_weights.mean(), "elbo_error": error, "pareto_k": pareto_k(self.log_weights)}
        row |= Predictions.of_probs(self.probs, self.fitted.classes_, test.labels).scores()
        if reference is not None:
            row["total_variation"] = total_variation(self.probs, reference.probs)
        return row | {"divergences": metrics.get("divergences", np.nan), "seconds": self.seconds}

    def by_quantity(self, reference: "CandidateFit | None") -> pd.DataFrame:
        """A row for each site, and one for the class probabilities."""
        rows = []
        for name, draws in self.draws.items():
            row: dict[str, Any] = {"quantity": name} | _mixing(draws)
            if reference is not None and name in reference.draws and reference.draws[name].shape[2] == draws.shape[2]:
                row |= _distances(draws, reference.draws[name])
            if name in self.ranks:
                row["coverage"] = float(np.mean(np.abs(self.ranks[name] - 0.5) < NOMINAL / 2))
            rows.append(row)
        columns = ["quantity", "mean_error", "sd_ratio", "coverage", "r_hat", "ess"]
        return pd.DataFrame(rows, columns=columns)


def total_variation(probs: np.ndarray, others: np.ndarray) -> float:
    return float(np.abs(probs - others).sum(-1).mean() / 2)


def pareto_k(log_weights: np.ndarray) -> float:
    """The shape of the importance weights' tail (Yao et al. 2018), which ArviZ's LOO fits to minus a likelihood."""
    groups = {"posterior": {"weight": log_weights[None]}, "log_likelihood": {"weight": -log_weights[None, :, None]}}
    with warnings.catch_warnings(action="ignore"):  # of a large k, which is what is asked
        return float(arviz().loo(from_groups(groups), pointwise=True, reff=1.0).pareto_k.item())


def _mixing(draws: np.ndarray) -> dict[str, float]:
    """The largest rank-normalised R-hat and the smallest bulk ESS, where there are chains to compare."""
    varying = draws[..., draws.std((0, 1)) > 0]
    if len(draws) < 2 or draws.shape[1] < 4 or not varying.size:
        return {}
    with warnings.catch_warnings(action="ignore"):  # of more chains than draws, as the beam sampler has
        data = from_groups({"posterior": {"x": varying}})
        return {"r_hat": float(arviz().rhat(data)["x"].max()), "ess": float(arviz().ess(data)["x"].min())}


def _distances(draws: np.ndarray, exact: np.ndarray) -> dict[str, float]:
    """The means' root mean square error in the reference's deviations, and the ratio of the deviations."""
    error, sd, exact_sd = draws.mean((0, 1)) - exact.mean((0, 1)), draws.std((0, 1)), exact.std((0, 1))
    unit = float(np.linalg.norm(exact_sd))
    return {"mean_error": np.linalg.norm(error) / unit, "sd_ratio": np.linalg.norm(sd) / unit} if unit else {}
