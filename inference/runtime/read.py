"""Read a model's structure from one run of it, and refuse sites that no scheme could honour.

Every value that the run is given is a leaf of autograd's graph, so the graph shows what each site depends on.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution, biject_to, constraints

from gesturezoo.guides.families import free_shape, is_normal, is_positive, location_scale, origin
from gesturezoo.inference.runtime.modules import module_weight, modules_unchanged
from gesturezoo.inference.runtime.run import NO_LABEL, PER_EXAMPLE, Run, is_factor, level
from gesturezoo.models.batch import EXAMPLES, LABEL, SESSIONS, SUBJECTS, Batch, Model, Ragged
from gesturezoo.models.constants import CHOICE, STATISTIC
from gesturezoo.models.errors import ModelError
from gesturezoo.models.structure import Param, Site, Structure, plates, unwrap

INPUTS, STRAY = "batch.x", "a module's weight"  # leaves that are not sites


def fixed_noise(shape: Any) -> Tensor:
    """Standard normal values that never change, from a stream that NumPy has frozen."""
    size = math.prod(shape)
    return torch.tensor(_frozen_stream(max(size, 2**15).bit_length())[:size].reshape(tuple(shape))).float()


@lru_cache(maxsize=4)
def _frozen_stream(bits: int) -> np.ndarray:
    return np.random.RandomState(0).standard_normal(2**bits).astype(np.float32)


def fixed_value(msg: Any) -> Tensor:
    """An unremarkable value for a latent site, the same at every call."""
    prior = msg["fn"]
    if prior.support.is_discrete:
        raise ModelError(f"site {msg['name']!r} is discrete and has no gradient; sum it out")
    like = torch.empty(prior.shape()) if isinstance(unwrap(prior), dist.ImproperUniform) else prior.sample()
    try:
        transform = biject_to(prior.support)
    except NotImplementedError as error:
        raise ModelError(f"site {msg['name']!r} has a support that torch cannot map onto: {prior.support}") from error
    return transform(0.1 * fixed_noise(free_shape(prior)).to(like))


@contextmanager
def probing() -> Iterator[None]:
    """For the first runs of a model, which may be wrong in any way."""
    try:
        with pyro.validation_enabled(), modules_unchanged():
            yield
    except ModelError:
        raise
    except ValueError as error:  # Pyro's and torch's word for invalid arguments and shapes
        raise ModelError(f"the model does not run with these settings: {error}") from error
    except AttributeError as error:
        if isinstance(error.obj, Tensor) and error.name in (*vars(Ragged), *Ragged.__annotations__):
            raise ModelError(f"the model reads batch.x.{error.name}, so it needs features=frames") from error
        raise


def is_flat(prior: Distribution) -> bool:
    return isinstance(unwrap(prior), dist.ImproperUniform | dist.MaskedDistribution)


class _Names(tuple):
    read = False

    def __iter__(self) -> Iterator[Any]:
        self.read = True
        return super().__iter__()

    def __getitem__(self, index: Any) -> Any:
        self.read = True
        return super().__getitem__(index)


class Reading:
    """A run on a few examples of one subject, and what depends on what in it."""

    def __init__(self, model: Model, batch: Batch, constants: Mapping[str, Tensor]) -> None:
        self.leaves: dict[str, Tensor] = {}
        self.params: dict[str, Param] = {}
        self.products: dict[str, Tensor] = {}  # the copy of a site's value that `linear` is given
        x, self.names, self.rows = batch.x, _Names(batch.names), batch.mask.shape
        x = replace(x, frames=self._leaf(INPUTS, x.frames)) if isinstance(x, Ragged) else self._leaf(INPUTS, x)
        answers = {"sample": self._sample, "param": self._param, "linear": self._linear, STATISTIC: self._statistic}
        with probing(), torch.enable_grad():
            self.run = Run(model, replace(batch, x=x, names=self.names), constants, False, **answers)
            self.parents = {name: self._parents(name, site) for name, site in self.run.sites.items()}
            self.latent = {name: site for name, site in self.run.sites.items() if not site["is_observed"]}
            if not self.run.label["is_observed"] or plates(self.run.label).get(EXAMPLES) != -1:
                raise ModelError(NO_LABEL)
            for name, site in self.run.sites.items():
                self._check(name, site)
            self.structure = self._structure()

    def _leaf(self, name: str, value: Tensor) -> Tensor:
        self.leaves[name] = value.detach().clone().requires_grad_()
        return self.leaves[name]

    def _sample(self, msg: Any) -> Tensor:
        return self._leaf(msg["name"], fixed_value(msg))

    def _param(self, msg: Any) -> Tensor:
        name, theirs = msg["name"], module_weight(msg)
        if isinstance(theirs, torch.nn.UninitializedParameter):
            raise ModelError(f"parameter {name!r} is lazy; state its size, or build its module in the model function")
        value = msg["fn"](*msg["args"], **msg["kwargs"]) if theirs is None else theirs
        stored = pyro.get_param_store().get_state()["constraints"]
        constraint = stored.get(name) or msg["kwargs"].get("constraint", constraints.real)
        self.params[name] = Param(value.detach().to(self.leaves[INPUTS].device, copy=True), constraint, value is theirs)
        return self._leaf(name, self.params[name].first)

    def _statistic(self, msg: Any) -> Tensor:
        value = msg["fn"](*msg["args"])
        for parent in self.sources(value) - {INPUTS}:
            raise ModelError(f"statistic {msg['name']!r} is computed once, so it cannot depend on {parent!r}")
        return value.detach()

    def _linear(self, msg: Any) -> Tensor | None:
        (a, w), name = msg["args"], msg["name"]
        if w is not self.leaves.get(name) or name in self.products or a.shape[:-1] != self.rows:
            return None
        self.products[name] = self.leaves[name].detach().requires_grad_()
        return msg["fn"](a, self.products[name])

    def sources(self, *tensors: Any, through_linear: bool = True) -> set[str]:
        """The names of the leaves that these were computed from."""
        names = {id(leaf): name for name, leaf in self.leaves.items()}
        names |= {id(leaf): name for name, leaf in self.products.items() if through_linear}
        todo: list[Any] = [tensor.view_as(tensor).grad_fn for tensor in tensors if isinstance(tensor, Tensor)]
        seen: set[Any] = {None}
        found = set()
        while todo:
            if (node := todo.pop()) not in seen:
                seen.add(node)
                todo += [parent for parent, _ in node.next_functions]
                leaf = getattr(node, "variable", None)
                found.add(names.get(id(leaf), STRAY if isinstance(leaf, torch.nn.Parameter) else ""))
        return found - {""}

    def _terms(self, site: Any) -> list[Any]:
        value = site["value"] if site["is_observed"] else site["value"].detach()
        return [site["fn"].log_prob(value), getattr(site["fn"], "class_logits", None), site["scale"]]

    def _parents(self, name: str, site: Any) -> set[str]:
        try:
            return self.sources(*self._terms(site))
        except ValueError as error:
            raise ModelError(f"site {name!r} cannot score its value: {error}") from error

    def _check(self, name: str, site: Any) -> None:
        """Inference takes a subject and a few examples at a time, which is right only if the plates tell the truth."""
        around = plates(site)
        if around.get(SUBJECTS, -2) != -2:
            raise ModelError(f"site {name!r}: the plate {SUBJECTS!r} must have dim=-2")
        if SESSIONS in around and (around[SESSIONS] != -1 or SUBJECTS not in around):
            raise ModelError(f"site {name!r}: the plate {SESSIONS!r} must have dim=-1, inside that of {SUBJECTS!r}")
        if name in self.latent and EXAMPLES in around:
            raise ModelError(f"site {name!r} is latent inside the plate {EXAMPLES!r}; sum or integrate it out")
        if name in self.latent and site["mask"] is not None:
            raise ModelError(f"site {name!r} is latent and masked; move it out of poutine.mask")
        if site["infer"].get("held_out") and (around or site["value"].dim()):
            raise ModelError(f"site {name!r} is chosen on held-out data, so it must be one number outside the plates")
        if INPUTS in self.parents[name] and EXAMPLES not in around:
            raise ModelError(f"site {name!r} depends on batch.x, so it must be observed inside the plate {EXAMPLES!r}")
        deepest = max((level(self.latent[parent]) for parent in self.parents[name] & self.latent.keys()), default=0)
        if deepest > level(site) or (deepest and SUBJECTS not in around):
            whose, plate = ("subject", SUBJECTS) if SUBJECTS not in around else ("session", SESSIONS)
            raise ModelError(f"site {name!r} depends on a {whose}'s values, so it must be inside the plate {plate!r}")

    def _uses(self, name: str, site: Any) -> list[tuple[str, str, str]]:
        """Each of a site's parents, as the `spread` of a subject's site, its Normal's untouched `mean`, or `other`."""
        if not (parts := name in self.latent and level(site) and location_scale(site["fn"])):
            return [(parent, "other", name) for parent in self.parents[name] | self.sources(site["value"]) - {name}]
        loc = origin(parts[0]) if is_normal(site["fn"]) else None
        means = [
            (parent, "mean" if loc is self.leaves.get(parent, 0) else "other", name)
            for parent in self.sources(parts[0])
        ]
        others = [(parent, "other", name) for parent in self.parents[name] - self.sources(*parts)]
        return means + others + [(parent, "spread", name) for parent in self.sources(parts[1])]

    def _structure(self) -> Structure:
        uses = [use for name, site in self.run.sites.items() for use in self._uses(name, site)]
        direct = set()  # what is used outside `linear`
        for site in self.run.sites.values():
            direct |= self.sources(*self._terms(site), site["is_observed"] and site["value"], through_linear=False)
        only_linear = self.products.keys() - direct

        def roles(name: str) -> list[str]:
            return [
                "other" if role == "mean" and child not in only_linear else role
                for of, role, child in uses
                if of == name
            ]

        held_out = {name: site["fn"] for name, site in self.latent.items() if site["infer"].get("held_out")}
        sites = {
            name: Site(
                name,
                site["value"].shape,
                -2 - site["fn"].event_dim if level(site) else None,
                feeds_linear=any(msg["name"] == name for msg in self.run.of_type("linear")),
                level=level(site),
                parents=tuple(sorted(self.parents[name])),
                only_linear=name in only_linear,
                only_spreads=is_positive(site["fn"]) and set(roles(name)) == {"spread"},
                only_locates=roles(name) == ["mean"],
                is_mixture=isinstance(unwrap(site["fn"]), torch.distributions.MixtureSameFamily),
            )
            for name, site in self.latent.items()
            if name not in held_out
        }
        observed = {name: level(site) for name, site in self.run.sites.items() if is_factor(site) and name != LABEL}
        return Structure(
            sites,
            held_out,
            self.params,
            factors={name: depth for name, depth in observed.items() if depth != PER_EXAMPLE},
            statistics=tuple(msg["name"] for msg in self.run.of_type(STATISTIC)),
            choices={msg["name"]: list(msg["args"][0]) for msg in self.run.of_type(CHOICE)},
            reads_names=self.names.read,
        )
