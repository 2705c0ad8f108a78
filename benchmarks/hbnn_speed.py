"""Time an epoch of the HBNN at the MSRC-12 shape, beside a plain MLP and stock Pyro. `speed.py hbnn` runs it."""

import statistics
from collections.abc import Callable
from dataclasses import replace

import pyro
import torch
from pyro.infer.autoguide import AutoNormal
from timing import heading, show, timed, written

from gesturezoo import Classifier
from gesturezoo.inference.runtime.program import Program
from gesturezoo.inference.svi.schedule import Schedule
from gesturezoo.inference.svi.trainer import Trainer
from gesturezoo.models.batch import Batch, Examples

SUBJECTS, EACH, FEATURES, HIDDEN, CLASSES = 30, 122, 600, [400, 400], 12
ROUNDS = 7
Epoch = Callable[[], object]


def mlp(examples: Examples) -> Epoch:
    nn = torch.nn
    net = nn.Sequential(nn.Linear(FEATURES, 400), nn.ReLU(), nn.Linear(400, 400), nn.ReLU(), nn.Linear(400, CLASSES))
    optimizer = torch.optim.Adam(net.parameters(), fused=True)

    def epoch() -> None:
        for rows in torch.randperm(len(examples.y)).split(EACH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(net(examples.x[rows]), examples.y[rows]).backward()
            optimizer.step()

    return epoch


def ours(examples: Examples, **guide: object) -> Epoch:
    parts = Classifier(model={"name": "hbnn", "hidden": HIDDEN}, guide=guide).assemble().parts
    svi = parts["inference"]
    elbo = svi.elbo(Program.of(parts["model"], examples), parts["guide"], examples)[1]
    trainer = Trainer(elbo, svi, Schedule(epochs=100))

    def epoch() -> None:
        for _ in range(trainer.n_batches):
            trainer.step()

    return epoch


def stock(examples: Examples, subsample: bool) -> Epoch:
    """The same model function under AutoNormal and Trace_ELBO, in as many steps.

    Out of the box, a minibatch mixes all subjects. With `subsample` it is one subject's, which needs `create_plates`.
    """
    model = Classifier(model={"name": "hbnn", "hidden": HIDDEN}).assemble().parts["model"]
    whole = examples.batch()

    def plates(batch: Batch) -> pyro.plate:
        return pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2)

    pyro.clear_param_store()
    guide = AutoNormal(model, create_plates=plates if subsample else None)
    guide(whole)
    svi = pyro.infer.SVI(model, guide, pyro.optim.Adam({"lr": 1e-3}), pyro.infer.Trace_ELBO())
    by_subject = [(slice(g, g + 1), slice(None)) for g in range(SUBJECTS)]
    mixed = [(slice(None), slice(step, None, SUBJECTS)) for step in range(SUBJECTS)]

    def epoch() -> None:
        for at in by_subject if subsample else mixed:
            svi.step(replace(whole, x=whole.x[at], y=whole.y[at], mask=whole.mask[at], subjects=whole.subjects[at[0]]))

    return epoch


def race(reference: Epoch, epoch: Epoch) -> tuple[float, float]:
    """The median time of an epoch, and its median ratio to the reference's, timed alternately after one warm-up."""
    pairs = [(timed(reference)[0], timed(epoch)[0]) for _ in range(ROUNDS + 1)][1:]
    return statistics.median(b for _, b in pairs), statistics.median(b / a for a, b in pairs)


def hbnn() -> None:
    torch.manual_seed(0)
    subject = torch.arange(SUBJECTS).repeat_interleave(EACH)
    x, y = torch.randn(len(subject), FEATURES), torch.randint(CLASSES, subject.shape)
    examples = Examples(x, y, subject, SUBJECTS, CLASSES)
    plain = mlp(examples)
    heading("an epoch of the HBNN", "time", "× plain MLP")
    for label, guide in {
        "`local_reparam`": {"name": "local_reparam"},
        "`local_reparam`, centred": {"name": "local_reparam", "centred": True},
        "`mean_field`": {"name": "mean_field"},
    }.items():
        time, ratio = race(plain, ours(examples, **guide))
        show(label, written(time), f"{ratio:.1f}")
    for label, subsample in (("stock `AutoNormal`", False), ("stock `AutoNormal`, one subject a step", True)):
        slow, _ = timed(stock(examples, subsample))
        show(label, written(slow), f"{slow / time * ratio:.0f}")
