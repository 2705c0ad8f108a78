"""A torch encoder that all subjects share, under a linear classifier for each of them.

PYTHONPATH=examples gesturezoo --config-dir examples/conf model=encoder task=fit
"""

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from torch import Tensor, nn

from gesturezoo.models.batch import Batch, Ragged
from gesturezoo.models.network import network


class Encoder(nn.Module):
    """The mean over a sequence of `width` rectified convolutions."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.convolve, self.dropout = nn.Conv1d(channels, width, 9, padding="same"), nn.Dropout(0.1)

    def forward(self, x: Ragged) -> Tensor:
        lengths = x.lengths.flatten()
        padded = nn.utils.rnn.pad_sequence(list(x.packed().split(lengths.tolist())), batch_first=True)
        real = torch.arange(padded.shape[1]) < lengths[:, None]  # or an answer would depend on the longest in its batch
        means = (self.convolve(padded.mT).relu() * real[:, None]).sum(-1) / lengths[:, None]
        return self.dropout(means).unflatten(0, x.lengths.shape)


def encoder(batch: Batch, width: int, gamma_scale: float) -> None:
    # The module may as well be made once, outside. Either way each fit trains weights of its own, starting from these.
    encode = pyro.module("encoder", Encoder(batch.n_features, width))
    shared = pyro.sample("shared", dist.Normal(0.0, 1.0).expand([width + 1, batch.n_classes]).to_event(2))
    with pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2):
        gamma = pyro.sample("gamma", dist.HalfNormal(gamma_scale))
        weight = pyro.sample("weight", dist.Normal(shared, gamma[..., None, None]).to_event(2))
        logits = network(encode(batch.x), {"weight": weight})
        with pyro.plate("examples", batch.n_examples, dim=-1), poutine.mask(mask=batch.mask):
            pyro.sample("label", dist.Categorical(logits=logits), obs=batch.y)
