import pytest
import torch
from torch.nn.functional import one_hot, pad

from gesturezoo.inference.effects import groups
from gesturezoo.inference.effects.ridge import INTERCEPT, Ridge, Span
from gesturezoo.models.batch import Examples


@pytest.mark.parametrize("features", [3, 30])
def test_held_out_scores_are_those_of_a_refit(features):
    z, y, group = torch.randn(40, features) / features**0.5, torch.arange(40) % 7 % 3, torch.arange(40) // 10
    ridge, design = Ridge(z, y, 3, 0.2), pad(z, (0, 1), value=INTERCEPT)

    def refit(inside):
        a, b = (design * ridge.root)[inside], (one_hot(y) * ridge.root)[inside]
        return design[~inside] @ torch.linalg.solve(a.T @ a + 0.2 * torch.eye(features + 1), a.T @ b)

    torch.testing.assert_close(ridge.held_out(group)[group == 2], refit(group != 2), atol=1e-3, rtol=0)
    torch.testing.assert_close(ridge.one_out()[5:6], refit(torch.arange(40) != 5), atol=1e-3, rtol=0)


def test_weighing_features_by_the_labels_does_not_leak_them_to_held_out_scores():
    x, rows = torch.randn(200, 3000), torch.arange(200)
    z = Span(x, rows, rows % 2, 0.35, 1024).z
    scores = Ridge(z, rows % 2, 2, 0.2).held_out(rows // 20)
    assert (scores.argmax(1) == rows % 2).float().mean() < 0.62


def test_the_widest_unit_that_leaves_the_class_behind_is_held_out():
    y, subject = torch.tensor([0, 0, 0, 1, 1, 1, 2, 2, 3]), torch.tensor([0, 0, 1, 0, 0, 0, 1, 1, 1])
    group = groups.held_together(Examples(y, y, subject, 2, 4, torch.tensor([0, 1, 0, 0, 0, 1, 0, 0, 0])), 8)
    assert group[0] == group[1] != group[2]
    assert group[3] == group[4] != group[5]
    assert group[6] != group[7]
    assert group[8] == groups.NEVER


def test_a_sample_has_no_copies_and_all_of_a_rare_class():
    y, rows = (torch.arange(300) < 4).long(), torch.arange(300)
    kept = groups.sample(Examples(y, y, rows % 5, 5, 2, copies=rows.where(rows < 150, rows - 100)), 50)
    assert len(kept) == len(rows.where(rows < 150, rows - 100)[kept].unique()) == 50
    assert y[kept].sum() == 4
