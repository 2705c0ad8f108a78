"""Read a hierarchical linear-Gaussian model from runs of its function, and refuse any other.

    scales ~ any priors over positive numbers
    W0 ~ Normal(0, s)      Wg ~ Normal(W0, t)      one_hot(y) ~ Normal(design(x) Wg, σ)

s and t may differ from input to input. They and σ may be any functions of the scales.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import pyro
import torch
from torch import Tensor
from torch.distributions import Distribution, Normal

from gesturezoo.inference.runtime.program import Program
from gesturezoo.inference.runtime.read import fixed_value, is_factor
from gesturezoo.inference.runtime.run import Run, is_scaled, stop
from gesturezoo.models.batch import EXAMPLES, LABEL, SUBJECTS, Batch
from gesturezoo.models.errors import ModelError
from gesturezoo.models.one_hot import OneHotNormal
from gesturezoo.models.structure import plates, unwrap

Choose = Callable[[str, Distribution], Tensor]  # a scale's value, from its name and prior
PROBE = 1e3  # the size of made-up weights and scores: large, so that clamping or squashing them shows


class Variances(NamedTuple):
    """The model at one value of its scales."""

    scales: dict[str, Tensor]
    log_density: float  # of their logarithms
    shared: Tensor  # [inputs]: s²
    own: Tensor  # [inputs]: t²
    noise: float  # σ²


def refuse(site: str, reason: str) -> NoReturn:
    raise ModelError(f"inference=exact cannot honour site {site!r}: {reason}; use inference=svi")


def _made_up(product: Any) -> Tensor:
    design, weight = product["args"]
    return PROBE * torch.randn(*design.shape[:-1], weight.shape[-1])


def _design(run: Run) -> Tensor:
    return run.of_type("linear")[0]["args"][0]


@dataclass(frozen=True)
class LinearGaussian:
    program: Program
    shared: str  # the names of the sites
    own: str
    scales: tuple[str, ...]
    sharpness_site: str | None
    sharpness: Distribution | float | None  # its prior or its value, if the model states either

    @classmethod
    def of(cls, program: Program) -> "LinearGaussian":
        """Find the sites."""
        structure, sites = program.structure, program.structure.sites.values()
        if not isinstance(program.blank.x, Tensor):
            refuse(LABEL, "it needs one vector of features for each sequence")
        if structure.reads_names:
            refuse(LABEL, "the model reads batch.names, and this scheme treats all subjects alike")
        own = [site.name for site in sites if site.level == 1 and site.feeds_linear]
        if not own:
            refuse(LABEL, f"its scores must come from linear(site, design, weight), with the site in {SUBJECTS!r}")
        shape = structure.sites[own[-1]].shape[-2:]
        shared = [site.name for site in sites if not site.local and site.shape == shape]
        if not shared:
            refuse(own[-1], "its prior mean must be a site of the same shape outside the plate")
        for site in sites:
            if site.name not in (own[-1], shared[-1]) and (site.local or site.shape.numel() != 1):
                refuse(site.name, "besides one layer of weights, only single shared numbers may be latent")
        run = Run(program.model, program.blank, program.constants, sample=fixed_value)
        stated = getattr(run.label["fn"], "sharpness", None)
        latent = {name: site for name, site in run.sites.items() if not site["is_observed"]}
        scales = [name for name in latent if name not in (own[-1], shared[-1]) and latent[name]["value"] is not stated]
        named = next((name for name in latent if latent[name]["value"] is stated), None)
        if not named and stated is not None and torch.as_tensor(stated).numel() != 1:
            refuse(LABEL, "its sharpness must be one number")
        sharpness = latent[named]["fn"] if named else None if stated is None else float(stated)
        return cls(program, shared[-1], own[-1], tuple(scales), named, sharpness)

    def _run(self, choose: Choose, batch: Batch, probe: bool) -> Run:
        """One run with chosen scales. With `probe`, all else is made up; without, it stops at the design."""

        def sample(msg: Any) -> Tensor:
            if msg["name"] in self.scales:
                return choose(msg["name"], msg["fn"])
            if msg["name"] not in (self.shared, self.own):
                return msg["fn"].sample() if probe else torch.ones(())
            shape = msg["fn"].shape()
            return (PROBE * torch.randn(shape[-2:]) if probe else torch.zeros(())).expand(shape)

        return Run(self.program.model, batch, self.program.constants, sample=sample, linear=_made_up if probe else stop)

    def design(self, x: Tensor, scales: Mapping[str, Tensor]) -> Tensor:
        """`[examples, inputs]`: what the model multiplies the weights by."""
        batch = Batch.of_one(x, None, self.program.blank.n_classes)
        with pyro.validation_enabled(False):  # it was on when the model was read
            return _design(self._run(lambda name, _: scales[name], batch, probe=False))[0]

    def prior(self, choose: Choose) -> Variances:
        return self._read(self._run(choose, self.program.blank, probe=True))

    def verify(self, x: Tensor) -> None:
        """Refuse a prior or design that varies with anything it must not. `x` is two real examples or more."""
        batch = Batch.of_one(x, torch.arange(len(x), device=x.device) % 2, self.program.blank.n_classes)
        first, other = (self._run(lambda _, prior: prior.sample(), batch, True) for _ in range(2))
        prior = self._read(first)
        second = self._run(lambda name, _: prior.scales[name], batch, True)
        for name, a, b in zip((self.shared, self.own, LABEL), prior[2:], self._read(second)[2:], strict=True):
            if not torch.allclose(torch.as_tensor(a), torch.as_tensor(b), atol=0):
                refuse(name, "its standard deviation may depend on the scales, but on no other site")
        for name in first.values.keys() & first.sites.keys() - {self.shared, self.own}:
            again = (second if name in self.scales else other).sites[name]["fn"]
            if not torch.allclose(*(fn.log_prob(first.values[name]) for fn in (first.sites[name]["fn"], again))):
                refuse(name, "a scale's prior may depend on other scales alone, and the sharpness's on no site")
        stated = [run.label["fn"].sharpness for run in (first, other)]
        if isinstance(self.sharpness, float) and float(stated[0]) != float(stated[1]):
            refuse(LABEL, "its sharpness must be a constant, or the untouched value of a site")
        if not _close(_design(other), _design(first)):
            refuse(self.own, "the design that it multiplies must be a fixed function of each example's features")

    def _read(self, run: Run) -> Variances:
        self._check_sites(run)
        shared, own, label = (run.sites[name] for name in (self.shared, self.own, LABEL))
        [product, *others] = run.of_type("linear")
        if others or product["name"] != self.own or not _equal(product["args"][1], own["value"]):
            refuse(self.own, "its untouched value must go into the model's only call of linear")
        s = _deviation(shared, Normal, 0.0, "zero")
        t = _deviation(own, Normal, shared["value"], f"the value of {self.shared!r}")
        noise = _deviation(label, OneHotNormal, product["value"], "the result of linear")
        if (noise != noise[0]).any():
            refuse(LABEL, "its standard deviation must be the same for every example")
        if not _equal(label["value"], run.batch.y) or not (label["mask"] is None or label["mask"] is run.batch.mask):
            refuse(LABEL, "it must observe batch.y, masked by batch.mask alone")
        scales = {name: run.sites[name]["value"] for name in self.scales}
        log_density = sum(float(run.sites[name]["fn"].log_prob(v) + v.log()) for name, v in scales.items())
        return Variances(scales, log_density, s.square(), t.square(), float(noise[0]) ** 2)

    def _check_sites(self, run: Run) -> None:
        for name, site in run.sites.items():
            if name != LABEL and is_factor(site):
                refuse(name, f"only {LABEL!r} may be observed")
            if is_scaled(site):
                refuse(name, "it is scaled")
            if plates(site).keys() - {SUBJECTS, EXAMPLES}:
                refuse(name, "it is in a plate of its own")
            if name in self.scales and site["fn"].support.check(-torch.tensor(1e-30)).any():
                refuse(name, "a scale's prior must be over positive numbers")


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
