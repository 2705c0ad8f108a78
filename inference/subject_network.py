"""q(subject | x), which weights the subjects' predictions when nobody says who made a gesture.

This is the weighted Bayesian model averaging (WBMA) of Joshi et al. (2017). The network only weights an average, so
its sizes are fixed, and small beside any model's.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad, softplus

from gesturezoo.inference.adam import Adam

WIDTH, EPOCHS, FEWEST_STEPS, BATCH = 64, 8, 250, 128
FIRST_RATE, OUTPUT_RATE = 0.1, 0.02  # Adam's; the first layer's is in units of its weights' scale, 1/√inputs
KEPT_EACH, KEPT_IN_ALL = 16, 2048  # hidden activations kept as negatives: of one subject, and of the training set
NEGATIVES = 512  # the most of those that a new output is fitted against
RIDGE = 1e-4  # on a new output's weights: enough to keep them finite when the newcomer is separable
NEWTON_STEPS, NEWTON_DECREMENT = 15, 1e-4  # at most so many, until a step would gain less than this


@dataclass(frozen=True)
class SubjectNetwork:
    """One ReLU layer and a softmax with an output per subject."""

    first: Tensor  # [features + 1, WIDTH]
    outputs: Tensor  # [WIDTH + 1, subjects]
    active: Tensor  # [subjects]: False for one who has given no example
    kept: Tensor  # [rows, WIDTH + 1]
    kept_from: Tensor  # [rows]: the subject of each

    @classmethod
    def fit(cls, x: Tensor, subject: Tensor, n_subjects: int) -> "SubjectNetwork":
        first = (torch.randn(x.shape[1] + 1, WIDTH) / math.sqrt(x.shape[1] + 1)).to(x.device)
        active = torch.ones(n_subjects, dtype=torch.bool, device=x.device)
        network = cls(first, x.new_zeros(WIDTH + 1, n_subjects), active, x.new_empty(0), subject[:0])
        if n_subjects > 1:
            network._train(x, subject)
        order = torch.randperm(len(x)).to(x.device)
        order = order[subject[order].argsort(stable=True)]
        each = max(1, min(KEPT_EACH, KEPT_IN_ALL // n_subjects))
        rows = torch.cat([own[:each] for own in order.split(subject.bincount().tolist())])
        return replace(network, kept=network.hidden(x[rows]), kept_from=subject[rows])

    @torch.enable_grad()
    def _train(self, x: Tensor, subject: Tensor) -> None:
        """By Adam, with a cosine decay of its rate."""
        first, outputs = Adam({"first": self.first}), Adam({"outputs": self.outputs})
        steps = max(FEWEST_STEPS, EPOCHS * len(x) // BATCH)
        for step in range(steps):
            rows = torch.randint(len(x), (min(BATCH, len(x)),))
            cross_entropy(self.hidden(x[rows]) @ self.outputs, subject[rows]).backward()
            decay = (1 + math.cos(math.pi * step / steps)) / 2
            first.step(decay * FIRST_RATE / math.sqrt(len(self.first)))
            outputs.step(decay * OUTPUT_RATE)
        self.first.requires_grad_(False)
        self.outputs.requires_grad_(False)

    def hidden(self, x: Tensor) -> Tensor:
        return pad((pad(x, (0, 1), value=1.0) @ self.first).relu(), (0, 1), value=1.0)

    def _logits(self, hidden: Tensor) -> Tensor:
        return (hidden @ self.outputs).masked_fill(~self.active, -math.inf)

    def probs(self, x: Tensor) -> Tensor:
        """[examples, subjects]."""
        return self._logits(self.hidden(x)).softmax(-1)

    def with_subjects(self, newcomers: Sequence[Tensor]) -> "SubjectNetwork":
        """Add an output for each in turn, from the examples that they made. No other weight changes.

        Trained on a newcomer alone, an output would claim every input, so the others' kept rows are negatives.
        """
        hidden = [self.hidden(x) if len(x) else self.kept[:0] for x in newcomers]
        fresh = [own[:: max(1, math.ceil(len(own) / KEPT_EACH))] for own in hidden]
        owners = (torch.full_like(own[:, 0], len(self.active) + g, dtype=torch.long) for g, own in enumerate(fresh))
        grown = SubjectNetwork(
            self.first,
            pad(self.outputs, (0, len(hidden))),
            pad(self.active, (0, len(hidden))),
            torch.cat([self.kept, *fresh]),
            torch.cat([self.kept_from, *owners]),
        )
        others, n_kept = self._logits(grown.kept).logsumexp(-1), len(self.kept)  # of each row, over the earlier outputs
        for subject, (own, kept) in enumerate(zip(hidden, fresh, strict=True), len(self.active)):
            if len(own):
                rows = torch.linspace(0, n_kept - 1, min(n_kept, NEGATIVES), device=own.device).round().long()
                sign = pad(torch.ones_like(own[:, 0]), (0, len(rows)), value=-1.0)
                weight = torch.where(sign > 0, 1 / len(own), int(grown.active.sum()) / len(rows))  # each subject alike
                offset = torch.cat([grown._logits(own).logsumexp(-1), others[rows]])
                output = _logistic(torch.cat([own, grown.kept[rows]]), offset, sign, weight)
                grown.outputs[:, subject], grown.active[subject] = output, True
                others, n_kept = torch.logaddexp(others, grown.kept @ output), n_kept + len(kept)
        return grown

    def without(self, subject: int) -> "SubjectNetwork":
        """Drop a subject's output and kept rows. The first layer stays as training left it."""
        others, rows = torch.arange(len(self.active), device=self.active.device) != subject, self.kept_from != subject
        owners = (self.kept_from - (self.kept_from > subject).long())[rows]
        return SubjectNetwork(self.first, self.outputs[:, others], self.active[others], self.kept[rows], owners)


def _logistic(h: Tensor, offset: Tensor, sign: Tensor, weight: Tensor) -> Tensor:
    """The w that minimises Σ weight · softplus(−sign · (h w − offset)) + RIDGE ‖w‖² / 2, by damped Newton steps."""
    h, offset, sign, weight = h.double(), offset.double(), sign.double(), weight.double()
    ridge = RIDGE * torch.eye(h.shape[1], dtype=h.dtype, device=h.device)
    lengths = 0.5 ** torch.arange(12, dtype=h.dtype, device=h.device)
    w = torch.linalg.solve(h.T @ (weight[:, None] * h) + ridge, h.T @ (weight * (offset + sign)))
    for _ in range(NEWTON_STEPS):
        wrong = torch.sigmoid(-sign * (h @ w - offset))
        gradient = RIDGE * w - h.T @ (weight * sign * wrong)
        step = torch.linalg.solve(h.T @ ((weight * wrong * (1 - wrong))[:, None] * h) + ridge, gradient)
        if gradient @ step < NEWTON_DECREMENT:
            break
        tried = w - lengths[:, None] * step
        losses = softplus(-sign * (tried @ h.T - offset)) @ weight + RIDGE * tried.square().sum(-1) / 2
        w = tried[losses.argmin()]
    return w.float()
