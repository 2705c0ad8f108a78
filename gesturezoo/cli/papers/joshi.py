"""Figures 5 and 6 of Joshi, Ghosh, Betke, Sclaroff and Pfister (CVPR 2017)."""

import logging
from dataclasses import replace

import pandas as pd
from sklearn.base import clone

from gesturezoo.classifier.estimator import Classifier
from gesturezoo.cli.job import Job
from gesturezoo.cli.papers import publish
from gesturezoo.errors import UsageError
from gesturezoo.evaluation.scores import table
from gesturezoo.report import figures
from gesturezoo.report.page import styled
from gesturezoo.runs import options

log = logging.getLogger(__name__)


def _as_model(classifier: Classifier, name: str) -> Classifier:
    """The same settings under another model, as far as it has them."""
    shared = options.packaged("model", name).settings.keys() & classifier.model.keys()
    return clone(classifier).set_params(model={"name": name} | {key: classifier.model[key] for key in shared})


def needed_protocol(job: Job, name: str) -> options.Option:
    if job.config["protocol"]["name"] != name:
        raise UsageError(f"this experiment needs protocol={name}")
    return job.config.option("protocol")


@styled
def figure5(job: Job) -> dict[str, float]:
    """F1 on known subjects, for each model and for the HBNN with the subject hidden."""
    classifier, protocol = job.sources.classifier(), needed_protocol(job, "known_subjects").build()
    recordings, parts = job.sources.labelled(), []
    models = {"HBMR": _as_model(classifier, "hbmr"), "HBNN": classifier, "pooled": _as_model(classifier, "bnn")}
    for name, model in models.items():
        log.info("%s", name)
        summary = replace(protocol, unknown=model is classifier).run(model, recordings, job.config["seed"]).summary
        parts.append(summary.assign(setting=summary["setting"].str.upper().replace("KNOWN", name)))
    scores = pd.concat(parts)
    f1 = scores.groupby("setting", sort=False)["f1"].agg(["mean", "std"])
    figure, [axes] = figures.panels(1, width=4.6, height=3)
    bars = axes.bar(f1.index, f1["mean"], yerr=f1["std"].fillna(0), capsize=3)
    axes.bar_label(bars, fmt="%.3f", padding=2)
    axes.set(ylabel=f"macro F1, {protocol.split} split", ylim=(0, 1.08))
    publish(job, scores, f1.reset_index(), figure)
    return {"f1": f1["mean"]["HBNN"]} | {f"f1_{name.lower()}": mean for name, mean in f1["mean"].items()}


@styled
def figure6(job: Job) -> dict[str, float]:
    """F1 on a new subject by number of labels, picked by BALD or at random, beside the pooled network."""
    classifier, protocol = job.sources.classifier(), needed_protocol(job, "new_subjects").build()
    recordings, seed = job.sources.labelled(), job.config["seed"]
    evaluation = protocol.run(classifier, recordings, seed)
    pooled = table(protocol.run(_as_model(classifier, "bnn"), recordings, seed).trials, protocol.split)
    scores = pd.concat([table(evaluation.trials, protocol.split), pooled.assign(setting="pooled")])
    figure, [axes] = figures.panels(1, width=4.6, height=3)
    for setting, label in (("active", "BALD"), ("random", "RAND")):
        figures.curve(axes, scores[scores["setting"] == setting], "f1", label)
    axes.axhline(pooled["f1"].mean(), color="grey", linestyle="--", label="pooled")
    axes.set(ylabel=f"macro F1, {protocol.split} split")
    axes.legend()
    publish(job, scores, scores.groupby(["setting", "per_class"], as_index=False)["f1"].agg(["mean", "sem"]), figure)
    return evaluation.metrics | {"f1_pooled": pooled["f1"].mean()}
