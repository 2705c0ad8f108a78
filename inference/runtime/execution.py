"""Run a model once, for one subject, with its latent values taken from factors."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import torch
from pyro.distributions.util import scale_and_mask
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor
from torch.distributions import Distribution, transform_to

from gesturezoo.guides.base import Factor, Priors
from gesturezoo.guides.families import typical
from gesturezoo.inference.base import State
from gesturezoo.models.batch import EXAMPLES, LABEL, SUBJECTS, Batch, Examples, Inputs, Model, Ragged
from gesturezoo.models.errors import ModelError
from gesturezoo.models.structure import Site, Structure, blank_batch, inspect, plates


@dataclass(frozen=True)
class Program:
    """A model function, with its traced structure and the shape of its data."""

    model: Model
    structure: Structure
    blank: Batch
    n_subjects: int  # in training

    @classmethod
    def of(cls, model: Model, examples: Examples) -> "Program":
        shape = [examples.x.shape[-1], examples.n_classes, isinstance(examples.x, Ragged), examples.n_subjects]
        return cls.restore(model, {"shape": torch.tensor(shape, device=examples.x.device)})

    @classmethod
    def restore(cls, model: Model, state: State) -> "Program":
        n_features, n_classes, ragged, n_subjects = state["shape"].tolist()
        blank = blank_batch(n_features, n_classes, bool(ragged), state["shape"].device)
        structure = inspect(model, blank)
        return cls(model, structure, blank, n_subjects if structure.has_subjects else 1)

    def state(self) -> State:
        blank = self.blank
        return {
            "shape": torch.tensor([blank.n_features, blank.n_classes, isinstance(blank.x, Ragged), self.n_subjects])
        }

    def sites(self, local: bool) -> list[Site]:
        return [site for site in self.structure.sites.values() if site.local == local]

    def batch(self, x: Inputs, y: Tensor | None, subject: int | None) -> Batch:
        """One subject's examples. A fresh subject gets the index after the training subjects'."""
        batch = Batch.of_one(x, y, self.blank.n_classes)
        if not self.structure.has_subjects:
            return batch
        index = self.n_subjects if subject is None else subject
        return replace(batch, subjects=batch.subjects + index, n_subjects=max(self.n_subjects, index + 1))

    def run(self, batch: Batch) -> None:
        # Priors written with plain numbers must land on the data's device. The mode costs time, so a CPU skips it.
        with nullcontext() if batch.mask.device.type == "cpu" else batch.mask.device:
            self.model(batch)


class Typical(Factor):
    """Gives each site a typical value of its prior."""

    def sample(self, site: Site, prior: Distribution) -> Tensor:
        return typical(prior)


class Draw(Messenger):
    """One joint draw: the values of the latent sites, their priors, and the distribution of the labels."""

    def __init__(self, program: Program, params: State, shared: Factor, own: Factor) -> None:
        super().__init__()
        self.program, self.params, self.factors = program, params, {False: shared, True: own}
        self.values: dict[str, Tensor] = {}
        self.priors: Priors = {}
        self.label: Any = None

    def run(self, batch: Batch, keep_shared: "Draw | None" = None) -> "Draw":
        """With `keep_shared`, the sites outside the subject plate take the values of that draw."""
        self.batch, self.kept = batch, keep_shared
        self.begun = {local: factor.begin() for local, factor in self.factors.items() if local or not keep_shared}
        with self:
            self.program.run(batch)
        return self

    def probs(self) -> Tensor:
        """[examples, classes]."""
        return self.batch.class_probs(self.label)[0]

    def _pyro_param(self, msg: Any) -> None:
        constraint = self.program.structure.params[msg["name"]][1]
        msg["value"], msg["done"] = transform_to(constraint)(self.params[msg["name"]]), True

    def _pyro_sample(self, msg: Any) -> None:
        if site_is_subsample(msg):
            return
        if msg["name"] == LABEL:
            self.label = msg["fn"]
            if msg["value"] is None:  # drawing labels would make the random stream depend on the batch
                msg["value"] = torch.zeros_like(self.batch.mask, dtype=torch.long)
        if msg["is_observed"]:
            self.observe(msg)
        elif msg["name"] != LABEL:
            site = self.program.structure.sites.get(msg["name"])
            if site is None:
                raise ModelError(f"site {msg['name']!r} is latent in some runs of the model and not in others")
            self.priors[site] = msg["fn"]
            value = self.kept.values[site.name] if self.kept and not site.local else self.latent(site, msg)
            msg["value"] = self.values[site.name] = value

    def latent(self, site: Site, msg: Any) -> Tensor:
        return self.factors[site.local].sample(site, msg["fn"])

    def observe(self, msg: Any) -> None:
        pass


class Objective(Draw):
    """A draw that adds up the ELBO's terms, by the plate that they are in.

    Each is as the model scales it, but for one subject: `terms` takes the plate's own scaling out again.
    """

    def __init__(self, program: Program, params: State, shared: Factor, own: Factor, frozen: bool) -> None:
        super().__init__(program, params, shared, own)
        self.frozen = frozen  # whether the shared factor is being left as it is
        self.log_likelihood: dict[str | None, Any] = {EXAMPLES: 0.0, SUBJECTS: 0.0, None: 0.0}
        self.kl: dict[bool, Any] = {False: 0.0, True: 0.0}

    def _scale(self, msg: Any) -> Any:
        return msg["scale"] / self.batch.n_subjects if SUBJECTS in plates(msg) else msg["scale"]

    def latent(self, site: Site, msg: Any) -> Tensor:
        if self.frozen and not site.local:
            return super().latent(site, msg)
        value, kl = self.factors[site.local].train(site, msg["fn"])
        scale = self._scale(msg)
        if isinstance(scale, Tensor) or abs(scale - 1) > 1e-9:
            raise ModelError(f"site {site.name!r} is latent and scaled; set inference.kl_weight instead")
        self.kl[site.local] += kl
        return value

    def observe(self, msg: Any) -> None:
        level = next((plate for plate in (EXAMPLES, SUBJECTS) if plate in plates(msg)), None)
        self.log_likelihood[level] += scale_and_mask(
            msg["fn"].log_prob(msg["value"]), self._scale(msg), msg["mask"]
        ).sum()

    def terms(self, of_subject: float, of_shared: float) -> tuple[Tensor, Tensor]:
        """This batch's part of the log likelihood and of the KL divergence.

        It bears the fraction `of_subject` of its subject's terms, and `of_shared` of those outside the plate.
        """
        seen = self.log_likelihood
        own, shared = self.kl[True] + self.begun[True], self.kl[False] + self.begun[False]
        log_likelihood = seen[EXAMPLES] + of_subject * seen[SUBJECTS] + of_shared * seen[None]
        return log_likelihood, torch.as_tensor(of_subject * own + of_shared * shared, device=log_likelihood.device)


def joint_draw(program: Program, params: State, shared: Factor, subjects: Iterable[Factor]) -> dict[str, Tensor]:
    """Every site's value in one draw; a site in the subject plate is [subject, ...]."""
    first = Draw(program, params, shared, Factor()).run(program.blank)
    values = {site.name: first.values[site.name] for site in program.sites(local=False)}
    each = [
        Draw(program, params, shared, own).run(program.batch(program.blank.x[0], None, index), first).values
        for index, own in enumerate(subjects)
    ]
    for site in program.sites(local=True):
        assert site.subject_dim is not None
        own_values = [one[site.name].select(site.subject_dim, 0).squeeze(site.subject_dim + 1) for one in each]
        values[site.name] = torch.stack(own_values)
    return values
