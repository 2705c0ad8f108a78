"""The infinite hidden conditional random field of Bousmalis, Zafeiriou, Morency and Pantic."""

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from torch import Tensor

from gesturezoo.models.batch import Batch, Ragged
from gesturezoo.models.chain import log_partition
from gesturezoo.models.constants import statistic
from gesturezoo.models.errors import ModelError
from gesturezoo.models.links import LINKS
from gesturezoo.models.sticks import GEM, TINY


def ihcrf(batch: Batch, *, link: str, max_states: int) -> None:
    """Three hierarchical Dirichlet processes share one set of states, and a link turns them into a chain's weights.

    p(y | X) ∝ Z_y(f(X), link(πx, πy, πe)) ^ temperature
    """
    if link not in LINKS:
        raise ModelError(f"model.link must be one of {', '.join(LINKS)}, not {link!r}")
    f = signed_parts(batch.x)
    means = statistic("feature_means", lambda: f.packed().mean(0))

    concentration = dist.Gamma(2.0, 2.0)
    pi_x = hdp("x", concentration, max_states, rows=[f.shape[-1]])
    pi_y = hdp("y", concentration, max_states, rows=[batch.n_classes])
    pi_e = hdp("e", concentration, max_states, rows=[batch.n_classes, 1 + pi_y.shape[-1]])

    log_z = log_partition(f, LINKS[link](pi_x, pi_y, pi_e, means))
    temperature = pyro.param("temperature", torch.tensor(1.0))
    with pyro.plate("examples", batch.n_examples, dim=-1), poutine.mask(mask=batch.mask):
        pyro.sample("label", dist.Categorical(logits=temperature * log_z), obs=batch.y)


def hdp(name: str, concentration: dist.TorchDistribution, max_states: int, rows: list[int]) -> Tensor:
    """β ~ GEM(γ), and each row π ~ DP(α, β). Returns `[*rows, K]`.

    The last entry of both sites is the mass of all the states that are not represented. Drawn from the prior,
    K is `max_states`; the beam sampler supplies values with only the states that it needs.
    """
    if not isinstance(max_states, int) or max_states < 1:
        raise ModelError(f"model.max_states must be a positive integer, not {max_states!r}")
    gamma = pyro.sample(f"gamma_{name}", concentration)
    alpha = pyro.sample(f"alpha_{name}", concentration)
    beta = pyro.sample(f"beta_{name}", GEM(gamma, max_states))
    pi = pyro.sample(f"pi_{name}", dist.Dirichlet(alpha * beta).expand(rows).to_event())
    return pi[..., :-1].clamp(min=TINY)


def signed_parts(x: Ragged) -> Ragged:
    """f = [max(x, 0), max(−x, 0), 1], since the Dirichlet processes count features."""
    f = torch.cat([x.frames, -x.frames, torch.ones_like(x.frames[:, :1])], -1)
    return Ragged(f.clamp_(min=0).double(), x.starts, x.lengths)
