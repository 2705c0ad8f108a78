import numpy as np
import pytest
import torch

from gesturezoo.inference.beam.packed import PackedSequences
from gesturezoo.inference.beam.paths import Data
from gesturezoo.models.chain import Weights, log_partition


@pytest.mark.parametrize("lengths", [[], [1], [3, 1, 40, 7, 7, 1], [2, 5000]])
@pytest.mark.parametrize(("states", "frame_scale", "move_scale"), [(1, 1, 1), (6, 1, 1), (6, 100, 2), (6, 100, 100)])
def test_class_odds_are_those_of_the_float64_recursion(lengths, states, frame_scale, move_scale):
    f, zeros = np.random.default_rng(0).random((sum(lengths), 4)), np.zeros(len(lengths), int)
    data = Data(f, np.array(lengths, int), zeros, zeros, n_classes=3)
    x, y, e = (torch.randn(shape).double() for shape in [(4, states), (3, states), (3, states + 1, states)])
    weights = Weights(frame_scale * x, y, move_scale * e)
    ours, exact = PackedSequences.of(data).log_z(weights), log_partition(data.ragged(), weights).numpy()
    np.testing.assert_allclose(ours - ours[:, :1], exact - exact[:, :1], atol=1e-3, rtol=1e-5)
