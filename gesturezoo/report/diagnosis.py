"""The page of task=diagnose."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gesturezoo.diagnosis.run import Diagnosis
from gesturezoo.report.figures import MOST_TICKS, panels, shortened
from gesturezoo.report.page import Section, styled

OF_PREDICTIONS = ["converged", "total_variation", "nll", "ece", "f1", "seconds"]
BINS = 10
MOST_PLOTTED = 6  # quantities in the rank plots


@styled
def rank_plots(ranks: dict[str, dict[str, np.ndarray]]) -> Figure:
    """A row for each inference, and a column for each quantity."""
    quantities = list(dict.fromkeys(name for own in ranks.values() for name in own))[:MOST_PLOTTED]
    figure, grid = panels(len(quantities), len(ranks), width=min(2.4, 10 / len(quantities)), height=1.35)
    for row, (inference, own) in enumerate(ranks.items()):
        for column, name in enumerate(quantities):
            axes = grid[row * len(quantities) + column]
            if name in own:
                axes.hist(own[name], BINS, range=(0, 1), density=True)
            axes.axhline(1, color="black", linewidth=0.8)
            axes.set(xlim=(0, 1), xticks=[0, 1], title="" if row else shortened([name])[0])
            axes.set_ylim(0, max(2, axes.get_ylim()[1]))
        grid[row * len(quantities)].set_ylabel("\n".join(re.sub(r"^\w+[=.]", "", part) for part in inference.split()))
    return figure


@styled
def intervals(check: pd.DataFrame, statistic: str) -> Figure:
    figure, [axes] = panels(1, width=min(4 + 0.3 * len(check), 10))
    places = np.arange(len(check))
    reach = [check["median"] - check["low"], check["high"] - check["median"]]
    axes.errorbar(places, check["median"], reach, fmt="_", capsize=3, label="replicated, 90%")
    axes.plot(places, check["observed"], "o", color="black", markersize=4, label="observed")
    if len(check) <= MOST_TICKS:
        axes.set_xticks(places, shortened(check["subject"]), rotation=45, ha="right")
    axes.set(ylabel=statistic)
    figure.legend(loc="outside right upper")
    return figure


@styled
def distances(table: pd.DataFrame) -> Figure:
    side = min(3 + 0.15 * len(table), 10)
    figure, [axes] = panels(1, width=side + 1, height=side)
    figure.colorbar(axes.imshow(table, cmap="Blues", vmin=0), label="total variation")
    axes.set_xticks(range(len(table)), shortened(table.columns), rotation=90)
    axes.set_yticks(range(len(table)), shortened(table.index))
    return figure


def shown(table: pd.DataFrame) -> pd.DataFrame:
    """Without the columns that apply to no row, and with whole numbers where decimals would say nothing."""
    table = table.dropna(axis=1, how="all").drop(columns="faults", errors="ignore")
    whole = table.columns.intersection(["elbo", "elbo_error", "ess", "divergences", "seconds"])
    return table.assign(**{name: table[name].astype(float).round().astype("Int64") for name in whole})


def sections(found: Diagnosis) -> Iterator[Section]:
    yield Section("Which to use", "", points=found.sentences())
    lead = (
        "The best first, on held-out sequences and without calibration. total_variation is the mean distance from "
        "NUTS's predictions, and seconds are the CPU time of one fit."
    )
    yield Section("Predictions", lead, tables=[shown(found.table[["inference", *OF_PREDICTIONS]])])
    lead = (
        "elbo is the true bound at any kl_weight, with its standard error. Below a pareto_k of 0.7, importance "
        "sampling could correct the guide; few reach that over hundreds of values. The last three are any site's worst."
    )
    yield Section("Posteriors", lead, tables=[shown(found.table.drop(columns=OF_PREDICTIONS))])
    lead = (
        "mean_error is how far the means lie from NUTS's, in its standard deviations, and sd_ratio compares those "
        "deviations: below 1 is too narrow. coverage is the share of true values within 90% intervals, in data drawn "
        "from the prior."
    )
    yield Section("Sites", lead, tables=[shown(found.by_quantity)])
    if ranks := {name: fit.ranks for name, fit in found.fits.items() if fit.ranks}:
        lead = (
            "The ranks of true values among posterior draws, in data drawn from the prior. An exact posterior gives a "
            "flat histogram, one too narrow a U, one too wide a hump, and a biased one a slope. A site's values are "
            "pooled, and are not independent."
        )
        yield Section("Simulation-based calibration", lead, [rank_plots(ranks)])
    if len(found.prior_check):
        lead = "Observed shares below the intervals mean that the prior expects a person to favour a class more."
        yield Section("Prior predictive check", lead, [intervals(found.prior_check, "share of the commonest label")])
    best = found.table["inference"][0]
    lead = f"Under {best}. The model is too sure of a person below their interval, and too unsure of one above it."
    yield Section("Posterior predictive check", lead, [intervals(found.posterior_check, "held-out accuracy")])
    if len(found.differences):
        lead = f"How differently two people's posteriors classify the same sequences, under {best}."
        yield Section("Who differs from whom", lead, [distances(found.differences)])
