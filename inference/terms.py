"""What a posterior hands to calibration: log p(x, class), in terms that can be weighed separately."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import torch
from pydantic import Field
from torch import Tensor

Pairs = Annotated[int, Field(ge=2, multiple_of=2)]  # a number of antithetic draws


class ClassTerms(NamedTuple):
    """The density of x comes in blocks: a projection's scores and its components, or else all of x as one.

    A first dimension of 1 means that the parameters are integrated out, and then `normals` stand in for their draws.
    """

    label: Tensor  # [draws, examples or 1, classes]: log p(class)
    distance: Tensor  # [draws, examples, classes, blocks]: the deviance, for a Gaussian Mahalanobis's distance squared
    log_det: Tensor  # [draws, examples or 1, classes, blocks]: −2 log density at the mode, up to a constant
    epistemic: Tensor  # [classes, blocks]: the fraction of each feature's variance that labels could remove, summed
    size: Tensor  # [blocks]: the number of features
    normals: Tensor  # [any number, classes]
    scores: Tensor  # [examples, scores]: the projection's, if it has any
    score_means: Tensor  # [classes, scores]: where each class is expected to score
    novelty: Tensor  # []: 1 in a session of which nothing is known, and soon 0
    similarity: Tensor | None = None  # [examples, classes, 2]: to templates, which the classifier adds where it has any
    offsets: Tensor | float = 0.0  # [classes]: in nats, for those that fewer people recorded; likewise

    @classmethod
    def of_densities(cls, label: Tensor, log_density: Tensor) -> "ClassTerms":
        """With all of x as one block, from log p(x | class) `[draws, examples, classes]`."""
        block = -2 * log_density[..., None]
        zero, one = torch.zeros_like(block), block.new_ones(1)
        return cls(label, zero, block, zero[0, 0], one, zero[:1, 0, :, 0], zero[0, :, :0, 0], zero[0, 0, :, :0], one[0])

    @classmethod
    def of_probs(cls, probs: Tensor) -> "ClassTerms":
        """For a model of the labels alone, whose class probabilities take the place of densities."""
        log_probs = probs.clamp(min=torch.finfo(torch.float32).tiny).double().log()
        return cls.of_densities(torch.zeros_like(log_probs), log_probs)

    @classmethod
    def joined(cls, parts: Sequence["ClassTerms"]) -> "ClassTerms":
        """The draws of several, for the same examples, end to end."""
        drawn = {name: torch.cat([getattr(part, name) for part in parts]) for name in ("label", "distance", "log_det")}
        return parts[0]._replace(**drawn, score_means=torch.stack([part.score_means for part in parts]).mean(0))

    def log_density(self) -> Tensor:
        """log p(x | class) as `[draws, examples, classes]`, up to a constant."""
        return -(self.log_det + self.distance).sum(-1) / 2

    def student_t(self, df: Tensor | float) -> Tensor:
        """Each block's log density `[draws, examples, classes, blocks]` were it a multivariate Student-t."""
        return -(self.log_det + (df + self.size) * (1 + self.distance / df).log()) / 2

    def posterior_predictive(self) -> Tensor:
        """Bayes' rule, E p(x, class) / E p(x), spread over draws as `Posterior.predict` gives it."""
        log_joint = self.label + self.log_density()
        draws = log_joint + jitter(self.epistemic.sum(-1), self.normals)
        draws = draws.log_softmax(-1) if len(self.normals) > 1 else draws
        return with_mean(log_joint.logsumexp(0).log_softmax(-1), draws)


def with_mean(log_mean: Tensor, log_draws: Tensor) -> Tensor:
    """Probabilities `[draws, examples, classes]` that vary as `log_draws` do, and whose mean has this logarithm."""
    return (log_mean + log_draws.log_softmax(0) + math.log(len(log_draws))).exp().float()


def log_mean_exp(draws: Tensor) -> Tensor:
    """Over the first dimension, which stays."""
    return draws.logsumexp(0, keepdim=True) - math.log(len(draws)) if len(draws) > 1 else draws


def jitter(variance: Tensor, normals: Tensor) -> Tensor:
    """`[draws, examples or 1, classes]`: how uncertain means would scatter log densities of this `variance`."""
    return (variance + 1e-12).sqrt() * normals[:, None]


def antithetic_normals(draws: int, classes: int) -> Tensor:
    """Standard normal `[draws, classes]` in opposite pairs, with each class at evenly spaced quantiles."""
    half = torch.special.ndtri((torch.arange(draws // 2) + 0.5) / draws)
    half = (half / half.square().mean().sqrt())[torch.rand(draws // 2, classes).argsort(0)]
    half = half * (2 * torch.randint(2, half.shape) - 1)
    return torch.cat([half, -half])
