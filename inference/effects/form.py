"""Match a model function to a sum of Gaussian random effects, and refuse any other.

    y ~ Categorical(a symmetric Dirichlet's shares)        x ~ Normal(the sum of the effects, noise[y])

An effect is a Normal site about 0: everyone's, a subject's or a session's, and `[features]` or `[classes, features]`.
The effects' scales and the noise may be any functions of further sites that everyone shares.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pyro
import torch
from torch import Tensor
from torch.distributions import biject_to, constraints

from gesturezoo.guides.families import free_shape, support
from gesturezoo.inference.base import State
from gesturezoo.inference.effects.algebra import Variances
from gesturezoo.inference.runtime.matching import Matcher, same
from gesturezoo.inference.runtime.program import Program
from gesturezoo.inference.runtime.read import fixed_value
from gesturezoo.inference.runtime.run import PER_EXAMPLE, Answer, Run, is_factor, level, stop
from gesturezoo.models.batch import LABEL, Batch

match = Matcher("effects")

GRID = 5  # quantiles of the prior on the Dirichlet's concentration, over which it is summed
DRAWS_EACH = 1000  # from that prior, for each quantile
EVEN = 1e6  # the concentration that stands for even shares
PROBE = 100.0  # the size of made-up effects: large, so that clamping or squashing them shows


class Shares(NamedTuple):
    """The prior on a subject's class shares."""

    site: str | None  # None where they are even
    grid: State  # equally likely values of the site that their concentration depends on, if any
    concentrations: Tensor  # at each of those


@dataclass(frozen=True)
class Form:
    program: Program
    batch: Batch  # one example of each class
    observed: str  # the names of the sites
    effects: tuple[str, ...]
    scales: tuple[str, ...]

    @classmethod
    def of(cls, program: Program) -> "Form":
        """The effects are the sites that the mean of x depends on, and the scales are the other shared sites."""
        structure, blank = program.structure, program.blank
        if not isinstance(blank.x, Tensor) or not program.generative:
            match.refuse(LABEL, "the model must observe batch.x beside it, as model=hgauss does")
        classes = torch.arange(blank.n_classes, device=blank.mask.device)
        batch = Batch.of_one(blank.x[0, classes % 2], classes, len(classes))
        with torch.enable_grad():
            run = Run(program.model, batch, program.constants, sample=lambda msg: fixed_value(msg).requires_grad_())
            seen = [name for name, site in run.sites.items() if level(site) == PER_EXAMPLE and is_factor(site)]
            observed = [name for name in seen if name != LABEL][-1]
            match.require_plain(run, (LABEL, observed))
            loc, _ = match.normal(run.sites[observed])
            if not loc.requires_grad:
                match.refuse(observed, "its mean must be a sum of latent sites")
            slopes = torch.autograd.grad(loc.sum(), [run.values[name] for name in structure.sites], allow_unused=True)
        effects = tuple(name for name, slope in zip(structure.sites, slopes, strict=True) if slope is not None)
        return cls(program, batch, observed, effects, tuple(s.name for s in structure.at(0) if s.name not in effects))

    def run(self, values: Mapping[str, Tensor], answer: Answer | None = None) -> Run:
        """At these `values`. Other sites get the `answer`, or else any value: they were shown to move no scale."""

        def anything(msg: Any) -> Tensor:
            return biject_to(msg["fn"].support)(torch.zeros(free_shape(msg["fn"])))

        with pyro.validation_enabled(False):
            return Run(self.program.model, self.batch, self.program.constants | dict(values), sample=answer or anything)

    def effect_variances(self, run: Run) -> State:
        """Each effect's prior variance, `[features]` or `[classes, features]`, under the key LEVEL/NAME."""
        priors = {f"{level(run.sites[name])}/{name}": run.sites[name]["fn"] for name in self.effects}
        return {key: fn.variance.reshape(-1, *fn.event_shape)[0].double() for key, fn in priors.items()}

    def variances(self, run: Run) -> Variances:
        noise = run.sites[self.observed]["fn"].variance[0].double()
        common, own = [0 * noise[0].detach()] * 3, [0 * noise.detach()] * 3
        for key, variance in self.effect_variances(run).items():
            sums, depth = common if variance.dim() == 1 else own, int(key[0])
            sums[depth] = sums[depth] + variance
        return Variances(torch.stack(common), torch.stack(own), noise)

    def shares(self) -> Shares:
        run, sites = self.run({}, fixed_value), self.program.structure.sites
        others = sorted(sites.keys() - {*self.effects, *self.scales})
        on_simplex = (name for name in others if support(run.sites[name]["fn"]) is constraints.simplex)
        site = next((name for name in on_simplex if sites[name].level == 1), None)
        probs = self.batch.class_logits(run.label["fn"], stated=False)[0].exp()
        wanted = run.values[site][0] if site else torch.full_like(probs, 1 / probs.shape[-1])
        if wanted.shape[-1] != probs.shape[-1] or not torch.allclose(probs, wanted):
            match.refuse(LABEL, "its probabilities must be even, or a Dirichlet site in the plate of subjects")
        parents = sites[site].parents if site else ()
        for name in sorted(set(others) - {site, *parents}):
            match.refuse(name, "a subject's or session's site must be an effect, the shares or their concentration")
        for name in parents:
            if name not in others or len(parents) > 1 or sites[name].parents or sites[name].shape.numel() > 1:
                match.refuse(name, "the class shares may depend on one number of the subject's own, with a fixed prior")
        if site is None:
            return Shares(None, {}, probs.new_full((1,), EVEN).double())

        middles = torch.arange(GRID) * DRAWS_EACH + DRAWS_EACH // 2
        grid = {name: run.sites[name]["fn"].sample((GRID * DRAWS_EACH,)).sort(0).values[middles] for name in parents}
        others_fixed = {name: value for name, value in run.values.items() if name != site}
        each_value = ({name: values[i] for name, values in grid.items()} for i in range(GRID if grid else 1))
        runs = [self.run(others_fixed | own, stop) for own in each_value]
        found = torch.stack([match.dirichlet(each.sites[site]).flatten() for each in runs])
        if (found != found[:, :1]).any():
            match.refuse(site, "its concentration must be the same for every class")
        return Shares(site, grid, found[:, 0].double())

    def verify(self) -> None:
        """Run the model on two subjects with two sessions each, at made-up effects, and compare every density."""
        sites, first = self.program.structure.sites, self.run({}, fixed_value)
        for name in (*self.effects, *self.scales):
            for parent in set(sites[name].parents) - set(self.scales):
                match.refuse(name, f"its prior may depend on scales that everyone shares, but not on {parent!r}")
        batch = self._probe_batch()

        def made_up(msg: Any) -> Tensor:
            is_effect = msg["name"] in self.effects
            return PROBE * torch.randn(msg["fn"].shape()).to(batch.x) if is_effect else msg["fn"].sample()

        run = replace(self, batch=batch).run({name: first.values[name] for name in self.scales}, made_up)
        match.require_plain(run, (LABEL, self.observed))
        match.require_observed(run, LABEL)
        match.require_observed(run, self.observed)
        total = torch.stack([_effect_on_examples(run, name) for name in self.effects]).sum(0)
        loc, scale = match.normal(run.sites[self.observed])
        if not same(loc, total):
            match.refuse(self.observed, f"its mean must be the plain sum of {', '.join(map(repr, self.effects))}")
        if not same(scale.square(), self.variances(first).noise[batch.y]):
            match.refuse(self.observed, "its scale may depend on the class and on shared scales, and on nothing else")
        for name, variance in zip(self.effects, self.effect_variances(first).values(), strict=True):
            if not same(run.sites[name]["fn"].variance, variance.expand(run.values[name].shape)):
                match.refuse(name, "its scale must be the same for every subject and session")

    def _probe_batch(self) -> Batch:
        """Every class in each of two subjects' two sessions, with some padding."""
        classes = torch.arange(self.batch.n_classes, device=self.batch.mask.device)
        y = torch.stack([classes.flip(0).repeat(2), classes.repeat(2)])
        place = torch.arange(y.shape[1]).to(y)
        session = torch.stack([place % 2, place // len(classes)])
        x = PROBE * torch.randn(*y.shape, self.batch.n_features).to(self.batch.x)
        return Batch(x, y, y + session > 0, place[:2], 2, len(classes), (None, None), session, 2)


def _effect_on_examples(run: Run, name: str) -> Tensor:
    """An effect's value `[subjects, examples, features]` for each example of the probe batch."""
    batch, shape = run.batch, run.sites[name]["fn"].event_shape
    if match.normal(run.sites[name])[0].any():
        match.refuse(name, "it is part of the examples' mean, so it must be Normal about 0")
    if shape not in ((batch.n_features,), (batch.n_classes, batch.n_features)):
        match.refuse(name, "it is part of the examples' mean, so its shape must be [features] or [classes, features]")
    value = run.values[name] if len(shape) == 2 else run.values[name][..., None, :]
    return value.expand(2, 2, batch.n_classes, -1)[batch.subjects[:, None], batch.session, batch.y]
