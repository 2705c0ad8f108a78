"""What a sweep's jobs show together: a row for each setting, and which settings are told apart."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from gesturezoo.evaluation import comparison
from gesturezoo.report import figures
from gesturezoo.report.page import Section


@dataclass(frozen=True)
class SweepSummary:
    """`settings`, `done` and `metrics` have an entry for each job. `varied` are the keys that tell the rows apart."""

    settings: pd.DataFrame
    varied: list[str]
    done: pd.Series
    metrics: pd.DataFrame
    by_subject: pd.DataFrame  # as `comparison.ranked` takes them, with a column `test`

    @cached_property
    def table(self) -> pd.DataFrame:
        """The mean and standard deviation of each metric."""
        by = [self.settings[key] for key in dict.fromkeys([*self.varied, "split"])]
        table = self.done.groupby(by, sort=False).agg(jobs="sum", failed=lambda ok: (~ok).sum())
        for name in self.metrics:
            table[[f"{name}_mean", f"{name}_std"]] = self.metrics[name].groupby(by, sort=False).agg(["mean", "std"])
        return table.reset_index()

    @cached_property
    def rankings(self) -> list[pd.DataFrame]:
        tests = [own for _, own in self.by_subject.groupby("test", sort=False)] if len(self.by_subject) else []
        found = (comparison.ranked(own, score) for own in tests for score in comparison.HIGHER_IS_BETTER)
        return [ranking for ranking in found if len(ranking)]

    def shown(self) -> pd.DataFrame:
        """The table for reading. A row in which some job has not converged begins by saying so."""
        shown = self.table.drop(columns=[f"{name}_{figure}" for name in self.metrics for figure in ("mean", "std")])
        for name in self.metrics.columns.drop("converged", errors="ignore"):
            shown[name] = [
                "" if pd.isna(mean) else f"{mean:.3f}" + ("" if pd.isna(std) else f" ± {std:.3f}")
                for mean, std in zip(self.table[f"{name}_mean"], self.table[f"{name}_std"], strict=True)
            ]
        if self._unconverged:
            shown.insert(0, "inference has", (self.table["converged_mean"] < 1).map({True: "not converged", False: ""}))
        return shown

    @property
    def _unconverged(self) -> int:
        return int((self.metrics["converged"] == 0).sum()) if "converged" in self.metrics else 0

    def sentences(self) -> list[str]:
        found = []
        if self._unconverged:
            found.append(f"{self._unconverged} jobs have not converged, so their rows may rank too low.")
        if "kl_weight" in self.metrics and self.metrics["kl_weight"].nunique() > 1:
            found.append(
                "The rows differ in kl_weight, so they fit different posteriors; inference.kl_weight fixes it."
            )
        return found + [comparison.in_words(ranking) for ranking in self.rankings]

    def sections(self) -> list[Section]:
        plotted = [name for name in ("f1", "nll") if name in self.metrics] or list(self.metrics)[:1]
        plots = [figures.sweep(self.table, self.varied, plotted)] if plotted else []
        lead = "Mean ± standard deviation over seeds and folds."
        sections = [Section("Scores", lead, plots, [self.shown()], points=self.sentences())]
        if self.rankings:
            lead = "How much worse each is than the best, paired over subjects. The intervals hold together at 95%."
            sections.append(Section("Ranking", lead, tables=self.rankings))
        return sections
