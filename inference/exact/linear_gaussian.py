"""Read a hierarchical linear-Gaussian model from runs of its function, and refuse any other.

    scales ~ any priors over positive numbers
    W0 ~ Normal(0, s)      Wg ~ Normal(W0, t)      one_hot(y) ~ Normal(design(x) Wg, σ)

s and t may differ from input to input. They and σ may be any functions of the scales.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyro
import torch
from torch import Tensor
from torch.distributions import Distribution
from torch.nn.functional import one_hot

from gesturezoo.inference.runtime.matching import Matcher, normal_density, same
from gesturezoo.inference.runtime.program import Program
from gesturezoo.inference.runtime.read import fixed_value
from gesturezoo.inference.runtime.run import Run, stop
from gesturezoo.models.batch import LABEL, SUBJECTS, Batch

Choose = Callable[[str, Distribution], Tensor]  # a scale's value, from its name and prior
PROBE = 1e3  # the size of made-up weights and scores: large, so that clamping or squashing them shows

match = Matcher("exact")


class PriorVariances(NamedTuple):
    """The model at one value of its scales."""

    scales: dict[str, Tensor]
    log_density: float  # of their logarithms
    shared: Tensor  # [inputs]: s²
    own: Tensor  # [inputs]: t²
    noise: float  # σ²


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
        """Find which sites are the shared weights, the subjects' weights, the scales and the sharpness."""
        structure, sites = program.structure, program.structure.sites.values()
        if not isinstance(program.blank.x, Tensor):
            match.refuse(LABEL, "it needs one vector of features for each sequence")
        if structure.reads_names:
            match.refuse(LABEL, "the model reads batch.names, and this scheme treats all subjects alike")
        own = [site.name for site in sites if site.level == 1 and site.feeds_linear]
        if not own:
            needed = f"linear(site, design, weight), with the site in {SUBJECTS!r}"
            match.refuse(LABEL, f"its scores must come from {needed}")
        shape = structure.sites[own[-1]].shape[-2:]
        shared = [site.name for site in sites if not site.local and site.shape == shape]
        if not shared:
            match.refuse(own[-1], "its prior mean must be a site of the same shape outside the plate")
        for site in sites:
            if site.name not in (own[-1], shared[-1]) and (site.local or site.shape.numel() != 1):
                match.refuse(site.name, "besides one layer of weights, only single shared numbers may be latent")
        run = Run(program.model, program.blank, program.constants, sample=fixed_value)
        stated = getattr(run.label["fn"], "sharpness", None)
        latent = {name: site for name, site in run.sites.items() if not site["is_observed"]}
        scales = [name for name in latent if name not in (own[-1], shared[-1]) and latent[name]["value"] is not stated]
        named = next((name for name in latent if latent[name]["value"] is stated), None)
        if not named and stated is not None and torch.as_tensor(stated).numel() != 1:
            match.refuse(LABEL, "its sharpness must be one number")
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

    def prior(self, choose: Choose) -> PriorVariances:
        return self._read(self._run(choose, self.program.blank, probe=True))

    def verify(self, x: Tensor) -> None:
        """Refuse a prior or design that varies with anything it must not. `x` is two real examples or more."""
        batch = Batch.of_one(x, torch.arange(len(x), device=x.device) % 2, self.program.blank.n_classes)
        first, other = (self._run(lambda _, prior: prior.sample(), batch, True) for _ in range(2))
        prior = self._read(first)
        second = self._run(lambda name, _: prior.scales[name], batch, True)
        for name, a, b in zip((self.shared, self.own, LABEL), prior[2:], self._read(second)[2:], strict=True):
            if not torch.allclose(torch.as_tensor(a), torch.as_tensor(b), atol=0):
                match.refuse(name, "its standard deviation may depend on the scales, but on no other site")
        for name in first.values.keys() & first.sites.keys() - {self.shared, self.own}:
            again = (second if name in self.scales else other).sites[name]["fn"]
            if not torch.allclose(*(fn.log_prob(first.values[name]) for fn in (first.sites[name]["fn"], again))):
                match.refuse(name, "a scale's prior may depend on other scales alone, and the sharpness's on no site")
        stated = [run.label["fn"].sharpness for run in (first, other)]
        if isinstance(self.sharpness, float) and float(stated[0]) != float(stated[1]):
            match.refuse(LABEL, "its sharpness must be a constant, or the untouched value of a site")
        if not same(_design(other), _design(first), 1e-4):
            match.refuse(self.own, "the design that it multiplies must be a fixed function of each example's features")

    def _read(self, run: Run) -> PriorVariances:
        match.require_plain(run, [LABEL])
        match.require_observed(run, LABEL)
        for name in self.scales:
            if run.sites[name]["fn"].support.check(-torch.tensor(1e-30)).any():
                match.refuse(name, "a scale's prior must be over positive numbers")
        shared, own, label = (run.sites[name] for name in (self.shared, self.own, LABEL))
        [product, *others] = run.of_type("linear")
        if others or product["name"] != self.own or not same(product["args"][1], own["value"], 0):
            match.refuse(self.own, "its untouched value must go into the model's only call of linear")
        s = _deviation(self.shared, *match.normal(shared), 0.0, "zero")
        t = _deviation(self.own, *match.normal(own), shared["value"], f"the value of {self.shared!r}")
        noise = _deviation(LABEL, *_one_hot_normal(label), product["value"], "the result of linear")
        if (noise != noise[0]).any():
            match.refuse(LABEL, "its standard deviation must be the same for every example")
        scales = {name: run.sites[name]["value"] for name in self.scales}
        log_density = sum(float(run.sites[name]["fn"].log_prob(v) + v.log()) for name, v in scales.items())
        return PriorVariances(scales, log_density, s.square(), t.square(), float(noise[0]) ** 2)


def _one_hot_normal(site: Any) -> tuple[Tensor, Tensor]:
    """The mean and standard deviation of a label whose density, and whose logits if any, are `OneHotNormal`'s."""
    fn = site["fn"]
    if not (hasattr(fn, "loc") and hasattr(fn, "scale")):
        match.refuse(LABEL, "its density must be OneHotNormal")
    logits = getattr(fn, "class_logits", None)
    if logits is not None and not same(logits, getattr(fn, "sharpness", torch.nan) * fn.loc):
        match.refuse(LABEL, "its class logits must be the scores times its sharpness")

    def density(y: Tensor) -> Tensor:
        return normal_density(one_hot(y, fn.loc.shape[-1]), fn.loc, fn.scale)

    match.require_density(site, [site["value"], 0 * site["value"]], density, "OneHotNormal")
    return fn.loc, fn.scale


def _deviation(name: str, loc: Tensor, scale: Tensor, mean: Any, meaning: str) -> Tensor:
    """A site's standard deviation for each row, once its `loc` is known to be this `mean`."""
    if not (loc == mean).all():
        match.refuse(name, f"its mean must be {meaning}")
    rows = scale[(0,) * (scale.dim() - 2)][:, :1]
    if not (scale == rows).all():
        match.refuse(name, "its standard deviation must be the same for every class and subject")
    return rows[:, 0]
