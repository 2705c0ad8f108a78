import numpy as np
import pytest
import torch
from torch.nn.functional import one_hot, pad

from gesturezoo.data.features.ridge import INTERCEPT, Ridge
from gesturezoo.data.folds import Groups
from tests import toys


def groups(subject, copies=None):
    return Groups(subject, 0 * subject, np.arange(len(subject)) if copies is None else copies)


@pytest.mark.parametrize("features", [3, 30])
def test_held_out_scores_are_those_of_a_refit(features):
    z, y, group = torch.randn(40, features) / features**0.5, torch.arange(40) % 7 % 3, torch.arange(40) // 10
    ridge, design = Ridge(z, y, 3, 0.2), pad(z, (0, 1), value=INTERCEPT)

    def refit(inside):
        a, b = (design * ridge.root_weight)[inside], (one_hot(y) * ridge.root_weight)[inside]
        return design[~inside] @ torch.linalg.solve(a.T @ a + 0.2 * torch.eye(features + 1), a.T @ b)

    torch.testing.assert_close(ridge.leave_group_out(group.numpy())[group == 2], refit(group != 2), atol=1e-3, rtol=0)
    torch.testing.assert_close(ridge.leave_one_out()[5:6], refit(torch.arange(40) != 5), atol=1e-3, rtol=0)


def test_training_rows_get_out_of_fold_scores_that_do_not_leak_their_labels():
    x, y, projection = torch.randn(200, 3000), torch.arange(200) % 2, toys.part("projection", "ridge_pca")
    fit = projection.fit(x, y, 2, groups(np.arange(200) // 20))
    in_sample = projection.transform(fit.state, x)
    assert (fit.x[:, :2].argmax(1) == y).float().mean() < 0.62
    assert (in_sample[:, :2].argmax(1) == y).all()
    torch.testing.assert_close(fit.x[:, 2:], in_sample[:, 2:], atol=0.01, rtol=0)


def test_it_learns_from_no_copy_and_from_all_of_a_rare_class():
    y, rows = (torch.arange(300) < 4).long(), np.arange(300)
    copies = np.where(rows < 150, rows, 50 + rows % 100)
    x = torch.randn(300, 5)[copies]
    fit = toys.part("projection", "ridge_pca", examples=100).fit(x, y, 2, groups(rows % 5, copies))
    assert len(fit.rows) == len(set(copies[fit.rows])) == 100
    assert y[fit.rows].sum() == 4
    assert torch.equal(fit.x, fit.x[copies])
    assert fit.x.shape[1] == 2 + 5  # no more components than features


@pytest.mark.slow
def test_a_model_of_the_labels_can_read_the_projection():
    fitted = toys.quick(projection={"name": "ridge_pca", "components": 4}).fit(toys.gestures())
    new = toys.gestures(["new"], seed=1)
    batch = fitted.batch(new)
    assert (batch.n_features, batch.n_scores) == (7, 3)
    assert fitted.score(new, new.labels) > 0.9
