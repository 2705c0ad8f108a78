"""The convergence experiment of Bousmalis, Zafeiriou, Morency and Pantic."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from sklearn.base import clone

from gesturezoo.classifier.estimator import Classifier
from gesturezoo.cli.job import Job
from gesturezoo.cli.papers import publish
from gesturezoo.report import figures
from gesturezoo.report.page import styled


@styled
def convergence(job: Job, initial_states: Sequence[int], finite_states: Sequence[int]) -> dict[str, float]:
    """The number of states by iteration from each start, and the accuracy beside finite HCRFs."""
    classifier, protocol = job.sources.classifier(), job.config.option("protocol").build()
    recordings, seed = job.sources.labelled(), job.config["seed"]
    figure, (left, right) = figures.panels(2, width=4.6, height=3)
    rows = []
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(initial_states)))
    for start, colour in zip(initial_states, colours, strict=True):
        infinite = clone(classifier).set_params(inference=classifier.inference | {"initial_states": start})
        evaluation = protocol.run(infinite, recordings, seed)
        states = np.atleast_2d(evaluation.classifier.diagnostics()["states"])
        left.plot(np.insert(states, 0, start, axis=1).T, color=colour, linewidth=1)
        rows.append({"model": "iHCRF", "start": start, "states": states[:, -1].mean()} | evaluation.metrics)
    for k in finite_states:
        lbfgs = {"name": "lbfgs", "progress": classifier.inference["progress"]}
        finite = Classifier({"name": "hcrf", "states": k}, inference=lbfgs, features=classifier.features, seed=seed)
        rows.append({"model": "HCRF", "start": k, "states": k} | protocol.run(finite, recordings, seed).metrics)
    scores = pd.DataFrame(rows).assign(split=protocol.split)
    for name, own in scores.groupby("model", sort=False):
        label = "iHCRF, by initial states" if name == "iHCRF" else "finite HCRF, by states"
        right.plot(own["start"], own["accuracy"], marker="o", label=label)
    left.set(xlabel="iteration", ylabel="states", ylim=(0, None))
    right.set(xlabel="states", ylabel="accuracy", xscale="log")
    right.xaxis.set_major_formatter("{x:g}")
    right.legend()
    publish(job, scores, scores[["split", "model", "start", "states", "accuracy", "nll"]], figure)
    means = scores[scores["model"] == "iHCRF"][["f1", "accuracy", "nll", "ece", "states"]].mean().to_dict()
    return means | {"accuracy_best_finite": scores.loc[scores["model"] == "HCRF", "accuracy"].max()}
