"""The figures of reports and summaries."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import confusion_matrix

from gesturezoo.data.recordings import natural
from gesturezoo.evaluation.scores import Predictions
from gesturezoo.report.page import styled

TITLES = {"f1": "macro F1", "nll": "negative log likelihood", "elbo": "ELBO", "kl": "KL divergence", "states": "K"}
MOST_TICKS = 60  # names along one axis


def panels(columns: int, rows: int = 1, width: float = 3.3, height: float = 2.7) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width * columns, height * rows))
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def _wrapped_panels(count: int, height: float) -> tuple[Figure, list[Axes]]:
    """Just `count` panels, in rows of up to three."""
    figure, grid = panels(min(count, 3), math.ceil(count / 3), height=height)
    for axes in grid[count:]:
        axes.remove()
    return figure, grid[:count]


def title(name: str) -> str:
    return TITLES.get(name, name.replace("_", " "))


def shortened(names: Iterable[Any], most: int = 24) -> list[str]:
    printable = ("".join(letter if letter.isprintable() else " " for letter in str(name)) for name in names)
    return [name if len(name) <= most else f"{name[: most - 1]}…" for name in printable]


def curve(axes: Axes, scores: pd.DataFrame, score: str, label: str) -> None:
    """The mean by labels per class, with its standard error over subjects."""
    by_subject = scores.groupby(["per_class", "subject"])[score].mean().groupby("per_class")
    mean = by_subject.mean()
    axes.errorbar(mean.index.astype(int), mean, by_subject.sem().fillna(0), marker="o", capsize=3, label=label)
    axes.set(xlabel="labels per class", ylabel=title(score))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


@styled
def learning_curves(scores: pd.DataFrame, active: str) -> Figure:
    figure, pair = panels(2, width=4.6, height=3)
    for axes, score in zip(pair, ("f1", "nll"), strict=True):
        for setting, label in (("active", active), ("random", "random")):
            curve(axes, scores[scores["setting"].isin([setting, "none"])], score, label)
        if len(unlabelled := scores[scores["setting"] == "unlabelled"]):
            axes.axhline(unlabelled[score].mean(), color="grey", linestyle="--", label="the pool, unlabelled")
    figure.legend(*pair[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


@styled
def confusion(predictions: Predictions) -> Figure:
    classes = sorted({*predictions.truth, *predictions.predicted}, key=natural)
    counts = confusion_matrix(predictions.truth, predictions.predicted, labels=classes)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    side = min(2.2 + 0.3 * len(classes), 10)
    figure, [axes] = panels(1, width=side, height=side)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="predicted", ylabel="true")
    if len(classes) <= MOST_TICKS:
        axes.set_xticks(range(len(classes)), shortened(classes), rotation=45, ha="right")
        axes.set_yticks(range(len(classes)), shortened(classes))
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.6 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=7)
    return figure


@styled
def reliability(predictions: Predictions) -> Figure:
    bins = predictions.reliability()
    figure, [axes] = panels(1, width=4, height=4)
    axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    axes.plot(bins["confidence"], bins["accuracy"], marker="o")
    for row in bins.to_dict("records"):
        place = (row["confidence"], row["accuracy"])
        axes.annotate(row["count"], place, (0, 6), textcoords="offset points", ha="center", size=7)
    axes.set(xlabel="confidence", ylabel="accuracy", xlim=(0, 1.04), ylim=(-0.02, 1.07))
    return figure


@styled
def traces(series: Mapping[str, np.ndarray]) -> Figure:
    """A panel for each `[iteration]` or `[chain, iteration]`."""
    figure, grid = _wrapped_panels(len(series), height=2.3)
    for axes, (name, values) in zip(grid, series.items(), strict=True):
        for chain, trace in enumerate(np.atleast_2d(values)):
            axes.plot(np.arange(1, len(trace) + 1), trace, linewidth=1.2, label=f"chain {chain + 1}")
        axes.set(xlabel="epoch" if "elbo" in series else "iteration", title=title(name))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        if name == "states":
            axes.yaxis.set_major_locator(MaxNLocator(integer=True))
            axes.legend(fontsize=7)
    return figure


@styled
def by_subject(name: str, subjects: Sequence[Any], values: np.ndarray, n_trained: int) -> Figure:
    figure, [axes] = panels(1, width=min(3 + 0.3 * len(subjects), 10))
    places = np.arange(len(subjects))
    for label, chosen in (("trained", places < n_trained), ("personalized", places >= n_trained)):
        if chosen.any():
            axes.bar(places[chosen], values[chosen], label=label)
    if len(subjects) <= MOST_TICKS:
        axes.set_xticks(places, shortened(subjects), rotation=45, ha="right")
    axes.set(ylabel=name.replace("gamma", "γ"))
    figure.legend(loc="outside right upper")
    return figure


@styled
def states(sequences: Sequence[np.ndarray], paths: Sequence[np.ndarray], labels: Sequence[str]) -> Figure:
    """Each sequence's most variable channels, over its states as bands of colour."""
    figure, grid = _wrapped_panels(len(sequences), height=1.4)
    visited = np.unique(np.concatenate(paths))
    shown = np.argsort(-np.concatenate(sequences).std(0))[:3]
    for axes, x, path, label in zip(grid, sequences, paths, shortened(labels), strict=True):
        axes.plot(x[:, shown], color="black", linewidth=0.7)
        bands = colormaps["tab20"](np.searchsorted(visited, path)[None] * 7 % 20)
        extent = (-0.5, len(x) - 0.5, *axes.get_ylim())
        axes.imshow(bands, aspect="auto", extent=extent, alpha=0.6, interpolation="nearest")
        axes.set(title=label, xlabel="frame")
    return figure


@styled
def sweep(summary: pd.DataFrame, keys: Sequence[str], scores: Sequence[str]) -> Figure:
    names = shortened((", ".join(row[key] for key in keys) or "all jobs" for row in summary.to_dict("records")), 60)
    figure = Figure(figsize=(9.5, 1.1 + 0.3 * len(names)))
    row = figure.subplots(1, len(scores), sharey=True, squeeze=False)[0]
    for axes, score in zip(row, scores, strict=True):
        spread = summary[f"{score}_std"].fillna(0)
        axes.errorbar(summary[f"{score}_mean"], range(len(names)), xerr=spread, fmt="o", capsize=3)
        axes.set(xlabel=title(score), ylim=(len(names) - 0.5, -0.5))
        axes.grid(axis="y", color="0.92")
    row[0].set_yticks(range(len(names)), names)
    row[0].set_title(", ".join(keys), loc="left", size=9)
    return figure
