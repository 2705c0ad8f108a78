"""The infinite hidden conditional random field of Bousmalis, Zafeiriou, Morency and Pantic, with a level for people."""

import math

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from torch import Tensor
from torch.nn.functional import pad

from gesturezoo.models.batch import Batch, Ragged
from gesturezoo.models.chain import log_partition
from gesturezoo.models.constants import statistic
from gesturezoo.models.errors import ModelError
from gesturezoo.models.links import LINKS
from gesturezoo.models.sticks import GEM, LEAST_MEAN, TINY, with_remainder


def ihcrf(batch: Batch, *, link: str, max_states: int, pooled: bool = False, smoothing: float = 0.0) -> None:
    """Three hierarchical Dirichlet processes share one set of states, and a link turns them into a chain's weights.

    β ~ GEM(γ)        π ~ DP(α, β)        for the features (x), the classes (y) and the transitions (e)
    π[g] ~ DP(κ, π)                       subject g's own; the paper's model, `pooled`, has none
    p(y | X, g) ∝ Z_y(f(X), link(πx[g], πy[g], πe[g])) ^ temperature

    κ is the number of frames that everyone's π is worth to a subject. A frame adds a feature's mean to that feature's
    row, so there it is κ · mean, and the subject has means of their own too.
    """
    if link not in LINKS:
        raise ModelError(f"model.link must be one of {', '.join(LINKS)}, not {link!r}")
    if not 0 <= smoothing < 1:
        raise ModelError(f"model.smoothing must be at least 0 and below 1, not {smoothing!r}")
    f = signed_parts(batch.x)
    means = statistic("feature_means", lambda: f.packed().mean(0))

    concentration = dist.Gamma(2.0, 2.0)
    pi_x = hdp("x", concentration, max_states, rows=[f.shape[-1]])
    pi_y = hdp("y", concentration, max_states, rows=[batch.n_classes])
    pi_e = hdp("e", concentration, max_states, rows=[batch.n_classes, 1 + pi_y.shape[-1]])
    temperature = pyro.sample("temperature", dist.LogNormal(-3.0, 2.0))

    def observe(pi_x: Tensor, pi_y: Tensor, pi_e: Tensor, means: Tensor) -> None:
        pi_x = pi_x.lerp(pi_x[..., -1:, :], smoothing)  # the constant's row is that of a feature at its mean everywhere
        log_z = log_partition(f, LINKS[link](pi_x, pi_y, pi_e, means))
        with pyro.plate("examples", batch.n_examples, dim=-1), poutine.mask(mask=batch.mask):
            pyro.sample("label", dist.Categorical(logits=temperature * log_z), obs=batch.y)

    if pooled:
        observe(pi_x, pi_y, pi_e, means)
        return

    kappa_x = pyro.sample("kappa_x", dist.LogNormal(math.log(300), 1.0))  # spread over all states
    kappa_y = pyro.sample("kappa_y", dist.LogNormal(math.log(20), 1.0))
    kappa_e = pyro.sample("kappa_e", dist.LogNormal(math.log(20), 1.0))
    counts = kappa_x * means.clamp(min=LEAST_MEAN)
    with pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2):
        own_means = pyro.sample("own_means", dist.Gamma(counts[:-1], kappa_x).to_event(1))
        own_x = dp("own_x", counts[:, None], pi_x)
        own_y = dp("own_y", kappa_y, pi_y)
        own_e = dp("own_e", kappa_e, pi_e)
        observe(own_x, own_y, own_e, pad(own_means, (0, 1), value=1.0))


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


def dp(name: str, concentration: Tensor, base: Tensor) -> Tensor:
    """Each row ~ DP(concentration, that row of `base`). Takes and returns `[*rows, K]`, as `hdp` does."""
    pi = pyro.sample(name, dist.Dirichlet(concentration * with_remainder(base)).to_event(base.dim() - 1))
    return pi[..., :-1].clamp(min=TINY)


def signed_parts(x: Ragged) -> Ragged:
    """f = [max(x, 0), max(−x, 0), 1], since the Dirichlet processes count features."""
    f = torch.cat([x.frames, -x.frames, torch.ones_like(x.frames[:, :1])], -1)
    return Ragged(f.clamp_(min=0).double(), x.starts, x.lengths)
