"""The infinite HCRF with a sticky prior on its transitions (Fox et al. 2011), under which states last longer.

PYTHONPATH=examples gesturezoo --config-dir examples/conf model=sticky data=synthetic
"""

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine

from gesturezoo.models.batch import Batch
from gesturezoo.models.chain import log_partition
from gesturezoo.models.constants import statistic
from gesturezoo.models.ihcrf import hdp, signed_parts
from gesturezoo.models.links import log_link
from gesturezoo.models.sticks import GEM, TINY


def ihcrf(batch: Batch, *, stickiness: float, max_states: int) -> None:
    f = signed_parts(batch.x)
    means = statistic("feature_means", lambda: f.packed().mean(0))

    concentration = dist.Gamma(2.0, 2.0)
    pi_x = hdp("x", concentration, max_states, rows=[f.shape[-1]])
    pi_y = hdp("y", concentration, max_states, rows=[batch.n_classes])

    gamma, alpha = pyro.sample("gamma_e", concentration), pyro.sample("alpha_e", concentration)
    beta = pyro.sample("beta_e", GEM(gamma, max_states))
    staying = stickiness * torch.ones(len(beta) - 1).diag(-1)  # the edit: row j + 1 leaves state j
    rows = dist.Dirichlet(alpha * beta + staying).expand([batch.n_classes, len(beta)])
    pi_e = pyro.sample("pi_e", rows.to_event())[..., :-1].clamp(min=TINY)

    log_z = log_partition(f, log_link(pi_x, pi_y, pi_e, means))
    temperature = pyro.sample("temperature", dist.LogNormal(-3.0, 2.0))
    with pyro.plate("examples", batch.n_examples, dim=-1), poutine.mask(mask=batch.mask):
        pyro.sample("label", dist.Categorical(logits=temperature * log_z), obs=batch.y)
