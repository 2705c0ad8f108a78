import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from gesturezoo import Classifier
from gesturezoo.classifier import personalization
from gesturezoo.data import store
from gesturezoo.data.identity import copies
from gesturezoo.data.recordings import Recordings
from gesturezoo.evaluation import intervals, scores, suspects
from gesturezoo.report import mistakes, sketches
from gesturezoo.report.sheet import SuspectSheet
from gesturezoo.report.verdict import Verdict
from tests import toys

RIDGE = {"model": "hridge", "features": "resample"}
SMALL = [*(f"{group}={name}" for group, name in RIDGE.items()), "protocol.labels_per_class=1"]


def flipped(recordings, count, seed=0):
    rng, (classes, y) = np.random.default_rng(seed), np.unique(recordings.labels, return_inverse=True)
    rows = rng.choice(len(y), count, replace=False)
    y[rows] = (y[rows] + rng.integers(1, len(classes), count)) % len(classes)
    return replace(recordings, labels=classes[y]), rows


def windows(labels, step, length=8):
    """Of one subject, with a recording for each run of a label."""
    source = np.r_[0, np.cumsum(np.array(labels[1:]) != labels[:-1])]
    start = step * (np.arange(len(labels)) - np.searchsorted(source, source))
    sequences = list(np.random.default_rng(0).normal(size=(len(labels), length, 1)))
    same = ["a"] * len(labels)
    return Recordings(sequences, labels, same, same, np.arange(len(labels)), ("x",), windows=np.c_[source, start])


def sheet(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def test_the_interval_is_the_posterior_that_importance_sampling_finds():
    rng, right, tests = np.random.default_rng(1), np.array([27, 38, 12]), np.array([30, 40, 20])
    mean, kappa = rng.beta(0.5, 0.5, (100_000, 1)), rng.lognormal(np.log(15), 1.2, (100_000, 1))
    a, b = kappa * mean, kappa * (1 - mean)
    weights = stats.betabinom.pmf(right, tests, a, b).prod(1)
    drawn = rng.choice(len(mean), 100_000, p=weights / weights.sum())
    expected = *np.quantile(mean[drawn], [0.025, 0.975]), np.quantile(rng.beta(a[drawn], b[drawn]), 0.1)
    assert intervals.over_people(right / tests, tests) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("people", [1, 2, 5])
@pytest.mark.slow
def test_the_interval_covers_the_mean_of_people_who_differ_in_another_way(people):
    rng = np.random.default_rng(people)
    skills, tests = special.expit(rng.normal(2.2, 1, 10_000)), np.full(people, 60)
    found = [intervals.over_people(rng.binomial(60, rng.choice(skills, people)) / 60, tests) for _ in range(40)]
    assert sum(low <= skills.mean() <= high for low, high, _ in found) >= 35


def test_perfect_scores_leave_doubt_and_more_people_less():
    lows = [intervals.over_people(np.ones(n), np.full(n, 50)).low for n in (1, 2, 10)]
    assert lows[0] < 0.9 and lows[0] < lows[1] < lows[2] < 1
    for right in (0, 17, 20):
        assert intervals.over_tests(right / 20, 20) == pytest.approx(stats.binomtest(right, 20).proportion_ci())


def test_overlapping_windows_count_for_the_frames_that_they_add():
    assert intervals.effective_counts(windows(list("aaabb"), step=2).take([4, 0, 2, 3])).tolist() == [0.25, 1, 0.5, 1]


@pytest.mark.parametrize(
    ("subjects", "protocol", "settings", "words"),
    [
        ("ab", "new_subjects", {}, ["new person who labels 9", "rests on one person", "test all 2", "Without labels"]),
        ("ab", "new_subjects", {"labels_per_class": 0, "fold": "all"}, ["rests on 2 people", "was not tested"]),
        ("a", "known_subjects", {}, ["this person's recordings", "nothing of a new person"]),
        ("ab", "known_subjects", {"split": "random", "fold": "all"}, ["rests on 2 people", "flatters"]),
    ],
)
@pytest.mark.slow
def test_the_verdict_says_whom_it_speaks_of(subjects, protocol, settings, words):
    recordings = toys.gestures(subjects, noise=1.2)
    verdict = Verdict(toys.part("protocol", protocol, **settings).run(Classifier(**RIDGE), recordings, 0), recordings)
    text = " ".join(verdict.sentences())
    assert [part for part in words if part not in text] == [] and "nan" not in text
    f1, low, high = map(float, re.match(r"F1 (\S+) \(95% interval (\S+) to (\S+),", verdict.headline()).groups())
    assert 0 <= low <= f1 <= high <= 1 and high - low > 0.1


def test_the_tables_match_a_hand_worked_case():
    tested = pd.DataFrame({"truth": [*"aaaabbc"], "predicted": [*"abbcbba"], "subject": [*"ppqqppp"]})
    tested["wrong"] = tested["truth"] != tested["predicted"]
    assert mistakes.by_class(tested).round(2).to_numpy().tolist() == [
        ["c", 1, 0, 0, 0, "a"],
        ["a", 4, 0.25, 0.5, 0.33, "b"],
        ["b", 2, 1, 0.5, 0.67, ""],
    ]
    assert mistakes.confused(tested).iloc[0].tolist() == ["a", "b", 2, 2, 0.5]


@pytest.mark.slow
def test_flipped_labels_in_shoulder_come_first():
    recordings, rows = flipped(store.shoulder(), 24)
    assert np.isin(suspects.find(Classifier(), recordings, 2, 0).rows[:30], rows).sum() >= 22


@pytest.mark.parametrize("folds", [2, 3, 9])
@pytest.mark.parametrize("subjects", ["a", "abcde"])
def test_each_recording_is_judged_once_without_its_subject_or_copies(subjects, folds):
    own = toys.gestures(subjects)
    recordings = replace(own, sequences=own.sequences[:-6] + own.sequences[:6])
    parts, twins = list(suspects.splits(recordings, folds, 0)), copies(recordings.sequences)
    assert (sum(asked for _, asked in parts) == 1).all()
    for train, asked in parts:
        assert train.any() and not {*twins[train]} & {*twins[asked]}
        assert len(subjects) == 1 or not {*own.subjects[train]} & {*own.subjects[asked]}


def test_a_lone_subjects_windows_are_not_judged_by_those_that_they_overlap():
    [(train, asked), _] = suspects.splits(windows(["a"] * 10, step=4), 2, 0)
    assert np.flatnonzero(asked).tolist() == [0, 1, 2, 3, 4] and np.flatnonzero(train).tolist() == [6, 7, 8, 9]


def test_a_style_ranks_below_a_slip_and_a_takes_windows_do_not_vouch_for_each_other():
    takes = windows([label for label in "ababa" for _ in range(6)], step=8)
    probs = np.repeat([[0.99, 0.01], [0.01, 0.99], [0.99, 0.01], [0.01, 0.99], [0.02, 0.98]], 6, axis=0)
    slip, style = (
        suspects.ranked(x, probs) for x in (takes, replace(takes, windows=np.tile([-1, 0], (len(takes), 1))))
    )
    assert {*slip.rows} == {*style.rows} == {*range(24, 30)} and {*slip.looks_like} == {"b"}
    assert slip.belief.max() < suspects.LIKELY < 0.5 < style.belief.min()


@pytest.mark.parametrize("each", [1, 2])
@pytest.mark.slow
def test_few_recordings_a_person_and_a_class_of_one_person_raise_no_doubt(each):
    own = toys.gestures("abcdef", each=each, noise=0.1)
    recordings = replace(own, labels=np.where((own.subjects == "a") & (own.labels == "wave"), "clap", own.labels))
    found = suspects.find(Classifier(**RIDGE), recordings, 2, 0)
    assert found.unjudged == each and "clap" not in recordings.labels[found.rows]
    assert (found.belief > suspects.LIKELY).all()


def test_a_weak_model_does_not_blame_the_labels():
    recordings = toys.gestures("ab")
    guesses = np.random.default_rng(0).dirichlet([0.1] * 3, len(recordings))
    found = suspects.ranked(recordings, guesses)
    wrong = np.mean(np.array(toys.CLASSES)[guesses.argmax(1)] != recordings.labels)
    assert found.belief[0] < suspects.LIKELY
    assert f"disagrees with {wrong:.0%}" in SuspectSheet(found, recordings, set(), "suspects.csv").sentence()


def test_rejection_matches_a_hand_worked_case():
    predictions = scores.Predictions(np.array([*"aaaaa"]), np.array([*"bbaaa"]), np.ones(5), np.ones(5))
    trial = scores.Trial(0, 0, "p", "none", 0, 0, predictions, np.arange(5), True, np.array([0, 0.05, 0.04, 0.5, 1]))
    assert [*scores.rejection([trial]).values()] == pytest.approx([5, 0.4, 2, 1, 2 / 3])


@pytest.mark.parametrize("per_class", [0, 2])
@pytest.mark.slow
def test_unlabelled_calibration_and_familiarity_are_what_the_classifier_gives(per_class, monkeypatch):
    recordings = replace(toys.gestures("abcd", each=8, noise=1.0), sessions=["monday"] * 96)
    told, suggest = [], personalization.suggest
    monkeypatch.setattr(personalization, "suggest", lambda *given: told.append(given[3].session) or suggest(*given))
    classifier = Classifier(features="resample")
    evaluation = toys.part("protocol", "new_subjects", labels_per_class=per_class).run(classifier, recordings, 0)
    none, unlabelled, *_ = evaluation.trials
    own, tested = recordings.subjects == none.subject, np.isin(recordings.ids(), none.ids)
    pool, test = recordings.take(own & ~tested), recordings.take(tested)
    mine = classifier.fit(recordings.take(~own)).personalize(pool.sequences, None, none.subject, "monday")
    assert unlabelled.predictions.confidence == pytest.approx(mine.predict_proba(test).max(1), abs=1e-3)
    assert unlabelled.familiarity == pytest.approx(mine.familiarity(test), abs=0.02)
    assert [trial.setting for trial in evaluation.headline] == ["active" if per_class else "none"]
    assert [evaluation.metrics[name] for name in ("f1_no_labels", "f1_unlabelled")] == [
        trial.predictions.scores()["f1"] for trial in (none, unlabelled)
    ]
    assert told == [None, 0][:per_class]  # Monday is a fresh session, and then their first
    text = " ".join(Verdict(evaluation, recordings).sentences())
    assert "unlabelled recordings alone" in text and f"loses {evaluation.metrics['unfamiliar']:.0%} of real" in text


@pytest.mark.slow
def test_the_sheet_goes_round_and_loses_no_answer(command, tmp_path):
    recordings, rows = flipped(replace(toys.gestures("abcd"), files=["day1.csv"] * 72), 2)
    store.write(tmp_path / "slips.h5", recordings)
    path = tmp_path / "out" / "suspects.csv"

    def run(*more):
        return command(*SMALL, "data=file", "data.path=slips.h5", *more, folder="out")

    assert run().status == 0 and run("seed=1").status == 0
    assert [x.name for x in path.parent.glob("suspects*")] == ["suspects.csv"]
    asked = sheet(path)
    assert {*asked["id"][:2]} == {*recordings.ids()[rows]} and {*asked["label"]} == {""}
    page = (path.parent / "report.html").read_text()
    assert f"day1.csv, sequence {asked['sequence'][0]}\n" in page and f"A typical {asked['looks_like'][0]}" in page
    assert "has no labels" in run(f"labels={path}").message

    asked.loc[0, "label"] = asked["looks_like"][0]
    asked.to_csv(path, sep=";", index=False)
    typed = path.read_bytes()
    assert re.findall(r"relabelled (\d+)", run(f"labels={path}").out) == [asked["sequence"][0]]
    later = path.with_name("suspects-2.csv")
    assert sheet(later).query("label != ''")[["id", "label"]].to_numpy().tolist() == [[*asked.loc[0, ["id", "label"]]]]
    carried = later.read_bytes()
    assert "Wrote " + str(path.with_name("suspects-3.csv")) in run().out
    assert (path.read_bytes(), later.read_bytes()) == (typed, carried)


@pytest.mark.slow
def test_the_check_can_be_skipped_and_a_sweep_skips_it(command, toy_file):
    runs = command(*SMALL, *toy_file, "label_folds=0"), command("-m", *SMALL, *toy_file)
    assert not any(run.status or [*run.folder.rglob("suspects*")] for run in runs)
    assert "were not checked" in (runs[0].folder / "report.html").read_text()
    assert "greater than or equal to 2" in command(*toy_file, "label_folds=1").message


@pytest.mark.slow
def test_each_suggestion_is_plotted_under_its_row_with_text_as_text(command, tmp_path):
    odd, new = {"channels": ("<b>x", "y")}, toys.gestures(["<i>", "q"], seed=3)
    store.write(tmp_path / "train.h5", replace(toys.gestures(), **odd))
    store.write(tmp_path / "new.h5", replace(new, labels=[""] * 36, files=["<u>.csv"] * 36, **odd))
    command("task=fit", *SMALL[:2], "data=file", "data.path=train.h5", folder="fit")
    folder = command("task=suggest", "checkpoint=fit/model.h5", "data=file", "data.path=new.h5", "n=3").folder
    page = (folder / "suggestions.html").read_text()
    assert not re.search("<[biu]>|src=|href=", page) and page.count("<polyline") == 12
    shown = re.findall(r"Row (\d+): (\w+).*?<u>.csv, sequence (\d+)", html.unescape(page), re.DOTALL)
    assert shown == [
        (str(row.Index + 2), row.id, row.sequence) for row in sheet(folder / "suggestions.csv").itertuples()
    ]


def test_a_long_sketch_keeps_a_tap_and_an_odd_recording_is_not_typical():
    tap = np.zeros((5000, 1))
    tap[1234] = 1
    recordings = Recordings(
        [tap, np.zeros((1, 1)), tap + 9, tap + 1], [*"aaaa"], [*"pppp"], [""] * 4, [*"0123"], ("x",)
    )
    [(_, line)], [(_, flat)] = (sketch.lanes for sketch in sketches.sketches(recordings, [0, 1], ["", ""]))
    assert [point for point in line.split() if not point.endswith(",98")] == ["251,2"] and flat == "0,98 1000,98"
    assert sketches.typical(recordings, np.array([2, 0, 3])) == 3
