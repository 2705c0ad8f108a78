"""Which of several settings is best: each against the best, by differences paired over subjects.

People differ far more than settings do, so two means can overlap though one setting is better for nearly everyone.
"""

import math

import numpy as np
import pandas as pd
from scipy import stats

from gesturezoo.evaluation.intervals import TAIL

HIGHER_IS_BETTER = {"nll": False, "f1": True}
FEWEST_SUBJECTS = 3  # two can agree by luck


def ranked(scores: pd.DataFrame, score: str) -> pd.DataFrame:
    """A row for each `setting`, best first, from `scores` that have one for each setting, `seed` and `subject`.

    Only the tests that all the settings share count. `low` and `high` bound how much worse a setting is than the best:
    t intervals over subjects that hold together with a probability of 95%, by Bonferroni's correction.
    """
    shared = scores.pivot_table(score, ["subject", "seed"], "setting").dropna()
    by_subject = shared.groupby("subject").mean()
    sign = -1 if HIGHER_IS_BETTER[score] else 1
    means = by_subject.mean().sort_values(ascending=sign > 0, kind="stable")
    n, pairs = len(by_subject), math.comb(len(means), 2)  # any pair might have held the best
    if not n or not pairs:
        return pd.DataFrame()
    worse = sign * by_subject[means.index].sub(by_subject[means.index[0]], axis=0)
    reach = stats.t.ppf(1 - TAIL / pairs, n - 1) * worse.sem() if n >= FEWEST_SUBJECTS else np.nan
    gap = worse.mean()
    table = pd.DataFrame({"score": score, "mean": means, "worse_by": gap, "low": gap - reach, "high": gap + reach})
    return table.assign(subjects=n, told_apart=table["low"] > 0).rename_axis("setting").reset_index()


def in_words(ranking: pd.DataFrame) -> str:
    best, others = ranking.iloc[0], ranking.iloc[1:]
    text = f"By {best['score'].upper()}, {best['setting']} is best"
    if best["subjects"] < FEWEST_SUBJECTS:
        return f"{text}, but telling settings apart takes {FEWEST_SUBJECTS} test subjects or more."
    beaten, level = ("; ".join(others["setting"][others["told_apart"] == apart]) for apart in (True, False))
    text += f", over {best['subjects']} subjects."
    return text + f" It beats {beaten}." * bool(beaten) + f" It cannot be told apart from {level}." * bool(level)
