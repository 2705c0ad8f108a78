"""Left-handers' weights share an offset, so a new left-hander is recognised before giving any label.

PYTHONPATH=examples gesturezoo --config-dir examples/conf model=covariates model.people=people.csv

`people.csv` has the columns `subject` and `hand`, which is `left` or `right`. Add a row for each new person.
"""

import csv

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine

from gesturezoo.models.batch import Batch
from gesturezoo.models.network import layers, network

SIDES = {"left": -1.0, "right": 1.0}


def by_hand(batch: Batch, people: str, weight_scale: float, gamma_scale: float, fan_in: bool) -> None:
    with open(people, encoding="utf-8-sig", newline="") as file:
        sides = {row["subject"]: SIDES[row["hand"]] for row in csv.DictReader(file)}
    side = torch.tensor([sides[name] for name in batch.names])[:, None, None, None]  # [subjects, 1, 1, 1]

    [(shape, unit)] = layers(batch, [], fan_in)
    prior = dist.Normal(0.0, weight_scale * unit).expand(shape).to_event(2)
    shared, of_hand = pyro.sample("shared", prior), pyro.sample("of_hand", prior)
    with pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2):
        gamma = pyro.sample("gamma", dist.HalfNormal(gamma_scale))[..., None, None]
        weight = pyro.sample("weight", dist.Normal(shared + side * of_hand, gamma * unit).to_event(2))  # the edit
        logits = network(batch.x, {"weight": weight})
        with pyro.plate("examples", batch.n_examples, dim=-1), poutine.mask(mask=batch.mask):
            pyro.sample("label", dist.Categorical(logits=logits), obs=batch.y)
