"""Read a sum of Gaussian effects from runs of its function, and refuse any other model.

    x ~ TemperedNormal(the sum of the effects, noise[y])        y ~ Categorical(a symmetric Dirichlet's shares)

An effect is a Normal site about 0: everyone's, a subject's or a session's, and `[coordinates]` or `[classes,
coordinates]`. The effects' scales and the noise may be any functions of further sites that everyone shares.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import biject_to

from gesturezoo.guides.families import is_normal
from gesturezoo.inference.base import State
from gesturezoo.inference.effects.cells import Variances
from gesturezoo.inference.runtime.program import Program
from gesturezoo.inference.runtime.read import fixed_value, is_factor
from gesturezoo.inference.runtime.run import PER_EXAMPLE, Run, is_scaled, level
from gesturezoo.models.batch import LABEL, Batch, Examples, Model
from gesturezoo.models.errors import ModelError
from gesturezoo.models.structure import plates, unwrap
from gesturezoo.models.tempered import Temper, TemperedNormal

QUANTILES = 5  # of the prior on the Dirichlet's concentration, over which it is summed


def refuse(site: str, reason: str) -> NoReturn:
    raise ModelError(f"inference=effects cannot honour site {site!r}: {reason}")


@dataclass(frozen=True)
class Form:
    program: Program
    batch: Batch  # one example of each class
    observed: str  # the names of the sites
    effects: tuple[str, ...]
    scales: tuple[str, ...]

    @classmethod
    def of(cls, model: Model, examples: Examples) -> "Form":
        """`examples` has as many features as the model will be given coordinates."""
        program = Program.of(model, examples)
        structure, classes = program.structure, torch.arange(examples.n_classes, device=examples.y.device)
        for name in structure.params:
            refuse(name, "it is a pyro.param; give it a prior with pyro.sample")
        for name in structure.factors:
            refuse(name, "only the label and the coordinates may be observed")
        if program.random or structure.reads_names:
            refuse(program.random or LABEL, "the model may neither change from run to run nor read batch.names")
        batch = Batch.of_one(examples.x[classes % len(examples.x)], classes, len(classes))
        with torch.enable_grad():
            run = Run(model, batch, program.constants, sample=lambda msg: fixed_value(msg).requires_grad_())
            observed = _observed(run)
            loc, values = unwrap(run.sites[observed]["fn"]).loc, [run.values[name] for name in structure.sites]
            if not loc.requires_grad:
                refuse(observed, "its mean must be a sum of latent sites")
            slopes = torch.autograd.grad(loc.sum(), values, allow_unused=True)
        effects = tuple(name for name, slope in zip(structure.sites, slopes, strict=True) if slope is not None)
        form = cls(program, batch, observed, effects, tuple(s.name for s in structure.at(0) if s.name not in effects))
        form._verify()
        assert len(form.concentrations)  # reading them refuses a wrong prior on the labels
        return form

    def run(self, values: Mapping[str, Tensor], answer: Callable[[Any], Tensor] | None = None) -> Run:
        def plain(msg: Any) -> Tensor:
            """Anything will do for a site that was shown to move no scale."""
            return biject_to(msg["fn"].support)(
                torch.zeros(biject_to(msg["fn"].support).inverse_shape(msg["fn"].shape()))
            )

        with pyro.validation_enabled(False):
            return Run(self.program.model, self.batch, self.program.constants | dict(values), sample=answer or plain)

    def effect_variances(self, run: Run) -> State:
        """Each effect's, `[coordinates]` or `[classes, coordinates]`, under LEVEL/NAME."""
        priors = {f"{level(run.sites[name])}/{name}": run.sites[name]["fn"] for name in self.effects}
        return {name: unwrap(fn).scale.reshape(-1, *fn.event_shape)[0].double().square() for name, fn in priors.items()}

    def variances(self, run: Run) -> Variances:
        noise = unwrap(run.sites[self.observed]["fn"]).scale[0].double().square()
        common, own = [0 * noise[0].detach()] * 3, [0 * noise.detach()] * 3
        for name, variance in self.effect_variances(run).items():
            sums, depth = common if variance.dim() == 1 else own, int(name[0])
            sums[depth] = sums[depth] + variance
        return Variances(torch.stack(common), torch.stack(own), noise)

    def temper(self, run: Run) -> Temper:
        stated = unwrap(run.sites[self.observed]["fn"])
        temper = Temper(*(torch.as_tensor(value, device=stated.loc.device).double() for value in stated.temper))
        if any(value.dim() or not 0 <= value < torch.inf for value in temper) or not min(temper[-2:]) > 0:
            refuse(self.observed, "its temper must be single numbers, none negative and the tails positive")
        return temper

    @cached_property
    def concentrations(self) -> Tensor:
        """Equally likely values of the concentration of the prior on a subject's class shares."""
        run, sites = self.run({}, fixed_value), self.program.structure.sites
        label, own = unwrap(run.label["fn"]), {name for name in sites if name not in (*self.effects, *self.scales)}
        probs = label.probs[0] if type(label) is dist.Categorical else refuse(LABEL, "it must be Categorical")
        shares = [n for n in sorted(own) if type(unwrap(run.sites[n]["fn"])) is dist.Dirichlet and sites[n].level == 1]
        wanted = run.values[shares[0]][0] if shares else torch.full_like(probs, 1 / probs.shape[-1])
        if wanted.shape[-1] != probs.shape[-1] or not torch.allclose(probs, wanted):
            refuse(LABEL, "its probabilities must be even, or the value of a Dirichlet site in the plate of subjects")
        parents = sites[shares[0]].parents if shares else ()
        for name in sorted(own - {*shares[:1], *parents}):
            refuse(name, "a subject's or session's site must be an effect, the class shares or their concentration")
        for name in parents:
            if name not in own or len(parents) > 1 or sites[name].parents or sites[name].shape.numel() > 1:
                refuse(name, "the class shares may depend on one number of the subject's own, with a fixed prior")
        if not shares:
            return probs.new_full((1,), 1e6).double()
        middles = (torch.arange(QUANTILES) * 2 + 1) * 500
        grid = {name: run.sites[name]["fn"].sample((1000 * QUANTILES,)).sort(0).values[middles] for name in parents}
        runs = (self.run({name: values[i] for name, values in grid.items()}) for i in range(QUANTILES if grid else 1))
        found = torch.stack([unwrap(run.sites[shares[0]]["fn"]).concentration.flatten() for run in runs])
        if (found != found[:, :1]).any():
            refuse(shares[0], "its concentration must be the same for every class")
        return found[:, 0].double()

    def _verify(self) -> None:
        """Run the model on two subjects with two sessions each, at made-up effects."""
        structure, batch = self.program.structure, self.batch
        for name in (*self.effects, *self.scales, *structure.held_out):
            parents = structure.sites[name].parents if name in structure.sites else ()
            for parent in set(parents) - set(self.scales):
                refuse(name, f"its prior may depend on scales that everyone shares, but not on {parent!r}")
        first = self.run({}, fixed_value)
        y = torch.stack([batch.y[0].flip(0).repeat(2), batch.y[0].repeat(2)])  # type: ignore[index]
        session = torch.stack([torch.arange(y.shape[1]) % 2, torch.arange(y.shape[1]) * 2 // y.shape[1]]).to(y)
        x, subjects = 100 * torch.randn(*y.shape, batch.n_features).to(batch.x), torch.arange(2).to(y)
        crowd = replace(batch, x=x, y=y, mask=y + session > 0, subjects=subjects, n_subjects=2, names=(None, None))
        crowd = replace(crowd, session=session, n_sessions=2)

        def wild(msg: Any) -> Tensor:
            return 100 * torch.randn(msg["fn"].shape()).to(x) if msg["name"] in self.effects else msg["fn"].sample()

        kept = {name: first.values[name] for name in self.scales}
        run = replace(self, batch=crowd).run(kept, wild)
        for name, site in run.sites.items():
            if is_scaled(site) or plates(site).keys() - {"subjects", "sessions", "examples"}:
                refuse(name, "it is scaled, or in a plate of its own")
        for name, value in ((LABEL, y), (self.observed, x)):
            if not (_same(run.sites[name]["value"], value) and _same(run.sites[name]["mask"], crowd.mask)):
                refuse(name, f"it must observe batch.{'y' if name == LABEL else 'x'}, masked by batch.mask alone")
        stated, total = (
            unwrap(run.sites[self.observed]["fn"]),
            torch.stack([self._each(run, name) for name in self.effects]).sum(0),
        )
        if not _same(stated.loc, total, 1e-2):
            refuse(self.observed, f"its mean must be the plain sum of {', '.join(map(repr, self.effects))}")
        if not _same(stated.scale.double().square(), self.variances(first).noise[y]):
            refuse(self.observed, "its scale may depend on the class and on shared scales, and on nothing else")
        held_out = {name: first.values[name] for name in structure.held_out}
        again = replace(self, batch=crowd).run(kept | held_out, wild)
        if not all(map(_same, self.temper(again), self.temper(self.run(held_out)))):
            refuse(self.observed, "its temper must be fixed numbers, or depend on held-out sites alone")
        for name, variance in zip(self.effects, self.effect_variances(first).values(), strict=True):
            if not _same(
                unwrap(run.sites[name]["fn"]).scale.double().square(), variance.expand(run.values[name].shape)
            ):
                refuse(name, "its scale must be the same for every subject and session")

    def _each(self, run: Run, name: str) -> Tensor:
        """An effect's value for each example."""
        batch, prior = run.batch, run.sites[name]["fn"]
        if not is_normal(prior) or unwrap(prior).loc.any():
            refuse(name, "it is part of the examples' mean, so it must be Normal about 0")
        if prior.event_shape not in ((batch.n_features,), (batch.n_classes, batch.n_features)):
            refuse(name, "its event shape must be [coordinates] or [classes, coordinates]")
        value = run.values[name] if len(prior.event_shape) == 2 else run.values[name][..., None, :]
        value = batch.by_session(value.expand(2, 2, batch.n_classes, -1))
        return value.take_along_dim(batch.y[..., None, None], -2)[..., 0, :]  # type: ignore[index]


def _observed(run: Run) -> str:
    names = [name for name, site in run.sites.items() if level(site) == PER_EXAMPLE and is_factor(site)]
    names.remove(LABEL)
    if not names:
        refuse(LABEL, "the model must observe batch.x beside it, as model=hgauss does")
    if len(names) > 1:
        refuse(names[-1], "only the label and the coordinates may be observed")
    if type(unwrap(run.sites[names[0]]["fn"])) is not TemperedNormal:
        refuse(names[0], "it must be TemperedNormal")
    return names[0]


def _same(a: Any, b: Tensor, slack: float = 0.0) -> bool:
    return isinstance(a, Tensor) and a.shape == b.shape and torch.allclose(a, b, atol=slack)
