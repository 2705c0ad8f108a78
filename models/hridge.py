"""Hierarchical ridge regression on one-hot labels."""

import pyro
import pyro.distributions as dist
from pyro import poutine
from torch.nn.functional import pad

from gesturezoo.models.batch import Batch
from gesturezoo.models.constants import held_out
from gesturezoo.models.network import linear
from gesturezoo.models.one_hot import OneHotNormal, SplitLogNormal


def hridge(batch: Batch, weight_scale: float, gamma_scale: float, noise_scale: float, intercept: float) -> None:
    """Each subject g scores the classes with weights of their own, scattered by γ around shared ones.

    γ  ~ HalfNormal(gamma_scale)
    σ  ~ HalfNormal(noise_scale)
    W0 ~ Normal(0, weight_scale)
    Wg ~ Normal(W0, γ)
    one_hot(y) ~ Normal([x / √features, intercept] Wg, σ)

    Class probabilities are softmax(sharpness · scores). The training labels are fitted too well to say what it should
    be, so held-out subjects do. Its prior is narrower above, since overconfidence is the costlier mistake.
    """
    gamma = pyro.sample("gamma", dist.HalfNormal(gamma_scale))
    noise = pyro.sample("noise", dist.HalfNormal(noise_scale))
    sharpness = held_out("sharpness", SplitLogNormal(12.0, below=1.0, above=0.5))
    shape = (batch.n_features + 1, batch.n_classes)
    shared = pyro.sample("shared", dist.Normal(0.0, weight_scale).expand(shape).to_event(2))
    with pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2):
        weight = pyro.sample("weight", dist.Normal(shared, gamma).to_event(2))  # [subjects, 1, inputs, classes]
        design = pad(batch.x / batch.n_features**0.5, (0, 1), value=intercept)
        scores = linear("weight", design, weight)  # [subjects, examples, classes]
        with pyro.plate("examples", batch.n_examples, dim=-1), poutine.mask(mask=batch.mask):
            pyro.sample("label", OneHotNormal(scores, noise, sharpness=sharpness), obs=batch.y)
