import numpy as np
import pytest
import torch

from gesturezoo.data import store
from gesturezoo.data.features import alignment, quality

FAULTS = {
    "small": lambda x: x / 100,
    "dead": lambda x: x * (torch.arange(6) > 0),
    "clipped": lambda x: x.clamp(x.quantile(0.2, 0), x.quantile(0.8, 0)),
    "noise": lambda x: x[torch.randperm(len(x))],
}


@pytest.fixture(scope="module")
def after_one_person():
    """The excess of some sequences over one person's, and other people's sequences."""
    data = store.shoulder()
    first = data.subjects == data.subjects[0]
    own, others = ([torch.from_numpy(x).double() for x in data.take(rows).sequences] for rows in (first, ~first))
    scales = alignment.fit(own)
    usual = quality.highest(quality.indices(scales, own))
    return lambda sequences: quality.excess(quality.indices(scales, sequences), usual).numpy(), others


def test_strangers_are_within_the_limits(after_one_person):
    excess, others = after_one_person
    assert np.mean(excess(others) > 1) < 0.03


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_sensor_is_beyond_them(after_one_person, fault):
    excess, others = after_one_person
    assert np.mean(excess([FAULTS[fault](x) for x in others[::10]]) > 1) > 0.9


def test_an_index_does_not_depend_on_its_batch():
    takes = [torch.randn(length, 3).double().clamp(-0.5, 0.5) for length in (1, 2, 15, 200)]
    scales = alignment.fit(takes)
    alone = torch.cat([quality.indices(scales, [x]) for x in takes])
    torch.testing.assert_close(quality.indices(scales, takes), alone, atol=1e-3, rtol=0)
