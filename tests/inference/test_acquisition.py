import math

import pytest
import torch

from gesturezoo.inference.acquisition import bald, diverse, entropy, margin, split_entropy


def test_bald_matches_a_hand_worked_case():
    # Two draws of three examples: sure but opposed, unsure and agreed, and 0.9 against 0.5.
    probs = torch.tensor([[[1, 0], [0.5, 0.5], [0.9, 0.1]], [[0, 1], [0.5, 0.5], [0.5, 0.5]]])
    assert bald(probs).tolist() == pytest.approx([math.log(2), 0, 0.610864 - (0.325083 + 0.693147) / 2], abs=1e-6)


def test_bald_weighs_each_draw_by_its_sum():
    probs = torch.tensor([[[0.9, 0.1]], [[0.2, 0.8]]])
    weighted = probs * torch.tensor([1.5, 0.5])[:, None, None]
    torch.testing.assert_close(bald(weighted), bald(probs[[0, 0, 0, 1]]))


def test_bald_is_zero_at_saturated_probabilities():
    assert bald(torch.tensor([[1e4, 0.0, -1e4]]).softmax(-1).expand(5, 1, 3)).tolist() == [0]


@pytest.mark.parametrize("sharpness", [0.1, 1, 100])
def test_the_parts_of_entropy_are_positive_and_add_up(sharpness):
    probs = (sharpness * torch.randn(7, 50, 4)).softmax(-1)
    parts = split_entropy(probs.mean(0), entropy(probs).mean(0))
    assert (torch.stack(parts) >= 0).all()
    torch.testing.assert_close(
        parts.epistemic + parts.aleatoric, torch.distributions.Categorical(probs.mean(0)).entropy()
    )


def test_the_margin_is_between_the_two_likeliest_classes():
    assert margin(torch.tensor([[0.5, 0.25, 0.25], [0.48, 0.5, 0.02], [1, 0, 0]])).argsort().tolist() == [1, 0, 2]


def test_a_batch_passes_over_near_duplicates():
    x = torch.randn(20, 30)
    x[1:4] = x[0] + 0.01 * torch.randn(3, 30)
    assert diverse(torch.linspace(1, 0.1, 20), x, 3) == [0, 4, 5]


def test_every_example_is_picked_once_even_if_all_are_alike():
    assert sorted(diverse(torch.zeros(5), torch.ones(5, 2), 5)) == list(range(5))
