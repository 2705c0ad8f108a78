import numpy as np
import pytest

from gesturezoo.data.folds import NEVER, assign_folds, deal, holdout_groups, places, stratified_sample


@pytest.mark.parametrize("seed", range(30))
def test_a_held_out_group_leaves_its_classes_among_the_rest(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 40)
    y, subject, session = rng.integers(6, size=n), rng.integers(3, size=n), rng.integers(2, size=n)
    group = holdout_groups(y, [subject, 2 * subject + session], 4, rng)
    assert ((group == NEVER) == (np.bincount(y)[y] == 1)).all()
    for index in set(group) - {NEVER}:
        assert set(y[group == index]) <= set(y[group != index])


def test_subjects_are_held_out_whole_but_for_a_class_that_only_one_has():
    subject, y = np.r_[np.repeat(np.arange(6), 4), [0] * 6], np.r_[np.tile([0, 1], 12), [2] * 6]
    fold = assign_folds(y, [subject], 3, np.random.default_rng(0))
    assert all(len(set(fold[:24][subject[:24] == g])) == 1 for g in range(6))
    assert len(set(fold[24:])) > 1 and set(fold) == {0, 1, 2}


def test_one_subject_is_divided_in_stretches_and_copies_stay_together():
    y = np.repeat([0, 1], 6)
    assert assign_folds(y, [0 * y], 3).tolist() == [0, 0, 1, 1, 2, 2, 1, 1, 2, 2, 0, 0]
    copies = np.tile(np.arange(12), 2)
    fold = assign_folds(np.tile(y, 2), [], 3, np.random.default_rng(0), copies)
    assert (fold[:12] == fold[12:]).all() and np.bincount(fold).tolist() == [8, 8, 8]


def test_places_samples_and_deals():
    assert places(np.array([5, 3, 5, 5, 3])).tolist() == [0, 0, 1, 2, 1]
    assert stratified_sample(np.array([0, 0, 0, 0, 1]), 3).tolist() == [0, 1, 4]
    assert deal(np.array(["b", "a", "c", "a"]), 2).tolist() == [1, 0, 0, 0]
