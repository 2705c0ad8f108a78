"""Read a model's sites and plates from a trace of it, and refuse what breaks the contract."""

from dataclasses import dataclass, replace
from typing import Any

import pyro
import torch
from pyro import poutine
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import prune_subsample_sites, site_is_subsample
from torch import Tensor
from torch.distributions import Distribution, Independent, constraints

from gesturezoo.models.batch import EXAMPLES, LABEL, SUBJECTS, Batch, Model, Ragged
from gesturezoo.models.errors import ModelError


@dataclass(frozen=True)
class Site:
    """A latent site, as it is for one subject."""

    name: str
    shape: torch.Size
    subject_dim: int | None  # where the subject plate is in `shape`, counted from the right; None outside it
    feeds_linear: bool  # whether the model names it in a call of `linear`

    @property
    def local(self) -> bool:
        return self.subject_dim is not None


@dataclass(frozen=True)
class Structure:
    sites: dict[str, Site]
    params: dict[str, tuple[Tensor, constraints.Constraint]]  # each `pyro.param`'s first value and constraint
    has_subjects: bool


def plates(site: Any) -> dict[str, int | None]:
    """The plates around a site, each with its dimension."""
    return {frame.name: frame.dim for frame in site["cond_indep_stack"]}


def unwrap(distribution: Distribution) -> Any:
    """A distribution without its `to_event`."""
    while isinstance(distribution, Independent):
        distribution = distribution.base_dist
    return distribution


def blank_batch(n_features: int, n_classes: int, ragged: bool, device: torch.device) -> Batch:
    """Two made-up examples of one subject, for tracing."""
    x = torch.linspace(0, 1, 4 * n_features, device=device).reshape(4, n_features)
    inputs = Ragged.of(x.split(2)) if ragged else x[:2]
    return Batch.of_one(inputs, torch.arange(2, device=device), n_classes)


class _Probe(Messenger):
    """Notes calls of `linear`, and makes each latent value a leaf, so that autograd shows what depends on it."""

    def __init__(self) -> None:
        super().__init__()
        self.linear: set[str] = set()

    def _pyro_linear(self, msg: Any) -> None:
        self.linear.add(msg["name"])

    def _pyro_sample(self, msg: Any) -> None:
        if msg["value"] is None and not site_is_subsample(msg):
            value = msg["fn"].sample()
            msg["value"] = value.requires_grad_(value.is_floating_point())


def inspect(model: Model, batch: Batch) -> Structure:
    """Trace `model` on a batch of one subject."""
    frames = batch.x.frames if isinstance(batch.x, Ragged) else batch.x
    frames = frames.detach().requires_grad_()
    batch = replace(batch, x=replace(batch.x, frames=frames) if isinstance(batch.x, Ragged) else frames)
    store = pyro.get_param_store()
    with store.scope(), torch.enable_grad(), pyro.validation_enabled(), frames.device, _Probe() as probe:
        try:
            trace = prune_subsample_sites(poutine.trace(model).get_trace(batch))
            trace.compute_log_prob()
        except ValueError as error:  # Pyro's and torch's word for invalid arguments and shapes
            reason = str(error).split("Trace Shapes")[0].strip()
            raise ModelError(f"the model does not run with these settings: {reason}") from error
        params = {name: (store[name].detach(), kind) for name, kind in store.get_state()["constraints"].items()}
    nodes: dict[str, Any] = {name: node for name, node in trace.nodes.items() if node["type"] == "sample"}
    _check_label(nodes.get(LABEL))
    for name in params:
        if "$$$" in name:
            raise ModelError(f"parameter {name!r} is from pyro.module, which every fit would share; use pyro.param")
    latent = {name: node for name, node in nodes.items() if not node["is_observed"]}
    own = [node["value"] for node in latent.values() if SUBJECTS in plates(node) and node["value"].requires_grad]
    for name, node in nodes.items():
        _check_site(name, node, frames, own)
    sites = {
        name: Site(
            name,
            node["value"].shape,
            -2 - node["fn"].event_dim if SUBJECTS in plates(node) else None,
            name in probe.linear,
        )
        for name, node in latent.items()
    }
    return Structure(sites, params, any(site.local for site in sites.values()))


def _check_label(node: Any) -> None:
    if node is None or not node["is_observed"] or plates(node).get(EXAMPLES) != -1:
        raise ModelError(
            f"the model must observe batch.y at a site named {LABEL!r}, inside pyro.plate({EXAMPLES!r}, ..., dim=-1)"
        )


def _check_site(name: str, node: Any, x: Tensor, own: list[Tensor]) -> None:
    """Inference takes a subject and a few examples at a time, which is right only if the plates tell the truth."""
    around = plates(node)
    if around.get(SUBJECTS, -2) != -2:
        raise ModelError(f"site {name!r}: the plate {SUBJECTS!r} must have dim=-2")
    if not node["is_observed"]:
        if EXAMPLES in around:
            raise ModelError(f"site {name!r} is latent inside the plate {EXAMPLES!r}; sum or integrate it out")
        if node["fn"].support.is_discrete:
            raise ModelError(f"site {name!r} is discrete and has no gradient; sum it out")
        if node["mask"] is not None:
            raise ModelError(f"site {name!r} is latent and masked; move it out of poutine.mask")
    if EXAMPLES not in around and _depends(node["log_prob_sum"], [x]):
        raise ModelError(f"site {name!r} depends on batch.x, so it must be observed inside the plate {EXAMPLES!r}")
    if SUBJECTS not in around and _depends(node["log_prob_sum"], own):
        raise ModelError(f"site {name!r} depends on a subject's values, so it must be inside the plate {SUBJECTS!r}")


def _depends(output: Tensor, inputs: list[Tensor]) -> bool:
    if not inputs or not output.requires_grad:
        return False
    gradients = torch.autograd.grad(output, inputs, allow_unused=True, retain_graph=True)
    return any(gradient is not None for gradient in gradients)
