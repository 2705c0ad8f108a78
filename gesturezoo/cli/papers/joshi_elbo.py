"""Figure 4 of Joshi, Ghosh, Betke, Sclaroff and Pfister (CVPR 2017), and the gradient noise behind it."""

import logging
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.base import clone

from gesturezoo.classifier.estimator import Classifier
from gesturezoo.cli.job import Job
from gesturezoo.cli.papers import publish
from gesturezoo.cli.papers.joshi import needed_protocol
from gesturezoo.data.recordings import Recordings
from gesturezoo.evaluation.holdout import chosen_folds
from gesturezoo.inference.svi.elbo import ELBO, groups_of
from gesturezoo.report import figures
from gesturezoo.report.page import styled
from gesturezoo.runs import options
from gesturezoo.runs.isolation import isolated

log = logging.getLogger(__name__)

GUIDES = {"local_reparam": "local reparameterization", "sampled_joint": "sampled log joint"}


def gradient_variance(elbo: ELBO, draws: int) -> float:
    """Of the ELBO's gradient in one mean of a subject's weights, on a fixed minibatch: the mean over both."""
    batches, variances = elbo.minibatches(), []
    for index, rows in dict(batches).items():
        own = elbo.blocks[elbo.groups[index].path].tensors
        means = [t.requires_grad_() for name, t in own.items() if name.endswith((".tied", ".offset")) and t.dim() > 2]
        gradients = []
        for _ in range(draws):
            log_likelihood, kl = elbo.terms(index, rows, len(batches))
            gradients.append(torch.cat([g.flatten() for g in torch.autograd.grad(log_likelihood - kl, means)]))
        variances.append(float(torch.stack(gradients).var(0).mean()))
    return float(np.mean(variances))


def compare(classifier: Classifier, train: Recordings, draws: int) -> pd.DataFrame:
    """Each guide's traces from the same start, and its gradient's variance where the first guide ended."""
    settings = {key: value for key, value in classifier.guide.items() if key not in options.RESERVED}
    parts: list[pd.DataFrame] = []
    state: Any = None
    for name in GUIDES:
        assembly = clone(classifier).set_params(guide={"name": name} | settings).assemble()
        model, guide, svi = (assembly.parts[group] for group in ("model", "guide", "inference"))
        with isolated(assembly.seed, "fit", assembly.device):
            examples = assembly.prepare_recordings(train).examples
            fitted = svi.fit(model, guide, examples)
            state = state or fitted.state()
            same = svi.restore(model, guide, state)
            groups = groups_of(same.program, examples.subject, examples.session)
            variance = gradient_variance(same.elbo(same.parts(), groups, examples.x, examples.y), draws)
            recorded = fitted.diagnostics()
        traces = pd.DataFrame({key: recorded[key].numpy() for key in ("elbo", "log_likelihood", "kl")})
        parts.append(traces.assign(guide=name, epoch=traces.index + 1, gradient_variance=variance))
    return pd.concat(parts)


def _bands(axes: Axes, scores: pd.DataFrame, x: str, y: str, marker: str = "") -> None:
    for guide, label in GUIDES.items():
        values = scores[scores["guide"] == guide].groupby(x)[y].agg(["mean", "min", "max"])
        axes.plot(values.index, values["mean"], linewidth=1, marker=marker, label=label)
        axes.fill_between(values.index, values["min"], values["max"], alpha=0.25, linewidth=0)


@styled
def plot(scores: pd.DataFrame) -> Figure:
    """Means over the splits, in a band from the least to the most. An ELBO below twice the best is cut off."""
    depths = list(dict.fromkeys(scores["depth"]))
    figure, [*grid, noise] = figures.panels(len(depths) + 1, width=2.7, height=2.9)
    for depth, axes in zip(depths, grid, strict=True):
        own = scores[scores["depth"] == depth].assign(elbo=lambda rows: rows["elbo"] / 1e6)
        _bands(axes, own, "epoch", "elbo")
        axes.set(title=f"{depth} hidden layer{'s' * (depth > 1)}", xlabel="epoch", ylabel="ELBO, in millions")
        axes.set_ylim(2 * own["elbo"].max(), 0.95 * own["elbo"].max())
    _bands(noise, scores, "depth", "gradient_variance", marker="o")
    noise.set(title="gradient noise", xlabel="hidden layers", ylabel="variance", xticks=depths, yscale="log")
    noise.yaxis.set_major_formatter("{x:g}")
    noise.yaxis.set_minor_formatter("")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def figure4(job: Job, depths: Sequence[int], gradient_draws: int) -> dict[str, float]:
    """The ELBO by epoch, with and without local reparameterization, on the training part of each split."""
    classifier, protocol = job.sources.classifier(), needed_protocol(job, "known_subjects").build()
    recordings, parts = job.sources.labelled(), []
    for fold, depth in product(chosen_folds(protocol.fold, protocol.folds), depths):
        log.info("Split %d, depth %d", fold, depth)
        deep = clone(classifier).set_params(model=classifier.model | {"hidden": classifier.model["hidden"][:1] * depth})
        train, _ = protocol.divide(recordings, job.config["seed"], fold)
        parts.append(compare(deep, train, gradient_draws).assign(fold=fold, depth=depth))
    scores = pd.concat(parts)
    ends = scores.groupby(["depth", "guide", "fold"]).tail(5).drop(columns=["epoch", "fold"])
    last = ends.groupby(["depth", "guide"], as_index=False).mean()
    publish(job, scores, last, plot(scores))
    return {f"elbo_{row['guide']}_{row['depth']}": row["elbo"] for row in last.to_dict("records")}
