import numpy as np

from gesturezoo.inference.folds import assign_folds


def test_subjects_stay_whole_when_there_are_enough():
    y, subject = np.tile([0, 1, 2], 12), np.arange(6).repeat(6)
    folds = assign_folds(np.random.default_rng(0), y, subject, 3)
    assert len(set(zip(subject, folds, strict=True))) == 6
    assert np.bincount(folds).tolist() == [12, 12, 12]


def test_classes_are_dealt_evenly_when_a_subject_holds_all_of_one():
    rng = np.random.default_rng(0)
    for _ in range(20):
        y = rng.integers(4, size=40)
        folds = assign_folds(rng, y, y, 2)
        assert all(abs((2 * folds[y == label] - 1).sum()) <= 1 for label in range(4))


def test_copies_share_a_fold_whoever_made_them():
    rows = np.arange(120)
    folds = assign_folds(np.random.default_rng(0), rows % 2, rows // 10, 3, copies=rows % 70)
    assert np.array_equal(folds[70:], folds[:50]) and set(folds) == {0, 1, 2}
