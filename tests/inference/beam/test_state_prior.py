import numpy as np
import pyro.distributions as dist
import pytest
from scipy.special import softmax

from gesturezoo.inference.beam.paths import Counts
from gesturezoo.inference.beam.state_prior import log_prior


@pytest.mark.parametrize(
    "prior", [None, dist.Gamma(2.0, 2.0), dist.Uniform(2.0, 3.0)], ids=["fixed", "gamma", "bounded"]
)
def test_it_is_near_the_number_of_states_that_a_restaurant_has(prior):
    rng, n, tables = np.random.default_rng(0), 20_000, 300
    gamma = np.full(n, 2.5) if prior is None else prior.sample((n,)).numpy()
    states = (rng.random((n, tables)) < gamma[:, None] / (gamma[:, None] + np.arange(tables))).sum(1)
    ours = softmax(log_prior(Counts(*[np.ones(tables)] * 3), [prior] * 3, (2.5,) * 3, 60)[1:] / 3)
    assert np.abs(ours - np.bincount(states, minlength=61)[1:61] / n).sum() / 2 < 0.06
