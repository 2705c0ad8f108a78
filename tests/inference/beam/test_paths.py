from itertools import pairwise, product

import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import chisquare

from gesturezoo.inference.beam import hdp, sweep
from gesturezoo.inference.beam.paths import Data, count, draw_paths, draw_slices
from gesturezoo.models.chain import Weights
from gesturezoo.models.links import LINKS


def data_of(f, lengths, y):
    return Data(np.array(f, float), np.array(lengths), np.array(y), np.zeros(len(y), int), n_classes=2)


@pytest.mark.parametrize("link", LINKS)
def test_beam_sampled_paths_have_the_enumerated_frequencies(link):
    """Many copies of one sequence, each a chain of its own, so that the final paths are independent."""
    rng, copies = np.random.default_rng(0), 6000
    frames = np.c_[rng.uniform(0, 0.5, (3, 2)), np.full(3, 0.1)]
    data = data_of(np.tile(frames, (2 * copies, 1)), [3] * 2 * copies, [0, 1] * copies)
    pi = [rng.dirichlet([4.0] * 4, rows)[..., :3] for rows in (3, 2, (2, 4))]
    weights = LINKS[link](*map(torch.tensor, pi), torch.tensor([4.0, 4.0, 1.0]))
    paths = np.zeros(len(data.f), int)
    for _ in range(40):
        paths = draw_paths(rng, data, weights, np.log(pi[2]), draw_slices(rng, data, paths, np.log(pi[2])))

    x, y, e = (theta.numpy() for theta in weights)
    for label in (0, 1):
        scores = [
            sum(
                frames[t] @ x[:, k] + y[label, k] + e[label, j + 1, k] for t, (j, k) in enumerate(pairwise((-1, *path)))
            )
            for path in product(range(3), repeat=3)
        ]
        seen = np.bincount(paths.reshape(-1, 3)[label::2] @ [9, 3, 1], minlength=27)
        expected = copies * softmax(scores)
        rare = expected <= max(5, np.sort(expected)[5])
        assert (~rare).sum() >= 10
        assert chisquare(*(np.append(n[~rare], n[rare].sum()) for n in (seen, expected))).pvalue > 1e-3


def test_counts_start_each_sequence_afresh():
    counts = count(data_of([[1], [2], [4], [8]], [3, 1], [1, 0]), np.array([0, 1, 1, 0]), states=2)
    assert counts.x.tolist() == [[9, 6]]
    assert counts.y.tolist() == [[1, 0], [1, 2]]
    assert counts.e.tolist() == [[[1, 0], [0, 0], [0, 0]], [[1, 0], [0, 1], [0, 1]]]


@pytest.mark.parametrize("cap", [6, 200])
def test_sticks_break_until_no_remainder_passes_a_slice(cap):
    rng = np.random.default_rng(0)
    data = data_of(rng.random((6, 3)), [3, 3], [0, 1])
    position = sweep.restart(np.array([0, 1, 1, 0, 2, 0]), gamma=(2.0,) * 3, alpha=(3.0,) * 3)
    prior = sweep.BeamPrior([hdp.Hyperpriors(None, None)] * 3, cap, sticky=0.0, kappa=[], means=np.ones(3))
    before = sweep.update_processes(rng, count(data, position.paths, 3), position, prior)
    after = sweep.extend_processes(rng, before, np.log(1e-6), cap, prior.sticky)
    assert after.states == 6 if cap == 6 else after.states < cap and np.exp(after.e.log_pi[..., -1]).max() < 1e-6
    assert after.e.log_pi.shape == (2, after.states + 1, after.states + 1)
    np.testing.assert_array_equal(after.e.log_pi[:, :4, :3], before.e.log_pi[..., :3])
    for process in after:
        np.testing.assert_allclose(np.exp(process.log_pi).sum(-1), 1)
        np.testing.assert_allclose(np.exp(process.log_beta).sum(), 1)


def test_a_slice_may_leave_only_a_path_that_the_frames_are_far_against():
    data = data_of(np.ones((3000, 1)), [3000], [0])
    log_pi = np.log(np.tile([[0.5, 0.5], [0.5, 1e-9], [1e-9, 0.9]], (2, 1, 1)))
    weights = Weights(torch.tensor([[0.0, -500.0]]), torch.zeros(2, 2), torch.tensor(log_pi))
    log_u = np.log([0.1] * 2999 + [0.8])  # only state 1 can stay at the last frame, and no state can switch
    assert draw_paths(np.random.default_rng(0), data, weights, log_pi, log_u).all()
