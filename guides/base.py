"""A guide is a product of independent blocks: one over the sites outside the subject plate, one for each subject,
and one for each session.

No two subjects share a parameter, so fitting one cannot move another.
"""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext

from torch import Tensor
from torch.distributions import Distribution

from gesturezoo.models.errors import ModelError
from gesturezoo.models.structure import Site

Priors = dict[Site, Distribution]


class Block:
    """A distribution over some sites, each given its prior as the model has just computed it.

    This base is the prior itself, which is the posterior of a subject without data.
    """

    is_point = False  # whether every draw is the same
    particles = 1  # how often a training batch holds each example, for a block that gives each a draw of its own

    def __init__(self, tensors: dict[str, Tensor] | None = None) -> None:
        self.tensors = {} if tensors is None else tensors  # all that a model file stores
        self.rates: dict[str, float] = {}  # the tensors to train, each with a multiplier of the learning rate
        self.log_scales: set[str] = set()  # those that are the log of a scale, whose gradients Adam must soon forget
        self.late: set[str] = set()  # those that wait at first, until the others have left their start

    def begin(self) -> Tensor | float:
        """Start a joint draw, and return any part of its KL divergence that belongs to no one site."""
        return 0.0

    def sample(self, site: Site, prior: Distribution) -> Tensor:
        """The site's value."""
        return prior.sample()

    def train(self, site: Site, prior: Distribution) -> tuple[Tensor, Tensor]:
        """The site's value, and its share of the KL divergence or an unbiased estimate of that."""
        raise NotImplementedError

    def sample_with_log_ratio(self, site: Site, prior: Distribution) -> tuple[Tensor, Tensor]:
        """A draw, and log q − log p of that very draw, less what `begin` returned. Pareto k needs it."""
        raise NotImplementedError

    def load(self, saved: dict[str, Tensor]) -> None:
        """Take the `tensors` of a block that the same guide made, in place."""
        for name in sorted(self.tensors.keys() | saved.keys()):
            if name not in self.tensors or name not in saved or self.tensors[name].shape != saved[name].shape:
                raise ModelError(f"the saved posterior does not fit this model and guide: they differ at {name!r}")
            self.tensors[name].requires_grad_(False).copy_(saved[name])

    def continued(self) -> "Block":
        """A copy to train on more data, with this block as its prior."""
        raise ModelError(
            "only inference=svi with guide=local_reparam, mean_field or sampled_joint can add labels to a subject of "
            "the training set; fit again with those labels, or personalize under a new name"
        )


class Guide(ABC):
    """Settings only; the parameters are in the blocks."""

    uncertain = True  # False for a point estimate

    @abstractmethod
    def block(self, priors: Priors) -> Block:
        """A new block over these sites. `priors` are the model's at typical values of their parents."""

    @abstractmethod
    def describe(self, site: Site, prior: Distribution) -> str:
        """How the guide treats a site, for `task=check`."""

    def effects(self) -> AbstractContextManager:
        """The handlers to run the model under in training."""
        return nullcontext()
