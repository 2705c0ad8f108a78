"""The infinite HCRF with a log-normal prior on its concentrations, in place of Gamma(2, 2).

PYTHONPATH=examples gesturezoo --config-dir examples/conf model=concentration_prior data=synthetic
"""

import math

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine

from gesturezoo.models.batch import Batch
from gesturezoo.models.chain import log_partition
from gesturezoo.models.constants import statistic
from gesturezoo.models.ihcrf import hdp, signed_parts
from gesturezoo.models.links import log_link


def ihcrf(batch: Batch, *, median: float, max_states: int) -> None:
    f = signed_parts(batch.x)
    means = statistic("feature_means", lambda: f.packed().mean(0))

    concentration = dist.LogNormal(math.log(median), 0.1)  # the edit
    pi_x = hdp("x", concentration, max_states, rows=[f.shape[-1]])
    pi_y = hdp("y", concentration, max_states, rows=[batch.n_classes])
    pi_e = hdp("e", concentration, max_states, rows=[batch.n_classes, 1 + pi_y.shape[-1]])

    log_z = log_partition(f, log_link(pi_x, pi_y, pi_e, means))
    temperature = pyro.param("temperature", torch.tensor(1.0))
    with pyro.plate("examples", batch.n_examples, dim=-1), poutine.mask(mask=batch.mask):
        pyro.sample("label", dist.Categorical(logits=temperature * log_z), obs=batch.y)
