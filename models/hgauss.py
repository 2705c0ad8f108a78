"""Hierarchical Gaussian classes: the default model. It says how a person's examples look, and not only their labels."""

import math

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from torch import Tensor
from torch.nn.functional import pad

from gesturezoo.models.batch import Batch
from gesturezoo.models.constants import held_out
from gesturezoo.models.tempered import Temper, TemperedNormal


def hgauss(
    batch: Batch,
    mean_scale: float,
    subject_scale: float,
    session_scale: float,
    noise_scale: float,
    least_style: float,
    least_noise: float,
    class_spread: float,
    tails: float,
) -> None:
    """An example of class c, by subject g in session s, is the class's mean plus four effects and noise.

    mean[c]                                       ~ Normal(0, its scale)
    shift[g], style[g, c]                         ~ Normal(0, their scales)     how a person differs
    session_shift[g, s], session_style[g, s, c]   ~ Normal(0, their scales)     how one of their sessions does
    y ~ Categorical(shares[g])
    x ~ Normal(mean[y] + shift[g] + style[g, y] + session_shift[g, s] + session_style[g, s, y], noise[y])

    Every scale is half-normal, with a value for each coordinate of x. Those are a ridge's score for each class and
    then components of the features, in units of the scatter among one person's repetitions.
    """
    n_classes, n_coordinates = batch.n_classes, batch.n_features
    n_scores = min(n_classes, n_coordinates)

    def scale(name: str, size: float) -> Tensor:
        return pyro.sample(f"{name}_scale", dist.HalfNormal(size).expand([n_coordinates]).to_event(1))

    def breadth(name: str) -> Tensor:
        """Some classes vary more than others, and most in the scores of the classes that they resemble."""
        factor = dist.LogNormal(0.0, class_spread)
        whole = pyro.sample(f"{name}_by_class", factor.expand([n_classes, 1]).to_event(2))
        each = pyro.sample(f"{name}_by_score", factor.expand([n_classes, n_scores]).to_event(2))
        return whole * pad(each, (0, n_coordinates - n_scores), value=1.0)

    def effect(name: str, scale: Tensor) -> Tensor:
        return pyro.sample(name, dist.Normal(0.0, scale).to_event(scale.dim()))

    noise, varied = scale("noise", noise_scale) * breadth("noise"), breadth("style")
    shift_scale, style_scale = (scale(name, subject_scale) for name in ("shift", "style"))
    session_shift_scale, session_style_scale = (scale(f"session_{name}", session_scale) for name in ("shift", "style"))
    temper = Temper(
        score_sharpness=held_out("score_sharpness", dist.LogNormal(math.log(0.5), 0.3)),
        component_sharpness=held_out("component_sharpness", dist.LogNormal(math.log(0.1), 0.25)),
        vote=held_out("vote", dist.LogNormal(math.log(3.5), 0.2)),
        tails=tails,
        odds_tails=held_out("odds_tails", dist.LogNormal(math.log(5.0), 0.3)),
    )
    # A new person, or a class that is added later, can stand apart in a coordinate where all the known ones agree.
    style_scale = (style_scale.square() + least_style**2).sqrt()
    noise = (noise.square() + least_noise**2 * (torch.arange(n_coordinates) >= n_scores)).sqrt()
    apart = (scale("mean", mean_scale).square() + mean_scale**2 / 4).sqrt()
    mean = effect("mean", apart.expand(n_classes, -1))

    with pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2):
        evenness = pyro.sample("evenness", dist.LogNormal(1.0, 1.5))
        shares = pyro.sample("shares", dist.Dirichlet(evenness[..., None].expand(-1, -1, n_classes)))
        own = mean + effect("shift", shift_scale)[..., None, :] + effect("style", style_scale * varied)
        with pyro.plate("sessions", batch.n_sessions, dim=-1):
            own = own + effect("session_shift", session_shift_scale)[..., None, :]
            own = own + effect("session_style", session_style_scale * varied)  # [subjects, sessions, classes, ·]
        with pyro.plate("examples", batch.n_examples, dim=-1), poutine.mask(mask=batch.mask):
            y = pyro.sample("label", dist.Categorical(shares), obs=batch.y)
            loc = batch.by_session(own).take_along_dim(y[..., None, None], -2)[..., 0, :]
            pyro.sample("x", TemperedNormal(loc, noise[y], temper=temper).to_event(1), obs=batch.x)
