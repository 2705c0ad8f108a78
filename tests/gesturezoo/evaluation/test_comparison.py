import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gesturezoo.evaluation.comparison import in_words, ranked


def table(score="nll", **settings):
    rows = [(name, 0, subject, value) for name, values in settings.items() for subject, value in enumerate(values)]
    return pd.DataFrame(rows, columns=["setting", "seed", "subject", score])


def test_pairing_tells_apart_means_that_overlap():
    rng = np.random.default_rng(0)
    people = rng.normal(0.35, 0.23, 8)
    worse = people + np.linspace(-0.02, 0.3, 8)
    assert stats.ttest_ind(worse, people).pvalue > 0.05
    ranking = ranked(table(worse=worse, better=people), "nll")
    assert ranking["setting"].tolist() == ["better", "worse"]
    assert ranking.loc[1, ["low", "high"]].tolist() == pytest.approx(
        stats.ttest_rel(worse, people).confidence_interval()
    )
    assert in_words(ranking) == "By NLL, better is best, over 8 subjects. It beats worse."


def test_a_higher_f1_is_better_and_only_shared_tests_count():
    ranking = ranked(table("f1", a=[0.8, 0.9, 0.7, 1.0], b=[0.9, 0.8, 0.8]), "f1")
    assert ranking["setting"].tolist() == ["b", "a"] and ranking["mean"].tolist() == pytest.approx([2.5 / 3, 0.8])
    assert in_words(ranking) == "By F1, b is best, over 3 subjects. It cannot be told apart from a."


@pytest.mark.slow
def test_equal_settings_are_seldom_told_apart():
    rng = np.random.default_rng(0)
    rankings = (
        ranked(table(a=rng.normal(size=6), b=rng.normal(size=6), c=rng.normal(size=6)), "nll") for _ in range(100)
    )
    assert sum(ranking["told_apart"].any() for ranking in rankings) <= 10


def test_two_subjects_or_one_setting_show_nothing():
    assert "takes 3 test subjects" in in_words(ranked(table(a=[1, 2], b=[2, 3]), "nll"))
    assert ranked(table(a=[1, 2, 3]), "nll").empty
