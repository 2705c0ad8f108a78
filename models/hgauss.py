"""Hierarchical Gaussian classes, the default: a generative classifier with random effects of subjects and sessions."""

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from torch import Tensor
from torch.nn.functional import pad

from gesturezoo.models.batch import Batch


def hgauss(
    batch: Batch,
    mean_scale: float,
    subject_scale: float,
    session_scale: float,
    noise_scale: float,
    least_style: float,
    least_noise: float,
    class_spread: float,
) -> None:
    """An example of class y, by subject g in session s, is the class's mean plus four random effects and noise.

    mean[c]                                       ~ Normal(0, its scale)        class c
    shift[g], style[g, c]                         ~ Normal(0, their scales)     a person: in all classes, and in c
    session_shift[g, s], session_style[g, s, c]   ~ Normal(0, their scales)     the same for one of their sessions
    shares[g] ~ Dirichlet(evenness[g])                                          how often they make each class
    y ~ Categorical(shares[g])
    x ~ Normal(mean[y] + shift[g] + style[g, y] + session_shift[g, s] + session_style[g, s, y], noise[y])

    Each scale has a value for each feature, with a half-normal prior whose size is one of the first four settings.
    Some have a floor, and the styles' and the noise have a log-normal factor for each class. Under
    `projection=ridge_pca` the features are `batch.n_scores` class scores and then principal components.

    The function gives p(x, y). Bayes' rule turns that into class probabilities under `calibration=none`; the default,
    `calibration=stacking`, leaves out the shares, weighs the densities, and adds terms of its own.
    """
    n_classes, n_features, n_scores = batch.n_classes, batch.n_features, batch.n_scores

    def scale(name: str, size: float) -> Tensor:
        """The site NAME_scale, `[features]`."""
        return pyro.sample(f"{name}_scale", dist.HalfNormal(size).expand([n_features]).to_event(1))

    def class_factor(name: str) -> Tensor:
        """`[classes, features]`: some classes vary more than others, and most in the scores of similar classes."""
        prior = dist.LogNormal(0.0, class_spread)
        factor = pyro.sample(f"{name}_by_class", prior.expand([n_classes, 1]).to_event(2))
        if n_scores:
            by_score = pyro.sample(f"{name}_by_score", prior.expand([n_classes, n_scores]).to_event(2))
            factor = factor * pad(by_score, (0, n_features - n_scores), value=1.0)
        return factor

    def effect(name: str, scale: Tensor) -> Tensor:
        return pyro.sample(name, dist.Normal(0.0, scale).to_event(scale.dim()))

    def at_least(scale: Tensor, floor: Tensor | float) -> Tensor:
        return (scale.square() + floor**2).sqrt()

    # The floors let a new person, or a class that is added later, differ in a feature where all the known ones agree.
    is_component = torch.arange(n_features) >= n_scores
    noise = at_least(scale("noise", noise_scale) * class_factor("noise"), least_noise * is_component)
    style_factor = class_factor("style")
    shift_std = scale("shift", subject_scale)
    style_std = at_least(scale("style", subject_scale), least_style) * style_factor
    session_shift_std = scale("session_shift", session_scale)
    session_style_std = scale("session_style", session_scale) * style_factor
    mean_std = at_least(scale("mean", mean_scale), mean_scale / 2)

    mean = effect("mean", mean_std.expand(n_classes, -1))  # [classes, features]
    with pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2):
        evenness = pyro.sample("evenness", dist.LogNormal(1.0, 1.5))
        shares = pyro.sample("shares", dist.Dirichlet(evenness[..., None].expand(-1, -1, n_classes)))
        shift = effect("shift", shift_std)  # [subjects, 1, features]
        style = effect("style", style_std)  # [subjects, 1, classes, features]
        means = mean + shift[..., None, :] + style

        with pyro.plate("sessions", batch.n_sessions, dim=-1):
            session_shift = effect("session_shift", session_shift_std)
            session_style = effect("session_style", session_style_std)
            means = means + session_shift[..., None, :] + session_style  # [subjects, sessions, classes, features]

        with pyro.plate("examples", batch.n_examples, dim=-1), poutine.mask(mask=batch.mask):
            y = pyro.sample("label", dist.Categorical(shares), obs=batch.y)
            subject = torch.arange(len(means))[:, None]
            loc = means[subject, batch.session, y]  # [subjects, examples, features]
            pyro.sample("x", dist.Normal(loc, noise[y]).to_event(1), obs=batch.x)
