from itertools import product

import numba
import pytest
import torch

from gesturezoo.models.batch import Ragged
from gesturezoo.models.chain import Weights, best_paths, log_partition
from gesturezoo.models.compiled import compiled


def random_chain(lengths, states, scale=1.0):
    f = Ragged.of([torch.randn(length, 2).double() for length in lengths])
    shapes = (2, states), (3, states), (3, states + 1, states)
    return f, Weights(*(scale * torch.randn(shape).double() for shape in shapes))


def enumerated(frames, weights):
    """Every path, and its score under each class."""
    paths = torch.tensor(list(product(range(weights.x.shape[1]), repeat=len(frames))))
    previous = torch.cat([torch.zeros_like(paths[:, :1]), paths[:, :-1] + 1], 1)
    emitted = (frames @ weights.x)[torch.arange(len(frames)), paths]
    return paths, (emitted + weights.y[:, paths] + weights.e[:, previous, paths]).sum(-1)


@pytest.mark.parametrize("scale", [1.0, 20.0])
@pytest.mark.parametrize("states", [1, 2, 3])
def test_log_z_and_the_best_path_equal_enumeration(states, scale):
    lengths = torch.randint(1, 6, (150,)).tolist()  # several blocks, with padding
    f, weights = random_chain(lengths, states, scale)
    y = torch.randint(3, (150,))
    log_z, best = log_partition(f, weights), best_paths(f, weights, y)
    for n, frames in enumerate(f.frames.split(lengths)):
        paths, scores = enumerated(frames, weights)
        torch.testing.assert_close(log_z[n], scores.logsumexp(-1))
        assert best[n].tolist() == paths[scores[y[n]].argmax()].tolist()


def test_gradients_equal_finite_differences():
    f, weights = random_chain([4, 1, 3, 4, 2], 3)

    def log_z(frames, *theta):
        return log_partition(Ragged(frames, f.starts, f.lengths), Weights(*theta))

    assert torch.autograd.gradcheck(log_z, [tensor.requires_grad_() for tensor in (f.frames, *weights)])


def test_a_sequence_scores_the_same_in_any_batch():
    f, weights = random_chain([7, 1, 30, 4], 3)
    rows = torch.tensor([[2, 0, 2], [3, 1, 0]])
    torch.testing.assert_close(log_partition(f[rows], weights), log_partition(f, weights)[rows])


def test_ten_thousand_frames_equal_a_recursion_in_log_space():
    f, weights = random_chain([10_000], 3, scale=5.0)
    emit, moves = f.frames @ weights.x, weights.e + weights.y[:, None]
    alpha = moves[:, 0] + emit[0]
    for scores in emit[1:]:
        alpha = (alpha[:, :, None] + moves[:, 1:]).logsumexp(1) + scores
    torch.testing.assert_close(log_partition(f, weights)[0], alpha.logsumexp(-1))


def test_extreme_weights_give_finite_values_and_gradients_that_count_the_frames():
    f, weights = random_chain([500, 1, 300], 4, scale=1e4)
    weights.y.requires_grad_()
    log_z = log_partition(f, weights)
    log_z.sum().backward()
    assert log_z.isfinite().all()
    torch.testing.assert_close(weights.y.grad.sum(1), torch.full((3,), 801.0).double())


def test_functions_compile_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr(numba.core.caching._CacheLocator, "ensure_cache_path", lambda self: open("", "w").close())

    def double(x):
        return 2 * x

    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(double, cache=True)
    assert compiled(double)(2) == 4


@pytest.mark.parametrize("plates", [(2, 1), (2, 3)], ids=["subjects", "sessions"])
def test_weights_in_plates_score_their_own_sequences(plates):
    f = Ragged.of([torch.randn(n, 2) for n in (3, 1, 4, 2, 5, 2)])[torch.arange(6).view(2, 3)]
    x, y, e = torch.randn(*plates, 2, 3, requires_grad=True), torch.randn(2, 3), torch.randn(*plates, 2, 4, 3)
    together = log_partition(f, Weights(x, y, e))
    places = [(g, n, n % plates[1]) for g in range(2) for n in range(3)]
    apart = torch.cat([log_partition(f[g, n : n + 1], Weights(x[g, own], y, e[g, own])) for g, n, own in places])
    torch.testing.assert_close(together.flatten(0, 1), apart)
    torch.testing.assert_close(*(torch.autograd.grad(log_z.square().sum(), x)[0] for log_z in (together, apart)))
