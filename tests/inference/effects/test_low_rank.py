"""Woodbury's identity beside dense matrices."""

import pytest
import torch

from gesturezoo.inference.effects.low_rank import LowRankMatrix


def drawn(rank, size, *batch):
    factor = torch.randn(*batch, rank, size).double()
    return LowRankMatrix.of(torch.rand(*batch, size).double() * (torch.arange(size) > 0), factor, factor)


@pytest.mark.parametrize("size", [2, 7])
@pytest.mark.parametrize("ranks", [(0, 1), (1, 1), (1, 3), (3, 1), (2, 9), (9, 9)])
def test_every_operation_is_that_of_the_dense_matrices(ranks, size):
    a, b, vector = drawn(ranks[0], size, 3, 4), drawn(ranks[1], size, 4), torch.randn(4, size).double()
    inflation = torch.eye(size) + a.dense() @ b.dense()
    found = (woodbury := a.woodbury(b)).matrix
    torch.testing.assert_close(found.dense(), torch.linalg.solve(inflation, a.dense()))
    torch.testing.assert_close(woodbury.log_det(), inflation.logdet())
    torch.testing.assert_close(found.diag(), found.dense().diagonal(dim1=-2, dim2=-1))
    torch.testing.assert_close(found.times(vector), (found.dense() @ vector[..., None])[..., 0])
    torch.testing.assert_close(a.summed().plus(b).dense(), a.dense().sum(0) + b.dense())
    assert found.left.shape[-2] == min(sum(ranks), size)
