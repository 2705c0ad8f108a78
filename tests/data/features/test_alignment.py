from itertools import product

import pytest
import torch

from gesturezoo.data.features import alignment


def paths(frames, start=(0, 0), met=1):
    """Every warping path from a cell, which is the `met`-th of its row, to the last."""
    i, j = start
    if start == (frames - 1, frames - 1):
        yield [start]
    for (down, right), now in {(1, 0): 1, (1, 1): 1, (0, 1): met + 1}.items():
        if i + down < frames and j + right < frames and now <= 2:
            yield from ([start, *rest] for rest in paths(frames, (i + down, j + right), now))


@pytest.mark.parametrize("frames", [2, 4, 6])
def test_the_distance_is_the_least_over_all_warping_paths(frames):
    queries, templates = torch.randn(3, frames, 3), torch.randn(4, frames, 3)
    found = alignment.distances(queries, templates)
    for a, b, (kind, values) in product(range(3), range(4), enumerate([[0, 1], [2]])):
        cost = torch.cdist(queries[a][:, values], templates[b][:, values]).square()
        least = min(sum(cost[cell] for cell in path) for path in paths(frames))
        assert float(found[a, b, kind]) == pytest.approx(float(least) / frames, rel=1e-4)


def stroke(turns, frames=60, power=1.0):
    t = turns * 2 * torch.pi * torch.linspace(0, 1, frames).double() ** power
    return torch.stack([t.cos(), t.sin()], 1)


def test_a_path_is_near_itself_at_another_place_size_and_pace():
    takes = [stroke(1), 7 + 3 * stroke(1, 90, 1.4), stroke(-1), stroke(2)]
    found = alignment.trajectories(alignment.fit(takes), takes)
    same, backward, twice = alignment.distances(found[1:], found[:1])[:, 0, 0]
    assert 5 * same < min(backward, twice)


def test_a_trajectory_does_not_depend_on_its_batch():
    takes = [torch.randn(length, 3).double() for length in (1, 2, 15, 200)]
    scales = alignment.fit(takes)
    alone = torch.cat([alignment.trajectories(scales, [x]) for x in takes])
    torch.testing.assert_close(alignment.trajectories(scales, takes), alone, atol=1e-3, rtol=0)


def test_rest_has_no_path_wherever_it_lies():
    takes = [torch.randn(1, 3).double().expand(length, 3) for length in (1, 7, 50)]
    assert alignment.trajectories(alignment.fit(takes), takes).abs().max() < 1e-4
