import numpy as np
import torch

from gesturezoo.data.features.alignment import distances
from gesturezoo.inference.calibration.templates import FAR, Templates, chosen, similarity


def templates(y):
    return Templates(torch.randn(len(y), 6, 24), torch.tensor(y, dtype=torch.long), torch.arange(len(y)))


def test_each_class_has_the_distance_of_its_nearest_template():
    own, x = templates([2, 0, 2, 2]), torch.randn(5, 6, 24)
    each, found = distances(x, own.trajectories), own.nearest(x, 4)
    torch.testing.assert_close(found[:, 0], each[:, 1])
    torch.testing.assert_close(found[:, 2], each[:, [0, 2, 3]].amin(1))
    assert (found[:, [1, 3]] == FAR).all()


def test_a_class_without_templates_loses_nothing():
    x = torch.randn(5, 6, 24)
    found = similarity(templates([0, 2]).nearest(x, 3), None, x)
    assert not found[:, 1].any() and (found.amin(1) < 0).all()
    assert not similarity(templates([]).nearest(x, 3), None, x).any()


def test_a_training_class_without_templates_lies_at_the_mean_of_the_others():
    found = templates([0, 2]).nearest(torch.randn(5, 6, 24), 4, n_trained=3)
    torch.testing.assert_close(found[:, 1], found[:, [0, 2]].mean(1))
    assert (found[:, 3] == FAR).all()


def test_own_templates_count_only_if_every_class_has_some():
    own = templates([0, 1, 2])
    x = own.trajectories[:1]
    shared = templates([0, 1, 2]).nearest(x, 3)
    assert own.take(torch.arange(2)).if_complete(3) is None and own.if_complete(3) is own
    assert (similarity(shared, own, x)[0, 1:] < -5).all()


def test_templates_come_from_many_people_and_the_same_in_every_class():
    y, subject = np.arange(600) % 3, np.arange(600) // 30
    rows = chosen(y, subject, 5, np.random.default_rng(0))
    assert np.bincount(y[rows]).tolist() == [5, 5, 5]
    assert sorted(np.unique(subject[rows], return_counts=True)[1]) == [3] * 5


def test_a_copy_is_no_repetition():
    shared, x = templates([0, 1, 2]), torch.randn(2, 6, 24)
    pool = torch.stack([x[0], x[0], x[1], x[1] + 0.1 * torch.randn(6, 24)])
    assert shared.repeated(pool, shared.nearest(pool, 3)).tolist() == [False, False, True, True]
