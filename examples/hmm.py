"""A left-to-right hidden Markov model for each class, whose state means shift from subject to subject.

PYTHONPATH=examples gesturezoo --config-dir examples/conf model=hmm

It models the frames given the label, so it predicts by Bayes' rule, learns from unlabelled sequences and has a
familiarity. The schemes enumerate the label, and `DiscreteHMM` sums over the states. From Python:

Classifier(model=partial(hmm, states=5, subject_scale=0.5), features="frames", calibration="temperature")
"""

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine

from gesturezoo.models.batch import Batch

NEVER = 1e-9  # the probability of a move that the topology forbids


def hmm(batch: Batch, states: int, subject_scale: float) -> None:
    n_classes, n_features = batch.n_classes, batch.n_features
    means = pyro.sample("means", dist.Normal(0.0, 1.0).expand([n_classes, states, n_features]).to_event(3))
    noise = pyro.sample("noise", dist.LogNormal(0.0, 0.5).expand([n_classes, 1, n_features]).to_event(3))
    stay = pyro.sample("stay", dist.Beta(8.0, 2.0).expand([n_classes, states, 1]).to_event(3))
    same = torch.eye(states)
    following = same[torch.arange(1, states + 1).clamp(max=states - 1)]  # the last state follows itself
    transitions = stay * same + (1 - stay) * following + NEVER  # [classes, states, states]

    frames, real = batch.x.padded()  # [subjects, examples, time, features], and which frames are not padding
    with pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2):
        shift = pyro.sample("shift", dist.Normal(0.0, subject_scale).expand([1, n_features]).to_event(2))
        with pyro.plate("examples", batch.n_examples, dim=-1), poutine.mask(mask=batch.mask):
            y = pyro.sample("label", dist.Categorical(torch.ones(n_classes)), obs=batch.y)
            # [subjects, examples, 1, states, features], where the 1 is time
            emissions = dist.Normal((means[y] + shift).unsqueeze(2), noise[y].unsqueeze(2)).to_event(1)
            chain = dist.DiscreteHMM(
                initial_logits=(same[0] + NEVER).log(),
                transition_logits=transitions[y].unsqueeze(2).log(),
                observation_dist=emissions.mask(real[..., None]),
            )
            pyro.sample("frames", chain, obs=frames)
