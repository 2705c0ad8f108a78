"""Read a hierarchical linear-Gaussian model from traces of its function, and refuse any other.

    scales ~ any priors over positive numbers
    W0 ~ Normal(0, s)      Wg ~ Normal(W0, t)      one_hot(y) ~ Normal(design(x) Wg, σ)

s and t may differ from input to input. They and σ may be any functions of the scales.
"""

from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn

import pyro
import torch
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor
from torch.distributions import Distribution, Normal

from gesturezoo.models.batch import LABEL, SUBJECTS, Batch, Model
from gesturezoo.models.errors import ModelError
from gesturezoo.models.one_hot import OneHotNormal
from gesturezoo.models.structure import inspect, plates, unwrap

Choose = Callable[[str, Distribution], Tensor]  # a scale's value, from its name and prior
PROBE = 1e3  # the size of made-up weights and scores: large, so that clamping or squashing them shows


class Prior(NamedTuple):
    """The model at one value of its scales."""

    scales: dict[str, Tensor]
    log_density: float  # of their logarithms
    shared: Tensor  # [inputs]: s²
    own: Tensor  # [inputs]: t²
    noise: float  # σ²


def refuse(site: str, reason: str) -> NoReturn:
    raise ModelError(f"inference=exact cannot honour site {site!r}: {reason}; use inference=svi")


class _Reached(Exception):
    """Ends a run that only the design is wanted from."""


class _Run(Messenger):
    """One run with chosen scales. With `probe`, weights and scores are made up; without, it stops at the design."""

    def __init__(self, form: "LinearGaussian", choose: Choose, batch: Batch, probe: bool) -> None:
        super().__init__()
        self.form, self.choose, self.batch, self.probe = form, choose, batch, probe
        self.sites: dict[str, Any] = {}
        self.products: list[Any] = []
        # Priors written with plain numbers must land on the data's device.
        with suppress(_Reached), nullcontext() if batch.x.device.type == "cpu" else batch.x.device, self:
            form.model(batch)

    def _pyro_sample(self, msg: Any) -> None:
        if site_is_subsample(msg):
            return
        self.sites[msg["name"]] = msg
        if msg["name"] in (self.form.shared, self.form.own):
            shape = msg["fn"].shape()
            msg["value"] = (PROBE * torch.randn(shape[-2:]) if self.probe else torch.zeros(())).expand(shape)
        elif not msg["is_observed"]:
            msg["value"] = self.choose(msg["name"], msg["fn"])

    def _pyro_linear(self, msg: Any) -> None:
        self.products.append(msg)
        if not self.probe:
            raise _Reached
        design, weight = msg["args"]
        msg["value"], msg["done"] = PROBE * torch.randn(*design.shape[:-1], weight.shape[-1]), True

    @property
    def design(self) -> Tensor:
        return self.products[0]["args"][0]


@dataclass(frozen=True)
class LinearGaussian:
    model: Model
    blank: Batch
    shared: str  # the names of the sites
    own: str
    scales: tuple[str, ...]

    @classmethod
    def of(cls, model: Model, blank: Batch) -> "LinearGaussian":
        """Find the sites. `blank` is a few examples of one subject."""
        if not isinstance(blank.x, Tensor):
            refuse(LABEL, "it needs one vector of features for each sequence")
        structure = inspect(model, blank)
        for name in structure.params:
            refuse(name, "it is a pyro.param, which only gradients can fit")
        sites = structure.sites.values()
        own = [site.name for site in sites if site.local and site.feeds_linear]
        if not own:
            refuse(LABEL, f"its scores must come from linear(site, design, weight), with the site in {SUBJECTS!r}")
        shape = structure.sites[own[-1]].shape[-2:]
        shared = [site.name for site in sites if not site.local and site.shape == shape]
        if not shared:
            refuse(own[-1], "its prior mean must be a site of the same shape outside the plate")
        scales = tuple(site.name for site in sites if site.name not in (own[-1], shared[-1]))
        for name in scales:
            if structure.sites[name].local or structure.sites[name].shape.numel() != 1:
                refuse(name, "besides one layer of weights, only single numbers that all subjects share may be latent")
        return cls(model, blank, shared[-1], own[-1], scales)

    def design(self, x: Tensor, scales: Mapping[str, Tensor]) -> Tensor:
        """`[examples, inputs]`: what the model multiplies the weights by."""
        batch = Batch.of_one(x, None, self.blank.n_classes)
        with pyro.validation_enabled(False):  # it was on when the model was read
            return _Run(self, lambda name, _: scales[name], batch, probe=False).design[0]

    def prior(self, choose: Choose) -> Prior:
        return self._read(_Run(self, choose, self.blank, probe=True))

    def verify(self, x: Tensor, n_subjects: int) -> None:
        """Refuse a prior or design that varies with anything it must not. `x` is two real examples or more."""
        first = _Run(self, lambda _, prior: prior.sample(), Batch.of_one(x, _labels(x, 0), self.blank.n_classes), True)
        prior, rows = self._read(first), (torch.arange(n_subjects + 1, device=x.device) + 1) % len(x)
        crowd = replace(
            first.batch,
            x=x[rows, None],
            y=_labels(x, 1)[rows, None],
            mask=(rows > 0)[:, None],
            subjects=torch.arange(len(rows), device=x.device),
            n_subjects=len(rows),
        )
        second = _Run(self, lambda name, _: prior.scales[name], crowd, True)
        again = self._read(second)
        for name, a, b in zip((self.shared, self.own, LABEL), prior[2:], again[2:], strict=True):
            if not torch.allclose(torch.as_tensor(a), torch.as_tensor(b), atol=0):
                refuse(name, "its standard deviation may depend on the scales, but not on the weights or the batch")
        for name in self.scales:
            if not torch.allclose(*(run.sites[name]["fn"].log_prob(prior.scales[name]) for run in (first, second))):
                refuse(name, "its prior depends on the weights or the batch")
        third = _Run(self, lambda _, prior: prior.sample(), first.batch, True)
        if not (_close(second.design[:, 0], first.design[0, rows]) and _close(third.design, first.design)):
            refuse(self.own, "the design that it multiplies must be a fixed function of each example's features")

    def _read(self, run: _Run) -> Prior:
        self._check_sites(run)
        shared, own, label = (run.sites[name] for name in (self.shared, self.own, LABEL))
        [product, *others] = run.products
        if others or product["name"] != self.own or not _equal(product["args"][1], own["value"]):
            refuse(self.own, "its untouched value must go into the model's only call of linear")
        s = _deviation(shared, Normal, 0.0, "zero")
        t = _deviation(own, Normal, shared["value"], f"the value of {self.shared!r}")
        noise = _deviation(label, OneHotNormal, product["value"], "the result of linear")
        if (noise != noise[0]).any():
            refuse(LABEL, "its standard deviation must be the same for every example")
        if not _equal(label["value"], run.batch.y) or not _equal(label["mask"], run.batch.mask):
            refuse(LABEL, "it must observe batch.y, masked by batch.mask alone")
        scales = {name: run.sites[name]["value"] for name in self.scales}
        log_density = sum(float(run.sites[name]["fn"].log_prob(v) + v.log()) for name, v in scales.items())
        return Prior(scales, log_density, s.square(), t.square(), float(noise[0]) ** 2)

    def _check_sites(self, run: _Run) -> None:
        for name, site in run.sites.items():
            if site["infer"].get("_deterministic"):
                continue
            if name not in (*self.scales, self.shared, self.own, LABEL):
                refuse(name, f"only {LABEL!r} may be observed, and every run must have the same sites")
            if (torch.as_tensor(site["scale"]) != 1).any():
                refuse(name, "it is scaled")
            if plates(site).keys() - {SUBJECTS, "examples"}:
                refuse(name, "it is in a plate of its own")
            if name in self.scales and site["fn"].support.check(-torch.tensor(1e-30)).any():
                refuse(name, "a scale's prior must be over positive numbers")


def _labels(x: Tensor, first: int) -> Tensor:
    return (torch.arange(len(x), device=x.device) + first) % 2


def _equal(a: Any, b: Any) -> bool:
    return isinstance(a, Tensor) and a.shape == b.shape and torch.equal(a, b)


def _close(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and bool((a - b).abs().max() <= 1e-4 * b.abs().max())


def _deviation(site: Any, family: type, mean: Any, meaning: str) -> Tensor:
    """A site's standard deviation for each row, once it is known to be of this family and mean."""
    prior = unwrap(site["fn"])
    if not isinstance(prior, family) or type(prior).log_prob is not family.log_prob:  # type: ignore[attr-defined]
        refuse(site["name"], f"it must be {family.__name__}, not {type(prior).__name__}")
    loc, scale = prior.loc, prior.scale  # type: ignore[attr-defined]
    if not (loc == mean).all():
        refuse(site["name"], f"its mean must be {meaning}")
    rows = scale[(0,) * (scale.dim() - 2)][:, :1]
    if not (scale == rows).all():
        refuse(site["name"], "its standard deviation must be the same for every class and subject")
    return rows[:, 0]
