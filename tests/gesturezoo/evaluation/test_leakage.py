from dataclasses import replace

import numpy as np
import pytest

from gesturezoo import Classifier
from gesturezoo.data import store
from gesturezoo.data.recordings import without_copied_subjects
from gesturezoo.evaluation import leakage
from gesturezoo.report.verdict import Verdict
from tests import toys

RIDGE = {"model": "hridge", "features": "resample"}


def with_level(recordings, levels):
    """Add a noisy channel that lies at one level in each sequence."""
    rng = np.random.default_rng(0)
    sequences = [np.c_[x, rng.normal(level, 1, len(x))] for x, level in zip(recordings.sequences, levels, strict=True)]
    return replace(recordings, sequences=sequences, channels=(*recordings.channels, "supply"))


def with_copy(recordings, of, name, count=None):
    rows = np.flatnonzero(recordings.subjects == of)[:count]
    both = recordings.take(np.r_[np.arange(len(recordings)), rows])
    return replace(both, subjects=[*recordings.subjects, *[name] * len(rows)], keys=np.empty(0))


def test_a_drift_gives_away_the_order_but_a_level_for_each_class_does_not():
    recordings = toys.gestures("abc")
    codes = np.unique(recordings.labels, return_inverse=True)[1]
    in_blocks = replace(recordings, order=np.argsort(np.lexsort((codes, recordings.sessions, recordings.subjects))))
    either_way = np.where(recordings.subjects == "a", -1, 1) * in_blocks.order
    assert leakage.drifting_channels(with_level(in_blocks, either_way)) == ["supply"]
    assert leakage.drifting_channels(with_level(in_blocks, 10 * codes)) == []


@pytest.mark.parametrize("name", ["myodisco", "ciil_shift", "shoulder", "natops6", "utd_skeleton", "arm_gesture"])
def test_real_sets_need_no_caution(shared_data, name):
    assert leakage.cautions(store.read(shared_data / f"{name}.h5")) == []


def test_only_a_subject_with_nothing_of_their_own_is_left_out():
    recordings = with_copy(with_copy(toys.gestures("bcd"), "c", "a", count=5), "b", "d", count=2)
    assert set(without_copied_subjects(recordings).subjects) == set("bcd")
    assert "copies under two names: 5 of a's are also c's, 2 of d's are also b's" in recordings.summary()


@pytest.mark.parametrize(("protocol", "fold"), [("new_subjects", "all"), ("known_subjects", 0)])
@pytest.mark.slow
def test_a_copied_subject_changes_no_score_and_no_interval(protocol, fold):
    def verdict(recordings):
        return Verdict(toys.part("protocol", protocol, fold=fold).run(Classifier(**RIDGE), recordings, 0), recordings)

    honest = toys.gestures("ab", noise=1.2)
    wanted, found = verdict(honest), verdict(with_copy(honest, "a", "c"))
    assert found.headline() == wanted.headline()
    (added,) = set(found.sentences()) ^ set(wanted.sentences())
    assert added.startswith("The scores leave out c,")


@pytest.mark.slow
def test_the_log_and_the_report_say_what_gives_away_the_order(command, tmp_path):
    recordings = toys.gestures("abc")
    store.write(tmp_path / "d.h5", with_level(recordings, recordings.order))
    run = command("model=hridge", "features=resample", "label_folds=0", "data=file", "data.path=d.h5")
    for text in (run.out + run.err, (run.folder / "report.html").read_text()):
        assert "The level of supply gives away the order of recording" in text
